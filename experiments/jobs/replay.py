"""Running a stored experiment again from the database alone, and checking that the tokens are the same."""

import math
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Literal, cast

from experiments.analysis.wording import point_words
from experiments.errors import InputError
from experiments.execution import environment
from experiments.history import store
from experiments.history.cloning import REPLAYED_WITH
from experiments.jobs.job import Job
from experiments.jobs.replay_causes import Difference, causes
from experiments.spec import planning
from experiments.spec.expansion import Configuration, refuse_for_mode
from experiments.spec.model_chains import fetch_for
from experiments.spec.settings import (
    not_reached,
    reaches,
    revision_setting,
    revisions,
    value_at,
    with_defaults,
)
from storage import environments, experiments, growth, trials
from storage.database import Database
from storage.records import Evidence, ExperimentRecord, PlannedTrial, TrialRecord

_UNUSED = (*trials.BULKY, "text", "metrics", "evidence")


@dataclass(frozen=True)
class TrialCheck:
    original: int
    replay: int
    config: str
    verdict: Literal["identical", "different", "failed", "not run", "no original"]
    first_difference: int | None
    """The position, from 0, of the first token that differs."""
    original_token: int | None
    replay_token: int | None
    latency_ratio: float | None
    """The replay's time a token over the original's."""


@dataclass(frozen=True)
class ReplayReport:
    original: int
    replay: int
    trials: list[TrialCheck]
    changes: list[str]
    """What differs in the settings and the environment."""
    causes: list[str]
    """If tokens differ, a sentence for each change of release or checkout that may be why."""

    @property
    def identical(self) -> bool:
        """False too if nothing could be compared."""
        return {check.verdict for check in self.trials} - {"no original"} == {"identical"}

    def summary(self) -> str:
        compared = [check for check in self.trials if check.verdict not in ("no original", "not run")]
        not_run = sum(check.verdict == "not run" for check in self.trials)
        if not compared:
            if not_run:
                return "Nothing was checked: the replay was stopped first. Resume it to run its trials."
            return "Nothing was checked: none of these trials finished in the original."
        same = sum(check.verdict == "identical" for check in compared)
        text = f"{same} of {len(compared)} trials gave identical tokens"
        if failed := sum(check.verdict == "failed" for check in compared):
            text += f", and {failed} failed"
        if not_run:
            text += f". The replay was stopped before it ran {not_run} more"
        if ratios := [check.latency_ratio for check in compared if check.latency_ratio]:
            text += f". Time per token was {statistics.geometric_mean(ratios):.2f} times the original's"
            text += f" (trials range from {min(ratios):.2f} to {max(ratios):.2f})" if len(ratios) > 1 else ""
        return " ".join([f"{text}.", *self.causes])


def submit_replay(
    db: Database,
    experiment_id: int | str,
    trial: int | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    run_code: bool = False,
) -> Job:
    """A new experiment with the same trials in the same units. One trial brings its whole unit along.

    `run_code` allows generated code to run where the original does not, as one from a bundle never does.
    """
    record = store.find(db, experiment_id)
    experiment = store.experiment_of(db, record)
    original = store.configurations_of(db, record.id)
    configs = _overridden(db, record.id, original, dict(overrides or {}))
    refuse_for_mode(experiment, configs)

    # What a method decided from timings is repeated, unless the replay changes that method.
    follows = {
        position
        for position, config in enumerate(configs)
        if config.settings.decoder.needs_clock
        and not any(name.startswith(("speculate", "draft_", "method")) for name in overrides or ())
    }
    unread = [name for name in trials.RESULTS if name != "evidence" or not follows]
    stored = [
        (each.outcome.status, PlannedTrial(each.key, each.unit, each.timed, _precedent(follows, each)))
        for each in trials.in_order_of_plan(db, record.id, unread)
    ]
    units = {each.unit for status, each in stored if status == "ok"} or {each.unit for _, each in stored}
    if trial is not None:
        chosen = store.find_trial(db, trial)
        if chosen.experiment_id != record.id:
            raise InputError(f"trial {trial} belongs to experiment {chosen.experiment_id}, not {record.id}")
        units = {chosen.unit}
    plan = [each for _, each in stored if each.unit in units]
    origin = growth.Origin(growth.extensions_of(db, record.id))
    if planning.in_rounds(experiment, configs) != planning.in_rounds(experiment, original):
        precedents = {planned.key: planned.precedent for planned in plan}
        plan = [
            planned._replace(precedent=precedents[planned.key])
            for planned in planning.plan(experiment, configs)
            if planned.key in precedents
        ]
        origin = growth.Origin()

    name = f"Replay of {record.name.removeprefix('Replay of ')}"[:200]
    replay = ExperimentRecord(name, "replay", replay_of=record.uuid)
    again = experiment.model_copy(update={"name": name, "run_code": run_code or experiment.run_code})
    return Job.of_plan(db, replay, again, configs, plan, origin)


def _precedent(follows: Collection[int], trial: TrialRecord) -> Evidence | None:
    evidence = (trial.outcome.evidence or {}) if trial.key.config in follows else {}
    return (
        cast(Evidence, {name: kept for name, kept in evidence.items() if name in ("speculation", "method")})
        or None
    )


def _overridden(
    db: Database, experiment_id: int, configs: list[Configuration], overrides: dict[str, Any]
) -> list[Configuration]:
    """Each on the hub revision that it ran with, unless the replay asks for another model."""
    used = environments.models(db, experiment_id)
    replaced = {
        revision_setting(name.removesuffix("_model")): None
        for name in overrides
        if name.endswith("model") or name == "lora"
    }
    result = []
    for position, config in enumerate(configs):
        changes = revisions(used.get(position, {})) | replaced | overrides
        fetch_for([overrides.get("samplers")], config.settings.stored() | changes, lambda *_: None)
        result.append(config.overridden(changes))
    chains = [config.settings.stored() for config in result]
    for path in overrides:
        if "." in path and not any(reaches(chain, path) for chain in chains):
            raise not_reached(path, chains)
    return _renamed(configs, result, overrides)


def _renamed(
    before: Sequence[Configuration], after: list[Configuration], overrides: Mapping[str, Any]
) -> list[Configuration]:
    """A setting that told configurations apart is often in their names: "3 beams" may not run with 2."""
    stored = [config.settings.stored() for config in before]

    def value(settings: Mapping[str, Any], path: str) -> Any:
        return value_at(settings, path) if "." not in path or reaches(settings, path) else None

    telling = [
        path for path in overrides if any(value(own, path) != value(stored[0], path) for own in stored)
    ]
    names: dict[str | None, str] = {}
    for old, config in zip(stored, after, strict=True):
        new = config.settings.stored()
        if changed := {path: overrides[path] for path in telling if value(old, path) != value(new, path)}:
            names[config.name] = f"{config.name}{REPLAYED_WITH}{point_words(changed)})"
    renamed = [
        replace(each, name=name, family=name, point={}) if (name := names.get(each.name)) else each
        for each in after
    ]
    return [replace(each, baseline=names.get(each.baseline, each.baseline)) for each in renamed]


def report(db: Database, replay_id: int) -> ReplayReport:
    replay = store.find(db, replay_id)
    original = experiments.find(db, replay.replay_of) if replay.replay_of else None
    if original is None:
        raise InputError(f"experiment {replay.id} is not a replay of any experiment in this database")
    old_configs, new_configs = (experiments.configurations(db, each.id) for each in (original, replay))
    checks, pairs, differing = [], set(), set()
    for old, new in _pairs(db, original.id, replay.id):
        checks.append(_check(old, new, new_configs[new.key.config].name))
        pairs.add((old.outcome.environment, new.outcome.environment))
        if checks[-1].verdict == "different":
            digests = old.outcome.environment or "", new.outcome.environment or ""
            differing.add(Difference(old.unit, old.timed, digests))

    changes = []
    for before, after in zip(old_configs, new_configs, strict=False):
        # The revision is in the environment, as it was resolved.
        unpinned = (
            {
                name: value
                for name, value in with_defaults(config.settings).items()
                if not name.endswith("revision")
            }
            for config in (before, after)
        )
        changes += [f"setting {line}" for line in environment.changes(*unpinned)]
    described = environments.of_experiment(db, original.id) | environments.of_experiment(db, replay.id)
    for old_digest, new_digest in sorted(pairs, key=str):
        if old_digest and new_digest:
            changes += environment.changes(described[old_digest], described[new_digest])
    why = causes(db, original, differing, described)
    return ReplayReport(original.id, replay.id, checks, list(dict.fromkeys(changes)), why)


def _pairs(db: Database, original_id: int, replay_id: int) -> Iterator[tuple[TrialRecord, TrialRecord]]:
    """Both streams are in the order of their keys."""
    originals = trials.stream(db, original_id, _UNUSED)
    old = next(originals, None)
    for new in trials.stream(db, replay_id, _UNUSED):
        while old is not None and old.key < new.key:
            old = next(originals, None)
        if old is not None and old.key == new.key:
            yield old, new


def _check(old: TrialRecord, new: TrialRecord, config: str) -> TrialCheck:
    if new.outcome.status != "ok" or old.outcome.status != "ok":
        verdict: Any = {"ok": "no original", "failed": "failed"}.get(new.outcome.status, "not run")
        return TrialCheck(old.id, new.id, config, verdict, None, None, None, None)
    before, after = ((trial.outcome.measures or {}).get("ms_per_token") for trial in (old, new))
    ratio = after / before if before and after and math.isfinite(after / before) else None
    for position, (a, b) in enumerate(zip_longest(old.outcome.token_ids or (), new.outcome.token_ids or ())):
        if a != b:
            return TrialCheck(old.id, new.id, config, "different", position, a, b, ratio)
    was, now = (trial.outcome.measures or {} for trial in (old, new))
    # In likelihood mode the tokens are the text's own, so it is their scores that must come out the same.
    if "kl" in was and any(was.get(name) != now.get(name) for name in ("logprob", "kl")):
        return TrialCheck(old.id, new.id, config, "different", None, None, None, ratio)
    return TrialCheck(old.id, new.id, config, "identical", None, None, None, ratio)
