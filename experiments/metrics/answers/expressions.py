"""Whether two expressions are equal, by Math-Verify. It runs in a child, which can be killed."""

import functools
import logging
import re
from collections.abc import Sequence
from typing import Any

import math_verify
import sympy

from experiments.metrics.answers.numbers import SCALES

_DIGITS = 400
"""Math-Verify takes a difference for zero when it is below its precision."""
_PLAIN_NAME = re.compile(r"(?<![\\a-zA-Z{])(pi|sin|cos|tan|log|ln|exp)(?![a-zA-Z])")
_PLAIN_ROOT = re.compile(
    r"(?<![\\a-zA-Z])(?:sqrt|√)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|[a-z]))|√\s*(\d+|[a-z])"
)
_E_NOTATION = re.compile(r"(?<=\d)[eE]([-+]?\d+)")
_SCALE = re.compile(rf"(?<=\d)\s*(?:\\text\{{\s*({'|'.join(SCALES)})\s*\}}|({'|'.join(SCALES)}))")
_BASE = re.compile(r"(?<=[\dA-F)}])_\{?\(?(?:\\text\{)?(\w+)")
_ROUNDED = re.compile(r"(?:[1-9]\d*\.|\.(0*+))(\d{6,12})")


def warm_up() -> None:
    # Its warning that its own alarms are off.
    logging.getLogger("math_verify").setLevel(logging.ERROR)
    equal(r"x + \frac{1}{2}", "0.5 + x")


def equal(answer: str, expected: str) -> bool:
    """Exactly, however small. Only a decimal of six or more digits, such as 0.333333, may be rounded."""
    bases = _BASE.findall(answer), _BASE.findall(expected)
    if all(bases) and set(bases[0]) != set(bases[1]):
        # Math-Verify drops the base of 52_8.
        return False
    wanted, found = _parse(expected), _parse(answer)
    if wanted and found and _far_apart(wanted[0], found[0]):
        return False
    verify = functools.partial(math_verify.verify, numeric_precision=_DIGITS, timeout_seconds=None)
    if verify(list(map(_exact, wanted)), list(map(_exact, found))):
        return True
    rounded = [decimal for each in (answer, expected) if (decimal := _ROUNDED.search(each))]
    return len(rounded) == 1 and verify(wanted, found, float_rounding=len("".join(rounded[0].groups(""))))


def first_equal(answer: str, others: Sequence[str]) -> str | None:
    return next((other for other in others if equal(answer, other) or equal(other, answer)), None)


def _far_apart(one: Any, other: Any) -> bool:
    """Two powers such as 2^-2010 and 2^-2009 differ by less than any precision, but not in their ratio."""
    if not all(isinstance(each, sympy.Mul | sympy.Pow) and each.is_number for each in (one, other)):
        return False
    ratio = sympy.N(one / other)
    return bool(ratio.is_Float and abs(ratio - 1) > 1e-4 and abs(sympy.N(one)) < 1e-100)


def _exact(parsed: Any) -> Any:
    """With each decimal as a fraction, since Math-Verify rounds decimals to six places."""
    if isinstance(parsed, str) or not (decimals := parsed.atoms(sympy.Float)):
        return parsed
    with sympy.evaluate(False):
        return parsed.xreplace({decimal: sympy.Rational(str(decimal)) for decimal in decimals})


@functools.lru_cache(maxsize=1024)
def _parse(expression: str) -> list[Any]:
    """LaTeX, or plain notation such as 2*sqrt(x)."""
    latex = re.sub(r"(?<!\\)\$|\A\s*\\[(\[]|\\[)\]]\s*\Z", "", expression).strip().replace("**", "^")
    latex = _PLAIN_NAME.sub(r"\\\1 ", latex.replace("π", r"\pi "))
    latex = _PLAIN_ROOT.sub(lambda root: rf"\sqrt{{{root[1] or root[2] or root[3]}}}", latex)
    latex = _E_NOTATION.sub(r"\\times 10^{\1}", latex)
    latex = _SCALE.sub(lambda scale: rf"\times 10^{{{SCALES[scale[1] or scale[2]]}}}", latex)
    return list(
        math_verify.parse(rf"\boxed{{{latex}}}", [math_verify.LatexExtractionConfig()], parsing_timeout=None)
    )
