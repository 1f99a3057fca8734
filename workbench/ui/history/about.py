"""An experiment's name, tags and notes. Only what was edited is saved, and never over someone else's edit."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from experiments.spec.experiment import Experiment
from storage import annotations
from storage.database import Database
from workbench.ui.kit.panel import Fields, blame


class Saved(NamedTuple):
    changed: list[str]
    conflicts: dict[str, str]
    """What is stored now, of each edited field that was changed elsewhere too."""


def as_typed(stored: Mapping[str, Any]) -> dict[str, str]:
    """As the form's controls give them back: a browser rewrites line breaks."""
    texts = {"name": stored["name"], "tags": ", ".join(stored["tags"]), "notes": stored["notes"]}
    texts = {name: text.replace("\r\n", "\n").replace("\r", "\n") for name, text in texts.items()}
    return {name: text if name == "notes" else text.replace("\n", "") for name, text in texts.items()}


def save(db: Database, experiment_id: int, fields: Fields) -> Saved:
    """`was_NAME` holds the value that an edit began from."""
    edits: dict[str, Any] = {"tags": sorted(fields.many("tags")), "notes": fields["notes"]}
    if fields["name"] != fields["was_name"]:
        with blame("name"):
            edits["name"] = Experiment.parse({"name": fields["name"], "prompts": ["-"]}).name
    edits = {name: value for name, value in edits.items() if fields[name] != fields[f"was_{name}"]}
    saved = Saved([], {})

    def decide(stored: Mapping[str, Any]) -> dict[str, Any]:
        now = as_typed(stored)
        for name, value in edits.items():
            if now[name] == fields[f"was_{name}"] or stored[name] == value:
                saved.changed.append(name)
            else:
                saved.conflicts[name] = now[name]
        return {name: edits[name] for name in saved.changed}

    annotations.revise(db, experiment_id, decide)
    return saved
