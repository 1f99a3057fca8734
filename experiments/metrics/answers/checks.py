"""Checks that read an output as plain text."""

import json
import unicodedata
from typing import NoReturn

import regex

from experiments import limits
from experiments.errors import TrialError
from experiments.metrics.code.fences import code_blocks

_TYPOGRAPHY = [
    (regex.compile(pattern, regex.VERSION1), typed)
    for pattern, typed in (
        (r"[‘’‚‛‹›ʼ´′]", "'"),
        (r"[\p{Quotation_Mark}--['＇]]", '"'),
        (r"\p{Dash}", "-"),
        (r"\p{Default_Ignorable_Code_Point}", ""),
    )
]
_FINAL_STOP = regex.compile(r" ?[.。։۔।॥።᙮။។།]\Z")


def plain(text: str) -> str:
    """Without case, extra spacing and typography: quotes and dashes as a keyboard has them."""
    for pattern, typed in _TYPOGRAPHY:
        text = pattern.sub(typed, text)
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def comparable(text: str) -> str:
    return str(_FINAL_STOP.sub("", plain(text)))


def is_exact(text: str, expected: str) -> bool:
    return comparable(text) == comparable(expected)


def contains(text: str, expected: str) -> bool:
    return plain(expected) in plain(text)


def first_match(text: str, pattern: str) -> str | None:
    try:
        found = regex.search(pattern, text, timeout=limits.REGEX_TIME.most)
    except TimeoutError:
        raise TrialError(
            f"the regex took more than {limits.REGEX_TIME.most} {limits.REGEX_TIME.unit}"
        ) from None
    return found[0] if found else None


def valid_json(text: str) -> str | None:
    """The text or its first code block, whichever is strict JSON."""
    return next(filter(_parses_as_json, [text, *(block.code for block in code_blocks(text)[:1])]), None)


def _parses_as_json(source: str) -> bool:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        json.loads(source, parse_constant=refuse, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def chrf(text: str, expected: str) -> float:
    from sacrebleu.metrics import CHRF

    return float(CHRF().sentence_score(text, [expected]).score)
