"""From a source of prompts to the prompts."""

import functools
import os
import random
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import Any

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.presets import catalog
from experiments.spec import documents
from experiments.spec.prompts import datasets, formats, guesses
from experiments.spec.prompts.fields import BODIES, FieldMap, to_prompts, to_shots
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.records import BODY_NAMES, Layout, NoSuchField, Record, identifier
from experiments.spec.prompts.shots import LEAKED, Shot, count_leaks
from experiments.spec.prompts.source import PromptSource, ShotSource, Task
from experiments.spec.text_files import read_text

Finder = Callable[[str], Path]
"""Gives the file that a name stands for, or refuses it."""


def beside(folder: Path, listener: Listener) -> Finder:
    return lambda name: (
        datasets.fetch(name, listener) if datasets.is_on_hub(name) else folder / os.path.expanduser(name)
    )


def no_files(name: str) -> Path:
    raise InputError("prompts: a file on the server cannot be read from here; upload it instead")


def read_prompts(path: Path) -> list[Prompt]:
    """The prompts of a file that needs no mapping."""
    return resolve(PromptSource(file=path.name), no_files, Listener()).prompts(path)


def read_task(name: str, find: Finder) -> Task:
    """A bundled task, or a task file."""
    is_path = name not in catalog.tasks() and (Path(name).suffix or len(Path(name).parts) > 1)
    path = find(name) if is_path else catalog.task_file(name)
    text = read_text(path)
    try:
        return Task.parse(documents.parse(text))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


@functools.cache
def bundled_tasks() -> dict[str, Task]:
    return {name: read_task(name, no_files) for name in catalog.tasks()}


@dataclass(frozen=True)
class Resolved:
    """A source with its task applied."""

    keys: PromptSource
    base: dict[str, Any]
    """The task's defaults for settings."""
    find: Finder
    listener: Listener

    def path(self) -> Path:
        if self.keys.set:
            return catalog.prompt_set_file(self.keys.set)
        if not self.keys.file:
            raise InputError(f"prompts: the task {self.keys.task} names no file: add `file: PATH`")
        return self.find(self.keys.file)

    def prompts(self, path: Path, order_seed: int = 0, mode: object = None) -> list[Prompt]:
        """`mode` is the experiment's. Likelihood mode reads a .txt file as one text."""
        source, warn = self.keys, self.listener.warning
        fields = _field_map(source.mapped(*BODIES, "expected"), path)
        try:
            with _records(path, source, fields, self.listener, mode == "likelihood") as records:
                shots, shown = _shots(source, records, path, self.find, self.listener)
                if not (chosen := _chosen(records, source, order_seed)):
                    raise InputError(f"{path.name} has no record left after its {len(shots)} examples")
                prompts = to_prompts(chosen, fields, source.check, shots, warn)
        except guesses.Unmapped as error:
            task = self._fitting_task(path)
            raise guesses.Unmapped(f"{error}{f' ({task})' if task else ''}", error.guess) from None

        is_unscored = not any(prompt.expected is not None or prompt.check for prompt in prompts)
        if is_unscored and "expected" not in source.model_fields_set:
            unscored, task = guesses.unscored_answers(prompts), self._fitting_task(path, prompts[0])
            if unscored or task:
                warn(f"{path.name}: {unscored or 'nothing is scored'}{f' ({task})' if task else ''}")
        # The experiment warns of those whose texts show it. Two templates can hide it from there.
        asked = fields.needs(*BODIES) or BODY_NAMES
        twice = [
            prompt.label
            for prompt, record in zip(prompts, chosen, strict=True)
            if _says(record, asked) in shown
        ]
        if hidden := len(twice) - count_leaks(twice, shots):
            warn(f"{path.name}: {hidden} {LEAKED}")
        return prompts

    def _fitting_task(self, path: Path, first: Prompt | None = None) -> str | None:
        """Words on the bundled task that can read and check the first record, if there is one."""
        if self.keys.task or self.keys.set or (first and not first.columns):
            return None
        with suppress(InputError):
            record = Record(path.name, self.first_record(path))
            for name, task in bundled_tasks().items():
                fields = FieldMap(task.mapped(*BODIES, "expected"))
                if record.fields.keys() >= set(fields.needs(*fields.given)):
                    with suppress(InputError):
                        to_prompts([record], fields, task.check)
                        return f"`task: {name}` fits these fields too, and brings its own wording and check"
        return None

    def first_record(self, path: Path) -> dict[str, Any]:
        """Its fields, also where the keys do not fit them."""
        layout = _layout(self.keys, FieldMap({}), Listener())
        with suppress(InputError):
            layout = _layout(self.keys, FieldMap(self.keys.mapped(*BODIES, "expected")), Listener())
        try:
            return next(formats.read_records(path, layout)).fields
        except InputError:
            return next(formats.read_records(path, replace(layout, body=frozenset()))).fields


def resolve(given: PromptSource, find: Finder, listener: Listener) -> Resolved:
    if not given.task:
        return Resolved(given, {}, find, listener)
    task, find = _with_task(given, find, listener)
    return Resolved(task.under(given), task.base, find, listener)


def _with_task(given: PromptSource, find: Finder, listener: Listener) -> tuple[Task, Finder]:
    """The task, and a finder that also fetches a bundled task's data set."""
    name = str(given.task)
    task = read_task(name, find)
    shots = task.shots
    # Whoever brings the prompts may have no network, so nothing is downloaded unasked.
    if (
        given.file
        and "shots" not in given.model_fields_set
        and shots
        and datasets.is_on_hub(shots.file or "")
    ):
        listener.warning(
            f"the task {name} is published with {shots.n} examples, and these prompts have none: add "
            f"`shots: {{file: PATH}}`, `shots: {shots.n}` to download them, or `shots: 0`"
        )
        task, shots = task.model_copy(update={"shots": None}), None
    pinned = (task.file, shots and shots.file) if name in catalog.tasks() else ()
    return task, lambda file: datasets.fetch(file, listener) if file in pinned else find(file)


def _field_map(given: Mapping[str, str], path: Path) -> FieldMap:
    try:
        return FieldMap(given)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _layout(source: PromptSource | ShotSource, fields: FieldMap, listener: Listener) -> Layout:
    header = True if source.header is None else source.header
    return Layout(fields.body_names, fields.other_names, header, source.encoding, listener.warning)


@contextmanager
def _records(
    path: Path,
    source: PromptSource | ShotSource,
    fields: FieldMap,
    listener: Listener,
    one_text: bool = False,
) -> Iterator[Iterator[Record]]:
    try:
        yield formats.read_records(path, replace(_layout(source, fields, listener), one_text=one_text))
    except NoSuchField as error:
        raise guesses.unmapped(error, fields) from None


def _shots(
    source: PromptSource, own: Iterator[Record], path: Path, find: Finder, listener: Listener
) -> tuple[tuple[Shot, ...], set[str]]:
    """Without a file of their own they are the first records, which then are no prompts.

    The second result is what they ask, before any template.
    """
    shots = source.shots
    if shots is None or not shots.n:
        return (), set()
    if not shots.text and (source.messages or source.turns):
        raise InputError("prompts: shots: examples for conversations need their own `text`")
    path = find(shots.file) if shots.file else path
    worded = source.mapped("text") | shots.mapped("text")
    fields = _field_map(worded | {"answer": shots.answer or source.expected or "expected"}, path)
    if shots.header is None and formats.type_of(path) in formats.TABLE_TYPES:
        shots = shots.model_copy(update={"header": source.header})
    with _records(path, shots, fields, listener) as records:
        chosen = list(islice(records if shots.file else own, shots.n))
    if len(chosen) < shots.n:
        raise InputError(
            f"{path.name} has only {len(chosen)} records, for {shots.n} examples: lower `n` in shots"
        )
    asked = fields.needs("text") or BODY_NAMES
    return to_shots(chosen, fields), {_says(record, asked) for record in chosen} - {""}


def _says(record: Record, names: Collection[str]) -> str:
    wanted = set(map(identifier, names))
    return "\n".join(str(value) for name, value in record.fields.items() if identifier(name) in wanted)


def _chosen(records: Iterator[Record], source: PromptSource, order_seed: int) -> list[Record]:
    """In the file's order. A larger sample holds every smaller one, so that a study can be extended."""
    kept = list(islice(records, source.limit))
    if source.sample is None:
        return kept
    places = list(range(len(kept)))
    random.Random(f"sample/{order_seed}").shuffle(places)
    return [kept[place] for place in sorted(places[: source.sample])]
