"""The form's prompts: typed, from a bundled set, or from a file that the server keeps."""

import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from experiments.errors import InputError
from experiments.presets import catalog
from experiments.spec import documents
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.readers import read_prompts
from workbench.charts.text import shorten

MOST_TYPED = 200
"""A longer list stays on the server, since the browser sends the whole form after each edit."""

PREVIEWED = 50


class Upload(NamedTuple):
    name: str
    prompts: Sequence[Prompt]


@functools.cache
def bundled() -> dict[str, list[Prompt]]:
    return {name: read_prompts(catalog.prompt_set_file(name)) for name in catalog.prompt_sets()}


def to_form(prompts: Sequence[Prompt]) -> tuple[dict[str, Any], Upload | None]:
    for name, own in bundled().items():
        if list(prompts) == own:
            return {"source": "set", "set": name, "typed": []}, None
    if len(prompts) <= MOST_TYPED:
        return {"source": "typed", "typed": [_to_row(prompt) for prompt in prompts]}, None
    kept = Upload("the loaded experiment", prompts)
    return {"source": "file", "typed": [], "file": preview(*kept)}, kept


def from_form(form: Mapping[str, Any], upload: Upload | None) -> Sequence[Prompt]:
    if form["source"] == "set":
        return bundled()[catalog.prompt_set_file(form.get("set")).stem]
    if form["source"] == "file":
        if upload is None:
            raise InputError("prompts: upload a file, or choose another source")
        return upload.prompts
    rows = enumerate(form["typed"], 1)
    prompts = [_from_row(row, f"prompt {number}") for number, row in rows if not _is_blank(row)]
    if not prompts:
        raise InputError("prompts: type one, choose a bundled set or upload a file")
    return prompts


def preview(name: str, prompts: Sequence[Prompt]) -> dict[str, Any]:
    """With `rows`, for a list that is short enough to be copied into the editor."""
    lines = [
        {
            "text": shorten(prompt.label, 160),
            "kind": _kind(prompt),
            "expected": shorten(prompt.expected or "", 40),
            "check": prompt.check or "",
            "columns": ", ".join(prompt.columns),
        }
        for prompt in prompts[:PREVIEWED]
    ]
    rows = [_to_row(prompt) for prompt in prompts] if len(prompts) <= MOST_TYPED else None
    return {"name": name, "count": len(prompts), "lines": lines, "rows": rows}


def _kind(prompt: Prompt) -> str:
    if prompt.turns:
        return f"{len(prompt.turns)} turns"
    return f"{len(prompt.messages)} messages" if prompt.messages else ""


def _to_row(prompt: Prompt) -> dict[str, Any]:
    row = prompt.model_dump(mode="json", exclude_defaults=True)
    # As text, because JavaScript would round long numbers and reorder keys.
    return row | ({"columns": json.dumps(row["columns"], ensure_ascii=False)} if prompt.columns else {})


def _is_blank(row: Mapping[str, Any]) -> bool:
    return all(value is None or (isinstance(value, str) and not value.strip()) for value in row.values())


def _from_row(row: Mapping[str, Any], where: str) -> Prompt:
    try:
        columns = documents.parse(row.get("columns", "")) or {}
    except InputError as error:
        raise InputError(f"{where}: columns: {error}") from None
    return Prompt.parse({**row, "columns": columns}, where)
