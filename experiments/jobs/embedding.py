"""An embedding model scores stored outputs by their meaning, and is checked before any is generated."""

import functools
import importlib.util
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from itertools import islice
from typing import Any

import numpy as np

from experiments.children import call
from experiments.children.control import Control
from experiments.children.process import Child
from experiments.engine.files.embedder_files import resolve_embedder
from experiments.errors import EXPECTED, Cancelled, InputError, one_line
from experiments.execution.host import Executor
from experiments.execution.scheduling.hold import give_way
from experiments.execution.work import messages_of
from experiments.history.rescoring import finished_trials
from experiments.jobs.progress import tracked
from experiments.metrics.columns import MEANING
from experiments.metrics.metric import METRICS
from experiments.metrics.models.embedder import Embedded
from experiments.metrics.models.vectors import packed
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.spec.embedder import EmbedderSettings
from experiments.spec.prompts.prompt import Prompt
from storage import trials
from storage.database import Database
from storage.records import ExperimentRecord

_PAGE = 32
"""Trials that are stored together. Between pages, other jobs may have the machine."""
_MOST_UNKNOWN = 0.1
_NO_TEXT_ANSWER = ("regex", "tests")
"""The checks whose `expected` is a pattern or a program."""

Embed = Callable[[str], Embedded]


@contextmanager
def _opened(executor: Executor, settings: EmbedderSettings, control: Control) -> Iterator[tuple[str, Embed]]:
    """The model's hash, and a function that embeds a text. onnxruntime may crash, so it runs in a child."""
    executor.admit(settings.model_dump())
    if not all(map(importlib.util.find_spec, ("onnxruntime", "tokenizers"))):
        raise InputError("embedder needs an extra: pip install '.[embed]' in the project's folder")

    def progress(message: str, fraction: float | None) -> None:
        if control.cancelled():
            raise Cancelled
        control.listener.progress(message, fraction)

    @contextmanager
    def blamed() -> Iterator[None]:
        try:
            yield
        except EXPECTED as error:
            raise InputError(f"embedder {settings.model!r}: {one_line(error)}") from None

    with blamed():
        found = resolve_embedder(settings.model, settings.revision, progress)
    model = found.weights, found.files, make_plan(read_topology(), PinningSettings()).threads
    with closing(Child(call.__name__, "the embedder's process", {})) as child:

        @functools.lru_cache(maxsize=4096)
        def embed(text: str) -> Any:
            with blamed():
                return child.ask((f"{Embedded.__module__}:embed", (*model, text), False), control)

        yield found.sha256, embed


def check_embedder(executor: Executor, settings: EmbedderSettings, control: Control) -> None:
    """Fetch and load the model, and have it embed one word. Raises InputError if it cannot."""
    with _opened(executor, settings, control) as (_, embed):
        embed("yes")


def embed_outputs(
    db: Database,
    record: ExperimentRecord,
    settings: EmbedderSettings,
    executor: Executor,
    control: Control,
    only_missing: bool = False,
) -> None:
    """Store each output's embedding, `relevance` and `similarity`. The caller has reserved the executor.

    New outputs could not be compared with those that another model embedded, so those are embedded again.
    """
    unread = [name for name in trials.RESULTS if name != "evidence"]
    used = {
        trial.id: (trial.outcome.evidence or {}).get("embedder", {}).get("sha256")
        for trial in trials.stream(db, record.id, unread, status="ok")
    }
    if only_missing and all(used.values()):
        return
    taken = MEANING.keys() & METRICS.all().keys()
    for name in taken:
        control.listener.warning(f"the plug-in metric {name} is used in place of the embedder's own")
    tokens = unknown = 0
    with _opened(executor, settings, control) as (sha256, embed):
        wanted = {trial for trial, before in used.items() if not (only_missing and before == sha256)}
        if only_missing and any(used[trial] for trial in wanted):
            control.listener.warning(
                f"outputs that another embedder scored are scored again by {settings.model}"
            )
        todo = (each for each in finished_trials(db, record) if each[0].id in wanted)
        remaining = tracked(db, record.id, f"Embedding with {settings.model}", todo, len(wanted), control)
        while True:
            give_way()
            changes = {}
            for trial, prompt, replies in islice(remaining, _PAGE):
                output, evidence = embed(trial.outcome.reply or ""), trial.outcome.evidence or {}
                tokens, unknown = tokens + output.tokens, unknown + output.unknown_tokens
                cosines = {
                    name: float(np.clip(output.vector @ embed(text).vector, -1, 1))
                    for name, text in _references(prompt, replies).items()
                    if text and name not in taken
                }
                evidence["embedder"] = {"model": settings.model, "sha256": sha256}
                evidence["embedding"] = packed(output.vector)
                changes[trial.id] = {"metrics": (trial.outcome.metrics or {}) | cosines, "evidence": evidence}
            if not changes:
                break
            trials.revise(db, changes)
    if unknown > _MOST_UNKNOWN * tokens:
        control.listener.warning(
            f"{unknown / tokens:.0%} of the outputs' tokens are unknown to {settings.model}, so its scores "
            "say little: name an embedder for their language"
        )


def _references(prompt: Prompt, replies: list[str]) -> dict[str, str | None]:
    """The text that each cosine is taken to. A conversation's answer is expected at its end."""
    is_last = prompt.ends_at(len(replies))
    return {
        "relevance": messages_of(prompt, replies)[-1]["content"],
        "similarity": prompt.expected if is_last and prompt.check not in _NO_TEXT_ANSWER else None,
    }
