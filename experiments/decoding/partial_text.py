"""An output while it grows, with the parts of it that are sure to be thought or answer."""

from experiments.decoding.thoughts import LONGEST_MARKER, Markers


class SplitText(str):
    """The whole text so far. Its parts only grow, until a lone closing tag makes a thought of the answer."""

    reasoning = ""
    answer = ""


def split_so_far(markers: Markers, text: str, opened: bool, once: bool = False) -> SplitText:
    """`opened` and `once` are those of `Markers.split`."""
    split = SplitText(text)
    last = max((found.end() for found in markers.pattern.finditer(text)), default=0)
    if not last and markers.may_begin(text.lstrip(), 0):
        return split
    sure = text[: _unfinished_marker(markers, text, last)]
    if thought := markers.split(sure, opened, once):
        split.reasoning, split.answer = thought.reasoning, thought.answer or ""
    elif sure.strip():
        split.answer = sure
    return split


def _unfinished_marker(markers: Markers, text: str, start: int) -> int:
    """Where an ending begins that may yet grow into a marker."""
    # Where a marker has several spellings, only their beginning is known.
    shared = (markers.closing[:4], markers.opening[:4]) if not markers.ending else ("<|",)
    for at in range(max(start, len(text) - LONGEST_MARKER), len(text)):
        rest = text[at:]
        if markers.opening.lstrip().startswith(rest) or markers.closing.startswith(rest):
            return at
        if markers.closings and rest.startswith(shared):
            return at
    return len(text)
