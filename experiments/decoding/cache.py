"""Which tokens each sequence of a KV cache holds, and which branches stand on them.

A branch never names a sequence. It has a cursor, and cursors share a sequence until they go different ways.
"""

import weakref
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from experiments.decoding.logprobs import Row

if TYPE_CHECKING:
    from experiments.engine.context import Context


def common_length(sequences: Sequence[Sequence[Any]]) -> int:
    """Of their beginnings. In sorted order, the first and the last part soonest."""
    first, last = min(sequences), max(sequences)  # type: ignore[type-var]
    if first == last[: len(first)]:
        return len(first)
    return next(place for place, (a, b) in enumerate(zip(first, last, strict=False)) if a != b)


def distinct_tokens(prompts: Sequence[list[int]]) -> int:
    """The cells that these take when each prefix is held once."""
    ordered = sorted(prompts)
    return sum(len(pair[1]) - common_length(pair) for pair in zip([[], *ordered], ordered, strict=False))


class Cached:
    """Tokens that have been evaluated. Without a slot, their cells have been given up."""

    __slots__ = ("holders", "slot", "tokens", "used")

    def __init__(self, slot: int | None, tokens: list[int]) -> None:
        self.slot, self.tokens = slot, tokens
        self.holders = self.used = 0


class Cursor:
    """A branch's hold on cached tokens. It lets go when the branch is dropped, so methods free nothing."""

    __slots__ = ("__weakref__", "agreed", "cache", "cached")

    def __init__(self, cache: "Cache", cached: Cached, agreed: int = 0) -> None:
        self.cache, self.cached = cache, cached
        self.agreed = agreed
        """How many of the cached tokens are known to be the branch's own."""
        cached.holders += 1

    def copy(self) -> "Cursor":
        return Cursor(self.cache, self.cached, self.agreed)

    def move(self, cached: Cached) -> None:
        self.cached.holders -= 1
        self.cached = cached
        cached.holders += 1

    def reach(self, tokens: list[int], most: int) -> int:
        """How many of these tokens, up to `most`, have been evaluated. They begin with the agreed ones."""
        start = min(self.agreed, most)
        if start == most or start == len(self.cached.tokens):
            return start
        return start + common_length([self.cached.tokens[start:most], tokens[start:most]])

    def __del__(self) -> None:
        self.cached.holders -= 1


class Cache:
    def __init__(self, context: "Context", n_vocab: int) -> None:
        """`n_vocab` is the main model's. Models of one family may pad their vocabularies differently."""
        self.context, self.model, self._n_vocab = context, context.model, n_vocab
        self.longest = 1 << 30 if self.model.has_rope or self.model.is_recurrent else self.model.n_ctx_train
        """The tokens that this model has positions for."""
        self.free = list(range(context.sequences))[::-1]
        self.seated: list[Cached] = []
        self.start = Cursor(self, Cached(None, []))
        """Where a trial begins."""
        self._lent: list[weakref.ref[Row]] = []
        self._passes = 0
        context.clear()

    def fill(self, tokens: list[int]) -> None:
        """Evaluate the filler that a timed trial finds in the cache."""
        cached = Cached(self.free.pop(), tokens)
        assert cached.slot is not None
        self.context.prefill(self._known(tokens), cached.slot)
        self.seated.append(cached)
        self.start = Cursor(self, cached, len(tokens))

    def sweep(self) -> None:
        """Free the sequences that no branch stands on any more."""
        self.evict([cached for cached in self.seated if not cached.holders])

    def evict(self, victims: Iterable[Cached]) -> None:
        for cached in victims:
            assert cached.slot is not None
            self.context.drop(cached.slot)
            self.free.append(cached.slot)
            self.seated.remove(cached)
            cached.slot = None

    def wipe(self) -> None:
        """Also zero the cells: a NaN that stays in a free one would spread to other sequences."""
        self.evict(self.seated[:])
        self.context.clear()

    def is_at_hand(self, cursors: Sequence[Cursor]) -> bool:
        """Whether these can be seated without taking a sequence from others."""
        return bool(self.free) or _is_theirs(cursors)

    def seat(self, cursors: Sequence[Cursor], tokens: list[int], kept: int, victim: Cached | None) -> Cached:
        """Give these cursors a sequence of their own, with as many as it can of the first `kept` tokens.

        `victim` gives up its sequence, if none is at hand.
        """
        own = source = cursors[0].cached
        if not _is_theirs(cursors):
            own = Cached(None, [])
            if victim is source:
                own.slot, own.tokens, source.slot = source.slot, source.tokens[:], None
                self.seated.remove(source)
            else:
                self.evict([victim] if victim else [])
                own.slot = self.free.pop()
                if source.slot is not None and kept:
                    self._fork(source, own)
            self.seated.append(own)
            for cursor in cursors:
                cursor.move(own)
        self._cut(own, kept)
        if kept and not own.tokens:
            self._borrow(own, tokens[:kept])
        own.used = self._passes
        return own

    def _fork(self, source: Cached, target: Cached) -> None:
        assert source.slot is not None and target.slot is not None
        self.context.fork(source.slot, target.slot)
        target.tokens = source.tokens[:]

    def _cut(self, cached: Cached, kept: int) -> None:
        """Where the model cannot go back that far, nothing is kept."""
        assert cached.slot is not None
        if kept < len(cached.tokens):
            if not (kept and self.context.take_back(cached.slot, kept)):
                self.context.drop(cached.slot)
                kept = 0
            del cached.tokens[kept:]

    def _borrow(self, own: Cached, tokens: list[int]) -> None:
        """Start from the sequence that has the most of these tokens, such as one that has only the prompt."""
        if self.context.rollback:
            return  # A fork would miss a rollback that its source has not carried out yet.
        offers = [(common_length([cached.tokens, tokens]), cached) for cached in self.seated]
        for length, cached in sorted(offers, key=lambda offer: -offer[0]):
            if length and not own.tokens and (length == len(cached.tokens) or self.model.can_take_back):
                self._fork(cached, own)
                self._cut(own, length)

    def decode(
        self, tokens: list[int], positions: list[int], slots: list[int], wanted: list[bool]
    ) -> list[Row]:
        """One forward pass."""
        self.keep_rows()
        self._passes += 1
        logits = self.context.decode(self._known(tokens), positions, slots, wanted)
        if (missing := self._n_vocab - logits.shape[1]) > 0:
            logits = np.pad(logits, ((0, 0), (0, missing)), constant_values=-np.inf)
        rows = list(map(Row, logits[:, : self._n_vocab]))
        self._lent = list(map(weakref.ref, rows))
        return rows

    def keep_rows(self) -> None:
        """Copy the logits that branches still hold, since the next pass overwrites llama.cpp's buffer."""
        for lent in self._lent:
            if row := lent():
                row.logits, row.memo = row.logits.copy(), {}
        self._lent = []

    def _known(self, tokens: list[int]) -> list[int]:
        size = self.model.n_vocab
        return tokens if size >= self._n_vocab else [token if token < size else 0 for token in tokens]


def _is_theirs(cursors: Sequence[Cursor]) -> bool:
    cached = cursors[0].cached
    return cached.slot is not None and cached.holders == len(cursors)
