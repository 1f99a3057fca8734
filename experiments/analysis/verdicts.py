"""From paired changes to verdicts in plain words, corrected for how many were looked at."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from experiments.analysis.estimates import Change
from experiments.analysis.intervals import ALPHA, Values, holm, samples_needed
from experiments.metrics.columns import Measure

FEWEST_FOR_A_FINDING = 3
FEWEST_FOR_NO_DIFFERENCE = 6


class Verdict(StrEnum):
    BASELINE = "baseline"
    BETTER = "better"
    WORSE = "worse"
    HIGHER = "higher"
    LOWER = "lower"
    NO_DIFFERENCE = "no detectable difference"
    WITHIN_MARGIN = "within margin"
    TOO_FEW = "too few samples"
    FAILURES = "unsettled by failures"
    DEGENERATION = "explained by degeneration"
    NOT_COMPARABLE = "not comparable"


FINDINGS = (Verdict.BETTER, Verdict.WORSE, Verdict.HIGHER, Verdict.LOWER)


@dataclass(frozen=True)
class PairedTest:
    measure: Measure
    change: Change
    margin: float | None
    """On the scale of `change.spread`."""
    fragile: bool = False
    """The side that is ahead has failed trials, and would not be ahead had those gone badly."""
    degenerates: bool = False
    """The side that is ahead is flattered by loops or noise."""


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    p: float | None = None
    """After Holm's correction."""
    needed: int | None = None
    """With too few samples: about how many would do."""


def scaled_margin(margin: float, measure: Measure, baseline: Values, scale: float) -> float:
    """A margin is a share of the range where a measure has one, and otherwise of the baseline's value.

    The result is in units of `scale`.
    """
    least, most = measure.bounds
    if measure.ratio:
        return math.log1p(margin)
    if least is None or most is None:
        return margin * abs(float((baseline / scale).mean()))
    return margin * (most / scale - least / scale)


def decide(tests: Sequence[PairedTest]) -> list[Outcome]:
    """All the tests are one family: the chance that any of them finds a false difference is at most 5%."""
    different = _corrected([_p_different(test) for test in tests])
    within = _corrected([_p_within(test) for test in tests])
    family = max(sum(p is not None for p in different), 1)
    return [_outcome(*case, family) for case in zip(tests, different, within, strict=True)]


def _p_different(test: PairedTest) -> float | None:
    spread = test.change.spread
    # Pairs that are all equal cannot yield a finding, so they do not count against the others.
    if spread.n < FEWEST_FOR_A_FINDING or not (spread.mean or spread.deviation):
        return None
    return max(spread.p_value(abs(spread.mean)), test.change.least_p)


def _p_within(test: PairedTest) -> float | None:
    spread = test.change.spread
    if test.margin is None or spread.n < FEWEST_FOR_A_FINDING:
        return None
    return spread.p_value(test.margin - abs(spread.mean))


def _corrected(p_values: list[float | None]) -> list[float | None]:
    adjusted = iter(holm([p for p in p_values if p is not None]))
    return [None if p is None else next(adjusted) for p in p_values]


def _outcome(test: PairedTest, p: float | None, p_within: float | None, family: int) -> Outcome:
    spread = test.change.spread
    low, high = spread.interval() if spread.n > 1 else (-math.inf, math.inf)
    if test.margin and p_within is not None and p_within < ALPHA and max(-low, high) < test.margin:
        return Outcome(Verdict.WITHIN_MARGIN, p)
    if p is not None and p < ALPHA and not low <= 0 <= high:
        if test.degenerates:
            return Outcome(Verdict.DEGENERATION, p)
        if test.fragile:
            return Outcome(Verdict.FAILURES, p)
        rose = spread.mean > 0
        if test.measure.better == "neither":
            return Outcome(Verdict.HIGHER if rose else Verdict.LOWER, p)
        return Outcome(Verdict.BETTER if rose == (test.measure.better == "higher") else Verdict.WORSE, p)
    # An interval that excludes zero, and fails only the correction, is no evidence of sameness.
    if spread.n >= FEWEST_FOR_NO_DIFFERENCE and not test.margin and low <= 0 <= high:
        return Outcome(Verdict.NO_DIFFERENCE, p)
    return Outcome(Verdict.TOO_FEW, p, _needed(test, family))


def _needed(test: PairedTest, family: int) -> int:
    """Enough to find the change that was seen or to confine it to the margin, whichever takes fewer."""
    spread = test.change.spread
    if not spread.deviation:
        effect = 1.0
    elif test.margin:
        effect = max(abs(spread.mean), test.margin - abs(spread.mean)) / spread.deviation
    elif spread.n >= FEWEST_FOR_NO_DIFFERENCE:
        effect = abs(spread.mean) / spread.deviation
    else:
        # A handful of values says little about a small change, and would ask for thousands.
        effect = max(abs(spread.mean) / spread.deviation, 1.0)
    needed = max(samples_needed(effect, family), spread.n + 1, FEWEST_FOR_NO_DIFFERENCE)
    digits = 10 ** max(len(str(needed)) - 2, 0)
    return -(-needed // digits) * digits
