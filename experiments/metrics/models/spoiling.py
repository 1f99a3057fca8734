"""Spoiled copies of outputs. A judge that rates them no lower than the outputs is not believed."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence

from experiments.metrics.text.words import WORD

SPOILS = {"looped": "loops", "shuffled": "shuffled words", "swapped": "another prompt's output"}
"""What each kind of copy is called in a sentence."""

COPIES = 12
"""Of each kind."""
FEWEST_COPIES = 6
LEAST_DROP = 0.01
"""A copy must lose this much of its rating to count as rated lower."""
_CHANCE = 0.02
_PHRASE = 5


def spoiled(text: str, other: str | None) -> dict[str, str]:
    """The copies that differ from `text`, by kind. `other` is an output for another prompt."""
    # A script without spaces has a word for each character.
    space = " " if len(text.split()) * 2 > len(WORD.findall(text)) else ""
    words = text.split() if space else WORD.findall(text)
    looped = itertools.islice(itertools.cycle(words[:_PHRASE]), max(len(words), 4 * _PHRASE))
    shuffled = random.Random(text).sample(words, len(words))
    copies = {"looped": space.join(looped), "shuffled": space.join(shuffled), "swapped": other}
    return {kind: copy for kind, copy in copies.items() if copy and copy.split() != text.split()}


def is_noticed(tally: Sequence[int]) -> bool:
    """`tally` is how many copies were rated lower, and how many there were. A coin must rarely do as well."""
    lower, copies = tally
    return sum(math.comb(copies, count) for count in range(lower, copies + 1)) <= _CHANCE * 2**copies


def size(test: Mapping[str, Sequence[int]]) -> int:
    """The copies of all kinds in a test, which has a tally for each kind."""
    return sum(copies for _, copies in test.values())
