"""The candidates of a search over settings, and which of them is ahead."""

from dataclasses import dataclass
from typing import Any

from experiments.metrics.columns import Measure


@dataclass(frozen=True)
class Candidate:
    name: str
    method: str
    """The name of the configuration that it varies."""
    point: dict[str, Any]
    score: float | None = None
    """None unless all its trials finished and gave the metrics, none of which failed on any."""
    low: float | None = None
    high: float | None = None
    bounded: float | None = None
    """Its mean of the bound's metric."""
    excess: float = 0.0
    """How far that is past the bound. At most 0 if it keeps it."""
    degenerates: bool = False
    """Loops or noise flatter one of its metrics."""

    @property
    def eligible(self) -> bool:
        return self.score is not None and self.excess <= 0 and not self.degenerates


@dataclass(frozen=True)
class Search:
    """Scores here chose the winners, so they flatter them and are never a result."""

    id: int
    measure: Measure
    maximize: bool
    bound: str
    """In words. Empty if there is none."""
    budget: int
    prompts: int
    candidates: list[Candidate]
    """In the order in which they were proposed."""

    @property
    def methods(self) -> list[str]:
        return list(dict.fromkeys(candidate.method for candidate in self.candidates))

    def of(self, method: str) -> list[Candidate]:
        return [candidate for candidate in self.candidates if candidate.method == method]

    def best_so_far(self, method: str) -> list[Candidate | None]:
        """After each of the method's candidates. Of equal ones, the earliest."""
        sign, best = 1 if self.maximize else -1, None
        leaders: list[Candidate | None] = []
        for candidate in self.of(method):
            if candidate.eligible and (
                best is None or sign * (candidate.score or 0) > sign * (best.score or 0)
            ):
                best = candidate
            leaders.append(best)
        return leaders

    def best(self, method: str) -> Candidate | None:
        return [None, *self.best_so_far(method)][-1]

    def ties(self) -> list[str]:
        """A sentence for each configuration whose winner was not alone with the best score."""
        sentences = []
        for method in self.methods:
            own, best = self.of(method), self.best(method)
            tied = sum(each.eligible and each.score == best.score for each in own) if best else 0
            if tied == len(own) > 1:
                sentences.append(
                    f"All {tied:,} candidates of {method} had the same score, so its tuned settings are "
                    "only the first that were tried."
                )
            elif tied > 1:
                sentences.append(
                    f"{tied:,} of {len(own):,} candidates of {method} tied for the best score, and the first "
                    "of them was taken."
                )
        return sentences
