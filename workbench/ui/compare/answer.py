"""A comparison in words and tables."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from experiments.analysis.columns import Measure
from experiments.analysis.comparison import Comparison
from experiments.analysis.samples import samples_of
from experiments.analysis.verdicts import FINDINGS
from experiments.analysis.wording import change_text, coverage, estimate_text
from storage.records import ExperimentRecord
from workbench.charts import tables
from workbench.charts.report import METHOD, MOST_CAUSES
from workbench.charts.theme import LIGHT, looks
from workbench.charts.view import View
from workbench.exporting import Selection
from workbench.ui.widgets.drift_note import drift_notes
from workbench.ui.widgets.panel import macros


class Line(NamedTuple):
    config: str
    machine: str | None
    estimate: str
    over: str
    change: str
    verdict: str
    finding: bool


def answer(selection: Selection, comparison: Comparison, records: Sequence[ExperimentRecord]) -> str:
    study = selection.study
    samples = samples_of(study)
    failed = samples.trials[samples.trials["status"] == "failed"]
    causes = Counter(zip(failed["config"], failed["error"], strict=True)).most_common()
    timed = set(samples.ok.loc[samples.ok["total_ms"].notna(), "experiment"])
    untimed = [record for record in records if record.id in set(samples.ok["experiment"]) - timed]
    return macros("compare").answer(
        comparison,
        looks(study),
        [record for record in records if record.ok + record.failed < record.total],
        untimed,
        len(failed),
        causes[:MOST_CAUSES],
        sum(n for _, n in causes[MOST_CAUSES:]),
        drift_notes(study),
        tables.settings_table(comparison),
    )


def statistics(selection: Selection, comparison: Comparison) -> str:
    if not comparison.rows:
        return ""
    several = len({row.machine for row in comparison.rows if row.machine}) > 1
    lines: dict[Measure, list[Line]] = {measure: [] for measure in comparison.measures.values()}
    for row in comparison.rows:
        measure = comparison.measures[row.metric]
        texts = estimate_text(row, measure), coverage(row.n, row.over), change_text(row, measure), row.reading
        lines[measure].append(
            Line(row.config, row.machine if several else None, *texts, row.verdict in FINDINGS)
        )
    first = {"total_ms", "win_rate", *View(selection.study, LIGHT).headline()}
    headline = {measure: own for measure, own in lines.items() if own and measure.name in first}
    rest = {measure: own for measure, own in lines.items() if own and measure.name not in first}
    workers = tables.worker_table(comparison)
    return macros("compare").statistics(headline, rest, looks(selection.study), METHOD, workers)
