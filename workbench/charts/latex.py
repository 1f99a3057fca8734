"""Tables as LaTeX that needs no package and fits the page of an article."""

import re
import unicodedata
from itertools import groupby

from experiments.analysis.comparison import Comparison
from workbench.charts.tables import Table, sentences_and_tables

LINE_CHARACTERS = 82
"""What the article class's line holds at \\footnotesize. The gap between two columns takes two."""

_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_MATHS = {letter: name.title() if letter.isupper() else name for letter, name in _GREEK.items()} | {
    "µ": "mu", "×": "times", "±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty",
}  # fmt: skip
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': r'\texttt{"}'}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {"−": "$-$"}
)
_MINUS = re.compile(r"(?<![^\s\[(=])-(?=\d)")
_WORD = re.compile(r"\[[^\s\]]+, [^\s\]]+\]|\S+")
"""An interval is never broken."""


def latex(source: Comparison | Table) -> str:
    """A comparison has a `tabular` for each metric, so that each can go into a paper alone."""
    sentences, tables = sentences_and_tables(source)
    if tables and tables[0].header[0] == "Metric":
        header, rows = tables[0]
        tables[:1] = [
            Table([metric, *header[2:]], [row[1:] for row in own])
            for metric, own in groupby(rows, lambda row: row[0])
        ]
    comments = "\n".join(f"% {_text(sentence)}" for sentence in sentences)
    return "\n\n".join(filter(None, [comments, *map(_tabular, tables)])) + "\n"


def _text(plain: str) -> str:
    words = _WORD.findall(_MINUS.sub("−", plain))
    escaped = " ".join(word.translate(_ESCAPES).replace(" ", "~") for word in words)
    return re.sub("-(?=-)", "-{}", escaped)


def _tabular(table: Table) -> str:
    widths = _wrapped_widths(table)

    def line(cells: list[str]) -> str:
        ragged = (r"\raggedright " * bool(width) + _text(c) for c, width in zip(cells, widths, strict=True))
        # In a ragged cell, \\ would break the line and not end the row.
        return " & ".join(ragged) + (r" \tabularnewline" if widths[-1] else r" \\")

    columns = "".join(rf"p{{{width / LINE_CHARACTERS:.3f}\linewidth}}" if width else "l" for width in widths)
    opening = [
        r"{\footnotesize\setlength{\tabcolsep}{4pt}\renewcommand{\arraystretch}{1.2}\noindent",
        rf"\begin{{tabular}}{{{columns}}}",
    ]
    body = [r"\hline", line(table.header), r"\hline", *map(line, table.rows), r"\hline"]
    return "\n".join([*opening, *body, r"\end{tabular}\par\medskip}"])


def _wrapped_widths(table: Table) -> list[int | None]:
    """Characters for each column that has to wrap. The widest give way first, down to their longest word."""
    columns = list(zip(table.header, *table.rows, strict=True))
    natural = [max(map(len, cells)) for cells in columns]
    least = [max(map(len, _WORD.findall(" ".join(cells))), default=0) + 1 for cells in columns]
    widths = list(natural)
    while sum(widths) + 2 * len(widths) > LINE_CHARACTERS:
        if not (spare := [index for index, width in enumerate(widths) if width > least[index]]):
            break
        widths[max(spare, key=widths.__getitem__)] -= 1
    return [width if width < whole else None for width, whole in zip(widths, natural, strict=True)]
