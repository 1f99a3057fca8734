"""DRY ("don't repeat yourself"): a penalty on the token that would extend a repeated run of tokens."""

import copy
import sys
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from experiments.engine import native_samplers
from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, Ids
from experiments.sampling.dry_breakers import find_breakers
from experiments.sampling.history import History
from experiments.sampling.repetition import (
    INCLUDE_PROMPT_HELP,
    LAST_N_HELP,
    WHOLE_CONTEXT,
    WindowStage,
    window_size,
)
from experiments.sampling.stage import Setup, Stage
from experiments.schema import setting

BREAKER_BYTES = 40
MOST_BREAKERS = 64
TOKEN_BYTES = 4
FLOAT32_MAX_LOG = np.float32(88.7228391)
CATCH_UP_TOKENS = 32
"""Further behind than this, one linear pass over the window beats a vector update for each token."""


def _fits_libllama(breaker: str) -> str:
    if not 1 <= len(breaker.encode()) <= BREAKER_BYTES or "\0" in breaker:
        raise ValueError(f"a breaker is 1 to {BREAKER_BYTES} bytes with no NUL, got {breaker!r:.60}")
    return breaker


class Dry(Sampler):
    """Penalise the token that would extend a repeat, exponentially in the repeat's length."""

    type = "dry"

    multiplier: float = setting(0.8, "The penalty at the allowed length. 0 is off.", ge=0, le=1000)
    base: float = setting(1.75, "The penalty grows by this factor with each further token.", ge=1, le=1000)
    allowed_length: int = setting(2, "The longest repeat that goes unpenalised, in tokens.", ge=1, le=1 << 24)
    last_n: int = setting(WHOLE_CONTEXT, LAST_N_HELP, ge=WHOLE_CONTEXT, le=1 << 24)
    breakers: tuple[Annotated[str, AfterValidator(_fits_libllama)], ...] = setting(
        ("\n", ":", '"', "*"), "Strings that a repeat does not run across.", max_length=MOST_BREAKERS
    )
    include_prompt: bool = setting(True, INCLUDE_PROMPT_HELP)
    impl: Literal["native", "numpy"] = setting("native", "libllama's DRY or ours. They give the same logits.")

    def start(self, setup: Setup) -> Stage:
        stage = _NumpyDry if self.impl == "numpy" else _NativeDry
        return stage(self, setup, window_size(self.last_n, setup))


class _NativeDry(WindowStage):
    def __init__(self, dry: Dry, setup: Setup, window: int) -> None:
        sampler = native_samplers.create_dry(
            setup.model, dry.multiplier, dry.base, dry.allowed_length, window, dry.breakers
        )
        super().__init__(sampler, setup, window, dry.include_prompt)
        self._seen = self.reach(setup.history).tobytes()
        self._ending_bytes, self._window_bytes = TOKEN_BYTES * dry.allowed_length, TOKEN_BYTES * window

    def accept(self, token: int) -> None:
        self._sampler.accept(token)
        self._seen = (self._seen + token.to_bytes(TOKEN_BYTES, sys.byteorder))[-self._window_bytes :]

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        # At most steps the last few tokens have never occurred before, and a byte search shows that soonest.
        if self._seen.find(self._seen[-self._ending_bytes :], 0, -TOKEN_BYTES) >= 0:
            return super().apply(candidates, history)
        candidates.is_sorted = False
        return candidates


def suffix_matches(tokens: Ids) -> NDArray[np.int32]:
    """Entry d - 1: for how long the end of `tokens` equals what came d tokens before. The Z algorithm."""
    backwards, size = tokens[::-1].tolist(), len(tokens)
    lengths, left, right = [0] * size, 0, 0
    for shift in range(1, size):
        length = min(lengths[shift - left], right - shift) if shift < right else 0
        while shift + length < size and backwards[length] == backwards[shift + length]:
            length += 1
        lengths[shift] = length
        if shift + length > right:
            left, right = shift, shift + length
    return np.array(lengths[1:], np.int32)


class _NumpyDry(Stage):
    """Its arrays are replaced and never edited, so that a fork shares them."""

    def __init__(self, dry: Dry, setup: Setup, window: int) -> None:
        self._dry, self._window = dry, window
        self._breakers = find_breakers(setup.model, dry.breakers)
        base = np.float32(dry.base)
        self._base, self._multiplier = float(base), float(np.float32(dry.multiplier))
        self._top_exponent = int(FLOAT32_MAX_LOG / np.log(base)) if base > np.float32(1.000001) else window
        self._known = 0
        self._matches = np.zeros(0, np.int32)
        self._breaker_span = (-1, -1)
        self._catch_up(setup.history.tokens(dry.include_prompt))

    def _catch_up(self, tokens: Ids) -> None:
        if len(tokens) - self._known > CATCH_UP_TOKENS:
            self._matches = suffix_matches(tokens[max(len(tokens) - self._window, 0) :])
        else:
            for end in range(self._known, len(tokens)):
                # A new token lengthens the match at each distance where it is repeated, and ends the others.
                repeated = tokens[max(end + 1 - self._window, 0) : end][::-1] == tokens[end]
                matches = repeated.astype(np.int32)
                matches[: len(self._matches)] *= self._matches + 1
                self._matches = matches
        self._breaker_span = self._breakers.latest(tokens, self._known, self._breaker_span)
        self._known = len(tokens)

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        candidates.is_sorted = False
        tokens, allowed = history.tokens(self._dry.include_prompt), self._dry.allowed_length
        self._catch_up(tokens)
        size = min(len(tokens), self._window)
        start, end = self._breaker_span
        limit = len(tokens) - 1 - end if start >= len(tokens) - size else size
        if limit < allowed or not self._multiplier:
            return candidates
        # A match also stops at the edge of the window, which is nearer the further back it lies.
        distances = (self._matches[: max(size - allowed, 0)] >= allowed).nonzero()[0] + 1
        if not len(distances):
            return candidates
        lengths = np.minimum(self._matches[distances - 1], np.minimum(size - distances, limit))
        return self._penalise(candidates.writable(), tokens.take(len(tokens) - distances), lengths - allowed)

    def _penalise(self, candidates: Candidates, followers: Ids, excess: NDArray[np.intp]) -> Candidates:
        """A token that follows several matches pays for the longest."""
        with np.errstate(over="ignore"):
            growth = self._base ** np.minimum(excess, self._top_exponent)
            penalties = (self._multiplier * growth).astype(np.float32)
            penalties[self._breakers.inside.take(followers)] = 0
            if candidates.is_whole:
                np.minimum.at(candidates.logits, followers, candidates.logits.take(followers) - penalties)
            else:
                by_token = np.zeros(len(self._breakers.inside), np.float32)
                np.maximum.at(by_token, followers, penalties)
                candidates.logits -= by_token.take(candidates.ids)
        return candidates

    def fork(self) -> Self:
        return copy.copy(self)
