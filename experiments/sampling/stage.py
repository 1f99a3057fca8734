"""A stage of a running chain: one sampler's state for one sequence."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from experiments.engine.native_samplers import NativeSampler, TokenArray
from experiments.sampling.candidates import Candidates, Ids
from experiments.sampling.history import History

if TYPE_CHECKING:
    from experiments.engine.model import Model


@dataclass(frozen=True)
class Setup:
    """What a sampler is given to start its stage."""

    model: "Model"
    history: History
    seed: int
    context_size: int
    buffer: TokenArray
    """Holds the candidates for every native stage."""
    scratch: TokenArray
    """For a few tokens on the side, while `buffer` is in use."""


class Stage(ABC):
    keeps_best_finite = False
    """Given a finite best logit it always returns one, so the chain need not look."""
    remembers = False
    """Its past draws, and not only the tokens, bear on its next one. It then has `save` and `restore`."""

    @abstractmethod
    def apply(self, candidates: Candidates, history: History) -> Candidates:
        """The candidates after this stage. It may edit the logits of `candidates.writable()`."""

    def accept(self, token: int) -> None:  # noqa: B027 (most stages read the history instead)
        """This token was added to the sequence."""

    def fork(self) -> Self:
        """A stage that goes on independently from this state."""
        return self

    def reseed(self, seed: int) -> None:  # noqa: B027 (most stages are not random)
        """Start other random numbers, and keep all other state."""

    def save(self) -> Any:
        return None

    def restore(self, saved: Any) -> None:  # noqa: B027 (most stages remember nothing)
        """Go back to what `save` returned."""


class NativeStage(Stage):
    """A libllama sampler that drops or reorders candidates, and remembers nothing."""

    keeps_best_finite = True

    def __init__(self, sampler: NativeSampler, setup: Setup) -> None:
        self._sampler = sampler
        self._buffer = setup.buffer
        self._scratch = setup.scratch

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        buffer = self._buffer
        buffer.load(candidates.ids, candidates.logits, candidates.is_sorted)
        buffer.apply(self._sampler)
        return Candidates(buffer.ids, buffer.logits, buffer.is_sorted)


class RescoringStage(NativeStage):
    """A libllama sampler that changes logits and leaves every candidate in its place."""

    keeps_best_finite = False

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        result = super().apply(candidates, history)
        result.is_whole = candidates.is_whole
        return result


class Stateful(NativeStage):
    """Mixed in where the libllama sampler holds tokens or random state."""

    def accept(self, token: int) -> None:
        self._sampler.accept(token)

    def fork(self) -> Self:
        twin = copy.copy(self)
        twin._sampler = self._sampler.clone()
        return twin


class Seeded(Stateful):
    """A random libllama sampler. `make` gives one for a seed."""

    def __init__(self, make: Callable[[int], NativeSampler], setup: Setup) -> None:
        super().__init__(make(setup.seed), setup)
        self._make = make

    def reseed(self, seed: int) -> None:
        saved, self._sampler = self.save(), self._make(seed)
        self.restore(saved)


class SparseStage(RescoringStage):
    """A libllama sampler that changes only a few known tokens. It is spared the rest of the vocabulary."""

    @abstractmethod
    def reach(self, history: History) -> Ids:
        """Every token that it may change. Repeats do no harm."""

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        tokens = self.reach(history)
        candidates.is_sorted = False
        if not len(tokens):
            return candidates
        if not candidates.is_whole or len(tokens) > len(candidates):
            return super().apply(candidates, history)
        before = candidates.logits.take(tokens)
        self._scratch.load(tokens, before, False)
        self._scratch.apply(self._sampler)
        if self._scratch.logits.tobytes() != before.tobytes():
            candidates = candidates.writable()
            candidates.logits.put(tokens, self._scratch.logits)
        return candidates


def without_zeros(candidates: Candidates) -> Candidates:
    """Drop what has no probability in float32, for the libllama samplers that would take its logarithm."""
    return candidates.above(np.nextafter(candidates.logits.max() - np.float32(80), np.float32(-np.inf)))
