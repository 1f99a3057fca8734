"""The form's prompts: typed, or read from a bundled set, a task or an upload.

The value has `source`, and under each source's name what was entered for it: rows, or the keys of `prompts`
as a file gives them. `uploads` has a token for each file that those name, and `examples` the few-shot
examples that came with a source's prompts from a stored experiment.
"""

import functools
import gzip
import json
from collections.abc import Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from experiments.errors import InputError
from experiments.presets import catalog
from experiments.spec import documents
from experiments.spec.prompts.prompt import Prompt, shots_gathered
from experiments.spec.prompts.readers import Finder, read_prompts
from workbench.ui.kit import downloads, uploads
from workbench.ui.kit.panel import Blamed, blame

MOST_TYPED = 200
"""A longer list stays on the server, since the browser sends the whole form after each edit."""

Value = dict[str, Any]


class Incomplete(Blamed):
    """The form is not wrong, only not filled in yet."""


def blank() -> Value:
    return {"source": "typed", "typed": [{"text": ""}], "uploads": {}, "examples": {}}


@functools.cache
def _bundled() -> dict[str, list[Prompt]]:
    return {name: read_prompts(catalog.prompt_set_file(name)) for name in catalog.prompt_sets()}


def of_source(source: Mapping[str, Any], uploaded: Mapping[str, str]) -> Value:
    """A browser may not read the files that an experiment names, so uploads of the same names stand in."""
    kind = next((kind for kind in ("task", "set") if source.get(kind)), "file")
    by_name = {_base_name(name): token for name, token in uploaded.items()}
    found = {name: uploaded.get(name) or by_name.get(_base_name(name)) for name in files_named(source)}
    if len(set(found.values())) < len(found):
        found = {name: uploaded.get(name) for name in found}
    tokens = {name: token for name, token in found.items() if token}
    return blank() | {"source": kind, kind: dict(source), "uploads": tokens}


def of_list(prompts: Sequence[Prompt], name: str = "prompts") -> Value:
    for set_name, own in _bundled().items():
        if list(prompts) == own:
            return of_source({"set": set_name}, {})
    # A file's prompts all have the same examples.
    if len(prompts) <= MOST_TYPED or len({prompt.shots for prompt in prompts}) > 1:
        return typed(prompts)
    dump, path = _dump(prompts), downloads.new_path(f"{name}.jsonl.gz")
    lines = "".join(json.dumps(row) + "\n" for row in dump["prompts"])
    path.write_bytes(gzip.compress(lines.encode(), compresslevel=1, mtime=0))
    return with_examples(of_source({"file": path.name}, {path.name: uploads.keep(path)}), dump.get("shots"))


def typed(prompts: Sequence[Prompt]) -> Value:
    dump = _dump(prompts)
    return with_examples(blank() | {"typed": list(map(_to_row, dump["prompts"]))}, dump.get("shots"))


def _dump(prompts: Sequence[Prompt]) -> dict[str, Any]:
    return shots_gathered(
        {"prompts": [each.model_dump(mode="json", exclude_defaults=True) for each in prompts]}
    )


def with_examples(value: Value, shots: Any) -> Value:
    return value | {"examples": {value["source"]: shots} if shots else {}}


def to_data(value: Value) -> dict[str, Any]:
    """The keys `prompts` and `shots` of an experiment file."""
    source = value["source"]
    if source == "typed":
        rows = enumerate(value["typed"], 1)
        listed: Any = [_from_row(row, number) for number, row in rows if not _is_blank(row)]
        if not listed:
            raise Incomplete("Type a prompt, or choose a set, a task or a file.", "prompts")
    elif not (listed := value.get(source, {})).get(source):
        raise Incomplete({"file": "Upload a file of prompts."}.get(source, f"Choose a {source}."), "prompts")
    shots = value["examples"].get(source)
    return {"prompts": listed} | ({"shots": shots} if shots else {})


def finder(tokens: Mapping[str, str]) -> Finder:
    def find(name: str) -> Path:
        if name not in tokens:
            raise Incomplete(
                f"Upload {_base_name(name)[:100]}: the page cannot read files by name.", "prompts"
            )
        return uploads.find(tokens[name])

    return find


def files_named(source: Mapping[str, Any]) -> list[str]:
    shots = source.get("shots")
    names = [
        source.get("file"),
        shots.get("file") if isinstance(shots, Mapping) else None,
        source.get("task"),
    ]
    return list(
        dict.fromkeys(name for name in names if isinstance(name, str) and name not in catalog.tasks())
    )


def attach(value: Value, slot: str, path: Path) -> None:
    """Make an upload the present source's `file`, its `task`, or the file of its `shots`."""
    source = value.setdefault(value["source"], {})
    if slot == "shots" and not isinstance(shots := source.get("shots"), dict):
        source["shots"] = {"n": shots} if shots else {}
    holder, key = (source["shots"], "file") if slot == "shots" else (source, slot)
    name, token = holder.get(key), uploads.keep(path)
    holder[key] = None
    in_use = {each for kind in ("set", "task", "file") for each in files_named(value.get(kind, {}))}
    if not (isinstance(name, str) and _base_name(name) == path.name):
        name = path.name
    # Another file of the same name, as when both are called data.jsonl.
    while name in in_use and value["uploads"].get(name, token) != token:
        name = f"{slot}/{name}"
    holder[key] = name
    value["uploads"] = {each: own for each, own in value["uploads"].items() if each in in_use} | {name: token}
    if slot == "file":
        value["examples"].pop(value["source"], None)


def _base_name(name: str) -> str:
    return PureWindowsPath(name).name


def _to_row(prompt: Mapping[str, Any]) -> dict[str, Any]:
    # As text, because JavaScript would round long numbers and reorder keys.
    columns = {"columns": json.dumps(prompt["columns"], ensure_ascii=False)} if "columns" in prompt else {}
    return dict(prompt) | columns


def _is_blank(row: Mapping[str, Any]) -> bool:
    return all(value is None or (isinstance(value, str) and not value.strip()) for value in row.values())


def _from_row(row: Mapping[str, Any], number: int) -> Prompt:
    with blame(f"prompts/{number}"):
        try:
            columns = documents.parse(row.get("columns", "")) or {}
        except InputError as error:
            raise InputError(f"prompt {number}: columns: {error}") from None
        return Prompt.parse({**row, "columns": columns}, f"prompt {number}")
