"""Tables as LaTeX that needs no package and fits the page of an article."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from experiments.analysis.comparison import Comparison
from workbench.charts.compact import FINDING, PARTIAL, Compact, Entry, compact
from workbench.charts.tables import Table, sentences_and_tables

LINE_PT, COLUMN_PT = 345, 229
"""The article class's line, in one column and in two."""
GAP_PT = 8
LONGEST_WORD_PT = 70
"""A longer word may be broken."""
PAGE_LINES = 36
"""With the header. The 12 point class has room for 38."""

_GREEK = {
    letter: unicodedata.name(letter).split()[-1].lower().replace("lamda", "lambda")
    for letter in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
}
_MATHS = {letter: name.title() if letter.isupper() else name for letter, name in _GREEK.items()} | {
    "µ": "mu", "×": "times", "±": "pm", "≤": "leq", "≥": "geq", "≈": "approx", "≠": "neq", "∞": "infty",
    "↑": "uparrow", "↓": "downarrow",
}  # fmt: skip
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "]": "{]}", "*": "{*}", '"': r'\texttt{"}'}
    | {character: f"$\\{name}$" for character, name in _MATHS.items()}
    | {"−": "$-$", FINDING: r"$^\dagger$", PARTIAL: r"$^\ddagger$", " ": "~"}
    | dict.fromkeys(map(chr, [*range(32), 127]), "?")
)
_MINUS = re.compile(r"(?<![^\s\[(=])-(?=\d)")
_WORD = re.compile(r"\[[^\s\]]+, [^\s\]]+\]|\S+")
"""An interval is broken only where nothing else would do."""

# Computer Modern at \footnotesize, rounded up far enough to hold for the 11 and 12 point classes too.
_POINTS = (
    dict.fromkeys('abcdeghknopqsuvxyz0123456789_$*/\\~^?"{}–', 4.8)
    | dict.fromkeys("fijlrtI .,:;!'|()[]-", 3.2)
    | dict.fromkeys("mw%#@&+=<>", 7.4)
    | dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZ", 6.9)
)
_WIDEST_PT = 9.2
_BOLD, _SMALL = r"\textbf{%s}", r"{\scriptsize %s}"


class Word(NamedTuple):
    text: str
    style: str = "%s"
    after: str = ""

    def points(self, text: str | None = None) -> float:
        plain = sum(_POINTS.get(character, _WIDEST_PT) for character in (text or self.text + self.after))
        return plain * {_BOLD: 1.16, _SMALL: 0.94}.get(self.style, 1)

    def pieces(self, room: float) -> list[str]:
        """A line may break between them."""
        if self.points() <= room:
            return [self.text]
        parts = re.findall(r".[^\s.,_=/:-]*[\s.,_=/:-]*", self.text, re.DOTALL)
        return [piece for part in parts for piece in (part if self.points(part) > room else [part])]

    def latex(self, room: float) -> str:
        escaped = (re.sub("-(?=-)", "-{}", piece.translate(_ESCAPES)) for piece in self.pieces(room))
        return self.style % r"\allowbreak{}".join(escaped) + self.after.translate(_ESCAPES)


Cell = list[Word]


def latex(source: Comparison | Table | Compact, sort: str | None = None) -> str:
    """A comparison has a `tabular` for each metric too, so that each can go into a paper alone."""
    if isinstance(source, Compact):
        return _compact(source) + "\n"
    sentences, tables = sentences_and_tables(source)
    if tables and tables[0].header[0] == "Metric":
        header, rows = tables[0]
        tables[:1] = [
            Table([metric, *header[2:]], [row[1:] for row in own])
            for metric, own in groupby(rows, lambda row: row[0])
        ]
    blocks = ["\n".join(f"% {_text(sentence)}" for sentence in sentences)]
    if isinstance(source, Comparison) and source.primary:
        blocks.append(_compact(compact(source, sort=sort)))
    for header, rows in tables:
        blocks += _tabulars([list(map(_words, cells)) for cells in (header, *rows)], LINE_PT, False)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _compact(table: Compact) -> str:
    """It takes shares of the line, so the same source suits one column of a two-column page if it can."""

    def cell(entry: Entry) -> Cell:
        *words, last = _words(entry.value) or [Word("")]
        last = Word(last.text, _BOLD if entry.best else "%s", FINDING if entry.finding else "")
        return [*words, last, *(word._replace(style=_SMALL) for word in _words(entry.interval))]

    lines = [list(map(_words, table.header)), *([_words(name), *map(cell, own)] for name, own in table.rows)]
    least = sum(_least(column) + GAP_PT for column in zip(*lines, strict=True))
    tabulars = _tabulars(lines, COLUMN_PT if least <= COLUMN_PT else LINE_PT, True)
    return "\n\n".join([f"% Caption: {_text(table.caption)}\n" + next(tabulars), *tabulars])


def _words(plain: str) -> Cell:
    return list(map(Word, _WORD.findall(_MINUS.sub("−", plain))))


def _text(plain: str) -> str:
    return " ".join(word.latex(float("inf")) for word in _words(plain))


def _natural(cell: Cell) -> float:
    return sum(word.points() for word in cell) + _POINTS[" "] * len(cell)


def _height(cell: Cell, width: float) -> int:
    """In lines, once it is wrapped."""
    lines, used = 1, 0.0
    for word in cell:
        for points in map(word.points, word.pieces(width)):
            if used and used + points > width:
                lines, used = lines + 1, 0
            used += points
        used += _POINTS[" "]
    return lines


def _least(column: Sequence[Cell], longest: float = LONGEST_WORD_PT) -> float:
    return min(max((word.points() for cell in column for word in cell), default=0) + 1, longest)


def _tabulars(lines: list[list[Cell]], line_pt: float, fluid: bool) -> Iterator[str]:
    """Several, where columns would leave the line or rows the page. Each has the first column."""
    names, *columns = zip(*lines, strict=True)
    longest = LONGEST_WORD_PT
    if fluid:
        longest = min(max(int(line_pt) // (len(columns) + 1) - GAP_PT, 28), longest)
        if sum(_least(column) + GAP_PT for column in (names, *columns)) <= line_pt:
            longest = LONGEST_WORD_PT
    groups = [[names]]
    for column in columns:
        if sum(_least(each, longest) + GAP_PT for each in (*groups[-1], column)) > line_pt:
            groups.append([names])
        groups[-1].append(column)
    for group in groups:
        natural = [max(map(_natural, column)) for column in group]
        widths = _narrowed(natural, [_least(column, longest) for column in group], line_pt)
        shares = [
            w / line_pt if fluid or w < whole else None for w, whole in zip(widths, natural, strict=True)
        ]
        header, *rows = zip(*group, strict=True)
        pages: list[list[str]] = [[]]
        used, room = 0, PAGE_LINES - max(map(_height, header, widths))
        for row in rows:
            height = max(map(_height, row, widths))
            if (used := used + height) > room and pages[-1]:
                pages.append([])
                used = height
            pages[-1].append(_line(row, widths, shares))
        yield from (_tabular(_line(header, widths, shares), page, shares) for page in pages)


def _narrowed(natural: list[float], least: list[float], line_pt: float) -> list[float]:
    """The widest give way first, down to their longest word."""
    widths = list(natural)
    for cap in range(int(line_pt), -1, -1):
        widths = [min(whole, max(cap, word)) for whole, word in zip(natural, least, strict=True)]
        if sum(widths) + GAP_PT * len(widths) <= line_pt:
            break
    return widths


def _line(cells: Sequence[Cell], widths: Sequence[float], shares: Sequence[float | None]) -> str:
    texts = [
        r"\raggedright " * bool(share) + " ".join(word.latex(width) for word in cell)
        for cell, width, share in zip(cells, widths, shares, strict=True)
    ]
    # In a ragged cell, \\ would break the line and not end the row.
    return " & ".join(texts) + (r" \tabularnewline" if shares[-1] else r" \\")


def _tabular(header: str, rows: Sequence[str], shares: Sequence[float | None]) -> str:
    columns = "".join(rf"p{{{int(1000 * share) / 1000:.3f}\linewidth}}" if share else "l" for share in shares)
    opening = [
        rf"{{\footnotesize\setlength{{\tabcolsep}}{{{GAP_PT // 2}pt}}"
        r"\renewcommand{\arraystretch}{1.2}\noindent",
        rf"\begin{{tabular}}{{{columns}}}",
    ]
    return "\n".join(
        [*opening, r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}\par\medskip}"]
    )
