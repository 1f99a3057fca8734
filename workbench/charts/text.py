"""Users' and models' text, made safe and short enough for labels and pages."""

import re
import textwrap
from collections import Counter
from collections.abc import Sequence

LABEL_WIDTH = 38

# Besides HTML: Plotly fills in %{...} and typesets $...$, and Gradio evaluates {{...}} and ${...}.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"} | {c: f"&#{ord(c)};" for c in "\"'{}$`\\"})
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff]")


def escape(text: object) -> str:
    """Shows as itself in HTML and in any Plotly label. Control characters become U+FFFD."""
    return _UNPRINTABLE.sub("\ufffd", str(text)).translate(_ENTITIES)


def shorten(text: str, most: int) -> str:
    """One line. The middle goes, since the names of a sweep differ at their ends."""
    text = " ".join(text.split())
    head = (most - 1) // 3
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"


def wrap(text: str, width: int = LABEL_WIDTH, lines: int = 2) -> str:
    """Escaped, on at most `lines` lines."""
    most = width * lines
    while len(parts := textwrap.wrap(shorten(text, most), width, break_on_hyphens=False)) > lines:
        most -= 2
    return "<br>".join(map(escape, parts))


def labels(names: Sequence[str], width: int = LABEL_WIDTH) -> list[str]:
    """Wrapped names, numbered where shortening made two alike."""
    short = [wrap(name, width) for name in names]
    uses = Counter(short)
    return [label if uses[label] == 1 else f"{label} #{index}" for index, label in enumerate(short, 1)]
