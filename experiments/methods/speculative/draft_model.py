"""Drafts from a second, smaller model, which takes its likeliest token."""

import math
from collections.abc import Sequence

from experiments.decoding.branch import Branch
from experiments.decoding.logprobs import log_sum_exp
from experiments.methods.speculative.drafter import Drafter, Guess, HitRate

_BANDS = 5
"""Of the draft's own probability for a guess. Each learns how often the main model agrees."""


class DraftModel(Drafter):
    def __init__(self, branch: Branch, main_step_ms: float) -> None:
        """`branch` is the draft model's. It stays empty, since a guess may run past a stop string."""
        self.cost, self._branch = branch.batch_costs.step_ms / main_step_ms, branch
        self._guesser = branch
        """A recurrent model guesses on a copy, since it could not come back to the last checked token."""
        self._tokens: list[int] = []
        self._guessed: list[int] = []
        self._bands: list[int] = []
        self._rates = [HitRate((band + 1) / _BANDS * 0.97, 4, 50) for band in range(_BANDS)]
        self._overall = HitRate(0.75, 4, 30)

    async def prefill(self) -> None:
        if self._branch.room > 0:
            await self._branch.prefetch()

    def extend(self, tokens: Sequence[int]) -> None:
        for guess, band, token in zip(self._guessed, self._bands, tokens, strict=False):
            self._rates[band].observe(guess == token)
            self._overall.observe(guess == token)
            if guess != token:
                break
        if not self._guessed:
            # A draft that has been given up is tried again now and then.
            self._overall.fade()
        self._tokens += tokens
        self._guessed, self._bands, self._guesser = [], [], self._branch

    def usual_chance(self) -> float:
        return self._overall.chance

    async def guess(self) -> Guess | None:
        if len(self._tokens) + len(self._guessed) > self._branch.room:
            return None
        if len(self._guessed) == 1 and self._branch.batch_costs.is_recurrent:
            self._guesser = self._branch.copy()
        logits = await self._guesser.peek(self._tokens + self._guessed)
        token = int(logits.argmax())
        band = min(int(math.exp(logits[token] - log_sum_exp(logits)) * _BANDS), _BANDS - 1)
        self._guessed.append(token)
        self._bands.append(band)
        # An end token is not worth checking: the main model's own token of the step can be that one.
        return None if token in self._branch.end_tokens else Guess(token, self._rates[band].chance)
