"""Stored experiments as a study. It holds their light columns, and reads the rest when that is shown."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from experiments.analysis.ratings import withheld_ratings
from experiments.analysis.study import Config, Design, Source, Study, Vote
from experiments.errors import InputError
from experiments.history import store
from experiments.history.configs import chosen_configs
from experiments.history.derived import Derived
from experiments.history.light_table import light_table
from experiments.spec.settings import Settings
from storage import experiments, trial_columns
from storage.database import Database
from storage.records import ExperimentRecord
from storage.trials import OUTCOME


class StoredSource(Source):
    def __init__(self, db: Database, derived: Mapping[int, Derived], configs: Collection[Config]) -> None:
        self._db, self._derived = db, derived
        self._settings = {config.name: config.settings for config in configs}

    def read(self, trials: pd.DataFrame, columns: Sequence[str]) -> pd.DataFrame:
        lacking = [name for name in columns if name not in trials]
        needs = {"answer": ("text", "reasoning", "answer"), "trial_uuid": ("uuid",)}
        needs |= {name: (name,) for name in OUTCOME if name not in needs}
        wanted = dict.fromkeys(each for name in lacking for each in needs.get(name, ("evidence",)))
        stored = trial_columns.by_id(self._db, trials["trial"].tolist(), list(wanted)) if wanted else {}
        values = {name: self._column(name, stored, trials) for name in lacking}
        return trials.assign(**{name: pd.Series(own, trials.index, object) for name, own in values.items()})

    def _column(self, name: str, stored: trial_columns.Page, trials: pd.DataFrame) -> Sequence[Any]:
        if name == "answer":
            parts = zip(stored["text"], stored["reasoning"], stored["answer"], strict=True)
            return [text if reasoning is None else answer for text, reasoning, answer in parts]
        if name in OUTCOME or name == "trial_uuid":
            return list(stored[name.removeprefix("trial_")])
        evidence = [each or {} for each in stored["evidence"]]
        if name == "settings":
            pairs = zip(trials["config"].tolist(), evidence, strict=True)
            return [self._settings[config] | each.get("resolved", {}) for config, each in pairs]
        return [each.get(name) for each in evidence]

    def kept(
        self, name: str, trials: pd.DataFrame, compute: Callable[[pd.DataFrame], NDArray[np.float64]]
    ) -> NDArray[np.float64]:
        if trials.empty:
            return compute(trials)
        parts, places = [], []
        for number, rows in trials.groupby("experiment").indices.items():
            own, derived = trials.take(rows), self._derived[number]
            ids, kept = own["trial"].to_numpy(), derived.load(name)
            missing = np.ones(len(ids), bool) if kept is None else ~np.isin(ids, kept["trial"])
            if kept is None or missing.any():
                new = {"trial": ids[missing], "values": compute(own[missing])}
                kept = new if kept is None else {key: np.concatenate([kept[key], new[key]]) for key in new}
                derived.save(name, kept)
            parts.append(kept["values"][pd.Index(kept["trial"]).get_indexer(ids)])
            places.append(rows)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)[np.argsort(np.concatenate(places))]

    def deterministic(self, config: Config) -> bool:
        try:
            return Settings.parse(config.settings).ignores_seed
        except InputError:  # Its method or one of its stages is a plug-in that is not installed here.
            return False


def load(db: Database, experiment_ids: Sequence[int | str]) -> Study:
    """Each configuration keeps its experiment's baseline, or gets the very first."""
    records = {record.id: record for record in (store.find(db, each) for each in experiment_ids)}
    if not records:
        raise InputError("choose at least one experiment")
    ids = list(records)
    derived = {number: Derived(db, record) for number, record in records.items()}
    definitions = [_definition(db, record) for record in records.values()]
    chosen = chosen_configs(db, ids)
    described: dict[str, dict[str, Any]] = {}
    tables = []
    for number, definition in zip(ids, definitions, strict=True):
        names = [config.name for (of, _), config in chosen.items() if of == number]
        table, own = light_table(db, number, derived[number], names, definition["prompts"])
        tables.append(table)
        described |= own
    table = tables[0] if len(tables) == 1 else pd.concat(tables, ignore_index=True)
    designs = {
        number: Design(
            number, each.get("mode", "latency"), tuple(each.get("primary", ())), each.get("margin")
        )
        for number, each in zip(ids, definitions, strict=True)
    }
    configs = _with_baselines(chosen, designs)
    modes, margins = {each.mode for each in designs.values()}, {each.margin for each in designs.values()}
    return Study(
        ", ".join(dict.fromkeys(record.name for record in records.values())),
        configs,
        table,
        _votes(db, ids, table),
        [{name: value for name, value in data.items() if name != "topology"} for data in described.values()],
        ids,
        primary=list(dict.fromkeys(name for each in designs.values() for name in each.primary)),
        mode=modes.pop() if len(modes) == 1 else "latency",
        margin=margins.pop() if len(margins) == 1 else None,
        withheld=withheld_ratings(table),
        source=StoredSource(db, derived, configs),
    )


def _with_baselines(chosen: Mapping[tuple[int, int], Config], designs: Mapping[int, Design]) -> list[Config]:
    """Scored texts and generated outputs are never each other's baseline."""
    firsts: dict[bool, str] = {}
    configs = []
    for (number, _), config in chosen.items():
        first = firsts.setdefault(designs[number].mode == "likelihood", config.name)
        baseline = config.baseline or (None if first == config.name else first)
        configs.append(
            replace(config, baseline=baseline, design=designs[number] if len(designs) > 1 else None)
        )
    return configs


def _definition(db: Database, record: ExperimentRecord) -> dict[str, Any]:
    if record.kind == "benchmark":
        raise InputError(f"experiment {record.id} is a benchmark, which has no trials")
    return experiments.definition(db, record.id)


def _votes(db: Database, ids: Sequence[int], table: pd.DataFrame) -> list[Vote]:
    if not (cast := trial_columns.votes_within(db, ids)):
        return []
    voted = table["trial"].isin([trial for *sides, _ in cast for trial in sides])
    config, prompt = (
        dict(zip(table["trial"][voted], table[name][voted], strict=True)) for name in ("config", "prompt")
    )
    return [
        Vote(
            config[a],
            config[b],
            vote.winner,
            prompt[a],
            vote.user,
            " ".join(sorted((vote.left, vote.right))),
            (a, b),
        )
        for a, b, vote in cast
        if a in config and b in config
    ]
