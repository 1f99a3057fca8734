"""What a study must say about how its experiments came about: extended, searched for, or confirming."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

from experiments.analysis.study import Study
from experiments.analysis.wording import count
from experiments.history import extensions, searches, store
from experiments.spec.settings import reaches, value_at
from experiments.spec.tuning_plan import body_of
from storage import experiments, growth, trials
from storage.database import Database
from storage.records import ExperimentRecord


def with_origins(db: Database, study: Study, study_of: Callable[[int], Study]) -> Study:
    """Once its baselines are chosen. `study_of` loads a whole experiment, if a search's scores are wanted."""
    records = [store.find(db, number) for number in study.experiment_ids]
    notes, warnings = [], []
    tuned: dict[str, dict[str, Any]] = {}
    for record in records:
        prefix = f"#{record.id} " if len(records) > 1 else ""
        stored = experiments.configurations(db, record.id)
        positions = {prefix + config.name: position for position, config in enumerate(stored)}
        pairs = {
            config.name: (positions[config.name], positions[config.baseline])
            for config in study.configs
            if config.name in positions and config.baseline is not None and config.baseline in positions
        }
        original = (experiments.find(db, record.replay_of) if record.replay_of else None) or record
        if original.kind == "search":
            warnings.append(_no_result(db, original))
        elif original.confirms:
            warnings += (seen := _seen_prompts(db, original))
            notes += _how_tuned(db, original, {config.name for config in stored}, held_out=not seen)
            tuned |= {prefix + name: own for name, own in _tuned_values(db, original).items()}
        notes += extensions.second_look_notes(db, record) + extensions.timed_apart_notes(db, record, pairs)
    search = searches.search_of(db, records[0]) if len(records) == 1 else None
    scores = cache(lambda: searches.scored(db, search, study_of(search.id))) if search else None
    return replace(
        study,
        configs=[replace(config, tuned=tuned.get(config.name, {})) for config in study.configs],
        notes=[*study.notes, *notes],
        warnings=[*study.warnings, *warnings],
        search=scores,
    )


def _no_result(db: Database, search: ExperimentRecord) -> str:
    result = searches.confirmation_of(db, search)
    where = f"is experiment {result.id}" if result else "comes when the search has run to its end"
    return (
        f"Experiment {search.id} is a search, and not a result: its winners are chosen on these very "
        f"prompts, which flatters them. The result, on held-out prompts, {where}."
    )


def _seen_prompts(db: Database, record: ExperimentRecord) -> list[str]:
    """A warning, if a confirmation was extended by prompts that its search saw or may have seen."""
    if not (log := growth.extensions_of(db, record.id)):
        return []
    added = store.experiment_of(db, record).prompts[log[0].before.prompts :]
    if (search := searches.search_of(db, record)) is None:
        how = "may not be held out: they were added later, and the search is no longer stored"
    else:
        seen = set(map(body_of, store.experiment_of(db, search).prompts))
        added = tuple(prompt for prompt in added if body_of(prompt) in seen)
        how = f"are not held out: search {search.id} saw them, which flatters the tuned settings"
    return [f"{len(added):,} of the prompts of experiment {record.id} {how}."] if added else []


def _tuned_values(db: Database, record: ExperimentRecord) -> dict[str, dict[str, Any]]:
    """By configuration. Without its search, every setting in which it differs from the first one."""
    search, configs = searches.search_of(db, record), experiments.configurations(db, record.id)
    tune, first = searches.as_written(db, search).tune if search else None, configs[0].settings
    found = {}
    for config in configs:
        if re.search(r" tuned( \d+)?$", config.name):
            own = config.settings
            paths = tune.space if tune else [name for name in own if own[name] != first.get(name)]
            found[config.name] = {p: value_at(own, p) for p in paths if "." not in p or reaches(own, p)}
    return found


def _how_tuned(db: Database, record: ExperimentRecord, names: set[str], held_out: bool) -> list[str]:
    if (search := searches.search_of(db, record)) is None:
        where = " on other prompts," if held_out else ""
        return [f"The tuned settings were chosen{where} by a search that is not stored here."]
    tune = searches.as_written(db, search).tune
    assert tune is not None
    goal = f"the {'highest' if tune.maximize else 'lowest'} mean of {tune.metric}"
    bound = f" with {tune.bound}" if tune.bound else ""
    prompts = count(len(store.experiment_of(db, search).prompts), "prompts")
    notes = [
        f"Search {search.id} gave each configuration a budget of {count(tune.budget, 'candidates')}, and "
        f"chose {goal}{bound} on {prompts}."
        + (" None of those is among the prompts here." if held_out else "")
    ]
    if failed := next(trials.stream(db, search.id, trials.BULKY, status="failed"), None):
        notes.append(
            f"{count(search.failed, 'trials')} of that search failed, and a candidate with a failed trial "
            f"could not win. The first error was: {failed.outcome.error}"
        )
    methods = dict.fromkeys(config.family for config in experiments.configurations(db, search.id))
    notes += [
        f"{method} has no tuned configuration here: none of its candidates finished{bound}."
        for method in methods
        if not any(name.startswith(searches.tuned_name(method)) for name in names)
    ]
    return notes
