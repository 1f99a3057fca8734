"""How likely a model finds a given text, and how far its distributions are from a baseline's.

Only a few rows of logits exist at a time, so memory does not grow with the length times the vocabulary.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiments.decoding.scoring import logits_before
from experiments.sampling.candidates import Logits
from storage.records import Stretch

if TYPE_CHECKING:
    from experiments.engine.context import Context

MOST_STRETCHES = 16
SHORTEST_STRETCH = 64
MOST_BINS = 32
RULED_OUT = np.float32(-500)
"""The widest gap to the best logit. It stands in for -inf, which leaves no finite perplexity to store."""


class Reader(NamedTuple):
    """A model, and the text in its own tokens."""

    context: "Context"
    tokens: Sequence[int]
    window: int
    has_bos: bool
    """The first token is BOS, which every window then starts with."""

    @property
    def starts(self) -> range:
        """For each window, the index of the token before the first that it scores."""
        return range(0, len(self.tokens) - 1, self.window - self.has_bos)


class Scored(NamedTuple):
    """An entry for each scored token. `kl` and `agreement` are NaN where no baseline did too."""

    indices: NDArray[np.intp]
    logprobs: NDArray[np.float64]
    kl: NDArray[np.float64]
    agreement: NDArray[np.float64]
    entropies: NDArray[np.float64]
    ranks: NDArray[np.float64]


class _Row(NamedTuple):
    at: int
    """The index of the token that it predicts."""
    logits: Logits


def _rows(reader: Reader) -> Iterator[_Row]:
    """Windows do not overlap, and the first token of each is given and not scored."""
    for start in reader.starts:
        window = list(reader.tokens[start : start + reader.window])
        window[0] = reader.tokens[0 if reader.has_bos else start]
        yield from map(_Row, itertools.count(start + 1), logits_before(reader.context, window, 1))


class _Distribution:
    def __init__(self, logits: Logits) -> None:
        self.best = int(logits.argmax())
        self.gaps = np.maximum(logits - logits[self.best], RULED_OUT)
        self.weights = np.exp(self.gaps)
        # In float32 the sum's rounding alone would exceed the divergence between F32 and F16.
        self.total = float(self.weights.sum(dtype=np.float64))

    def logprob(self, token: int) -> float:
        return float(self.gaps[token]) - math.log(self.total)

    def entropy(self) -> float:
        return math.log(self.total) - float(self.weights @ self.gaps) / self.total

    def divergence_of(self, other: "_Distribution") -> float:
        """KL(self || other). Models of one family may pad their vocabularies to different sizes."""
        shared = slice(min(len(self.gaps), len(other.gaps)))
        mean = float((self.weights[shared] * (self.gaps[shared] - other.gaps[shared])).sum()) / self.total
        return max(mean + math.log(other.total / self.total), 0.0)


def score(reader: Reader, baseline: Reader | None) -> Scored:
    """`baseline` has the same tokens, and may have other windows."""
    values = np.full((5, len(reader.tokens)), np.nan)
    theirs = _rows(baseline) if baseline else iter(())
    other = next(theirs, None)
    for at, logits in _rows(reader):
        own = _Distribution(logits)
        values[0, at] = own.logprob(reader.tokens[at])
        values[3:, at] = own.entropy(), np.count_nonzero(logits > logits[reader.tokens[at]]) + 1
        while other and other.at < at:
            other = next(theirs, None)
        if other and other.at == at:
            reference = _Distribution(other.logits)
            values[1:3, at] = reference.divergence_of(own), reference.best == own.best
    indices = np.flatnonzero(~np.isnan(values[0]))
    return Scored(indices, *values[:, indices])


def stretches(reader: Reader, scored: Scored) -> tuple[int, list[Stretch]]:
    """What intervals and the chart need of the scores: a bin's width, and sums over equal parts of the text.

    The parts do not depend on the window, so that those of two configurations can be paired.
    """
    positions = (scored.indices - 1) % reader.starts.step
    width = 2 ** max(math.ceil(math.log2((positions.max() + 1) / MOST_BINS)), 0)
    count = min(max(len(reader.tokens) // SHORTEST_STRETCH, 1), MOST_STRETCHES)
    bins = positions.max() // width + 1
    cells = scored.indices * count // len(reader.tokens) * bins + positions // width

    def sums(values: NDArray) -> list:
        return np.bincount(cells, np.nan_to_num(values), count * bins).round(9).reshape(count, bins).tolist()

    columns = map(
        sums, (np.ones(len(cells)), -scored.logprobs, ~np.isnan(scored.kl), scored.kl, scored.agreement)
    )
    return width, [
        Stretch(tokens=tokens, surprise=surprise, compared=compared, kl=kl, agreement=agreement)
        for tokens, surprise, compared, kl, agreement in zip(*columns, strict=True)
    ]
