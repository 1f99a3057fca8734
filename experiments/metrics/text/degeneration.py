"""Whether an output has degenerated: into a loop, or into noise."""

import unicodedata
from collections.abc import Sequence

import regex

from experiments.metrics.answers.checks import valid_json
from experiments.metrics.metric import Metric, Output
from experiments.metrics.text.words import looping_tails

NOISE_NATS = 7.5
"""Under a small model, prose costs 2 to 6 nats a token, and tokens drawn at temperature 2 cost about 10."""
_MOST_NATS = 12
"""What one token can count for, since a schema may force a token that the model all but rules out."""
_SPAN = 20
"""Bytes of UTF-8 without spaces and punctuation: about five English words, or seven Chinese characters."""
_TAIL = 6_000

_UNSPOKEN = regex.compile(r"[^\p{L}\p{M}\p{N}\p{Emoji_Presentation}]+")
_SYNTAX = regex.compile(r"""[{}\[\]()=_<>|\\+^$]|":""")
_JSON_START = regex.compile(r'\s*(?:[{\[]\s*["{\[\d]|"[^"]*"\s*\Z)')
_JSON_STRING = regex.compile(r'"((?:[^"\\]++|\\.)*+)"')
_NUMBERING = regex.compile(r"(?m)^\W*\d+[.):]")


class Degenerate(Metric):
    name = "degenerate"
    label = "Loops or noise"
    definition = (
        "1 if the output is a loop, or is noise: a stretch of tokens that the untouched model finds far less "
        "likely than any prose."
    )
    better = "lower"
    unit = "share"
    bounds = (0, 1)
    binary = True

    def score(self, output: Output) -> float | None:
        text = output.text
        if not text and not len(output.logprobs):
            return None
        # A schema forces unlikely keys, and repeats them.
        if is_noise(output.logprobs, excess=60 if _JSON_START.match(text) else 20):
            return 1
        if valid_json(text) == text and _JSON_START.match(text):
            return any(map(is_loop, _JSON_STRING.findall(text)))
        return is_loop(text, output.token_ids)


def is_noise(logprobs: Sequence[float], excess: float) -> bool:
    """Whether some stretch of tokens costs `excess` nats more than NOISE_NATS each: Page's CUSUM test."""
    # A long text has more chances of a rare name or address.
    excess, total = excess + 0.05 * len(logprobs), 0.0
    for logprob in logprobs:
        if (total := max(0, total + min(-logprob, _MOST_NATS) - NOISE_NATS)) > excess:
            return True
    return False


def is_loop(text: str, tokens: Sequence[int] = ()) -> bool:
    """It reads bytes without case, spacing or punctuation, so neither tokens nor words can hide a loop."""
    is_code = len(_SYNTAX.findall(text)) > 0.03 * len(text)
    spoken = _spoken(text if is_code else _NUMBERING.sub("", text))
    spans = [spoken[start : start + _SPAN] for start in range(len(spoken) - _SPAN + 1)]
    if len(spans) >= _SPAN and 1 - len(set(spans)) / len(spans) > (0.7 if is_code else 0.4):
        return True
    for period, length in looping_tails(spoken[-_TAIL:]):
        least = 3 * _SPAN if spoken[-period:].isdigit() else _SPAN
        if length >= least and (length >= 3 * period or period >= 5 * _SPAN):
            return True
    # A phrase that changes only in its counter: "Day 1 was long. Day 2 was long."
    counted = b"" if is_code else regex.sub(rb"\d+", b"0", spoken[-_TAIL:])
    for period, length in looping_tails(counted):
        if length >= 5 * period >= 50 and counted[-period:].count(b"0") == 1:
            return True
    # Only marks or white space. A ruled line is shorter.
    return any(
        length >= max(least, 3 * period)
        for items, least in ((tokens[-_TAIL:], 16), (text[-_TAIL:], 130))
        for period, length in looping_tails(items)
    )


def _spoken(text: str) -> bytes:
    return str(_UNSPOKEN.sub("", unicodedata.normalize("NFKC", text).casefold())).encode()
