"""Top-k, and its implementations.

All follow one rule: a higher logit comes first, and among equal logits the lower token id.
"""

import math

import numpy as np
from pydantic import field_validator

from experiments.engine import native_samplers
from experiments.engine.native_samplers import NativeSampler, TokenArray
from experiments.errors import InputError, TrialError, one_line
from experiments.plugins import is_built_in
from experiments.sampling.base import TOP_KS, Sampler, TopK
from experiments.sampling.candidates import Candidates, Logits, Positions, all_ids
from experiments.sampling.history import History
from experiments.sampling.stage import Setup, Stage
from experiments.schema import setting


def _best_of(positions: Positions, logits: Logits, k: int) -> Positions:
    """The k best of some rising positions. A stable sort keeps the lower position first."""
    return positions.take((-logits.take(positions)).argsort(kind="stable")[:k])


def _from_floor(logits: Logits, floor: float, k: int) -> Positions:
    """The k best, given a logit that at least k reach."""
    if floor > -math.inf:
        return _best_of((logits >= floor).nonzero()[0], logits, k)
    # After a grammar nearly everything is -inf, and sorting all that would cost more than the rest.
    live = logits > floor
    best = _best_of(live.nonzero()[0], logits, k)
    return np.concatenate([best, (~live[:k]).nonzero()[0][: k - len(best)]])


class Sort(TopK):
    """Sort every logit."""

    name = "sort"

    def select(self, logits: Logits, k: int) -> Positions:
        return _from_floor(logits, np.sort(logits)[-k], k)


class Partition(TopK):
    """Find the k-th largest logit by quickselect, and sort those that reach it."""

    name = "partition"

    def select(self, logits: Logits, k: int) -> Positions:
        return _from_floor(logits, np.partition(logits, -k)[-k], k)


class Native(TopK):
    """libllama's partial sort, with the filling of its array."""

    name = "native"

    def __init__(self) -> None:
        self._shape = (0, 0)
        self._array: TokenArray
        self._sampler: NativeSampler

    def select(self, logits: Logits, k: int) -> Positions:
        if self._shape != (len(logits), k):
            self._shape, self._array = (len(logits), k), TokenArray(len(logits))
            # libllama orders equal logits arbitrarily. One more than k shows a tie across the cut.
            self._sampler = native_samplers.create("top_k", k + 1)
        self._array.load(all_ids(len(logits)), logits, False)
        self._array.apply(self._sampler)
        values = self._array.logits
        if (values[1:] == values[:-1]).any():
            return _from_floor(logits, values[k - 1], k)
        return self._array.ids[:k].astype(np.intp)


class Blocks(TopK):
    """Take the maximum of each block of logits. The k-th largest of those is a floor that few reach."""

    name = "blocks"

    def select(self, logits: Logits, k: int) -> Positions:
        size = len(logits)
        # Blocks are the columns of a matrix. Its rows reduce at memory speed, and the likely tokens, which
        # crowd the low ids, land in different blocks.
        columns = min(max(1024, 4 * k), size)
        rows = size // columns
        peaks = np.maximum.reduce(logits[: rows * columns].reshape(rows, columns))
        peaks.partition(columns - k)
        return _from_floor(logits, peaks.item(-k), k)


class Auto(TopK):
    """An argmax for k = 1, a plain sort of a short list, and otherwise `blocks`."""

    name = "auto"

    def __init__(self) -> None:
        self._blocks = Blocks()

    def select(self, logits: Logits, k: int) -> Positions:
        if k == 1:
            return logits.argmax(0, keepdims=True)
        if len(logits) <= 256:
            return (-logits).argsort(kind="stable")[:k]
        return self._blocks.select(logits, k)


def checked_select(impl: TopK, logits: Logits, k: int) -> Positions:
    """Run a plug-in's top-k, refuse a wrong answer, and settle its ties by the common rule."""
    frozen = logits.view()
    frozen.flags.writeable = False
    try:
        positions = np.asarray(impl.select(frozen, k))
    except (Exception, SystemExit) as error:
        raise TrialError(f"the plug-in top-k {impl.name} raised {one_line(error)}") from error
    if positions.shape == (k,) and positions.dtype.kind in "iu" and len(np.unique(positions)) == k:  # noqa: SIM102
        if positions.min() >= 0 and positions.max() < len(logits):
            best = _from_floor(logits, logits[positions].min(), k)
            if np.array_equal(logits[best], logits[positions]):
                return best
    raise TrialError(
        f"the plug-in top-k {impl.name} did not return the positions of the {k} largest, in order"
    )


class _TopKStage(Stage):
    keeps_best_finite = True

    def __init__(self, impl: TopK, k: int) -> None:
        self._impl, self._k = impl, k
        self._is_built_in = is_built_in(type(impl))

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if not self._k:
            return candidates
        if not candidates.is_whole:
            # Implementations break ties by position, and the rule is by token id.
            candidates = candidates.keep(candidates.ids.argsort(kind="stable"))
        logits, k = candidates.logits, min(self._k, len(candidates.ids))
        if logits.strides != (logits.itemsize,):
            logits = logits.copy()
        positions = (
            self._impl.select(logits, k) if self._is_built_in else checked_select(self._impl, logits, k)
        )
        result = Candidates(candidates.ids.take(positions), logits.take(positions), True)
        return result if result.logits.item(-1) > -math.inf else result.above(-math.inf)


class TopKFilter(Sampler):
    """Keep the k likeliest tokens. Among equals, the lower token id stays."""

    type = "top_k"

    k: int = setting(40, "How many tokens to keep. 0 keeps everything.", ge=0, le=1 << 30)
    impl: str = setting(
        "auto", "auto, blocks, native, partition, sort or a plug-in. All keep the same tokens."
    )

    @field_validator("impl")
    @classmethod
    def _is_registered(cls, impl: str) -> str:
        try:
            TOP_KS.get(impl)
        except InputError as error:
            raise ValueError(str(error)) from None
        return impl

    @property
    def leaves_one(self) -> bool:
        return self.k == 1

    def start(self, setup: Setup) -> Stage:
        return _TopKStage(TOP_KS.get(self.impl)(), self.k)
