"""How much each of several texts agrees with the others, for minimum Bayes risk decoding."""

import functools
from collections.abc import Sequence
from statistics import fmean

from experiments.metrics.answers.checks import chrf

_chrf = functools.lru_cache(maxsize=4096)(chrf)


def mean_chrf(texts: Sequence[str]) -> list[float]:
    """For each text, its mean chrF with each other text as the reference."""
    if len(texts) == 1:
        return [0.0]
    return [
        fmean(_chrf(text, other) for other in (*texts[:place], *texts[place + 1 :]))
        for place, text in enumerate(texts)
    ]
