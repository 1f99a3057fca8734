"""Reading the set, task or upload that the form names, and what its menus can then offer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.spec.prompts import formats, readers
from experiments.spec.prompts.fields import BODIES
from experiments.spec.prompts.guesses import Unmapped
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.source import PromptSource
from experiments.templates import is_template
from workbench.charts.text import shorten
from workbench.ui.experiment import prompts


@dataclass
class Reading(Listener):
    prompts: list[Prompt] = field(default_factory=list)
    base: dict[str, Any] = field(default_factory=dict)
    """The task's settings."""
    mapping: dict[str, Any] = field(default_factory=dict)
    offers: dict[str, Any] = field(default_factory=dict)
    """For the menus: the file's `fields` with an example of each, its `type`, and the keys `in_effect`."""
    warnings: list[str] = field(default_factory=list)
    error: InputError | None = None

    def warning(self, message: str) -> None:
        self.warnings.append(message)


def read(
    keys: Mapping[str, Any], tokens: Mapping[str, str], order_seed: int = 0, mode: str | None = None
) -> Reading:
    reading = Reading()
    try:
        given = PromptSource.parse(keys, "prompts")
        source = readers.resolve(given, prompts.finder(tokens), reading)
        reading.base, reading.offers = source.base, {"in_effect": source.keys.model_dump(exclude_none=True)}
        reading.mapping, path = source.keys.mapping(), source.path()
        reading.offers["type"] = {"table": formats.type_of(path) in formats.TABLE_TYPES}
        reading.offers["type"]["text"] = formats.type_of(path) in formats.TEXT_TYPES
        with suppress(InputError):  # Reading the prompts says why.
            first = source.first_record(path).items()
            reading.offers["fields"] = [(name, shorten(str(value), 40)) for name, value in list(first)[:200]]
        reading.prompts = source.prompts(path, order_seed, mode)
    except InputError as error:
        reading.error = error
    return reading


def map_anew(value: prompts.Value, stored: Mapping[str, Any]) -> str:
    """After an upload: keep the mapping if it reads the file, or try the `stored` one, or take the likeliest.

    What was typed stays in any case: a template, the check and the examples.
    """
    chosen = {"header", "encoding", *BODIES, "expected"}
    kept = {key: own for key, own in value["file"].items() if key not in chosen or _is_template(own)}
    tried = [value["file"], kept]
    if stored:
        is_mapped = not value["file"].keys().isdisjoint(BODIES)
        tried.insert(int(is_mapped), dict(stored) | kept)
    for keys in tried:
        error = read(keys | {"limit": 1, "sample": None, "shots": 0}, value["uploads"]).error
        if error is None:
            value["file"] = keys
            return ""
    value["file"] = kept
    if not isinstance(error, Unmapped) or not kept.keys().isdisjoint(BODIES):
        return ""
    # An answer is only ever scored at the user's word.
    value["file"] |= {key: own for key, own in error.guess.items() if key != "expected"}
    name = next(error.guess[key] for key in BODIES if key in error.guess)
    if "header" in error.guess:
        return f"The first row does not look like a header, so column {name} was taken as the prompt."
    return f"No field is named prompt, so {name!r:.60} was taken. The menus below choose another."


def _is_template(value: object) -> bool:
    return isinstance(value, str) and is_template(value)
