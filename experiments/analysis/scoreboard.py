"""A comparison at a glance: a line for each configuration, and a cell for each primary metric."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from experiments.analysis import equal_cost, tallies
from experiments.analysis.costs import COSTS
from experiments.analysis.equal_cost import EqualCost
from experiments.analysis.headline import COST_WORDS, headline
from experiments.analysis.rows import Row
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.verdicts import Verdict
from experiments.analysis.wording import amount, in_words, interval_text, point_words, shifts, spans
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import Measure

MARKS = {
    Verdict.BASELINE: "",
    Verdict.WITHIN_MARGIN: "=",
    Verdict.NO_DIFFERENCE: "~",
    Verdict.TOO_FEW: "?",
    Verdict.FAILURES: "!",
    Verdict.DEGENERATION: "#",
    Verdict.NOT_COMPARABLE: "",
}
"""A finding is marked by its own word."""


@dataclass(frozen=True)
class Cell:
    row: Row
    estimate: str
    interval: str
    change: str
    change_interval: str
    mark: str


@dataclass(frozen=True)
class Line:
    config: str
    baseline: str | None
    cells: list[Cell | None]
    tuned: str
    """The values that a search chose, in words."""
    counts: list[str]
    """One for each of the scoreboard's `counted`, such as "3 of 20"."""
    words: str
    """The configuration's name as the sentences give it."""


@dataclass(frozen=True)
class Scoreboard:
    headline: list[str]
    measures: list[Measure]
    counted: list[str]
    """The headings of the further columns, which count outputs that were cut off and trials that failed."""
    lines: list[Line]
    key: str
    """What the changes are from, what the intervals cover, and what the marks mean."""
    equal_cost: EqualCost | None

    @property
    def several_baselines(self) -> bool:
        return len({line.baseline for line in self.lines} - {None}) > 1

    def sorted_by(self, sort: str | None) -> list[Line]:
        """By a metric: the best first, or where neither direction is better, the lowest.

        A minus sign before its name turns the order round.
        An estimate that lacks failed trials, or that noise flatters, comes after all the others.
        """
        if not sort:
            return self.lines
        metric, backwards = sort.removeprefix("-"), sort.startswith("-")
        if metric not in (names := [measure.name for measure in self.measures]):
            raise InputError(f"the scoreboard has no column {metric!r}: {suggestion(metric, names)}")
        column = names.index(metric)
        sign = -1 if (self.measures[column].better == "higher") != backwards else 1

        def rank(line: Line) -> tuple[float, float]:
            cell = line.cells[column]
            return (cell.row.unranked, sign * cell.row.estimate) if cell else (math.inf, 0)

        return sorted(self.lines, key=rank)

    def text(self, width: int | None = None, sort: str | None = None) -> str:
        """Where it would be wider than `width` the intervals go, and then the columns are stacked."""
        lines, columns = self.sorted_by(sort), list(range(len(self.measures) + len(self.counted)))
        if not self.measures:
            return "\n".join(self.headline)

        def fits(table: list[str]) -> bool:
            return width is None or max(map(cell_len, table)) <= width

        tables = [self._table(lines, columns, intervals=True)]
        if not fits(tables[0]):
            groups = [columns[:1]]
            for column in columns[1:]:
                if fits(self._table(lines, [*groups[-1], column], intervals=False)):
                    groups[-1].append(column)
                else:
                    groups.append([column])
            tables = [self._table(lines, group, intervals=False) for group in groups]
        blocks = [self.headline, *tables, [self.key]]
        if self.equal_cost:
            header, rows = self.equal_cost.table()
            parts = [_column(title, [[row[at]] for row in rows], "<") for at, title in enumerate(header)]
            table = ["   ".join(cells).rstrip() for cells in zip(*parts, strict=True)]
            blocks.append([f"{self.equal_cost.title}:", *table, equal_cost.METHOD])
        return "\n\n".join(map("\n".join, blocks))

    def _table(self, lines: Sequence[Line], columns: Iterable[int], intervals: bool) -> list[str]:
        names = _column(
            "Configuration", [[" ".join(line.config.split()), line.tuned] for line in lines], "<<"
        )
        blocks = [names]
        if self.several_baselines:
            number = {line.config: str(index) for index, line in enumerate(lines, 1)}
            against = [[number.get(line.baseline or "", "")] for line in lines]
            blocks = [_column("Row", [[n] for n in number.values()], ">"), names, _column("vs", against, ">")]
        for column in columns:
            if (extra := column - len(self.measures)) >= 0:
                blocks.append(_column(self.counted[extra], [[line.counts[extra]] for line in lines], ">"))
                continue
            parts = [
                [c.estimate, c.change, c.change_interval * intervals, c.mark] if c else [""] * 4
                for c in (line.cells[column] for line in lines)
            ]
            blocks.append(_column(self.measures[column].label, parts, ">><<"))
        return ["   ".join(cells).rstrip() for cells in zip(*blocks, strict=True)]


def _column(title: str, parts: list[list[str]], sides: str) -> list[str]:
    """Its heading, a rule and its cells, all equally wide, with the parts of the cells in line."""

    def padded(text: str, width: int, side: str = "<") -> str:
        room = " " * (width - cell_len(text))
        return text + room if side == "<" else room + text

    widths = [max(map(cell_len, own)) for own in zip(*parts, strict=True)]
    cells = [
        " ".join(padded(*each) for each in zip(own, widths, sides, strict=True) if each[1]) for own in parts
    ]
    width = max(map(cell_len, [title, *cells]))
    return [padded(text, width) for text in (title, "-" * width, *cells)]


def scoreboard(
    study: Study, rows: Sequence[Row], measures: list[Measure], equal: EqualCost | None
) -> Scoreboard:
    samples = samples_of(study)
    own = defaultdict(list)
    for row in rows:
        own[row.config, row.metric].append(row)
    several = len({row.machine for row in rows if row.machine}) > 1
    names, lines = set(samples.names), []
    tallied = {"Cut off": tallies.cut_off(samples), "Failed": tallies.failed(samples)}
    counted = {heading: own for heading, own in tallied.items() if own}
    for config in study.configs:
        # Of several machines' rows, the one that says the most.
        chosen = [max(own[config.name, m.name], key=lambda row: row.n, default=None) for m in measures]
        cells = [_cell(row, m, several) if row else None for row, m in zip(chosen, measures, strict=True)]
        compared = config.baseline in names and config.baseline != config.name
        tuned = f"({point_words(config.tuned)})" if config.tuned else ""
        counts = [str(own.get(config.name, "")) for own in counted.values()]
        baseline = config.baseline if compared else None
        lines.append(Line(config.name, baseline, cells, tuned, counts, in_words(config)))
    shown = [cell.row for line in lines for cell in line.cells if cell]
    sentences, key = headline(samples, shown, measures, equal), _key(shown, measures)
    return Scoreboard(sentences, measures, list(counted), lines, key, equal)


def _cell(row: Row, measure: Measure, name_machine: bool) -> Cell:
    estimate = amount(row.estimate, measure) + f" on {row.machine}" * (name_machine and bool(row.machine))
    change = ends = ""
    if row.change is not None:
        (value, *interval), unit = shifts(row, measure)
        change, ends = value + unit, f"[{', '.join(interval)}]" * bool(interval)
    marks = MARKS | COST_WORDS if measure.name in COSTS else MARKS
    return Cell(row, estimate, interval_text(row, measure), change, ends, marks.get(row.verdict, row.verdict))


def _key(rows: Sequence[Row], measures: Sequence[Measure]) -> str:
    baselines = {row.baseline for row in rows if row.change is not None}
    said = []
    if baselines:
        said.append(f"Changes are from {baselines.pop() if len(baselines) == 1 else 'each baseline'}.")
    if covered := spans((row.over, row.n) for row in rows):
        said.append(f"Intervals are 95%, over {covered}.")
    verdicts = {row.verdict for row in rows}
    if marks := [f"{mark} {verdict}" for verdict, mark in MARKS.items() if mark and verdict in verdicts]:
        said.append(f"Marks: {', '.join(marks)}.")
    no_change = {measure.name: float(measure.ratio) for measure in measures}
    for row in rows:
        low, high = row.change_low, row.change_high
        if row.needed and low is not None and high is not None and not low <= no_change[row.metric] <= high:
            said.append(
                "An interval that excludes 0 is not enough: a verdict allows for all the comparisons."
            )
            break
    return " ".join(said)
