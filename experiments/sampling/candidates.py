"""The tokens that are still in the running, as they pass from stage to stage."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.errors import TrialError

Ids = NDArray[np.int32]
Logits = NDArray[np.float32]
Positions = NDArray[np.intp]


class NoCandidates(TrialError):
    """A stage ruled out every token. It ends one beam of a search, and otherwise fails the trial."""


@functools.cache
def all_ids(n_vocab: int) -> Ids:
    ids = np.arange(n_vocab, dtype=np.int32)
    ids.flags.writeable = False
    return ids


@dataclass(slots=True, eq=False)
class Candidates:
    """Token ids and their logits, position by position. A logit of -inf rules its token out."""

    ids: Ids
    logits: Logits
    is_sorted: bool = False
    """The logits are known to fall from first to last."""
    is_whole: bool = False
    """Position n is known to hold token n, for the whole vocabulary."""

    def __len__(self) -> int:
        return len(self.ids)

    def probs(self) -> NDArray[np.float32]:
        """The softmax of the logits."""
        weights = self.logits - self.logits.max()
        np.exp(weights, out=weights)
        weights /= weights.sum()
        return weights

    def keep(self, which: Any) -> "Candidates":
        """The candidates picked by a mask, a slice, an array of positions or one position."""
        return Candidates(np.atleast_1d(self.ids[which]), np.atleast_1d(self.logits[which]))

    def with_logits(self, logits: ArrayLike) -> "Candidates":
        """The same tokens with other logits."""
        return Candidates(self.ids, np.array(logits, np.float32), is_whole=self.is_whole)

    def writable(self) -> "Candidates":
        """With logits that may be edited. The model's own are read-only, and are copied only when needed."""
        if self.logits.flags.writeable:
            return self
        return Candidates(self.ids, self.logits.copy(), self.is_sorted, self.is_whole)

    def find(self, tokens: ArrayLike) -> Positions:
        """The positions of those of `tokens` that are candidates, each once."""
        wanted = np.asarray(tokens, np.intp)
        if self.is_whole:
            return np.unique(wanted[(wanted >= 0) & (wanted < len(self))])
        return np.flatnonzero(np.isin(self.ids, wanted))

    def above(self, floor: float) -> "Candidates":
        """Those with a logit above `floor`, in the same order."""
        if self.logits.min() > floor:
            return self
        kept = self.logits > floor
        return Candidates(self.ids[kept], self.logits[kept], self.is_sorted)
