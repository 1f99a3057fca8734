"""When two outputs give the same answer, for a majority vote."""

import re

from experiments.metrics.answers.checks import comparable
from experiments.metrics.answers.numbers import parse_number

VOTABLE = frozenset({"number", "math", "choice", "exact"})
"""The checks that extract an answer without knowing the expected one."""

_SPACING = re.compile(r"\s|\\(?:left|right|displaystyle|text(?:bf)?|math(?:bf|rm)|[,;:! ])|\$|\^\{?\\circ\}?")
_LONE_GROUP = re.compile(r"\{(\w)\}")


def ballot(check: str | None, extracted: str | None) -> str | None:
    """Equal for the same answer, however it is spelt. None casts no vote.

    Expressions are not simplified, so the root of 8 and twice the root of 2 are counted apart.
    """
    if check not in VOTABLE or extracted is None:
        return None
    if check in ("choice", "exact"):
        return comparable(extracted) or None
    tight = _SPACING.sub("", extracted)
    for spelling in (extracted, tight):
        if (value := parse_number(spelling)) is not None:
            # Python refuses to write very long integers in decimal.
            return f"{value.numerator:#x}/{value.denominator:#x}"
    return _LONE_GROUP.sub(r"\1", re.sub(r"\\[dt]frac", r"\\frac", tight)) or None
