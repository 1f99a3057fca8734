"""Drafts copied from the context: what followed the last tokens before is likely to follow them again."""

import bisect
from collections import defaultdict
from collections.abc import Collection, Sequence

from experiments.methods.speculative.drafter import Drafter, Guess, HitRate

_LENGTHS, _PRIORS = (1, 2, 3, 4, 6, 10, 20), (0.12, 0.25, 0.4, 0.55, 0.8, 0.93, 0.97)
"""From each length of a match on, the chance that it goes on. A trial's own tokens soon outweigh them."""
_OPENING_COPY = 6
"""An output that has only copied, from the start of a line, is probably an edit. Its match counts more."""
_CANDIDATES = 32
"""Earlier places that are compared, so that a step costs the same in any length of context."""


class Lookup(Drafter):
    def __init__(self, prompt: Sequence[int], end_tokens: Collection[int]) -> None:
        self._prompt, self._end_tokens = prompt, end_tokens
        self._tokens: list[int] = []
        self._followers: defaultdict[tuple[int, ...], list[int]] = defaultdict(list)
        """For each token and each pair of tokens, the positions that follow it."""
        self._source = self._matched = 0
        """The position of the next guess, and how many tokens before it equal the newest ones."""
        self._guessed = 0
        self._rates = [HitRate(prior, 3, 8 / (1 - prior)) for prior in _PRIORS]

    async def prefill(self) -> None:
        for token in self._prompt:
            self._append(token)
        self._find_source()

    def _append(self, token: int) -> None:
        tokens = self._tokens
        for size in (1, 2)[: len(tokens)]:
            self._followers[tuple(tokens[-size:])].append(len(tokens))
        tokens.append(token)

    def extend(self, tokens: Sequence[int]) -> None:
        self._guessed = 0
        for token in tokens:
            # Every token shows whether a guess would have been right, drafted or not.
            hit = self._matched > 0 and self._tokens[self._source] == token
            if self._matched:
                self._rate(self._matched).observe(hit)
            self._append(token)
            if hit and self._matched >= _LENGTHS[-1]:
                self._source += 1
            else:
                self._find_source()

    def _find_source(self) -> None:
        """The longest match. Among equals, the first after the last source, where an edit leaves off."""
        tokens, last = self._tokens, self._source
        places = self._followers.get(tuple(tokens[-2:])) or self._followers.get(tuple(tokens[-1:]), [])
        nearest = bisect.bisect_right(places, last)
        self._matched = 0
        for place in (*places[nearest : nearest + _CANDIDATES // 2], *places[: -_CANDIDATES // 2 - 1 : -1]):
            length, most = 1, min(place, _LENGTHS[-1])
            while length < most and tokens[place - length - 1] == tokens[-length - 1]:
                length += 1
            if length > self._matched:
                self._source, self._matched = place, length
        if self._matched > len(tokens) - len(self._prompt) > 0:
            self._matched += _OPENING_COPY

    def _rate(self, matched: int) -> HitRate:
        return self._rates[bisect.bisect_right(_LENGTHS, matched) - 1]

    async def guess(self) -> Guess | None:
        if not self._matched:
            return None
        # Past the newest token, a repetition goes round again.
        token = self._tokens[self._source + self._guessed % (len(self._tokens) - self._source)]
        chance = self._rate(self._matched + self._guessed).chance
        self._guessed += 1
        return None if token in self._end_tokens else Guess(token, chance)
