"""The table for a paper: a row for each configuration and a column for each metric."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from experiments.analysis.comparison import Comparison
from experiments.analysis.rows import Row
from experiments.analysis.verdicts import FINDINGS
from experiments.analysis.wording import number, spans
from experiments.metrics.columns import Measure

FINDING = "†"
_ARROWS = {"higher": " ↑", "lower": " ↓", "neither": ""}


class Entry(NamedTuple):
    value: str
    interval: str = ""
    best: bool = False
    finding: bool = False


class Compact(NamedTuple):
    """Plain text, not yet escaped for anything."""

    header: list[str]
    rows: list[tuple[str, list[Entry]]]
    caption: str


def compact(comparison: Comparison, slice: str = "") -> Compact:
    """Of the primary metrics. `slice` names it, if it is one of several that were corrected together."""
    board = comparison.scoreboard
    table = [[cell and cell.row for cell in line.cells] for line in board.lines]
    columns = [_column(*each) for each in zip(board.measures, zip(*table, strict=True), strict=True)]
    rows = [(line.config, [column[index] for column in columns]) for index, line in enumerate(board.lines)]
    shown = [row for line in table for row in line if row]
    return Compact(
        [slice or "Configuration", *map(_heading, board.measures)],
        rows,
        _caption(shown, board.measures, bool(slice)),
    )


def _heading(measure: Measure) -> str:
    return (f"{measure.label} (%)" if measure.unit == "share" else measure.title) + _ARROWS[measure.better]


def _column(measure: Measure, rows: Sequence[Row | None]) -> list[Entry]:
    scale = 100 if measure.unit == "share" else 1
    values = [row.estimate * scale for row in rows if row]
    # The same decimals all the way down: three digits of the largest value, and at least two of the smallest.
    digits = [math.floor(math.log10(abs(value))) for value in values if value] or [0]
    decimals = 1 if scale == 100 and min(digits) >= -1 else max(2 - max(digits), 1 - min(digits), 0)

    def text(value: float) -> str:
        return f"{value:z,.{decimals}f}" if abs(value) < 1e9 and decimals <= 5 else number(value)

    best = None
    if measure.better != "neither" and len(set(map(text, values))) > 1:
        best = text(max(values) if measure.better == "higher" else min(values))
    entries = []
    for row in rows:
        if row is None:
            entries.append(Entry("–"))
            continue
        ends = [text(end * scale) for end in (row.low, row.high) if end is not None]
        value, interval = text(row.estimate * scale), f"[{', '.join(ends)}]" * bool(ends)
        entries.append(Entry(value, interval, value == best, row.verdict in FINDINGS))
    return entries


def _caption(rows: Sequence[Row], measures: Sequence[Measure], sliced: bool) -> str:
    said = []
    if covered := spans((row.over, row.n) for row in rows):
        said.append(f"Means with 95% intervals over {covered}.")
    if geometric := [measure.label for measure in measures if measure.ratio]:
        said.append(f"Geometric means: {', '.join(geometric)}.")
    if any(measure.better != "neither" for measure in measures):
        said.append("The best estimate is in bold.")
    if baselines := {row.baseline for row in rows if row.change is not None}:
        against = baselines.pop() if len(baselines) == 1 else "its baseline"
        family = "all slices" if sliced else "this table"
        said.append(f"{FINDING} Differs from {against} (paired test at 5%, Holm-corrected over {family}).")
    if len(machines := {row.machine for row in rows if row.machine}) > 1:
        said.append(f"Times are from {len(machines)} machines: each is that of the one that timed it most.")
    return " ".join(said)
