"""Users' and models' text, made safe and short enough for labels and pages."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence

LABEL_WIDTH = 38
_SHORTER_AXES = ((r"\bsamplers\.", ""), (r"\b([a-z][\w.]{7})[\w.]{2,}=", r"\1…="), (r"\b[a-z][\w.…]*=", ""))

# Besides HTML: Plotly fills in %{...} and typesets $...$, and Gradio evaluates {{...}} and ${...}.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {c: f"&#{ord(c)};" for c in "\"'{}$`\\"})
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def escape(text: object) -> str:
    """Shows as itself in HTML and in any Plotly label. Control characters become U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", str(text)).translate(_ENTITIES)


def shorten(text: str, most: int) -> str:
    """One line. The middle goes, since names tend to differ at one end or the other."""
    text = " ".join(text.split())
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def wrap(text: str, width: int = LABEL_WIDTH, lines: int = 2) -> str:
    """Escaped, on at most `lines` lines."""
    most = width * lines
    while len(parts := textwrap.wrap(shorten(text, most), width, break_on_hyphens=False)) > lines:
        most -= 2
    return "<br>".join(map(escape, parts))


def labels(names: Sequence[str], width: int = LABEL_WIDTH) -> list[str]:
    """Wrapped names, numbered where shortening made two alike."""
    short = [_label(name, width) for name in names]
    uses = Counter(short)
    return [label if uses[label] == 1 else f"{label} #{index}" for index, label in enumerate(short, 1)]


def _label(name: str, width: int) -> str:
    """A long swept name has its family on one line and its point on the next, where values outlast axes."""
    family, bracket, point = name.rpartition(" [")
    if len(name) <= width or not bracket:
        return wrap(name, width)
    for pattern, replacement in _SHORTER_AXES:
        if len(point) > width + 4:
            point = re.sub(pattern, replacement, point)
    return f"{escape(shorten(family, width))}<br>{escape(shorten('[' + point, width + 6))}"
