"""Whether a final answer equals an expression, by Math-Verify. It runs in a child, which can be killed."""

import functools
import logging
import re
from typing import Any

import math_verify

from experiments.metrics.answers.boxes import final_boxes
from experiments.metrics.answers.numbers import final_number

_TAIL = 2_000
"""Math-Verify's patterns take quadratic time, and a final answer comes at the end."""
_STATED = re.compile(r"(?i:\banswer(?: is)?\b)[ :*]*([^\n]+?)[ .*]*\Z")
_PROSE = re.compile(
    r"(?<![\\{a-zA-Z])(?!sqrt|sin|cos|tan|log|ln|exp|pi)[^\W\d_]{2,}(?= |\Z|[,.:!])|\$|\\[(\[]|\n"
)
_PLAIN_NAME = re.compile(r"(?<![\\a-zA-Z{])(pi|sin|cos|tan|log|ln|exp)(?![a-zA-Z])")
_PLAIN_ROOT = re.compile(
    r"(?<![\\a-zA-Z])(?:sqrt|√)\s*(?:\(((?:[^()]|\([^()]*\))*)\)|(\d+|[a-z]))|√\s*(\d+|[a-z])"
)


def warm_up() -> None:
    # Its warning that its own alarms are off.
    logging.getLogger("math_verify").setLevel(logging.ERROR)
    compare(r"\boxed{x + \frac{1}{2}}", "0.5 + x")


def compare(text: str, expected: str) -> tuple[bool, str | None]:
    """Whether they are equal, and the answer that was found in the text."""
    written = _written_answer(text)
    found = _parse(written) if written else math_verify.parse(text[-_TAIL:], parsing_timeout=None)
    if not found and (written := final_number(text)):
        # Math-Verify sees no number in "-$5".
        found = _parse(written)
    wanted = _parse(", ".join(final_boxes(expected)) or expected)
    equal = math_verify.verify(wanted, found, timeout_seconds=None)
    return equal, written or (str(found[-1]) if found else None)


def _written_answer(text: str) -> str | None:
    """Boxed, or an expression without dollar signs, in which Math-Verify would see only a number."""
    if boxes := final_boxes(text):
        return ", ".join(boxes)
    tail = text[-_TAIL:].strip()
    stated = _STATED.search(tail)
    bare = stated[1] if stated else tail.removesuffix(".")
    return bare if bare and (bare.isalpha() or not _PROSE.search(bare)) else None


@functools.lru_cache(maxsize=64)
def _parse(expression: str) -> list[Any]:
    """LaTeX, or plain notation such as 2*sqrt(x)."""
    latex = re.sub(r"(?<!\\)\$|\A\s*\\[(\[]|\\[)\]]\s*\Z", "", expression).strip().replace("**", "^")
    latex = _PLAIN_NAME.sub(r"\\\1 ", latex.replace("π", r"\pi "))
    latex = _PLAIN_ROOT.sub(lambda root: rf"\sqrt{{{root[1] or root[2] or root[3]}}}", latex)
    return list(
        math_verify.parse(rf"\boxed{{{latex}}}", [math_verify.LatexExtractionConfig()], parsing_timeout=None)
    )
