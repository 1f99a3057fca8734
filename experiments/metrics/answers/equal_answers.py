"""An output's answer and which answers are the same, without the expected one: what a majority vote needs."""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

from experiments import limits
from experiments.children.call import Resident
from experiments.children.control import Control
from experiments.children.process import Hung
from experiments.metrics.answers.checks import comparable
from experiments.metrics.answers.choices import Choices
from experiments.metrics.answers.formulas import Formulas
from experiments.metrics.answers.numbers import Numbers, parse_number
from experiments.metrics.answers.phrases import Phrases, gist, is_phrase
from experiments.metrics.answers.stated import Reader, find_answer, head

DEFAULT_CHECK = "answer"
VOTABLE = frozenset({"answer", "number", "math", "choice", "exact"})
"""The checks that extract an answer without knowing the expected one."""
TIMED_OUT = "time-out: not compared in "

# SymPy may never return, and takes seconds to import.
MATHS = Resident("the math check", "experiments.metrics.answers.expressions:warm_up")


def extract_answer(check: str | None, text: str, prompt: str = "", cut_off: bool = False) -> str | None:
    """What the check takes as the answer of a text without thoughts. None if the check takes none."""
    if check == "exact":
        return text.strip() or None
    readers: dict[str, Reader] = {
        "answer": Phrases(),
        "number": Numbers(),
        "math": Formulas(),
        "choice": Choices(prompt if check == "choice" else ""),
    }
    reader = readers.get(check or DEFAULT_CHECK)
    return find_answer(text, reader, cut_off) if reader else None


def group_answers(check: str | None, answers: Sequence[str | None]) -> list[str | None]:
    """For each extracted answer, the first that the check calls equal to it. None casts no vote."""
    check = check or DEFAULT_CHECK
    given = [answer for answer in dict.fromkeys(answers) if answer and not answer.startswith(TIMED_OUT)]
    if check == "math" and not all(answer.removeprefix("-").isdecimal() for answer in given):
        return list(map(_equal_expressions(tuple(given)).get, answers))
    keys = {answer: key for answer in given if (key := _key(check, answer)) is not None}
    firsts: dict[Hashable, str] = {}
    groups: dict[str | None, str] = {}
    for answer, key in keys.items():
        if check == "answer" and isinstance(key, str) and key not in firsts:
            # "William Shakespeare" votes with "Shakespeare".
            alike = (own for own in firsts if isinstance(own, str) and (own in key or key in own))
            key = next((own for own in alike if is_phrase(answer, own) or is_phrase(firsts[own], key)), key)
        groups[answer] = firsts.setdefault(key, answer)
    return list(map(groups.get, answers))


def ask_sympy(function: str, *arguments: object, control: Control) -> Any:
    """Raises Hung at the time limit."""
    control = replace(control, stall_timeout_s=limits.MATH_TIME.most)
    return MATHS.call(f"experiments.metrics.answers.expressions:{function}", *arguments, control=control)


def _key(check: str, answer: str) -> Hashable | None:
    match check:
        case "number" | "math":
            return parse_number(answer)
        case "choice":
            return answer if len(answer) == 1 else None
        case "exact":
            return comparable(answer) or None
        case "answer" if Numbers().alone(head(answer)):
            return parse_number(Numbers().read(answer, False) or "")
        case "answer":
            return gist(answer) or None
    return None


@functools.lru_cache(maxsize=16384)
def _equal_expressions(answers: tuple[str, ...]) -> dict[str | None, str]:
    groups: dict[str | None, str] = {}
    firsts: list[str] = []
    for answer in answers:
        try:
            first = ask_sympy("first_equal", answer, firsts, control=Control()) if firsts else None
        except Hung:
            first = answer
        if first is None:
            firsts.append(answer)
        groups[answer] = first or answer
    return groups
