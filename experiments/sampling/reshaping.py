"""Stages that sharpen or flatten the distribution."""

import dataclasses

import numpy as np
from pydantic import field_validator

from experiments.engine import native_samplers
from experiments.sampling import shortcuts
from experiments.sampling.base import Sampler, Step
from experiments.sampling.candidates import Candidates
from experiments.sampling.history import History
from experiments.sampling.stage import NativeStage, RescoringStage, Setup, Stage
from experiments.schema import setting

LOWEST_TEMPERATURE = 1e-4
"""Far below this, libllama's bucket sort overflows on the scaled logits and misorders them."""


class _TemperatureStage(RescoringStage):
    def __init__(self, t: float, setup: Setup) -> None:
        super().__init__(native_samplers.create("temp", t), setup)
        self._t = np.float32(t)

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        if len(candidates.ids) <= shortcuts.MANY or not self._t:
            return super().apply(candidates, history)
        # The same division, without copying every token into libllama's records.
        with np.errstate(over="ignore"):
            return dataclasses.replace(candidates, logits=candidates.logits / self._t)


class Temperature(Sampler):
    """Divide the logits by t: below 1 sharpens the distribution, above 1 flattens it."""

    type = "temperature"

    t: float = setting(0.8, "The temperature. 0 keeps only the best token.", ge=0, le=100)

    @field_validator("t")
    @classmethod
    def _is_zero_or_usable(cls, t: float) -> float:
        if 0 < t < LOWEST_TEMPERATURE:
            raise ValueError(f"should be 0 or at least {LOWEST_TEMPERATURE}, got {t}")
        return t

    @property
    def leaves_one(self) -> bool:
        return self.t == 0

    def start(self, setup: Setup) -> Stage:
        return _TemperatureStage(self.t, setup)


class _DynamicStage(NativeStage):
    def apply(self, candidates: Candidates, history: History) -> Candidates:
        # libllama takes the highest possible entropy from the array's size, ruled-out tokens included.
        live = candidates.above(-np.inf)
        best = live.keep([live.logits.argmax()])
        result = super().apply(live, history)
        # A near-certain token brings the temperature so close to 0 that the logits overflow.
        return result if abs(result.logits.max()) < 1e8 else best


class DynamicTemperature(Sampler):
    """A temperature from t - range to t + range, higher where the entropy is higher."""

    type = "dynamic_temperature"

    t: float = setting(1.0, "The middle temperature.", ge=0, le=100)
    range: float = setting(0.5, "How far the temperature moves either way, but not below 0.", ge=0, le=100)
    exponent: float = setting(1.0, "The power to which the normalised entropy is raised.", gt=0, le=100)

    def start(self, setup: Setup) -> Stage:
        return _DynamicStage(native_samplers.create("temp_ext", self.t, self.range, self.exponent), setup)


class QuadraticSmoothing(Sampler):
    """Replace each logit's gap to the best by its square: near rivals gain and the tail falls away."""

    type = "quadratic_smoothing"

    factor: float = setting(0.3, "The weight of the squared gap. Higher is sharper.", gt=0, le=100)
    curve: float = setting(1.0, "Moves weight from the square (1) to the cube (3).", ge=1, le=3)

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        best = candidates.logits.max()
        gap = best - candidates.logits
        square, cube = (3 - self.curve) / 2, (self.curve - 1) / 2
        with np.errstate(over="ignore"):
            return candidates.with_logits(best - self.factor * gap * gap * (square + cube * gap))
