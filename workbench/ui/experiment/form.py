"""From an experiment to the values of the tab's three forms and back, with nothing lost."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.schema import Schema
from experiments.spec import documents
from experiments.spec.experiment import Arrivals, Experiment
from workbench.ui.experiment import prompts
from workbench.ui.experiment.prompts import Upload
from workbench.ui.settings.form import from_columns, to_columns
from workbench.ui.settings.seeds import parse_seeds, seeds_text

OWN_CONTROLS = ("name", "prompts", "seeds", "repeats", "base", "configs", "sweep")
NESTED: dict[str, type[Schema]] = {"arrivals": Arrivals, "judge": ModelSettings}
"""Keys whose own keys the form lists, as `arrivals.rate`. The first of those turns the key on."""

_UNNAMED: dict[str, Any] = {"default": {}}


class Form(NamedTuple):
    setup: dict[str, Any]
    """The name, prompts, seeds and repeats."""
    columns: dict[str, Any]
    plan: dict[str, Any]
    """The sweep's axes, and the remaining keys."""


def blank() -> Form:
    setup = {
        "name": "",
        "seeds": "1",
        "repeats": "1",
        "prompts": {"source": "typed", "typed": [{"text": ""}]},
    }
    return Form(setup, to_columns({}, {}), {"axes": [], "keys": {}})


def to_form(experiment: Experiment) -> tuple[Form, Upload | None]:
    listed, upload = prompts.to_form(experiment.prompts)
    setup = {
        "name": experiment.name,
        "seeds": seeds_text(experiment.seeds),
        "repeats": str(experiment.repeats),
        "prompts": listed,
        # The form shows one card either way, but a sweep names its configurations differently.
        "named": experiment.configs == _UNNAMED,
    }
    axes = [
        {"name": name, "values": values, "text": ", ".join(map(_value_text, values))}
        for name, values in experiment.sweep.items()
    ]
    plan = {"axes": axes, "keys": _flat_keys(experiment)}
    return Form(setup, to_columns(experiment.base, experiment.configs), plan), upload


def from_form(form: Form, upload: Upload | None, drawn_seed: int) -> Experiment:
    """`drawn_seed` stands in for no seeds, so that the file on the page is the one that runs."""
    setup, settings = form.setup, from_columns(form.columns)
    if settings["configs"] == _UNNAMED and not setup.get("named"):
        settings["configs"] = {}
    data = {
        "name": setup["name"].strip() or None,
        "prompts": prompts.from_form(setup["prompts"], upload),
        "seeds": parse_seeds(setup["seeds"]) or [drawn_seed],
        "repeats": setup["repeats"].strip() or None,
        "sweep": _sweep(form.plan["axes"]),
    }
    return Experiment.parse(data | settings | _nested_keys(form.plan["keys"]))


def is_seed(key: str) -> bool:
    """A seed travels as text, since JavaScript rounds integers above 2**53."""
    return key.endswith("seed")


def _flat_keys(experiment: Experiment) -> dict[str, Any]:
    keys = experiment.model_dump(mode="json", exclude_defaults=True, exclude=set(OWN_CONTROLS))
    for name, schema in NESTED.items():
        if (own := keys.pop(name, None)) is not None:
            first = next(iter(schema.model_fields))
            own[first] = getattr(getattr(experiment, name), first)
            keys |= {f"{name}.{key}": value for key, value in own.items()}
    return {key: str(value) if is_seed(key) else value for key, value in keys.items()}


def _nested_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for path, value in keys.items():
        name, _, key = path.rpartition(".")
        if is_seed(key) and re.fullmatch(r"\s*[0-9]{1,30}\s*", str(value)):
            value = int(value)
        (nested.setdefault(name, {}) if name else nested)[key] = value
    for name, schema in NESTED.items():
        if name in nested and (first := next(iter(schema.model_fields))) not in nested[name]:
            raise InputError(f"{name}.{next(iter(nested[name]))} needs {name}.{first}")
    return nested


def _value_text(value: Any) -> str:
    if (
        isinstance(value, str)
        and re.fullmatch(r"[\w./-]+", value)
        and documents.dump([value]) == f"[{value}]\n"
    ):
        return value
    return json.dumps(value, ensure_ascii=False)


def _sweep(axes: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """An axis has `text` if its values were typed or loaded, and otherwise `values` that were picked."""
    sweep = {}
    for axis in axes:
        if (name := axis["name"]) in sweep:
            raise InputError(f"sweep: {name} is an axis twice: put its values in one")
        try:
            sweep[name] = _values(axis["text"]) if "text" in axis else axis["values"]
        except InputError:
            raise InputError(
                f"sweep: {name}: separate the values with commas, and put text in quotes; "
                f"got {axis['text'][:60]!r}"
            ) from None
        if not sweep[name]:
            raise InputError(f"sweep: {name} has no values: give it some, or remove the axis")
    return sweep


def _values(text: str) -> list[Any]:
    values = documents.parse(f"[{text}]")
    if not isinstance(values, list):
        raise InputError("not a list")
    return values
