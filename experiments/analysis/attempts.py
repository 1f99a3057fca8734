"""A prompt's several tries at its answer, be they seeds or the n best beams: pass@K and majority@K."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from experiments.analysis.chances import majority_at, pass_at
from experiments.analysis.intervals import Values
from experiments.analysis.tagged_trials import TaggedTrials
from experiments.analysis.tags import case_keys
from experiments.metrics.answers.equal_answers import VOTABLE, group_answers
from experiments.metrics.columns import Measure
from experiments.metrics.measures import AtK


@dataclass(frozen=True)
class Tries:
    row: int
    """The trial that carries their values."""
    correct: list[bool]
    ballots: list[str | None] | None
    """None where answers cannot be voted on, or were not stored."""
    tokens: float
    """The cost of one try if they are samples, and otherwise of all."""
    most: float | None
    """None for samples, of which any K count. Otherwise they are ranked: the first K count, up to this K."""

    def chance(self, at: AtK) -> float:
        if at.k > (self.most or len(self.correct)) or (at.voted and self.ballots is None):
            return np.nan
        taken = slice(at.k if self.most else None)
        correct = self.correct[taken]
        k = min(at.k, len(correct))
        if at.voted:
            return majority_at(k, (self.ballots or [])[taken], correct)
        return pass_at(k, len(correct), sum(correct))


class Attempts:
    def __init__(self, samples: TaggedTrials) -> None:
        self._samples = samples
        self._checked = np.flatnonzero(~np.isnan(samples.column("correct")) & (samples.cases >= 0))
        self._votable = (samples.ok["check"].isin(VOTABLE) | samples.ok["check"].isna()).to_numpy()

    @cached_property
    def counts(self) -> list[int]:
        """For each configuration, the most seeds that a prompt has, or its search's number of beams."""
        samples, found = self._samples, set()
        for own in samples.rows.values():
            checked = np.intersect1d(own, self._checked, assume_unique=True)
            seeds = np.unique(samples.cases[checked], return_counts=True)[1].max(initial=0)
            beams = samples.beam_counts[own].max()
            found.add(int(beams if beams > 1 else seeds))
        return sorted(found - {0, 1})

    def measures(self) -> list[Measure]:
        kinds = (False, True) if self._votable[self._checked].any() else (False,)
        return [AtK(voted, k).measure for k in self.counts for voted in kinds]

    def values(self, at: AtK) -> Values:
        if at.k == 1:
            # One try is `correct` itself. A mean for each prompt would hide how many seeds lie behind it.
            return self._samples.column("correct")
        return self._spread([tries.chance(at) for tries in self._all])

    def tokens(self, k: int) -> Values:
        """What K tries cost. A search costs the same however many of its beams are looked at."""
        return self._spread([tries.tokens * (1 if tries.most else k) for tries in self._all])

    def why_none(self, at: AtK) -> str:
        name, most = at.measure.name, max(self.counts, default=1)
        if not len(self._checked):
            return f"{name} needs prompts whose answers are checked"
        if at.voted and not self._votable[self._checked].any():
            return f"{name} needs a check whose answers can be counted: {', '.join(sorted(VOTABLE))}"
        if at.k > most:
            return f"{name} needs {at.k:,} seeds or beams for a prompt, and the most here is {most:,}"
        return f"{name} needs a checked answer for every seed or beam of a prompt"

    def _spread(self, values: list[float]) -> Values:
        column = np.full(len(self._samples.ok), np.nan)
        column[[tries.row for tries in self._all]] = values
        return column

    @cached_property
    def _all(self) -> list[Tries]:
        samples, found = self._samples, []
        for config in samples.configs:
            rows = np.intersect1d(samples.rows.get(config.name, self._checked[:0]), self._checked)
            if (beams := samples.beam_counts[rows].max(initial=0)) > 1:
                found += self._searched(rows, int(beams), config.settings.get("beam_width", 1))
            elif len(rows):
                found += self._sampled(config.name, rows, samples.source.deterministic(config))
        return found

    def _sampled(self, config: str, rows: Any, deterministic: bool) -> list[Tries]:
        samples, checks = self._samples, self._samples.ok["check"].to_numpy()
        correct, spent = samples.column("correct") == 1, samples.column("tokens_spent")
        tokens = np.where(np.isnan(spent), samples.column("n_tokens"), spent)
        voting = rows[self._votable[rows]]
        extracted = dict(zip(voting, samples.read(voting, "extracted"), strict=True))
        failures, found = self._failed_seeds(config), []
        for seeds in samples.by_case(rows):
            # Further seeds would only copy a deterministic output, so it has a value at every K.
            own = seeds[:1] if deterministic else seeds
            failed = 0 if deterministic or not failures else failures[self._case(own[0])]
            answers = [extracted.get(row) for row in own] + [None] * failed
            cast = _ballots(checks[own[0]], answers) if own[0] in extracted else None
            most = max(self.counts, default=1) if deterministic else None
            right = correct[own].tolist() + [False] * failed
            found.append(Tries(int(own[0]), right, cast, float(tokens[own].mean()), most))
        return found

    def _failed_seeds(self, config: str) -> Counter[int]:
        """How many each prompt has. Each is a wrong try that casts no vote."""
        samples = self._samples
        if config not in samples.failures:
            return Counter()
        failed = samples.lost(config, samples.tags[samples.rows[config]])
        return Counter(case_keys(failed, by_seed=False).tolist())

    def _case(self, row: int) -> int:
        return int(case_keys(self._samples.tags[row], by_seed=False))

    def _searched(self, rows: Any, most: int, width: int) -> list[Tries]:
        checks, found = self._samples.ok["check"].to_numpy(), []
        for row, beams in zip(rows.tolist(), self._samples.read(rows, "beams"), strict=True):
            if beams and all(beam.get("correct") is not None for beam in beams):
                answers = [beam.get("extracted") for beam in beams]
                cast = _ballots(checks[row], answers) if self._votable[row] else None
                steps = max(len(beam["token_ids"]) for beam in beams)
                found.append(Tries(row, [beam["correct"] == 1 for beam in beams], cast, width * steps, most))
        return found


def _ballots(check: object, extracted: list[Any]) -> list[str | None]:
    """A table holds NaN for None."""
    answers = [each if isinstance(each, str) else None for each in extracted]
    return group_answers(check if isinstance(check, str) else None, answers)
