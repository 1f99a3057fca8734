"""The stages that end a chain by choosing one token."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from experiments.engine import native_samplers
from experiments.sampling import shortcuts
from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates
from experiments.sampling.history import History
from experiments.sampling.stage import Seeded, Setup, Stage, without_zeros
from experiments.schema import setting

MIROSTAT_FITTED_TOKENS = 100
"""How many leading tokens Mirostat 1 fits its Zipf exponent to: the paper's number, and llama.cpp's."""


class _Argmax(Stage):
    keeps_best_finite = True

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        return candidates.keep(candidates.logits.argmax())


class _Draw(Seeded):
    def apply(self, candidates: Candidates, history: History) -> Candidates:
        buffer = self._buffer
        buffer.load(candidates.ids, candidates.logits, candidates.is_sorted)
        buffer.apply(self._sampler)
        chosen = slice(buffer.selected, buffer.selected + 1)
        return Candidates(buffer.ids[chosen], buffer.logits[chosen])


class _PlainDraw(_Draw):
    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if len(candidates.ids) > shortcuts.MANY and (outline := shortcuts.outline(candidates.logits)):
            likely, logits = outline
            if len(logits) <= len(candidates.ids):
                # A copy draws, so that the same random number is still there if it settles nothing.
                attempt, scratch = self._sampler.clone(), self._scratch
                scratch.load(np.arange(len(logits), dtype=np.int32), logits, False)
                scratch.apply(attempt)
                if scratch.selected % 2:
                    self._sampler = attempt
                    return candidates.keep(likely[scratch.selected // 2])
        return super().apply(candidates, history)


class _SteeredDraw(_Draw):
    remembers = True

    def __init__(self, name: str, arguments: Callable[[int], tuple[float, ...]], setup: Setup) -> None:
        """`arguments` gives libllama's, for a seed."""
        super().__init__(lambda seed: native_samplers.create(name, *arguments(seed)), setup)
        self._name = name

    def save(self) -> list[float]:
        return native_samplers.memory_of(self._sampler, self._name)[:]

    def restore(self, saved: list[Any]) -> None:
        native_samplers.memory_of(self._sampler, self._name)[:] = saved


class _MirostatDraw(_SteeredDraw):
    def apply(self, candidates: Candidates, history: History) -> Candidates:
        return super().apply(without_zeros(candidates), history)


class Greedy(Sampler):
    """Take the likeliest candidate."""

    type = "greedy"
    is_selector = True

    def start(self, setup: Setup) -> Stage:
        return _Argmax()


class Sample(Sampler):
    """Draw a candidate in proportion to its probability."""

    type = "sample"
    is_selector = True
    is_random = True

    def start(self, setup: Setup) -> Stage:
        return _PlainDraw(partial(native_samplers.create, "dist"), setup)


class _Mirostat(Sampler):
    is_selector = True
    is_random = True

    tau: float = setting(5.0, "The surprise to aim for, in bits a token.", gt=0, le=30)
    eta: float = setting(0.1, "How fast the cut-off follows the error.", ge=0, le=1)


class Mirostat(_Mirostat):
    """Mirostat 1: draw from a top-k that is steered to hold the surprise at tau."""

    type = "mirostat"

    def start(self, setup: Setup) -> Stage:
        size, rest = setup.model.n_vocab, (self.tau, self.eta, MIROSTAT_FITTED_TOKENS)
        return _MirostatDraw("mirostat", lambda seed: (size, seed, *rest), setup)


class MirostatV2(_Mirostat):
    """Mirostat 2: draw from the tokens under a surprise limit that is steered to hold the surprise at tau."""

    type = "mirostat_v2"

    def start(self, setup: Setup) -> Stage:
        return _SteeredDraw("mirostat_v2", lambda seed: (seed, self.tau, self.eta), setup)


class AdaptiveP(Sampler):
    """Prefer tokens whose probability is near p, steering so that the chosen ones average p."""

    type = "adaptive_p"
    is_selector = True
    is_random = True

    p: float = setting(0.5, "The probability to aim for.", ge=0, le=1)
    decay: float = setting(0.9, "How long past choices count: about 1 / (1 - decay) tokens.", ge=0, le=0.99)

    def start(self, setup: Setup) -> Stage:
        return _SteeredDraw("adaptive_p", lambda seed: (self.p, self.decay, seed), setup)
