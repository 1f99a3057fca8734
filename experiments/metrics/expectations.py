"""The checks that a prompt may name, and what each needs of it."""

from collections.abc import Mapping
from typing import Any, Literal

from experiments.metrics.checks import parse_number
from experiments.metrics.patterns import check_pattern

Check = Literal["exact", "contains", "number", "regex", "json", "python", "chrf"]
CHECKS_WITHOUT_ANSWER = ("json", "python")


def check_expectation(check: Check | None, expected: str | None, columns: Mapping[str, Any]) -> None:
    """Raises ValueError if no output could be held against this."""
    if expected is None:
        if check is not None and check not in CHECKS_WITHOUT_ANSWER:
            raise ValueError(f"the check {check!r} needs an expected answer")
    elif check == "number" and parse_number(expected) is None:
        raise ValueError(f"the check 'number' expects a number such as 3.5, got {expected[:60]!r}")
    elif check == "regex":
        check_pattern(expected)
