"""The table for a paper: a row for each configuration and a column for each metric."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from experiments.analysis import caveats, likelihood
from experiments.analysis.comparison import Comparison
from experiments.analysis.rows import Row
from experiments.analysis.samples import Samples, samples_of
from experiments.analysis.study import Config
from experiments.analysis.verdicts import FINDINGS
from experiments.analysis.wording import in_words, number, point_words, row_name, spans
from experiments.metrics.columns import Measure

FINDING, PARTIAL = "†", "‡"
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


def compact(comparison: Comparison, slice: str = "", sort: str | None = None) -> Compact:
    """Of the primary metrics. `slice` names it, if it is one of several that were corrected together."""
    board, samples = comparison.scoreboard, samples_of(comparison.study)
    configs, lines = {config.name: config for config in samples.configs}, board.sorted_by(sort)
    table = [[cell and cell.row for cell in line.cells] for line in lines]
    columns = [_column(samples, *each) for each in zip(board.measures, zip(*table, strict=True), strict=True)]
    header = [slice or "Configuration", *map(_heading, board.measures), *board.counted]
    rows = [
        (row_name(configs[line.config]), [*(column[index] for column in columns), *map(Entry, line.counts)])
        for index, line in enumerate(lines)
    ]
    if board.several_baselines:
        header.append("Compared with")
        for (_, entries), line in zip(rows, lines, strict=True):
            entries.append(Entry(_against(configs[line.config], configs.get(line.baseline or ""))))
    shown = [row for line in table for row in line if row]
    return Compact(header, rows, _caption(samples, shown, board.measures, bool(slice)))


def _against(config: Config, baseline: Config | None) -> str:
    """As much of the baseline's name as differs from the row's own."""
    if baseline is None:
        return "–"
    if baseline.family == config.family:
        return (
            point_words({k: v for k, v in baseline.point.items() if v != config.point.get(k)})
            or baseline.name
        )
    if baseline.point == config.point and baseline.name.startswith(baseline.family):
        return baseline.family
    return in_words(baseline)


def _heading(measure: Measure) -> str:
    return (f"{measure.label} (%)" if measure.unit == "share" else measure.title) + _ARROWS[measure.better]


def _column(samples: Samples, measure: Measure, rows: Sequence[Row | None]) -> list[Entry]:
    scale = 100 if measure.unit == "share" else 1
    values = [row.estimate * scale for row in rows if row]
    # The same decimals all the way down: three digits of the largest value, and at least two of the smallest.
    digits = [math.floor(math.log10(abs(value))) for value in values if value] or [0]
    decimals = 1 if scale == 100 and min(digits) >= -1 else max(2 - max(digits), 1 - min(digits), 0)

    def text(value: float) -> str:
        return f"{value:z,.{decimals}f}" if abs(value) < 1e9 and decimals <= 5 else number(value)

    rivals = [
        row for row in rows if row and row.metric not in samples.withheld and not _is_reference(samples, row)
    ]
    ranked = [row for row in rivals if not row.unranked]
    best = None
    if measure.better != "neither" and ranked and len({text(row.estimate * scale) for row in rivals}) > 1:
        best = text((max if measure.better == "higher" else min)(row.estimate for row in ranked) * scale)
    entries = []
    for row in rows:
        if row is None:
            entries.append(Entry("–"))
            continue
        ends = [text(end * scale) for end in (row.low, row.high) if end is not None]
        value, interval = text(row.estimate * scale), f"[{', '.join(ends)}]" * bool(ends)
        is_best = value == best and row in ranked
        entries.append(
            Entry(value + (PARTIAL if row.unranked else ""), interval, is_best, row.verdict in FINDINGS)
        )
    return entries


def _is_reference(samples: Samples, row: Row) -> bool:
    """Whether the metric measures agreement with this very configuration, which then wins nothing."""
    if row.config in samples.scoring_texts:
        return likelihood.is_reference(samples, row.config, row.metric)
    settings = samples.configs[samples.names.index(row.config)].settings
    return row.metric.startswith("drift_") and settings.get("rope") == "native"


def _caption(samples: Samples, rows: Sequence[Row], measures: Sequence[Measure], sliced: bool) -> str:
    said = []
    if covered := spans((row.over, row.n) for row in rows):
        said.append(f"Means with 95% intervals over {covered}.")
    if geometric := [measure.label for measure in measures if measure.ratio]:
        said.append(f"Geometric means: {', '.join(geometric)}.")
    if any(measure.better != "neither" for measure in measures):
        said.append("The best estimate is in bold.")
    if baselines := {row.baseline for row in rows if row.change is not None}:
        words = [in_words(config) for config in samples.configs if config.name in baselines]
        against = (
            words[0]
            if len(words) == 1
            else "the row that has the name or values in the last column, and is otherwise the same"
        )
        family = "all slices" if sliced else "this table"
        said.append(f"{FINDING} Differs from {against} (paired test at 5%, Holm-corrected over {family}).")
    said += caveats.unequal_cuts(samples, rows) + caveats.failures(samples, rows, measures)
    said += caveats.degeneration(samples, rows, measures)
    if any(row.unranked for row in rows):
        said.append(f"They are marked {PARTIAL}.")
    said += dict.fromkeys(samples.withheld[m.name] for m in measures if m.name in samples.withheld)
    if len(machines := {row.machine for row in rows if row.machine}) > 1:
        said.append(f"Times are from {len(machines)} machines: each is that of the one that timed it most.")
    return " ".join(said)
