"""From an experiment to the values of the tab's editors and back, with nothing lost."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from experiments.errors import InputError
from experiments.metrics.models.questions import BUNDLED
from experiments.schema import Schema
from experiments.spec import documents
from experiments.spec.embedder import EmbedderSettings
from experiments.spec.expansion import expand
from experiments.spec.experiment import Arrivals, Experiment
from experiments.spec.judge import JudgeSettings
from experiments.spec.overruled import without_paths
from experiments.spec.settings import Settings
from workbench.ui.experiment import prompts
from workbench.ui.kit.panel import Blamed, blame
from workbench.ui.settings.form import blame_columns, from_columns, to_columns
from workbench.ui.settings.seeds import parse_seeds, seeds_text

OWN_CONTROLS = ("name", "prompts", "mapping", "seeds", "repeats", "base", "configs", "sweep", "tune")
NESTED: dict[str, type[Schema]] = {"arrivals": Arrivals, "judge": JudgeSettings, "embedder": EmbedderSettings}
"""Keys whose own keys the form lists, as `arrivals.rate`. The first of those turns the key on."""


class Form(NamedTuple):
    setup: dict[str, Any]
    """The name, prompts, seeds and repeats."""
    keys: dict[str, Any]
    """The mode, and the other keys that need no editor of their own."""
    columns: dict[str, Any]
    """With `from_task`: the settings that the task last put among the shared ones."""
    plan: dict[str, Any]
    """The sweep's axes, and `tune`."""


def blank() -> Form:
    setup = {"name": "", "seeds": "1", "repeats": "1", "prompts": prompts.blank()}
    return Form(setup, {}, to_columns({}, {}), {"axes": [], "tune": {"space": []}})


def extend(form: Form, experiment_id: int) -> None:
    """Make the form add to a stored experiment. Its cards keep their names, by which they are stored."""
    form.setup["extends"] = experiment_id
    for config in form.columns["configs"]:
        config["automatic"] = False


def to_form(experiment: Experiment, listed: prompts.Value | None = None) -> Form:
    """`listed` stands in for its prompts."""
    # A card shows its chain, so a path beside the chain would overrule what is typed there.
    with suppress(InputError):
        expand(experiment)
        experiment = without_paths(experiment)
    setup = {
        "name": experiment.name,
        "seeds": seeds_text(experiment.seeds),
        "repeats": str(experiment.repeats),
        "prompts": listed or prompts.of_list(experiment.prompts),
        "mapping": experiment.mapping,
        # The form shows one card either way, but a sweep names its configurations differently.
        "named": bool(experiment.configs),
    }
    tune = (
        experiment.tune.model_dump(mode="json", exclude_defaults=True) if experiment.tune else {"space": {}}
    )
    plan = {"axes": _axes(experiment.sweep), "tune": tune | {"space": _axes(tune["space"])}}
    return Form(setup, _flat_keys(experiment), to_columns(experiment.base, experiment.configs), plan)


def to_data(form: Form, drawn_seed: int) -> dict[str, Any]:
    """As a file gives it. `drawn_seed` stands in for no seeds, so that what is shown is what runs."""
    setup, settings = form.setup, from_columns(form.columns)
    first = form.columns["configs"][0]
    is_unnamed = first["name"] == "default" or first.get("automatic")
    if list(settings["configs"].values()) == [{}] and is_unnamed and not setup.get("named"):
        settings["configs"] = {}
    with blame("seeds"):
        seeds = parse_seeds(setup["seeds"]) or [drawn_seed]
    tune = form.plan["tune"]
    return {
        "name": setup["name"].strip() or None,
        "mapping": setup.get("mapping"),
        "seeds": seeds,
        "repeats": setup["repeats"].strip() or None,
        "sweep": _values_by_name(form.plan["axes"], "sweep"),
        "tune": tune | {"space": _values_by_name(tune["space"], "tune")} if tune["space"] else None,
        **settings,
        **_nested_keys(form.keys),
    }


def follow_task(form: Form, base: Mapping[str, Any]) -> None:
    """Show a task's settings among the shared ones, in place of the last task's."""
    before = form.columns.get("from_task", {})
    if before == base:
        return
    own = {name: value for name, value in form.columns["base"].items() if (name, value) not in before.items()}
    form.columns.update(base=dict(base) | own, from_task=dict(base))


def base_over(task: Mapping[str, Any], shown: Mapping[str, Any]) -> dict[str, Any]:
    """The `base` of a file that names the task, and runs with the shared settings that are shown."""
    whole = {name: value for name, value in Settings().stored().items() if name in task} | dict(shown)
    return {name: value for name, value in whole.items() if (name, value) not in task.items()}


@contextmanager
def blaming(form: Form) -> Iterator[None]:
    """Lays a refusal at the control of the key that it names first."""
    try:
        with blame_columns(form.columns):
            yield
    except Blamed:
        raise
    except InputError as error:
        message, keys = str(error), "|".join(Experiment.model_fields)
        axes = (axis["name"] for axis in form.plan["axes"])
        swept = next(
            (name for name in axes if re.search(rf"(?<![\w.]){re.escape(name)}[=: ]", message)), None
        )
        named = re.match(rf"({keys})\b[.\w]*", message) or re.search(r"\b(run_code|mode):", message)
        if named and named[1] == "tune":
            paths = (axis["name"] for axis in form.plan["tune"]["space"])
            cause = f"tune/{next((path for path in paths if path in message), '')}"
        elif swept and (not named or named[1] == "sweep"):
            cause = f"sweep/{swept}"
        else:
            cause = "" if not named else named[0] if named[1] in NESTED else named[1]
        raise Blamed(message, cause) from None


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
    if criteria := keys.get("judge.criteria"):
        keys["judge.criteria"] = "\n".join(
            name if question == BUNDLED.get(name) else f"{name}: {' '.join(question.splitlines())}"
            for name, question in criteria.items()
        )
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


def _axes(by_name: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [
        {"name": name, "range": values}
        if isinstance(values, dict)
        else {"name": name, "values": values, "text": ", ".join(map(_value_text, values))}
        for name, values in by_name.items()
    ]


def _value_text(value: Any) -> str:
    if (
        isinstance(value, str)
        and re.fullmatch(r"[\w./-]+", value)
        and documents.dump([value]) == f"[{value}]\n"
    ):
        return value
    return json.dumps(value, ensure_ascii=False)


def _values_by_name(axes: Sequence[Mapping[str, Any]], key: str) -> dict[str, Any]:
    """An axis has a `range`, or `text` if it was typed or loaded, or else `values` that were picked."""
    by_name = {}
    for axis in axes:
        name, cause = axis["name"], f"{key}/{axis['name']}"
        if name in by_name:
            raise Blamed(f"{key}: {name} is an axis twice: put its values in one", cause)
        try:
            by_name[name] = axis.get("range") or (
                _values(axis["text"]) if "text" in axis else axis.get("values")
            )
        except InputError:
            raise Blamed(
                f"{key}: {name}: separate the values with commas, and put text in quotes; "
                f"got {axis['text'][:60]!r}",
                cause,
            ) from None
        if not by_name[name]:
            raise Blamed(f"{key}: {name} has no values: give it some, or remove the axis", cause)
    return by_name


def _values(text: str) -> list[Any]:
    values = documents.parse(f"[{text}]")
    if not isinstance(values, list):
        raise InputError("not a list")
    return values
