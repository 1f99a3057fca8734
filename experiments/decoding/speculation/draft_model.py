"""Drafts from a second, smaller model, which takes its likeliest token."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.loop import begin
from experiments.decoding.speculation.drafter import Drafter, Guess, HitRate
from experiments.decoding.tree import common_length
from experiments.errors import InputError

if TYPE_CHECKING:
    from experiments.engine.context import Context
    from experiments.engine.model import Model

_BANDS = 5
"""Of the draft's own probability for a guess. Each learns how often the main model agrees."""


def refuse_other_vocabulary(main: "Model", draft: "Model") -> None:
    """Models of one family may pad their vocabularies to different sizes, with tokens that have no text."""
    sizes = f"{draft.n_vocab:,} tokens against the main model's {main.n_vocab:,}"
    for token in range(max(main.n_vocab, draft.n_vocab)):
        theirs, ours = (
            each.piece(token, special=True) if token < each.n_vocab else b"" for each in (draft, main)
        )
        if theirs != ours:
            texts = [repr(piece.decode(errors="replace")) if piece else "missing" for piece in (theirs, ours)]
            raise InputError(
                f"draft_model has another vocabulary: {sizes}, and token {token} is {texts[0]} in the draft "
                f"and {texts[1]} in the main model"
            )


class DraftModel(Drafter):
    def __init__(
        self, context: "Context", main: "Model", prompt: Sequence[int], depth: int, cost: float
    ) -> None:
        self.cost, self._context, self._main = cost, context, main
        self._tokens = self._known(prompt)
        self._longest = context.cells if context.model.has_rope else context.model.n_ctx_train
        self._cached = min(len(prompt), self._longest)
        """How many of the trial's tokens are in the cache. The guesses but the last follow them."""
        self._prefill = begin(context, self._tokens[: self._cached], min(depth, self._cached - 1))
        self._guessed: list[int] = []
        self._bands: list[int] = []
        self._rates = [HitRate((band + 1) / _BANDS * 0.97, 4, 50) for band in range(_BANDS)]
        self._overall = HitRate(0.75, 4, 30)

    def _known(self, tokens: Sequence[int]) -> list[int]:
        return [token if token < self._context.model.n_vocab else 0 for token in tokens]

    def prefill(self) -> None:
        self._prefill()

    def extend(self, tokens: Sequence[int]) -> None:
        right = common_length([self._guessed, list(tokens)])
        for place, band in enumerate(self._bands[: min(right + 1, len(tokens))]):
            self._rates[band].observe(place < right)
            self._overall.observe(place < right)
        if self._guessed:
            # The newest token stays out, since a guess needs the logits that follow it.
            self._cached += min(right, len(self._guessed) - 1, len(tokens) - 1)
            self._context.take_back(0, self._cached)
        else:
            # A draft that has been given up is tried again now and then.
            self._overall.fade()
        self._tokens += self._known(tokens)
        self._guessed, self._bands = [], []

    def usual_chance(self) -> float:
        return self._overall.chance

    def guesses(self) -> Iterator[Guess]:
        context = self._context
        while (position := len(self._tokens) + len(self._guessed)) <= self._longest:
            if self._guessed:
                logits = context.decode(self._guessed[-1:], position - 1, 0)[0]
            else:
                logits = context.prefill(self._tokens[self._cached :], start=self._cached)
                self._cached = len(self._tokens)
            token = int(logits[: self._main.n_vocab].argmax())
            band = min(int(math.exp(logits[token] - log_sum_exp(logits)) * _BANDS), _BANDS - 1)
            self._guessed.append(token)
            self._bands.append(band)
            if token in self._main.end_tokens:
                # The main model's own token of the step can be that one, for nothing.
                return
            yield Guess(token, self._rates[band].chance)
