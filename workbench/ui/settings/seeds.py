"""Seeds as they are typed into a form: numbers and ranges, such as 1, 2, 10-14."""

import re
from collections.abc import Sequence

from experiments import limits
from experiments.errors import InputError


def parse_seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for item in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        found = re.fullmatch(r"([0-9]{1,19})(?:-([0-9]{1,19}))?", item)
        if not found or (last := int(found[2] or found[1])) < int(found[1]):
            raise InputError(f"seeds: write whole numbers such as 1, 2, 3 or 1-5, got {item[:40]!r}")
        limits.TRIALS.check(len(seeds) + last - int(found[1]) + 1, "the list of seeds")
        seeds += range(int(found[1]), last + 1)
    return seeds


def seeds_text(seeds: Sequence[int]) -> str:
    if len(seeds) > 3 and all(seed == seeds[0] + at for at, seed in enumerate(seeds)):
        return f"{seeds[0]}-{seeds[-1]}"
    return ", ".join(map(str, seeds))
