"""What the tab's menus and editors offer."""

from typing import Any, get_args

from experiments.errors import EXPECTED
from experiments.history import store
from experiments.presets import catalog
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.formats import PROMPT_FILE_TYPES
from experiments.spec.prompts.prompt import Check
from storage.database import Database
from workbench.charts.text import shorten
from workbench.ui.experiment import prompts
from workbench.ui.experiment.form import NESTED, OWN_CONTROLS, is_seed
from workbench.ui.settings.catalog import fields_of

LISTED = 100


def starts(db: Database) -> dict[str, dict[Any, str]]:
    try:
        records = store.search(db, kinds=("experiment", "playground", "api", "replay"), limit=LISTED)
    except EXPECTED:
        records = []  # The list of jobs, beside this one, shows the cause.
    return {
        "preset": {name: f"{name}: {about}" for name, about in catalog.presets().items()},
        "clone": {record.id: f"#{record.id} {shorten(record.name, 60)}" for record in records},
    }


def prompt_choices() -> dict[str, Any]:
    return {
        "sets": {name: prompts.preview(name, own) for name, own in prompts.bundled().items()},
        "checks": get_args(Check),
        "fileTypes": [suffix[1:].upper() for suffix in PROMPT_FILE_TYPES],
    }


def other_keys() -> dict[str, dict[str, Any]]:
    """The fields of the keys that have no control of their own."""
    keys: dict[str, dict[str, Any]] = {}
    for name, field in fields_of(Experiment).items():
        if name in NESTED:
            own = {f"{name}.{key}": each for key, each in fields_of(NESTED[name]).items()}
            first = next(iter(own.values()))
            first |= {
                "default": None,
                "help": f"{field['help'].partition(':')[0].partition(',')[0]}. {first['help']}",
            }
            keys |= own
        elif name not in OWN_CONTROLS:
            keys[name] = field
    return {key: field | {"kind": "string"} if is_seed(key) else field for key, field in keys.items()}
