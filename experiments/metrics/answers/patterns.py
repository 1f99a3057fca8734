"""Refusing an expected answer that is not a usable regular expression."""

import re

import regex

from experiments import limits

_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{\s*([0-9][0-9\s]*+)[0-9,\s]*+\}|.", re.DOTALL)


def check_pattern(pattern: str) -> None:
    """Raises ValueError with the reason."""
    most = limits.REGEX_SIZE.most
    if len(pattern) > most or _unrolled_size(pattern) > most:
        raise ValueError(f"the regular expression is over {most:,} items long, with its repeats written out")
    try:
        regex.compile(pattern)
    except Exception as error:  # Besides regex.error, its parser lets built-in errors through.
        raise ValueError(f"expected is not a valid regular expression: {error}") from None


def _unrolled_size(pattern: str) -> int:
    """The compiler writes out counted repeats, so a{100000000} would take gigabytes."""
    groups, last = [0], 0
    for token in _TOKEN.finditer(pattern):
        if token[0] == "(":
            groups.append(0)
            continue
        if token[1]:
            repeats = max(int("".join(token[1].split()).lstrip("0")[:9] or 0), 1)
            added, last = last * (repeats - 1), last * repeats
        elif token[0] == ")" and len(groups) > 1:
            added = last = groups.pop()
        else:
            added = last = 1
        groups[-1] += added
        if groups[-1] > limits.REGEX_SIZE.most:
            break
    return sum(groups)
