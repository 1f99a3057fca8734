"""The candidates of one step of beam search, out of every beam's scores."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiments.methods.beam.search import Candidate

_GROUPS = 1024
_ROUNDING_SLACK = 1e-6


class Offer(NamedTuple):
    """One beam's continuations. A candidate's cumulative score is `base` plus its entry in `scores`."""

    base: float
    scores: NDArray[np.float32]
    tokens: NDArray[np.int32] | None = None
    """None if `scores` covers the whole vocabulary, in order."""


def best(offers: Sequence[Offer], count: int) -> list[Candidate]:
    """The `count` highest candidates, best first. Ties go to the earlier beam, then the earlier entry."""
    return _ranked(offers, _highest(offers, count))


def drawn(offers: Sequence[Offer], count: int, rng: np.random.Generator) -> list[Candidate]:
    """`count` candidates drawn without replacement, in proportion to exp(score), and then put best first.

    The highest scores under Gumbel noise are such a draw.
    """
    noisy = []
    for offer in offers:
        waits = rng.standard_exponential(len(offer.scores), dtype=np.float32)
        np.maximum(waits, np.finfo(np.float32).tiny, out=waits)
        noisy.append(Offer(offer.base, offer.scores - np.log(waits, out=waits)))
    return _ranked(offers, _highest(noisy, count))


def _ranked(offers: Sequence[Offer], places: list[tuple[int, int]]) -> list[Candidate]:
    candidates = []
    for beam, entry in places:
        base, scores, tokens = offers[beam]
        candidates.append(
            Candidate(beam, entry if tokens is None else tokens.item(entry), base + scores.item(entry))
        )
    return sorted(candidates, key=lambda candidate: -candidate.score)


def _highest(offers: Sequence[Offer], count: int) -> list[tuple[int, int]]:
    """The beam and entry of the highest finite scores.

    Each row is folded into groups. The `count`-th highest group maximum is a floor that at least `count`
    candidates reach and few more do, so only those few are sorted.
    """
    maxima = np.concatenate([np.add(_group_maxima(o.scores), o.base, dtype=np.float64) for o in offers])
    floor = float(np.partition(maxima, -count)[-count]) if len(maxima) > count else -np.inf
    entries = []
    for base, scores, _ in offers:
        slack = _ROUNDING_SLACK * (1 + abs(floor) + abs(base))
        entries.append(np.flatnonzero(scores > floor - base - slack))
    beams = np.repeat(np.arange(len(offers)), [len(found) for found in entries])
    totals = np.concatenate(
        [np.add(o.scores[found], o.base, dtype=np.float64) for o, found in zip(offers, entries, strict=True)]
    )
    order = np.argsort(-totals, kind="stable")[:count]
    return list(zip(beams[order].tolist(), np.concatenate(entries)[order].tolist(), strict=True))


def _group_maxima(scores: NDArray[np.float32]) -> NDArray[np.float32]:
    whole = len(scores) - len(scores) % _GROUPS
    return scores[:whole].reshape(-1, _GROUPS).max(axis=0) if whole else scores
