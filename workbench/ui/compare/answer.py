"""A comparison as its scoreboard, and as the table of every metric."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from experiments.analysis.comparison import Comparison, default_metrics
from experiments.analysis.differences import opponent
from experiments.analysis.samples import samples_of
from experiments.analysis.scoreboard import Line
from experiments.analysis.slices import CORRECTED
from experiments.analysis.verdicts import FINDINGS
from experiments.analysis.wording import change_text, coverage, estimate_text
from experiments.errors import InputError
from experiments.metrics.columns import Measure
from storage.records import ExperimentRecord
from workbench.charts import scoreboard, tables
from workbench.charts.export import find_chrome
from workbench.charts.report import METHOD, MOST_CAUSES, failure_causes
from workbench.charts.text import escape
from workbench.charts.theme import looks
from workbench.exporting import Selection
from workbench.ui.kit import chart, downloads
from workbench.ui.kit.panel import Fields, Reply, macros
from workbench.ui.kit.selection import config_names, on_screen
from workbench.ui.shell import Shell


class Entry(NamedTuple):
    config: str
    machine: str | None
    estimate: str
    over: str
    change: str
    against: str | None
    reading: str
    finding: str
    """The verdict, if it is a finding."""
    why: str


def board(shell: Shell, fields: Fields) -> Reply:
    """`sort` names a primary metric, with a minus sign for the worst first."""
    selection = on_screen(shell.db, fields)
    comparison = selection.comparison(fields.many("columns"), explore=())
    sort = fields["sort"] if fields["sort"].removeprefix("-") in comparison.primary else ""
    keys, slices = _keys(selection), []
    if fields["by"]:
        each = selection.slices(fields["by"], fields.many("columns"), explore=())
        slices = [
            (each.heading(value), own.scoreboard.headline, _table(own, keys, sort, str(place)))
            for place, (value, own) in enumerate(each.items())
        ]
    html = macros("compare/tab").board(
        comparison,
        scoreboard.STYLE + scoreboard.headline_html(comparison.scoreboard),
        _table(comparison, keys, sort, ""),
        scoreboard.equal_cost_html(comparison.scoreboard),
        slices,
        CORRECTED,
        sort,
        looks(selection.study),
    )
    return Reply({"board": html}, address={"sort": sort})


def _keys(selection: Selection) -> dict[str, str]:
    return {name: key for key, name in config_names(selection.db, selection.ids).items()}


def _table(comparison: Comparison, keys: dict[str, str], sort: str, slice: str) -> str:
    def button(action: str, name: str, value: str) -> scoreboard.Control:
        opening = f'<button class="link plain" data-action="{action}" name="{name}" value="{escape(value)}">'
        return lambda html: f"{opening}{html}</button>"

    def sorter(measure: Measure | None) -> scoreboard.Control:
        return button("board", "sort", "" if measure is None else "-" * (sort == measure.name) + measure.name)

    def opener(line: Line, measure: Measure) -> scoreboard.Control | None:
        paired = line.baseline or opponent(comparison.study, line.config)
        return button("why", "cell", f"{keys[line.config]}~{measure.name}~{slice}") if paired else None

    return scoreboard.scoreboard_html(comparison.scoreboard, looks(comparison.study), sorter, opener, sort)


def troubles(selection: Selection, records: Sequence[ExperimentRecord]) -> str:
    study = selection.study
    ok = samples_of(study).ok
    causes = failure_causes(study) if len(ok) < len(study.trials) else []
    timed = set(ok["experiment"][ok["total_ms"].notna()].unique())
    unfinished = [record for record in records if record.ok + record.failed < record.total]
    # One that is unfinished may have its latency pass still to come.
    lacking = set(ok["experiment"].unique()) - timed - {record.id for record in unfinished}
    untimed = [record for record in records if record.id in lacking and study.mode != "likelihood"]
    return macros("compare/tab").troubles(
        unfinished,
        untimed,
        sum(n for _, n in causes),
        causes[:MOST_CAUSES],
        sum(n for _, n in causes[MOST_CAUSES:]),
    )


def settings(selection: Selection) -> str:
    return macros("compare/tab").settings(tables.settings_table(selection.study.configs))


def statistics(shell: Shell, fields: Fields) -> Reply:
    if not fields["all"]:
        return Reply({"statistics": macros("compare/tab").folded_statistics()}, address={"all": ""})
    selection = on_screen(shell.db, fields)
    comparison = selection.comparison(fields.many("columns"), default_metrics(selection.study))
    keys = _keys(selection)
    several = len({row.machine for row in comparison.rows if row.machine}) > 1
    against = comparison.several_baselines
    entries = {
        measure: [
            Entry(
                row.config,
                row.machine if several else None,
                estimate_text(row, measure),
                coverage(row.n, row.over),
                change_text(row, measure),
                row.baseline if against else None,
                row.reading,
                row.verdict if row.verdict in FINDINGS else "",
                f"{keys[row.config]}~{measure.name}~",
            )
            for row in own
        ]
        for measure, own in comparison.by_metric().items()
        if own
    }
    html = macros("compare/tab").statistics(
        {measure: own for measure, own in entries.items() if measure.name in comparison.primary},
        {measure: own for measure, own in entries.items() if measure.name not in comparison.primary},
        looks(selection.study),
        " ".join([METHOD, *(note for note in comparison.notes if note not in comparison.scoreboard_notes)]),
        tables.worker_table(comparison),
    )
    return Reply({"statistics": html}, address={"all": "1"})


def export_table(shell: Shell, fields: Fields) -> Reply:
    """The scoreboard as it is on the screen, for a paper."""
    selection = on_screen(shell.db, fields)
    metrics = selection.comparison(fields.many("columns"), explore=()).primary
    shown = {"metrics": metrics, "by": fields["by"] or None, "sort": fields["sort"]}
    return downloads.offer(downloads.write(selection, fields["format"], **shown))


def export(shell: Shell, fields: Fields) -> Reply:
    """The report, Markdown and LaTeX keep the columns, slices and order on the screen."""
    if (format := fields["format"]) not in ("html", "md", "latex"):
        return downloads.export(shell, fields)
    selection, figure, notice = on_screen(shell.db, fields), None, ""
    if format == "md" and not find_chrome():
        notice = "The Markdown has no chart, since the server has no Chrome or Chromium to draw it."
    elif format != "latex":
        with suppress(InputError):  # Then the screen has no chart either, and says why.
            _, figure = chart.as_seen(selection, fields.but(dark="")) or ("", None)
    shown = {"metrics": fields.many("columns"), "by": fields["by"] or None, "sort": fields["sort"]}
    return replace(downloads.offer(downloads.write(selection, format, figure=figure, **shown)), notice=notice)
