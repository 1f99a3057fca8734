"""Intervals and tests over independent values. What counts as independent is decided in estimates.py."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

ALPHA = 0.05
POWER = 0.8
Z = float(special.ndtri(1 - ALPHA / 2))

Values = NDArray[np.float64]


@dataclass(frozen=True)
class Spread:
    """The moments of a sample. Intervals and tests need `n` of 2 or more."""

    n: int
    mean: float
    deviation: float
    skew: float

    @classmethod
    def of(cls, values: Values, extra_square: float = 0.0) -> "Spread":
        n = len(values)
        mean = float(values.sum()) / n
        if mean * mean <= 1e-28 * float(values @ values):  # They cancel, but for rounding.
            mean = 0.0
        centred = values - mean
        squares = float(centred @ centred)
        # Equal values leave rounding dust, which a t test would take for a perfectly precise measurement.
        if squares <= n * (1e-12 * mean) ** 2:
            squares = 0.0
        squares += extra_square
        if n < 2 or not squares:
            return cls(n, mean, 0.0, 0.0)
        deviation = math.sqrt(squares / (n - 1))
        return cls(n, mean, deviation, float(((centred / deviation) ** 3).sum()) / n)

    @property
    def error(self) -> float:
        return self.deviation / math.sqrt(self.n)

    def interval(self) -> tuple[float, float]:
        """Student's 95% interval, lengthened on the side of the long tail by the Cornish-Fisher term.

        A sample that misses the tail has both a low mean and a low spread, so Student's alone falls short.
        """
        t = float(special.stdtrit(self.n - 1, 1 - ALPHA / 2))
        tail = self.skew * (2 * Z * Z + 1) / (6 * math.sqrt(self.n))
        return self.mean - (t + max(-tail, 0)) * self.error, self.mean + (t + max(tail, 0)) * self.error

    def p_value(self, distance: float) -> float:
        """The two-sided chance that the mean lands `distance` or more from the truth."""
        if distance <= 0:
            return 1.0
        if not self.deviation:
            return sign_test_floor(self.n)
        return 2 * float(special.stdtr(self.n - 1, -distance / self.error))


def sign_test_floor(n: int) -> float:
    """The chance that n coin tosses all agree."""
    return min(2.0 ** (1 - n), 1.0)


def pseudo_values(values: Values, weights: Values) -> Values:
    """Values whose plain mean is the weighted mean of these, and whose spread is its jackknife error."""
    if len(values) < 2 or weights.min() == weights.max():
        return values
    mean = values @ weights / weights.sum()
    shifts = (len(values) - 1) * weights * (values - mean) / (weights.sum() - weights)
    return mean + shifts - shifts.mean()


def share_interval(shares: Values, outcomes: int, fewest: float | None = None) -> tuple[float, float]:
    """Wilson's 95% interval for clusters' mean pass rate, at their effective sample size.

    That is at most `outcomes`, and at least `fewest`, which is by default the number of clusters.
    """
    n, share, variance = len(shares), min(max(float(shares.mean()), 0.0), 1.0), float(shares.var())
    fewest = fewest or n
    worth = max(min(n * share * (1 - share) / variance, outcomes), fewest) if variance > 1e-12 else fewest
    z = Z if worth < n + 1e-6 else float(special.stdtrit(n - 1, 1 - ALPHA / 2))
    pull = z * z / worth
    centre = (share + pull / 2) / (1 + pull)
    half = math.sqrt(pull * share * (1 - share) + pull * pull / 4) / (1 + pull)
    return min(centre - half, share), max(centre + half, share)


def effective_size(weights: Values) -> float:
    """Kish's: how many equally weighted values would give as precise a mean."""
    return float(weights.sum() ** 2 / (weights @ weights))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that holding each to 5% keeps the chance of any false finding among them all to 5%."""
    p = np.asarray(p_values, dtype=float)
    order = np.argsort(p)
    adjusted = np.empty_like(p)
    adjusted[order] = np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1.0)
    return adjusted.tolist()


def samples_needed(effect: float, tests: int) -> int:
    """Pairs that find a mean of `effect` standard deviations four times in five, as one of `tests` tests."""
    z, effect = float(special.ndtri(1 - ALPHA / 2 / tests)), max(effect, 1e-6)
    # Guenther's term allows for the t distribution.
    return math.ceil(((z + float(special.ndtri(POWER))) / effect) ** 2 + z * z / 2)
