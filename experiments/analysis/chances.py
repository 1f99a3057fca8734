"""The chance that K of a prompt's n samples hold a right answer, or elect one. Exact, and so unbiased."""

import functools
import math
from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import special


@functools.lru_cache(maxsize=4096)
def pass_at(k: int, n: int, right: int) -> float:
    """Chen et al. (2021)."""
    return 1 - math.comb(n - right, k) / math.comb(n, k)


def majority_at(k: int, ballots: Sequence[str | None], correct: Sequence[bool]) -> float:
    """The most frequent answer wins, and a tie is drawn by lot. A sample without an answer casts no vote."""
    votes = Counter(ballot for ballot in ballots if ballot is not None)
    right = Counter(ballot for ballot, passed in zip(ballots, correct, strict=True) if passed)
    chance = 0.0
    for ballot in filter(right.__contains__, votes):
        rivals = tuple(sorted(n for other, n in votes.items() if other != ballot))
        chance += right[ballot] / votes[ballot] * _wins(k, len(ballots), votes[ballot], rivals)
    return min(chance, 1.0)


@functools.lru_cache(maxsize=65536)
def _wins(k: int, n: int, own: int, rivals: tuple[int, ...]) -> float:
    """Draw each sample with chance k/n, which makes the answers independent, and condition on k in all."""
    if k == n:
        return 0.0 if max(rivals, default=0) > own else 1 / (1 + rivals.count(own))
    chance = 0.0
    for got in range(1, min(own, k) + 1):
        able, rest = [votes for votes in rivals if votes >= got], k - got
        # By the number of rivals that tie, and of the other samples that were drawn.
        ways = np.zeros((min(len(able), rest // got) + 1, rest + 1))
        free = _drawn(n - own - sum(able), k / n)[: rest + 1]
        ways[0, : len(free)] = free
        for votes in able:
            before, ways = ways, np.zeros_like(ways)
            for drawn, weight in enumerate(_drawn(votes, k / n)[: min(got, rest) + 1]):
                tie = drawn == got
                ways[tie:, drawn:] += weight * before[: len(ways) - tie, : rest + 1 - drawn]
        chance += _drawn(own, k / n)[got] * float(ways[:, rest] @ (1 / np.arange(1, len(ways) + 1)))
    return float(chance / _drawn(n, k / n)[k])


@functools.lru_cache(maxsize=1024)
def _drawn(n: int, chance: float) -> NDArray[np.float64]:
    """The binomial distribution. In logarithms, since its coefficients overflow from about n = 1,000."""
    x = np.arange(n + 1)
    ways = special.gammaln(n + 1) - special.gammaln(x + 1) - special.gammaln(n - x + 1)
    return np.exp(ways + x * math.log(chance) + (n - x) * math.log1p(-chance))
