"""Seeds as they are typed into a form: numbers and ranges, such as 1, 2, 10-14."""

import re
from collections.abc import Sequence
from itertools import groupby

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
    runs = ([seed for _, seed in run] for _, run in groupby(enumerate(seeds), lambda pair: pair[1] - pair[0]))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 3 else ", ".join(map(str, run)) for run in runs)
