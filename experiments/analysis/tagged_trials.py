"""A study's trials as arrays, each tagged with the prompt, seed, round and machine that it came from."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from experiments.analysis import scoring_models
from experiments.analysis.intervals import Values
from experiments.analysis.study import BEAMS, Study
from experiments.analysis.tags import Sample, adds_to_quality, case_keys, codes, firsts, tag_trials

PAGE = 1000
"""Trials whose texts or lists are in memory at once."""

Rows = NDArray[np.intp]
"""Positions in `TaggedTrials.ok`."""

_NEEDED = (
    *("experiment", "config", "status", "error", "prompt", "prompt_index", "turn", "seed", "repeat", "round"),
    *("machine", "check", "expected", "total_ms", "disturbed", "score_errors", *scoring_models.COLUMNS),
)


class TaggedTrials:
    def __init__(self, study: Study) -> None:
        self.configs, self.source = study.configs, study.source
        self.names = [config.name for config in study.configs]
        trials = study.trials.assign(**{name: None for name in _NEEDED if name not in study.trials})
        self.trials = _where(trials, trials["config"].isin(self.names))
        self.ok = _where(self.trials, self.trials["status"] == "ok").reset_index(drop=True)
        machine, machines = pd.factorize(self.ok["machine"].fillna(""))
        self.machines: list[str] = list(machines)
        self._all_tags = tag_trials(self.trials, study.source)
        self.tags = self._all_tags
        if len(self.ok) < len(self.trials):
            self.tags = self._all_tags[self._all_tags["row"] >= 0]
        self.tags["machine"] = machine
        self._config, present = pd.factorize(self.ok["config"])
        self.rows: dict[str, Rows] = dict(zip(present, _grouped(self._config), strict=True))
        self._counts = adds_to_quality(self.ok, self.tags, self._config)
        self.scoring_texts = {
            config.name for config in study.configs if (config.design or study).mode == "likelihood"
        }
        """The configurations that ran in likelihood mode. Their timed trials score no text."""
        if self.scoring_texts:
            self._counts &= ~(
                self.ok["config"].isin(self.scoring_texts) & self.ok["total_ms"].notna()
            ).to_numpy()
        self.quality_rows = {name: rows[self._counts[rows]] for name, rows in self.rows.items()}
        self._values: dict[str, Values] = {}

    def column(self, name: str) -> Values:
        """A stored number for each finished trial, NaN where there is none."""
        if name not in self.ok:
            return np.full(len(self.ok), np.nan)
        if name not in self._values:
            column = self.ok[name]
            if column.dtype != float:
                column = pd.to_numeric(column, errors="coerce")
            values = column.to_numpy(float, na_value=np.nan)
            infinite = np.isinf(values)
            self._values[name] = np.where(infinite, np.nan, values) if infinite.any() else values
        return self._values[name]

    def sample_of(self, config: str, values: Values, latency: bool = False) -> Sample:
        """The same from any values, one for each finished trial."""
        rows = (self.rows if latency else self.quality_rows).get(config, np.empty(0, np.intp))
        rows = rows[~np.isnan(values[rows])]
        sample = self.tags.take(rows)
        sample["value"] = values[rows]
        if not latency:
            sample["machine"], sample["round"] = 0, -1
        return sample

    def read(self, rows: Rows, column: str) -> Iterator[Any]:
        """A bulky column's value for each of these rows, in flat memory."""
        for start in range(0, len(rows), PAGE):
            yield from self.source.read(self.ok.take(rows[start : start + PAGE]), [column])[column].tolist()

    def kept(self, name: str, rows: Rows, compute: Callable[[Rows], Values]) -> Values:
        """Costly values, a line for each of these rows, which a stored study computes only once."""
        keys = self.ok[[column for column in ("experiment", "trial") if column in self.ok]].take(rows)
        return self.source.kept(name, keys, lambda missing: compute(missing.index.to_numpy()))

    @cached_property
    def beam_counts(self) -> NDArray[np.int64]:
        """How many n best beams each finished trial has. A method's candidates are no beams."""
        if BEAMS in self.ok:
            counts = self.ok[BEAMS].to_numpy()
        else:
            beams = self.read(self.tags["row"], "beams")
            counts = np.array([len(each) if isinstance(each, list) else 0 for each in beams], np.int64)
        methods = [config.name for config in self.configs if config.settings.get("method")]
        return np.where(self.ok["config"].isin(methods), 0, counts) if methods else counts

    @cached_property
    def cases(self) -> NDArray[np.int64]:
        """A code for each configuration, prompt and turn, on one trial of each seed. Elsewhere -1."""
        tags = self.tags
        case = codes(self._config, tags["prompt"], self.ok["prompt_index"], tags["turn"])
        return np.where(self._counts & firsts(case, self._counts, tags["seed"]), case, -1)

    def by_case(self, rows: Rows) -> list[Rows]:
        """Of these rows, one of each seed for each configuration, prompt and turn."""
        rows = rows[self.cases[rows] >= 0]
        return [rows[own] for own in _grouped(codes(self.cases[rows]))]

    @cached_property
    def failures(self) -> dict[str, Sample]:
        """The tags of the failed trials of each configuration that has some."""
        if len(self.ok) == len(self.trials):
            return {}
        failed = np.flatnonzero(self.trials["status"] == "failed")
        groups = self.trials.take(failed).groupby("config").indices
        return {name: self._all_tags[failed][groups[name]] for name in self.names if name in groups}

    @cached_property
    def score_failures(self) -> dict[str, list[int]]:
        """For each metric that raised an error on some finished trials, their rows."""
        rows = defaultdict(list)
        for row, errors in self.ok["score_errors"].dropna().items():
            for name in errors:
                rows[name].append(row)
        return dict(rows)

    @cached_property
    def checked_cases(self) -> NDArray[np.int64]:
        """The key of each prompt whose answer is checked. A conversation is checked at its last turn."""
        tags = self._all_tags
        last = pd.Series(tags["turn"]).groupby(tags["prompt"]).transform("max").to_numpy()
        checked = self.trials[["check", "expected"]].notna().any(axis=1).to_numpy() & (tags["turn"] == last)
        return np.unique(case_keys(tags[checked], by_seed=False))

    def lost(self, config: str, has: Sample) -> Sample:
        """A failed trial for each prompt, turn and seed that is not in `has`. Another repeat may be."""
        failed = self.failures.get(config, self.tags[:0])
        keys = case_keys(failed)
        return failed[firsts(keys) & ~np.isin(keys, case_keys(has))]


def _where(frame: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    """Without a copy where all are chosen."""
    return frame if chosen.all() else frame[chosen]


def _grouped(code: NDArray[np.int64]) -> list[Rows]:
    """The positions of each code, from 0 up."""
    return np.split(np.argsort(code, kind="stable"), np.cumsum(np.bincount(code)))[:-1]
