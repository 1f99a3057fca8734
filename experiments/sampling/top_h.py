"""Top-H (Baghaei Potraghloo et al., 2025): truncation under a bound on entropy."""

import math
from typing import Literal

import numpy as np

from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, Logits, Positions
from experiments.sampling.history import History
from experiments.sampling.stage import Setup, Stage
from experiments.sampling.top_k import Auto
from experiments.schema import setting

FIRST_LOOK = 64
"""Leading tokens that are sorted at first. The bound seldom admits more."""

MOST = 100
"""The tokens that the authors' code and Transformers look at."""

_NO_WEIGHT = np.float32(-200)
"""A gap whose exponential is 0 in float32. It stands in for -inf, since 0 times that is NaN."""


class _TopHStage(Stage):
    keeps_best_finite = True

    def __init__(self, sampler: "TopH") -> None:
        self._alpha, self._rule, self._top_k = sampler.alpha, sampler.rule, Auto()

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if self._alpha == 1 and self._rule == "paper":
            return candidates
        if not candidates.is_whole:
            # Top-k breaks ties by position, and the rule is by token id.
            candidates = candidates.keep(candidates.ids.argsort(kind="stable"))
        gaps = np.maximum(candidates.logits - candidates.logits.max(), _NO_WEIGHT)
        weights = np.exp(gaps)
        choose = self._by_the_paper if self._rule == "paper" else self._by_the_code
        kept = choose(gaps, weights)
        return candidates.keep(kept[weights.take(kept) > 0])

    def _by_the_code(self, gaps: Logits, weights: Logits) -> Positions:
        """A running sum of -p log p. Transformers renormalises the leading tokens first."""
        leading = self._top_k.select(gaps, min(MOST, len(gaps)))
        total = (weights if self._rule == "authors" else weights.take(leading)).sum(dtype=np.float64)
        logprobs = gaps.take(leading).astype(np.float64) - math.log(total)
        entropies = np.cumsum(-np.exp(logprobs) * logprobs)
        return leading[: max(int(np.count_nonzero(entropies <= self._alpha * entropies[-1])), 1)]

    def _by_the_paper(self, gaps: Logits, weights: Logits) -> Positions:
        # Weights w, with the sum W, have the entropy log W - sum(w log w) / W once they are normalised.
        terms, total = weights * gaps, weights.sum(dtype=np.float64)
        bound = self._alpha * (math.log(total) - float(terms.sum()) / total)
        size = FIRST_LOOK
        while True:
            leading = self._top_k.select(gaps, min(size, len(gaps)))
            sums = weights.take(leading).cumsum(dtype=np.float64)
            entropies = np.log(sums) - terms.take(leading).cumsum(dtype=np.float64) / sums
            # Each less likely token raises the entropy, so those within the bound come first.
            count = np.count_nonzero(entropies <= bound)
            if count < len(leading) or size >= len(gaps):
                return leading[:count]
            size *= 16


class TopH(Sampler):
    """Keep the likeliest tokens for as long as their entropy is at most alpha times that of all."""

    type = "top_h"

    alpha: float = setting(0.4, "The share of the entropy to keep.", gt=0, le=1)
    rule: Literal["authors", "transformers", "paper"] = setting(
        "authors", "Whose formula: the authors' code's, Transformers', or the paper's, which keeps more."
    )

    def start(self, setup: Setup) -> Stage:
        return _TopHStage(self)
