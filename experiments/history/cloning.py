"""A stored experiment as one that can be edited and started anew."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from experiments.errors import InputError
from experiments.history import searches, store
from experiments.spec import files
from experiments.spec.expansion import Configuration, expand
from experiments.spec.experiment import Experiment
from experiments.spec.settings import revisions
from storage import environments, experiments
from storage.database import Database
from storage.records import ExperimentRecord

REPLAYED_WITH = " (replayed with "
"""Follows the name of a configuration that an override has changed."""


def clone(db: Database, record: ExperimentRecord) -> Experiment:
    """A replay's overrides are in its configurations only. They join its base, and its sweep stays."""
    experiment = searches.as_written(db, record)
    if not record.replay_of:
        return experiment
    planned = expand(experiment)
    ran = _unpinned(db, record, planned)
    if [config.name for config in planned] == list(ran):
        overrides = dict(
            change for config in planned for change in _changes(config.settings.stored(), ran[config.name])
        )
        with suppress(InputError):
            candidate = _overridden(experiment, overrides)
            if _distinct([config.settings.stored() for config in expand(candidate)]) == _distinct(
                [*ran.values()]
            ):
                return candidate
    configs = {name: files.non_default(settings) for name, settings in ran.items()}
    return experiment.model_copy(update={"base": {}, "sweep": {}, "configs": configs})


def _unpinned(
    db: Database, record: ExperimentRecord, planned: Sequence[Configuration]
) -> dict[str, dict[str, Any]]:
    """Its settings, less the hub revisions that it took from its original and that nobody asked for."""
    original = experiments.find(db, record.replay_of or "")
    used = environments.models(db, original.id) if original else {}
    asked = {config.name: config.settings.stored() for config in planned}
    ran = {}
    for position, config in enumerate(store.configurations_of(db, record.id)):
        first_name = config.name if config.name in asked else config.name.partition(REPLAYED_WITH)[0]
        ran[first_name] = settings = config.settings.stored()
        for name, revision in revisions(used.get(position, {})).items():
            if settings[name] == revision and first_name in asked:
                settings[name] = asked[first_name][name]
    return ran


def _changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
    types = [[stage["type"] for stage in settings["samplers"]] for settings in (before, after)]
    for name, value in after.items():
        if name == "samplers" and types[0] == types[1]:
            for old, new in zip(before[name], value, strict=True):
                yield from ((f"samplers.{new['type']}.{key}", v) for key, v in new.items() if v != old[key])
        elif value != before[name]:
            yield name, value


def _overridden(experiment: Experiment, overrides: Mapping[str, Any]) -> Experiment:
    def rest(settings: Mapping[str, Any]) -> dict[str, Any]:
        return {
            path: value
            for path, value in settings.items()
            if {path, path.split(".")[0]}.isdisjoint(overrides)
        }

    configs = {name: rest(own) for name, own in experiment.configs.items()}
    update = {
        "base": rest(experiment.base) | dict(overrides),
        "sweep": rest(experiment.sweep),
        "configs": configs,
    }
    return experiment.model_copy(update=update)


def _distinct(settings: list[dict[str, Any]]) -> set[str]:
    return set(map(repr, settings))
