"""One sequence under plain decoding: its chain, its text, and when it ends."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.mask import masked
from experiments.decoding.records import FinishReason, Generation, Timing
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.text import Text
from experiments.sampling.chain import Chain

if TYPE_CHECKING:
    from experiments.engine.model import Model


class SequenceState:
    """A sequence that gains a token from each row of logits. `capacity` counts the prompt too."""

    def __init__(
        self, model: "Model", settings: DecodingSettings, prompt: Sequence[int], seed: int, capacity: int
    ) -> None:
        self.tokens: list[int] = []
        self.text = Text(settings.stop)
        self.finish_reason: FinishReason | None = None
        self._model, self._settings = model, settings
        self._prompt_length, self._capacity = len(prompt), capacity
        self._logprobs: list[float] = []
        self._chain = Chain(settings.samplers, model, prompt, seed, capacity)

    @property
    def position(self) -> int:
        """Of the newest token."""
        return self._prompt_length + len(self.tokens) - 1

    def choose(self, logits: NDArray[np.float32]) -> None:
        token = self._chain.pick(masked(self._model, self._settings, logits, len(self.tokens)))
        # The chain draws even for a forced token, so that later draws are those of the unforced run.
        if len(self.tokens) < len(self._settings.forced_tokens):
            token = self._settings.forced_tokens[len(self.tokens)]
        piece = self._model.piece(token)
        self.tokens.append(token)
        if token in self._model.end_tokens:
            self.finish_reason = "eos"
            return
        self._chain.accept(token)
        self.text = self.text.extend(piece)
        if self.text.stopped:
            self.finish_reason = "stop"
        elif len(self.tokens) >= self._settings.max_tokens:
            self.finish_reason = "length"
        elif self.position + 1 >= self._capacity:
            self.finish_reason = "context"

    def score(self, logits: NDArray[np.float32]) -> None:
        """Record the log-probability of the token just chosen from these logits."""
        self._logprobs.append(float(logits[self.tokens[-1]]) - log_sum_exp(logits))

    def result(self, timing: Timing | None) -> Generation:
        assert self.finish_reason is not None
        return Generation(self.tokens, self.text.final(), self.finish_reason, self._logprobs, timing)

    def close(self) -> None:
        self._chain.close()
