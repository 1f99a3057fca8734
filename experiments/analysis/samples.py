"""A study's trials as arrays of values, each tagged with the prompt, seed, round and machine it came from."""

import dataclasses
import weakref
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from experiments.analysis import likelihood, seeds
from experiments.analysis.intervals import Values
from experiments.analysis.study import BEAMS, Study
from experiments.analysis.tags import SAMPLE, Sample, adds_to_quality, codes, firsts, tag_trials
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import ACROSS_SEEDS, RESERVED, WIN_RATE, Measure
from experiments.metrics.measures import at_k, known_measures, stored_measure

if TYPE_CHECKING:
    from experiments.analysis.attempts import Attempts

JUDGED = "judge_perplexity"
PAGE = 1000
"""Trials whose texts or lists are in memory at once."""

Rows = NDArray[np.intp]
"""Positions in `Samples.ok`."""

_NUMERIC = ("floating", "integer", "mixed-integer-float")
_NEEDED = (
    *("experiment", "config", "status", "error", "prompt", "prompt_index", "turn", "seed", "repeat", "round"),
    *("machine", "check", "total_ms", "disturbed", "score_errors", "judge", "judge_sha256"),
)


class Samples:
    """Get it from `samples_of`, which keeps one for each study."""

    def __init__(self, study: Study) -> None:
        self.configs, self.source = study.configs, study.source
        self._scores_texts = study.mode == "likelihood"
        self.names = [config.name for config in study.configs]
        trials = study.trials.assign(**{name: None for name in _NEEDED if name not in study.trials})
        self.trials = _where(trials, trials["config"].isin(self.names))
        self.ok = _where(self.trials, self.trials["status"] == "ok").reset_index(drop=True)
        named = set(self.names)
        self.votes = [v for v in study.votes if v.left != v.right and {v.left, v.right} <= named]
        machine, machines = pd.factorize(self.ok["machine"].fillna(""))
        self.machines: list[str] = list(machines)
        self.tags = tag_trials(self.ok, self.trials, study.source)
        self.tags["machine"] = machine
        self._config, present = pd.factorize(self.ok["config"])
        self.rows: dict[str, Rows] = dict(zip(present, _grouped(self._config), strict=True))
        self._counts = adds_to_quality(self.ok, self.tags, self._config)
        self.quality_rows = {name: rows[self._counts[rows]] for name, rows in self.rows.items()}
        self._values: dict[str, Values] = {}
        judged = self.ok[["judge", "judge_sha256"]].dropna(subset="judge")
        self.judges: list[str] = judged.drop_duplicates("judge_sha256")["judge"].tolist()
        """The name of each model that gave some output its `judge_perplexity`."""
        self.measures = self._find_measures()
        """What this study has values of, in the catalogue's order. `measure` knows any other K too."""

    def measure(self, name: str) -> Measure:
        if name not in self.ok and (found := at_k(name)):
            if np.isnan(self.values(name)).all():
                raise InputError(self.attempts.why_none(found))
            return found.measure
        if name in self.measures:
            return self.measures[name]
        if name not in known_measures():
            raise InputError(f"unknown metric {name!r}: {suggestion(name, self.measures)}")
        if name == JUDGED and len(self.judges) > 1:
            raise InputError(self.judge_note())
        if name == WIN_RATE.name:
            raise InputError("win_rate needs blind votes, and there are none for these configurations")
        if name in seeds.NAMES:
            raise InputError(f"{name} needs two or more seeds for a prompt")
        raise InputError(f"no finished trial here has a value of {name}")

    def is_over_seeds(self, name: str) -> bool:
        return name not in self.ok and (name in seeds.NAMES or at_k(name) is not None)

    def judge_note(self) -> str:
        if len(self.judges) > 1:
            return (
                f"Judge perplexity is left out, since different judges gave it ({', '.join(self.judges)}). "
                "Score these experiments again with one."
            )
        judged = self.ok["judge"].notna().sum()
        some = f", which has scored {judged:,} of {len(self.ok):,} outputs" * int(judged < len(self.ok))
        return f"The judge is {self.judges[0]}{some}."

    def values(self, name: str) -> Values:
        """One for each finished trial, NaN where there is none. One over seeds is at its first seed."""
        if name not in self._values:
            if name in self.ok:
                column = self.ok[name]
                if column.dtype != float:
                    column = pd.to_numeric(column, errors="coerce")
                values = column.to_numpy(float, na_value=np.nan)
                infinite = np.isinf(values)
                self._values[name] = np.where(infinite, np.nan, values) if infinite.any() else values
            elif found := at_k(name):
                self._values[name] = self.attempts.values(found)
            elif name in seeds.NAMES:
                self._values |= dict(zip(seeds.NAMES, self._across_seeds().T, strict=True))
            else:
                return np.full(len(self.ok), np.nan)
        return self._values[name]

    def sample(self, config: str, measure: Measure, against: str | None = None) -> Sample:
        """A configuration's values. `against` keeps only the votes between it and that configuration."""
        if measure.name == WIN_RATE.name:
            return self._vote_sample(config, against)
        sample = self.sample_of(config, self.values(measure.name), measure.kind == "latency")
        return likelihood.as_compared(self, sample, measure.name, against) if self._scores_texts else sample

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
        """How many n best beams each finished trial has."""
        if BEAMS in self.ok:
            return self.ok[BEAMS].to_numpy()
        beams = self.read(self.tags["row"], "beams")
        return np.array([len(each) if isinstance(each, list) else 0 for each in beams], np.int64)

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
    def attempts(self) -> "Attempts":
        from experiments.analysis.attempts import Attempts

        return Attempts(weakref.proxy(self))

    def _vote_sample(self, config: str, against: str | None) -> Sample:
        prompts, records = self._prompt_codes, []
        for index, vote in enumerate(self.votes):
            prompt = prompts.setdefault(vote.prompt, len(self.trials) + index)
            if config in (vote.left, vote.right) and against in (None, vote.left, vote.right):
                won = 0.5 if vote.winner == "tie" else float(getattr(vote, vote.winner) == config)
                records.append((won, -1, prompt, 0, index, index, -1, 0, index))
        return np.array(records, SAMPLE)

    @cached_property
    def _prompt_codes(self) -> dict[str, int]:
        """Votes on the turns of one conversation are one cluster too."""
        return dict(zip(self.ok["prompt"].tolist(), self.tags["prompt"].tolist(), strict=True))

    def _across_seeds(self) -> Values:
        def compute(rows: Rows) -> Values:
            groups = [group for group in self.by_case(rows) if len(group) > 1]
            texts = self.read(np.concatenate([rows[:0], *groups]), "text")
            scores = np.full((len(self.ok), len(seeds.NAMES)), np.nan)
            scores[[group[0] for group in groups]] = seeds.score_groups(texts, list(map(len, groups)))
            return scores[rows]

        return self.kept("seeds", self.tags["row"], compute)

    def _find_measures(self) -> dict[str, Measure]:
        candidates = known_measures()
        if self._scores_texts:
            candidates |= likelihood.reworded(candidates)
        for name in self.ok.columns:
            unknown = name not in candidates and name not in RESERVED and not name.startswith("_")
            if unknown and pd.api.types.infer_dtype(self.ok[name]) in _NUMERIC:
                candidates[name] = stored_measure(name)
        if len(self.judges) > 1:
            del candidates[JUDGED]
        seeded = len(self.ok) and np.bincount(self.cases[self.cases >= 0]).max() > 1
        found = {}
        for name, measure in candidates.items():
            if measure is WIN_RATE or measure in ACROSS_SEEDS:
                if self.votes if measure is WIN_RATE else seeded:
                    found[name] = measure
            elif name in self.ok and not np.isnan(values := self.values(name)).all():
                found[name] = _fitted(measure, values[~np.isnan(values)])
        if "correct" in found:
            found |= {each.name: each for each in self.attempts.measures() if each.name not in found}
        return found


def _where(frame: pd.DataFrame, chosen: pd.Series) -> pd.DataFrame:
    """Without a copy where all are chosen."""
    return frame if chosen.all() else frame[chosen]


def _grouped(code: NDArray[np.int64]) -> list[Rows]:
    """The positions of each code, from 0 up."""
    return np.split(np.argsort(code, kind="stable"), np.cumsum(np.bincount(code)))[:-1]


def _fitted(measure: Measure, values: Values) -> Measure:
    """The measure, less what its values contradict: a plug-in may have changed since it scored them."""
    low, high = measure.bounds
    least, most = values.min(), values.max()
    bounded = (low is None or least >= low) and (high is None or most <= high)
    unbounded_flags = measure.bounds == (None, None) and (least, most) == (0, 1) and not (values % 1).any()
    binary = bool((measure.binary and bounded) or unbounded_flags)
    return dataclasses.replace(
        measure,
        bounds=(0, 1) if binary else measure.bounds if bounded else (None, None),
        binary=binary,
        ratio=measure.ratio and bool(least > 0),
    )


_prepared: "weakref.WeakKeyDictionary[Study, Samples]" = weakref.WeakKeyDictionary()


def samples_of(study: Study) -> Samples:
    if study not in _prepared:
        _prepared[study] = Samples(study)
    return _prepared[study]
