"""Stages that drop candidates and leave the logits of the rest alone."""

import copy
import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Self

import numpy as np

from experiments.engine import native_samplers
from experiments.sampling import shortcuts
from experiments.sampling.base import Sampler, Step
from experiments.sampling.candidates import Candidates
from experiments.sampling.history import History
from experiments.sampling.stage import NativeStage, RescoringStage, Seeded, Setup, Stage, without_zeros
from experiments.schema import setting

MIN_KEEP = 1


class _TopPStage(NativeStage):
    def __init__(self, p: float, setup: Setup) -> None:
        super().__init__(native_samplers.create("top_p", p, MIN_KEEP), setup)
        self._p, self._exact = p, True

    def fork(self) -> Self:
        return copy.copy(self)

    def reseed(self, seed: int) -> None:
        """A fork matches no run of llama.cpp, so it need not order ties by libllama's slow sort."""
        self._exact = False

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if len(candidates.ids) > shortcuts.MANY and self._p < 1 and not candidates.is_sorted:  # noqa: SIM102
            if kept := shortcuts.nucleus(candidates, self._p, self._exact):
                return kept
        return super().apply(candidates, history)


class _MinPStage(NativeStage):
    def __init__(self, p: float, setup: Setup) -> None:
        super().__init__(native_samplers.create("min_p", p, MIN_KEEP), setup)
        self._p = float(np.float32(p))

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if len(candidates.ids) > shortcuts.MANY and self._p and not candidates.is_sorted:
            candidates = shortcuts.near_the_best(candidates, self._p)
        return super().apply(candidates, history)


class TopP(Sampler):
    """Keep the fewest likeliest tokens whose probabilities add up to p."""

    type = "top_p"

    p: float = setting(0.95, "The probability to keep. 1 keeps everything.", ge=0, le=1)

    def start(self, setup: Setup) -> Stage:
        return _TopPStage(self.p, setup)


class MinP(Sampler):
    """Keep the tokens that are at least p times as likely as the best."""

    type = "min_p"

    p: float = setting(0.05, "The floor, as a share of the best token's probability.", ge=0, le=1)

    def start(self, setup: Setup) -> Stage:
        return _MinPStage(self.p, setup)


class _TypicalStage(NativeStage):
    def apply(self, candidates: Candidates, history: History) -> Candidates:
        return super().apply(without_zeros(candidates), history)


class Typical(Sampler):
    """Keep the tokens whose surprise is nearest the entropy, until their probabilities pass p."""

    type = "typical"

    p: float = setting(0.9, "The probability to keep. 1 keeps everything.", ge=0, le=1)

    def start(self, setup: Setup) -> Stage:
        stage = _TypicalStage if self.p < 1 else NativeStage
        return stage(native_samplers.create("typical", self.p, MIN_KEEP), setup)


class TopNSigma(Sampler):
    """Keep the tokens within n standard deviations of the best logit."""

    type = "top_n_sigma"

    n: float = setting(1.0, "Standard deviations of the logits. 0 keeps everything.", ge=0, le=100)

    def start(self, setup: Setup) -> Stage:
        return RescoringStage(native_samplers.create("top_n_sigma", self.n), setup)


class _SparingEnds(Seeded):
    def __init__(self, make: Callable[[int], native_samplers.NativeSampler], setup: Setup) -> None:
        super().__init__(make, setup)
        self._ends = [*setup.model.tokenize("\n", add_special=False)[-1:], *setup.model.end_tokens]

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        # They may lie in the buffer that libllama is about to change.
        before = dataclasses.replace(candidates, ids=candidates.ids.copy(), logits=candidates.logits.copy())
        after = super().apply(candidates, history)
        return before if len(after.find(self._ends)) < len(before.find(self._ends)) else after


class Xtc(Sampler):
    """Exclude top choices: now and then, drop all but the least likely of the tokens above a threshold."""

    type = "xtc"
    is_random = True

    p: float = setting(0.5, "The chance of acting at a step.", ge=0, le=1)
    threshold: float = setting(0.1, "The probability that makes a token a top choice.", gt=1e-6, le=0.5)
    spare_ends: bool = setting(
        False,
        "Do nothing where a line break or an end token would go, as text-generation-webui does.",
        exclude_if=lambda spares: not spares,
    )

    def start(self, setup: Setup) -> Stage:
        make = partial(native_samplers.create, "xtc", self.p, self.threshold, MIN_KEEP)
        return _SparingEnds(make, setup) if self.spare_ends else Seeded(make, setup)


def _at_least(candidates: Candidates, probs: np.ndarray, floor: float) -> Candidates:
    """The candidates that reach a probability, or else the best."""
    return candidates.keep(np.flatnonzero(probs >= min(floor, probs.max())))


class Epsilon(Sampler):
    """Keep the tokens whose probability is at least p, or else the best."""

    type = "epsilon"

    p: float = setting(3e-4, "The floor on probability: the paper's epsilon.", ge=0, le=1)

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        return _at_least(candidates, candidates.probs(), self.p)


class Eta(Sampler):
    """Epsilon sampling whose floor falls to sqrt(p) * exp(-entropy) when that is lower."""

    type = "eta"

    p: float = setting(9e-4, "The highest floor on probability: the paper's epsilon.", ge=0, le=1)

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        probs = candidates.probs()
        entropy = -float((probs * np.log(np.maximum(probs, np.finfo(np.float32).tiny))).sum())
        return _at_least(candidates, probs, min(self.p, math.sqrt(self.p) * math.exp(-entropy)))


class TopA(Sampler):
    """Keep the tokens whose probability is at least a times the square of the best."""

    type = "top_a"

    a: float = setting(0.2, "The factor on the best probability squared. 0 keeps everything.", ge=0, le=1)

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        probs = candidates.probs()
        return _at_least(candidates, probs, self.a * float(probs.max()) ** 2)


class TailFree(Sampler):
    """Cut the sorted probabilities where their curvature has added up to the share p."""

    type = "tail_free"

    p: float = setting(
        0.95, "The share of absolute second differences, often called z. 1 keeps all.", ge=0, le=1
    )

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        if self.p == 1 or len(candidates) < 3:
            return candidates
        probs = candidates.probs()
        falling = np.sort(probs)[::-1]
        curvature = np.abs(np.diff(falling, 2)).cumsum(dtype=np.float64)
        if curvature[-1] == 0:
            return candidates
        # Second difference i is centred on token i + 1, so the best token always stays.
        last = np.searchsorted(curvature, self.p * curvature[-1], side="right")
        return _at_least(candidates, probs, float(falling[last]))


class PLess(Sampler):
    """Keep the tokens at least as likely as the sum of all squared probabilities. It has no parameter."""

    type = "p_less"

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        probs = candidates.probs()
        return _at_least(candidates, probs, float(np.square(probs).sum()))
