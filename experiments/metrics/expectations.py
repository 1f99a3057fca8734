"""The checks that a prompt may name, and what each needs of it."""

import re
import warnings
from collections.abc import Mapping
from typing import Any, Literal

from experiments.metrics.checks import parse_number
from experiments.metrics.patterns import check_pattern

Check = Literal[
    "exact", "contains", "number", "math", "choice", "regex", "json", "python", "tests", "ifeval", "chrf"
]
CHECKS_WITHOUT_ANSWER = ("json", "python", "ifeval")

_OPTION = re.compile(r"\(?([A-Za-z])\)?\.?")


def check_expectation(check: Check | None, expected: str | None, columns: Mapping[str, Any]) -> None:
    """Raises ValueError if no output could be held against this."""
    if check == "ifeval":
        names, arguments = columns.get("instruction_id_list"), columns.get("kwargs")
        if not (isinstance(names, list) and isinstance(arguments, list) and len(names) == len(arguments) > 0):
            raise ValueError(
                "the check 'ifeval' needs the columns instruction_id_list and kwargs: lists of one length"
            )
    elif expected is None:
        if check is not None and check not in CHECKS_WITHOUT_ANSWER:
            raise ValueError(f"the check {check!r} needs an expected answer")
    elif check == "number" and parse_number(expected) is None:
        raise ValueError(f"the check 'number' expects a number such as 3.5, got {expected[:60]!r}")
    elif check == "choice" and not _OPTION.fullmatch(expected.strip()):
        raise ValueError(f"the check 'choice' expects an option's letter such as B, got {expected[:60]!r}")
    elif check == "regex":
        check_pattern(expected)
    elif check == "tests":
        try:
            with warnings.catch_warnings(action="ignore"):
                compile(expected, "expected", "exec", dont_inherit=True)
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise ValueError(f"the check 'tests' expects Python assertions: {error}") from None


def expectation_warnings(check: Check | None, expected: str | None) -> list[str]:
    """What is allowed, and probably not what was meant. Prompts with the same fault get the same words."""
    if expected is None or check not in (None, "contains") or not _OPTION.fullmatch(expected.strip()):
        return []
    return [
        "an expected answer is a single letter, which `contains` finds in almost any text "
        '("A" is in "The answer is B."): for an option\'s letter use `check: choice`'
    ]
