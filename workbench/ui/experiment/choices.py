"""What the tab's menus and editors offer."""

from typing import Any, get_args

from experiments.errors import EXPECTED
from experiments.history import store
from experiments.metrics.answers.expectations import Check
from experiments.metrics.measures import known_measures
from experiments.presets import catalog
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.formats import PROMPT_FILE_TYPES
from experiments.spec.prompts.readers import bundled_tasks
from experiments.spec.text_files import ENCODINGS
from experiments.spec.tuning import Bound, Tune
from storage.database import Database
from workbench.charts.text import shorten
from workbench.ui.experiment.form import NESTED, OWN_CONTROLS, is_seed
from workbench.ui.settings.catalog import fields_of
from workbench.ui.settings.labels import label_of

LISTED = 100

_SAMPLES = (2, 3, 4, 5, 8, 10, 16)
_LABELS = {
    "primary": "Primary metrics",
    "run_code": "Run generated code",
    "share": "Share equal work",
    "batch": "Batch size",
    "latency_sample": "Timed sample",
    "judge.criteria": "Judge's criteria",
    "judge.prefer": "Judge's question against the baseline",
    "drift": "Measure RoPE drift",
    "stall_timeout_s": "Stall timeout, s",
    "at_once": "Candidates at once",
    "budget": "Candidates each",
    "holdout": "Share held out",
}


def starts(db: Database) -> dict[str, dict[Any, str]]:
    try:
        records = [record for record in store.search(db, limit=LISTED) if record.kind != "benchmark"]
    except EXPECTED:
        records = []  # The list of jobs, beside this one, shows the cause.
    return {
        "preset": {name: f"{name}: {about}" for name, about in catalog.presets().items()},
        "clone": {record.id: f"#{record.id} {shorten(record.name, 60)}" for record in records},
    }


def prompt_choices() -> dict[str, Any]:
    return {
        "sets": catalog.prompt_sets(),
        "tasks": {
            name: task.model_dump(include={"about", "source", "licence"})
            for name, task in bundled_tasks().items()
        },
        "checks": get_args(Check),
        "encodings": ENCODINGS,
        "fileTypes": [suffix[1:].upper() for suffix in PROMPT_FILE_TYPES],
    }


def _metrics() -> dict[str, dict[str, str]]:
    """Their labels, in groups."""
    groups: dict[str, dict[str, str]] = {"Quality": {}, "Over seeds": {}, "Latency": {}, "Diagnostic": {}}
    for name, measure in known_measures().items():
        groups[measure.kind.capitalize()][name] = measure.label
    groups["Over seeds"] = {
        f"{kind}_at_{k}": f"{kind.capitalize()}@{k}" for kind in ("pass", "majority") for k in _SAMPLES
    }
    return groups


def _labelled(fields: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    return {name: field | {"label": _LABELS.get(name) or label_of(name)} for name, field in fields.items()}


def key_choices() -> dict[str, Any]:
    """With the `fields` of the keys that have no editor of their own."""
    keys: dict[str, dict[str, Any]] = {}
    for name, field in fields_of(Experiment).items():
        if name in NESTED:
            own = {f"{name}.{key}": each for key, each in fields_of(NESTED[name]).items()}
            first = next(iter(own.values()))
            first |= {
                "default": None,
                "empty": "none",
                "help": f"{field['help'].partition(':')[0].partition(',')[0]}. {first['help']}",
            }
            keys |= own
        elif name not in OWN_CONTROLS:
            keys[name] = field
    criteria = keys["judge.criteria"]
    criteria |= {"kind": "text", "default": None, "help": f"{criteria['help']} Write one on each line."}
    fields = {key: field | {"kind": "string"} if is_seed(key) else field for key, field in keys.items()}
    return {"fields": _labelled(fields), "metrics": _metrics()}


def tune_choices() -> dict[str, Any]:
    better = {name: measure.better for name, measure in known_measures().items()}
    return {"fields": _labelled(fields_of(Tune) | fields_of(Bound)), "metrics": _metrics(), "better": better}
