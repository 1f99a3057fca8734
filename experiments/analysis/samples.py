"""A study's trials as arrays of values, each tagged with the prompt, seed, round and machine it came from."""

import dataclasses
import weakref
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from experiments.analysis.intervals import Values
from experiments.analysis.seeds import across_seeds
from experiments.analysis.study import Study
from experiments.analysis.tags import SAMPLE, Sample, tag_trials, timing_pass
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import ACROSS_SEEDS, RESERVED, WIN_RATE, Measure
from experiments.metrics.measures import known_measures, stored_measure

JUDGED = "judge_perplexity"

_NUMERIC = ("floating", "integer", "mixed-integer-float")
_NEEDED = (
    *("experiment", "config", "status", "prompt", "prompt_index", "prompt_token_ids", "turn", "seed"),
    *("repeat", "round", "machine", "text", "total_ms", "disturbed", "score_errors"),
    *("judge", "judge_sha256"),
)


class Samples:
    """Get it from `samples_of`, which keeps one for each study."""

    def __init__(self, study: Study) -> None:
        trials = study.trials.assign(**{name: None for name in _NEEDED if name not in study.trials})
        self.names = [config.name for config in study.configs]
        self.trials = trials[trials["config"].isin(self.names)]
        self.ok = self.trials[self.trials["status"] == "ok"].reset_index(drop=True)
        self.votes = [
            vote
            for vote in study.votes
            if vote.left != vote.right and {vote.left, vote.right} <= {*self.names}
        ]
        machine, machines = pd.factorize(self.ok["machine"].fillna(""))
        self.machines: list[str] = list(machines)
        self.tags = tag_trials(self.ok, self.trials)
        self.tags["machine"] = machine
        retimed = timing_pass(self.ok, self.tags)
        self._rows: dict[str, NDArray[np.intp]] = self.ok.groupby("config").indices
        self.quality_rows = {name: rows[~retimed[rows]] for name, rows in self._rows.items()}
        self._seed_groups = self._group_seeds()
        self._values: dict[str, Values] = {}
        self.judges: list[str] = (
            self.ok.dropna(subset="judge").drop_duplicates("judge_sha256")["judge"].tolist()
        )
        """The name of each model that gave some output its `judge_perplexity`."""
        self.measures = self._find_measures()
        """What this study has values of, in the catalogue's order."""

    def measure(self, name: str) -> Measure:
        if name in self.measures:
            return self.measures[name]
        if name not in known_measures():
            raise InputError(f"unknown metric {name!r}: {suggestion(name, self.measures)}")
        if name == JUDGED and len(self.judges) > 1:
            raise InputError(self.judge_note())
        if name == WIN_RATE.name:
            raise InputError("win_rate needs blind votes, and there are none for these configurations")
        if any(name == measure.name for measure in ACROSS_SEEDS):
            raise InputError(f"{name} needs two or more seeds for a prompt")
        raise InputError(f"no finished trial here has a value of {name}")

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
        """One for each finished trial, NaN where there is none."""
        if name not in self._values:
            if any(name == measure.name for measure in ACROSS_SEEDS):
                self._score_seed_groups()
            else:
                column = pd.to_numeric(self.ok[name], errors="coerce").to_numpy(float, na_value=np.nan)
                self._values[name] = np.where(np.isfinite(column), column, np.nan)
        return self._values[name]

    def sample(self, config: str, measure: Measure, against: str | None = None) -> Sample:
        """A configuration's values. `against` keeps only the votes between it and that configuration."""
        if measure.name == WIN_RATE.name:
            return self._vote_sample(config, against)
        rows = (self._rows if measure.kind == "latency" else self.quality_rows).get(
            config, np.empty(0, np.intp)
        )
        values = self.values(measure.name)[rows]
        present = ~np.isnan(values)
        sample = self.tags.take(rows[present])
        sample["value"] = values[present]
        if measure.kind != "latency":
            sample["machine"], sample["round"] = 0, -1
        return sample

    def _vote_sample(self, config: str, against: str | None) -> Sample:
        # Votes on the turns of one conversation are one cluster too.
        prompts = dict(zip(self.ok["prompt"].tolist(), self.tags["prompt"].tolist(), strict=True))
        records = []
        for index, vote in enumerate(self.votes):
            prompt = prompts.setdefault(vote.prompt, len(self.trials) + index)
            if config in (vote.left, vote.right) and against in (None, vote.left, vote.right):
                won = 0.5 if vote.winner == "tie" else float(getattr(vote, vote.winner) == config)
                records.append((won, -1, prompt, 0, index, index, -1, 0, index))
        return np.array(records, SAMPLE)

    def _group_seeds(self) -> list[list[int]]:
        """For each configuration, prompt and turn with several seeds: one row of each seed."""
        groups: dict[tuple[Any, ...], dict[int, int]] = defaultdict(dict)
        for config, rows in self.quality_rows.items():
            for row, prompt, turn, seed in self.tags[rows][["row", "prompt", "turn", "seed"]].tolist():
                groups[config, prompt, turn].setdefault(seed, row)
        return [list(rows.values()) for rows in groups.values() if len(rows) > 1]

    def _score_seed_groups(self) -> None:
        texts = self.ok["text"].fillna("").tolist()
        columns = {measure.name: np.full(len(texts), np.nan) for measure in ACROSS_SEEDS}
        for rows in self._seed_groups:
            for name, score in across_seeds([texts[row] for row in rows]).items():
                columns[name][rows[0]] = np.nan if score is None else score
        self._values |= columns

    def _find_measures(self) -> dict[str, Measure]:
        candidates = known_measures()
        for name in self.ok.columns:
            unknown = name not in candidates and name not in RESERVED
            if unknown and pd.api.types.infer_dtype(self.ok[name]) in _NUMERIC:
                candidates[name] = stored_measure(name)
        if len(self.judges) > 1:
            del candidates[JUDGED]
        found = {}
        for name, measure in candidates.items():
            if measure is WIN_RATE or measure in ACROSS_SEEDS:
                if self.votes if measure is WIN_RATE else self._seed_groups:
                    found[name] = measure
            elif name in self.ok and not np.isnan(values := self.values(name)).all():
                found[name] = _fitted(measure, values[~np.isnan(values)])
        return found


def _fitted(measure: Measure, values: Values) -> Measure:
    """The measure, less what its values contradict: a plug-in may have changed since it scored them."""
    low, high = measure.bounds
    bounded = (low is None or values.min() >= low) and (high is None or values.max() <= high)
    binary = (measure.binary and bounded) or (measure.bounds == (None, None) and set(values) == {0, 1})
    return dataclasses.replace(
        measure,
        bounds=(0, 1) if binary else measure.bounds if bounded else (None, None),
        binary=binary,
        ratio=measure.ratio and bool(values.min() > 0),
    )


_prepared: "weakref.WeakKeyDictionary[Study, Samples]" = weakref.WeakKeyDictionary()


def samples_of(study: Study) -> Samples:
    if study not in _prepared:
        _prepared[study] = Samples(study)
    return _prepared[study]
