"""A judge's ratings in a study: who gave them, how it did in its test, and whether they get a verdict."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from pandas import DataFrame

from experiments.analysis.tags import Sample
from experiments.metrics.columns import Measure
from experiments.metrics.models import spoiling
from experiments.metrics.models.questions import rating_measure

RATINGS = "_ratings"
"""The column of a study that says how each trial's ratings came about."""


@dataclass(frozen=True)
class Rated:
    """One column of ratings."""

    measure: Measure
    judges: dict[str, str]
    """Each model's name, by its hash."""
    questions: list[str]
    test: dict[str, list[int]]
    """For each kind of spoiled copy: those that were rated lower, and all of them."""
    opponents: dict[str, str]
    """For a win rate: the configuration that each one's outputs were held against."""

    @property
    def noticed(self) -> list[str]:
        return [kind for kind, tally in self.test.items() if spoiling.is_noticed(tally)]

    @property
    def why_no_verdict(self) -> str | None:
        name = self.measure.name
        if len(self.judges) > 1 or len(self.questions) > 1:
            mixed = (
                ", ".join(self.judges.values())
                if len(self.judges) > 1
                else "one judge, to different questions"
            )
            return f"The ratings of {name} are from {mixed}. Score again with one judge and one question."
        if self.noticed:
            return None
        if max((copies for _, copies in self.test.values()), default=0) < spoiling.FEWEST_COPIES:
            return f"{name} gets no verdict: its test needs {spoiling.FEWEST_COPIES} different outputs."
        return f"{name} gets no verdict: the judge noticed no kind of spoiled output. Try a larger judge."

    def as_baseline(self, baseline: str, sample: Sample, config: str) -> Sample:
        """A win rate is compared with its opponent's 50%, or with another against that opponent."""
        if self.opponents.get(config) == baseline:
            sample = sample.copy()
            sample["value"] = 0.5
            return sample
        return sample if self.opponents.get(config) == self.opponents.get(baseline) else sample[:0]


def ratings_of(trials: DataFrame) -> dict[str, Rated]:
    """By column."""
    if RATINGS not in trials:
        return {}
    rated = trials.loc[trials[RATINGS].notna(), ["experiment", "config", RATINGS]]
    # Trials that were rated alike share one record.
    rated = rated[~rated.assign(**{RATINGS: rated[RATINGS].map(id)}).duplicated()]
    found: dict[str, list[tuple[int, str, dict[str, Any]]]] = defaultdict(list)
    for experiment, config, ratings in rated.itertuples(index=False):
        for column, rating in ratings.items():
            found[column].append((experiment, config, rating))
    return {column: _rated(column, own) for column, own in found.items()}


def _rated(column: str, found: list[tuple[int, str, dict[str, Any]]]) -> Rated:
    largest: dict[int, dict[str, list[int]]] = {}
    opponents = {}
    for experiment, config, rating in found:
        largest[experiment] = max(largest.get(experiment, {}), rating["test"], key=spoiling.size)
        if "against" in rating:
            # Where several experiments are joined, each name starts with its experiment's id.
            prefix = f"#{experiment} "
            opponents[config] = prefix + rating["against"] if config.startswith(prefix) else rating["against"]
    # A replay has the same outputs and so the same test, which must not count twice.
    tests = [test for at, test in enumerate(largest.values()) if test not in list(largest.values())[:at]]
    test = {
        kind: [sum(each) for each in zip(*tallies, strict=True)]
        for kind in spoiling.SPOILS
        if (tallies := [each[kind] for each in tests if kind in each])
    }
    questions = list(dict.fromkeys(rating["question"] for *_, rating in found))
    judges = {rating["sha256"]: rating["model"] for *_, rating in found}
    return Rated(rating_measure(column, questions[0]), judges, questions, test, opponents)


def withheld_ratings(trials: DataFrame) -> dict[str, str]:
    return {column: why for column, rated in ratings_of(trials).items() if (why := rated.why_no_verdict)}
