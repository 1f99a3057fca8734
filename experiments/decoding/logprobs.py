"""Log-probabilities from logits."""

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from experiments.errors import TrialError
from experiments.sampling.candidates import Logits
from experiments.sampling.trace import piece_text
from storage.records import TokenDetails

if TYPE_CHECKING:
    from experiments.engine.model import Model

RULED_OUT = -9999.0
"""Stands for the log-probability of an impossible token."""


def log_sum_exp(logits: Logits) -> float:
    """The normaliser of one row of logits: subtract it from a logit to get a log-probability."""
    top = float(logits.max())
    if not np.isfinite(top):
        raise TrialError(f"the model produced a logit of {top}: check the model file and the RoPE settings")
    shifted = logits - np.float32(top)
    return top + float(np.log(np.exp(shifted, out=shifted).sum()))


class Summary(NamedTuple):
    normaliser: float
    entropy: float
    certainty: float
    """KL(uniform || p), over the tokens that the model does not rule out."""


class Row:
    """The logits after one sequence of tokens, and the work on them that branches would each repeat."""

    __slots__ = ("__weakref__", "_summary", "logits", "memo")

    def __init__(self, logits: Logits) -> None:
        self.logits = logits
        self.memo: dict[Any, Any] = {}
        self._summary: Summary | None = None

    @property
    def summary(self) -> Summary:
        if self._summary is None:
            top = self.logits.max()
            shifted = self.logits - top
            weights = np.exp(shifted)
            total = weights.sum()
            # A dot product is the quickest sum that NumPy has.
            gap = float(shifted @ _ones(len(shifted))) / len(shifted)
            if gap == -math.inf:
                possible = shifted > -np.inf
                shifted, weights = shifted[possible], weights[possible]
                gap = float(shifted.mean())
            spread = float(np.log(total))
            entropy = spread - float(weights @ shifted) / float(total)
            self._summary = Summary(float(top) + spread, entropy, spread - gap - math.log(len(shifted)))
        return self._summary


@functools.lru_cache(maxsize=4)
def _ones(size: int) -> Logits:
    return np.ones(size, np.float32)


class TokenScore:
    """What the untouched model made of one token. It is worked out late, so as to stay off the clock."""

    __slots__ = ("logprob", "rank", "row", "summary", "token")
    logprob: float
    rank: int
    summary: Summary

    def __init__(self, token: int, row: Row | None = None) -> None:
        self.token, self.row, self.rank = token, row, 0

    @property
    def is_known(self) -> bool:
        return self.row is not None or self.rank > 0

    def settled(self) -> "TokenScore":
        if (row := self.row) is not None:
            self.summary, logit, self.row = row.summary, row.logits[self.token], None
            # JSON has no infinity, and a method may add a token that the model rules out.
            self.logprob = max(float(logit) - self.summary.normaliser, RULED_OUT)
            if (rank := row.memo.get(self.token)) is None:
                rank = row.memo[self.token] = int(np.count_nonzero(row.logits > logit)) + 1
            self.rank = rank
        return self


def details_of(model: "Model", scores: Sequence[TokenScore]) -> TokenDetails:
    return TokenDetails(
        pieces=[piece_text(model, score.token) for score in scores],
        entropies=[round(score.summary.entropy, 4) for score in scores],
        ranks=[score.rank for score in scores],
    )
