"""What proposes tokens, and how many of them are worth checking."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

_LOOK_AHEAD = 4
"""Batch costs rise in steps, so the cost of one more token is averaged over up to this many."""


class Guess(NamedTuple):
    token: int
    chance: float
    """Of being accepted, if all before it are."""


class Drafter(ABC):
    """It follows one trial's tokens."""

    cost = 0.0
    """Of one guess, in forward passes of the main model."""

    @abstractmethod
    async def prefill(self) -> None:
        """Take in the prompt."""

    @abstractmethod
    def extend(self, tokens: Sequence[int]) -> None:
        """These were generated."""

    @abstractmethod
    async def guess(self) -> Guess | None:
        """The token after its earlier guesses since `extend`. None if it has no more."""

    def usual_chance(self) -> float:
        """Of a guess that has not been made yet. It matters only if guesses cost something."""
        return 1.0


class HitRate:
    """A chance that follows recent outcomes, and is its prior until there are some."""

    def __init__(self, prior: float, weight: float, memory: float) -> None:
        self._prior, self._weight, self._keep = prior, weight, 1 - 1 / memory
        self._hits = self._tries = 0.0

    @property
    def chance(self) -> float:
        return (self._hits + self._prior * self._weight) / (self._tries + self._weight)

    def fade(self) -> None:
        self._hits *= self._keep
        self._tries *= self._keep

    def observe(self, hit: bool) -> None:
        self.fade()
        self._hits += hit
        self._tries += 1


async def first_guesses(drafter: Drafter, most: int) -> list[int]:
    draft: list[int] = []
    while len(draft) < most and (guess := await drafter.guess()):
        draft.append(guess.token)
    return draft


async def best_draft(
    drafter: Drafter, most: int, costs: Sequence[float], at_least: int = 0
) -> tuple[int, list[int]]:
    """How many guesses were asked for, and those that promise the most tokens for the step's time.

    `costs[n]` is that of a forward pass with n drafted tokens.
    """
    draft: list[int] = []
    expected, alive, asked = [1.0], 1.0, 0
    while (size := len(draft)) < most:
        if drafter.cost and size >= at_least:
            further = range(size + 1, min(size + _LOOK_AHEAD, most) + 1)
            added = drafter.cost + min((costs[end] - costs[size]) / (end - size) for end in further)
            if alive * drafter.usual_chance() < added * expected[size] / (costs[size] + size * drafter.cost):
                break
        if alive < 0.05:
            break
        asked += 1
        if (guess := await drafter.guess()) is None:
            break
        draft.append(guess.token)
        alive *= guess.chance
        expected.append(expected[-1] + alive)
    spent = asked * drafter.cost
    sizes = range(min(at_least, len(draft)), len(draft) + 1)
    return asked, draft[: max(sizes, key=lambda size: expected[size] / (costs[size] + spent))]
