"""A branch's sampler chain, kept in step with it through forks and rewinds."""

import copy
import hashlib
from collections.abc import Callable
from typing import Any

from experiments.sampling.chain import Chain


def derived_seed(seed: int, purpose: str, count: int) -> int:
    digest = hashlib.blake2b(f"{seed} {purpose} {count}".encode(), digest_size=8).digest()
    return int.from_bytes(digest, "big")


class Drawing:
    """The trial's first branch draws from the trial's seed, as llama.cpp would.

    After a fork or a rewind, each draw has a seed of its own. Equal branches of different trials can then
    share one draw, without their chains having to keep pace.
    """

    __slots__ = ("_accepted", "_chain", "_draws", "_make", "_marks", "_tokens", "is_derived", "seed")

    def __init__(self, make: Callable[[], Chain], seed: int, may_rewind: bool) -> None:
        self._make, self._chain, self.seed = make, make(), seed
        self.is_derived = False
        self._tokens: list[tuple[int, bool]] = []
        """The output's, each with whether a thought goes on after it."""
        self._accepted = self._draws = 0
        self._marks: dict[int, list[Any]] | None = {} if may_rewind and self._chain.remembers else None
        """By position: what stages such as Mirostat remembered before they drew there."""

    @property
    def is_plain(self) -> bool:
        return self._chain.is_plain

    def append(self, token: int, in_thought: bool) -> None:
        self._tokens.append((token, in_thought))

    def caught_up(self) -> Chain:
        for token, in_thought in self._tokens[self._accepted :]:
            self._chain.accept(token, in_thought)
            self._accepted += 1
        return self._chain

    def shared_key(self) -> tuple[int, int] | None:
        """With the settings and the tokens, all that the next draw depends on. None if there is more."""
        return (self.seed, self._draws) if self.is_derived and not self._chain.remembers else None

    def skip(self) -> None:
        """Another branch has made this draw."""
        self._draws += 1

    def next(self) -> Chain:
        """The chain, ready for one draw. Of several draws at one position, it remembers only the last."""
        chain, position = self.caught_up(), len(self._tokens)
        if self._marks is not None:
            if position in self._marks:
                chain.restore(self._marks[position])
            else:
                self._marks[position] = chain.save()
        if self.is_derived and chain.is_random:
            chain.reseed(derived_seed(self.seed, "draw", self._draws))
        self._draws += 1
        return chain

    def fork(self, seed: int | None) -> "Drawing":
        """Without a seed, the copy goes on with the same random numbers."""
        chain = self.caught_up().fork()
        twin = copy.copy(self)
        twin._chain, twin._tokens, twin._marks = chain, self._tokens[:], copy.copy(self._marks)
        if seed is not None:
            twin.seed, twin.is_derived, twin._draws = seed, True, 0
        return twin

    def rewind(self, length: int) -> None:
        """The random numbers go on, so that drawing again can give another token."""
        remembered = None
        if self._marks is not None:
            later = [self._marks.pop(position) for position in list(self._marks) if position >= length]
            remembered = later[0] if later else self.caught_up().save()
        del self._tokens[length:]
        self._chain, self._accepted, self.is_derived = self._make(), 0, True
        if remembered is not None:
            self._chain.restore(remembered)
