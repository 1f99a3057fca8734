"""One sequence under plain decoding: its chain, its text, and when it ends."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from experiments.decoding.guide import Guide
from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.records import FinishReason, Generation, Timing
from experiments.decoding.settings import DecodingSettings

if TYPE_CHECKING:
    from experiments.engine.model import Model


class SequenceState:
    """A sequence that gains a token from each row of logits. `capacity` counts the prompt too."""

    def __init__(
        self, model: "Model", settings: DecodingSettings, prompt: Sequence[int], seed: int, capacity: int
    ) -> None:
        self.guide = Guide(model, settings, prompt)
        self.tokens: list[int] = []
        self.transcript = self.guide.start
        self.finish_reason: FinishReason | None = None
        self._model, self._max_tokens, self._capacity = model, settings.max_tokens, capacity
        self._logprobs: list[float] = []
        self._chain = self.guide.chain(seed, capacity)

    @property
    def position(self) -> int:
        """Of the newest token."""
        return len(self.guide.tokens) + len(self.tokens) - 1

    @property
    def room(self) -> int:
        """The most tokens that may still come."""
        return min(self._max_tokens - len(self.tokens), self._capacity - self.position - 1)

    def choose(self, logits: NDArray[np.float32]) -> int:
        return self.choose_among(self.guide.masked(logits, len(self.tokens)))

    def choose_among(self, masked: NDArray[np.float32]) -> int:
        guide = self.guide
        token = self._chain.pick(masked)
        # The chain draws even for a forced token, so that later draws are those of the unforced run.
        if (forced := guide.forced(self.transcript)) is not None:
            token = forced
        self.tokens.append(token)
        if token in self._model.end_tokens:
            self.finish_reason = "eos"
            return token
        self.transcript = guide.extend(self.transcript, token)
        guide.accept(self._chain, token, self.transcript)
        if self.transcript.text.stopped:
            self.finish_reason = "stop"
        elif self.room <= 0:
            self.finish_reason = "length" if len(self.tokens) >= self._max_tokens else "context"
        return token

    def score(self, logits: NDArray[np.float32], normaliser: float | None = None) -> None:
        """Record the log-probability of the first token that has none yet, which was chosen from these."""
        token = self.tokens[len(self._logprobs)]
        self._logprobs.append(
            float(logits[token]) - (log_sum_exp(logits) if normaliser is None else normaliser)
        )

    def result(self, timing: Timing | None) -> Generation:
        assert self.finish_reason is not None
        text = self.transcript.text.final()
        return Generation(
            self.tokens, text, self.finish_reason, self._logprobs, timing,
            thought=self.guide.thought(text), measures=self.guide.measures(self.transcript),
        )  # fmt: skip

    def close(self) -> None:
        self._chain.close()
