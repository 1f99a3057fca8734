"""DRY ("don't repeat yourself"): a penalty on the token that would extend a repeated run of tokens."""

import copy
from typing import Annotated, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import AfterValidator

from experiments.engine import native_samplers
from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, Ids
from experiments.sampling.dry_breakers import find_breakers
from experiments.sampling.history import History
from experiments.sampling.per_model import per_model
from experiments.sampling.repetition import (
    INCLUDE_PROMPT_HELP,
    LAST_N_HELP,
    WHOLE_CONTEXT,
    WindowStage,
    followers,
    window_size,
)
from experiments.sampling.stage import Setup, Stage
from experiments.schema import setting

BREAKER_BYTES = 40
MOST_BREAKERS = 64
CHECKED_TOKENS = 4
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


_unused_dry = per_model(native_samplers.create_dry)
"""To be cloned. Making one scans the whole vocabulary for the breakers."""


class _NativeDry(WindowStage):
    def __init__(self, dry: Dry, setup: Setup, window: int) -> None:
        if window == setup.context_size:
            # It never fills, so any larger size will do, and prompts of different lengths can share one.
            window = 1 << window.bit_length()
        unused = _unused_dry(setup.model, dry.multiplier, dry.base, dry.allowed_length, window, dry.breakers)
        super().__init__(unused.clone(), setup, window, dry.include_prompt)
        self._allowed_length = dry.allowed_length

    def reach(self, history: History) -> Ids:
        """What followed the last few tokens before. At most steps nothing did, and libllama is not called."""
        window = self.window(history)
        # A byte search shows that soonest. Backwards, it compares a token's lowest byte first.
        seen, size = window.tobytes(), window.itemsize
        if seen.rfind(seen[-size * self._allowed_length :], 0, -size) < 0:
            return window[:0]
        return followers(window, min(self._allowed_length, CHECKED_TOKENS))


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
        self._ends = self._lengths = np.zeros(0, np.intp)
        """The position that follows each earlier copy of the sequence's ending, and that copy's length."""
        self._breaker_span = (-1, -1)
        self._catch_up(setup.history.tokens(dry.include_prompt))

    def _catch_up(self, tokens: Ids) -> None:
        first = max(len(tokens) - self._window, 0)
        if len(tokens) - self._known > CATCH_UP_TOKENS:
            matches = suffix_matches(tokens[first:])[::-1]
            found = matches.nonzero()[0]
            self._ends, self._lengths = found + (first + 1), matches[found].astype(np.intp)
        else:
            for newest in range(self._known, len(tokens)):
                self._extend(tokens, newest)
        self._breaker_span = self._breakers.latest(tokens, max(self._known, first), self._breaker_span)
        self._known = len(tokens)

    def _extend(self, tokens: Ids, newest: int) -> None:
        """A new token lengthens the copies that it followed too, ends the others, and may begin some."""
        first = max(newest + 1 - self._window, 0)
        places = (tokens[first:newest] == tokens[newest]).nonzero()[0] + first
        lengths = np.ones_like(places)
        if len(places) and len(self._ends):
            nearest = self._ends.searchsorted(places)
            lengths += self._lengths.take(nearest, mode="clip") * (
                self._ends.take(nearest, mode="clip") == places
            )
        self._ends, self._lengths = places + 1, lengths

    def apply(self, candidates: Candidates, history: History) -> Candidates:
        candidates.is_sorted = False
        tokens, allowed = history.tokens(self._dry.include_prompt), self._dry.allowed_length
        self._catch_up(tokens)
        first = max(len(tokens) - self._window, 0)
        start, end = self._breaker_span
        limit = len(tokens) - 1 - end if start >= first else len(tokens)
        if limit < allowed or not self._multiplier or not len(self._ends):
            return candidates
        # A copy also stops at the edge of the window.
        excess = np.minimum(self._lengths, np.minimum(self._ends - first, limit)) - allowed
        long = (excess >= 0).nonzero()[0]
        if not len(long):
            return candidates
        return self._penalise(candidates.writable(), tokens.take(self._ends.take(long)), excess.take(long))

    def _penalise(self, candidates: Candidates, tokens: Ids, excess: NDArray[np.intp]) -> Candidates:
        """A token that follows several matches pays for the longest."""
        with np.errstate(over="ignore"):
            growth = self._base ** np.minimum(excess, self._top_exponent)
            penalties = (self._multiplier * growth).astype(np.float32)
            penalties[self._breakers.inside.take(tokens)] = 0
            if candidates.is_whole:
                np.minimum.at(candidates.logits, tokens, candidates.logits.take(tokens) - penalties)
            else:
                by_token = np.zeros(len(self._breakers.inside), np.float32)
                np.maximum.at(by_token, tokens, penalties)
                candidates.logits -= by_token.take(candidates.ids)
        return candidates

    def fork(self) -> Self:
        return copy.copy(self)
