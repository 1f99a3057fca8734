"""LaTeX's \\boxed{}, in which models and data sets put a final answer."""

import re

_OPENING = re.compile(r"\\(?:boxed|fbox|framebox)(?:\s*\{|\s+(?P<bare>[^\s$]+))")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_LISTING = re.compile(r"(?:[\s$,]|\\[()]|\\q?quad|\\text\{\s*(?:and|or)\s*\}|and|or){0,12}")


def final_boxes(text: str) -> list[str]:
    """What the last box holds, with those listed just before it: "$\\boxed{1}$ and $\\boxed{2}$".

    A box that is empty or was cut off is none.
    """
    listed: list[str] = []
    end = 0
    closings = _closings(text) if _OPENING.search(text) else {}
    for opening in _OPENING.finditer(text):
        closing = closings.get(opening.end())
        content = (opening["bare"] or (text[opening.end() : closing] if closing else "")).strip()
        if content:
            if opening.start() < end or not _LISTING.fullmatch(text, end, opening.start()):
                listed = []
            listed.append(content)
            end = closing + 1 if closing and not opening["bare"] else opening.end()
    return list(dict.fromkeys(listed))


def _closings(text: str) -> dict[int, int]:
    """Where each group ends, by where its content starts."""
    starts, closings = [], {}
    for brace in _BRACE.finditer(text):
        if brace[0] == "{":
            starts.append(brace.end())
        elif brace[0] == "}" and starts:
            closings[starts.pop()] = brace.start()
    return closings
