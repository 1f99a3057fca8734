"""Checks of an output against its prompt's expected answer."""

import ast
import functools
import json
import re
import unicodedata
import warnings
from decimal import Decimal
from typing import NoReturn

from experiments import limits
from experiments.errors import TrialError

# A hyphen after a word or number is a range or a subtraction, not a sign.
_NUMBER = re.compile(
    r"(?:(?<![\w)])[-+])?(?:(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:[eE][-+]?\d{1,4}(?!\d))?"
)


def _plain(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def is_exact(text: str, expected: str) -> bool:
    return _plain(text).removesuffix(".") == _plain(expected).removesuffix(".")


def contains(text: str, expected: str) -> bool:
    return _plain(expected) in _plain(text)


def parse_number(text: str) -> Decimal | None:
    """The number that is the whole of `text`, if it is one."""
    text = text.strip().replace("−", "-")
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else None


def has_number(text: str, expected: str) -> bool:
    if (wanted := parse_number(expected)) is None:
        raise TrialError(f"the number check expects a number, got {expected[:60]!r}")
    found = _NUMBER.findall(text.replace("−", "-"))
    return bool(found) and parse_number(found[-1]) == wanted


def matches(text: str, pattern: str) -> bool:
    if (found := _search(text, pattern)) is None:
        raise TrialError(f"the regex took more than {limits.REGEX_TIME.most} {limits.REGEX_TIME.unit}")
    return found


@functools.lru_cache(maxsize=1)
def _search(text: str, pattern: str) -> bool | None:
    """None when time ran out. Cached, so that two metrics on one output spend the limit once."""
    import regex

    try:
        return regex.search(pattern, text, timeout=limits.REGEX_TIME.most) is not None
    except TimeoutError:
        return None


def _fenced(text: str) -> str | None:
    """The first Markdown code block, which may have been cut off before its closing fence."""
    parts = text.split("```", 2)
    if len(parts) == 1:
        return None
    _language, newline, body = parts[1].partition("\n")
    return body if newline else parts[1]


def is_json(text: str) -> bool:
    return any(_parses_as_json(source) for source in (text, _fenced(text)) if source)


def _parses_as_json(source: str) -> bool:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        json.loads(source, parse_constant=refuse, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def is_python(text: str, prompt: str) -> bool:
    """The code is compiled and never run. It may be the output, its code block, or the prompt completed."""
    sources = (text.lstrip(" "), _fenced(text), prompt + text)
    return bool(text.strip()) and any(_compiles(source) for source in sources if source)


def _compiles(source: str) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(source)
            compile(module, "<output>", "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    # "Sure" and "42" compile too.
    return any(
        not (isinstance(line, ast.Expr) and isinstance(line.value, ast.Name | ast.Constant))
        for line in module.body
    )


def chrf(text: str, expected: str) -> float:
    from sacrebleu.metrics import CHRF

    return float(CHRF().sentence_score(text, [expected]).score)
