"""The checks that a prompt may name, and what each needs of it."""

import ast
import re
import warnings
from collections.abc import Mapping
from typing import Any, Literal

from experiments.metrics.answers.numbers import parse_number
from experiments.metrics.answers.patterns import check_pattern
from experiments.metrics.code.defined_tests import is_test

Check = Literal[
    "answer",
    "exact",
    "contains",
    "number",
    "math",
    "choice",
    "regex",
    "json",
    "python",
    "tests",
    "ifeval",
    "chrf",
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
        if not all(isinstance(name, str) for name in names) or not all(
            isinstance(each, dict | None) for each in arguments
        ):
            raise ValueError("the check 'ifeval' needs names in instruction_id_list and mappings in kwargs")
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
        _check_tests(expected)


def _check_tests(source: str) -> None:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(module := ast.parse(source, "expected"), "expected", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise ValueError(f"the check 'tests' expects Python assertions: {error}") from None
    if "unittest.main(" in source or "pytest.main(" in source:
        raise ValueError("the check 'tests' cannot read a test runner's result: leave out its main()")
    run = [line for line in module.body if not isinstance(line, ast.FunctionDef | ast.ClassDef)]
    if any(isinstance(line, ast.Expr) and isinstance(line.value, ast.Compare) for line in run):
        raise ValueError("the check 'tests' has a comparison that cannot fail: put assert before it")
    if not any(map(is_test, module.body)) and not any(
        isinstance(node, ast.Assert | ast.Call | ast.Raise) for line in run for node in ast.walk(line)
    ):
        raise ValueError(
            "the check 'tests' would pass any code, since expected asserts and calls nothing: "
            "if it defines check(), end it with a call such as check({{ entry_point }})"
        )


def expectation_warnings(check: Check | None, expected: str | None) -> list[str]:
    """What is allowed, and probably not what was meant. Prompts with the same fault get the same words."""
    if (
        expected is None
        or check not in (None, "answer", "contains")
        or not _OPTION.fullmatch(expected.strip())
    ):
        return []
    return [
        "an expected answer is a single letter, which a check of text may find where it is not picked "
        '("B" is in "It is not B."): for an option\'s letter use `check: choice`'
    ]
