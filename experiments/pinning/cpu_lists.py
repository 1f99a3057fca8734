"""The kernel's notation for sets of CPUs, such as 0-3,8."""

import itertools
import re
from collections.abc import Iterable

MAX_CPUS = 8192
"""The most CPUs that a Linux kernel can be built for."""

_ITEM = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")


def parse_cpus(text: str) -> tuple[int, ...]:
    """The CPUs that `text` names, in its order. Raises ValueError for anything else."""
    cpus: list[int] = []
    for item in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        if not (match := _ITEM.fullmatch(item)):
            raise ValueError(f"{item[:40]!r} is not a CPU number or a range: write a list such as 0-3,8")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise ValueError(f"the range {item} runs backwards")
        if last >= MAX_CPUS or len(cpus) + last - first >= MAX_CPUS:
            raise ValueError(f"{item} goes beyond {MAX_CPUS} CPUs")
        cpus.extend(range(first, last + 1))
    return tuple(cpus)


def format_cpus(cpus: Iterable[int]) -> str:
    """The set in ascending order, with runs as ranges."""
    runs = itertools.groupby(enumerate(sorted(set(cpus))), key=lambda pair: pair[1] - pair[0])
    spans = ([cpu for _, cpu in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
