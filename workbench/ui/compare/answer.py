"""A comparison in words and tables."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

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
from workbench.ui.kit.drift import drift_notes
from workbench.ui.kit.panel import macros


class Line(NamedTuple):
    config: str
    machine: str | None
    estimate: str
    over: str
    change: str
    against: str | None
    verdict: str
    finding: bool


def answer(selection: Selection, comparison: Comparison, records: Sequence[ExperimentRecord]) -> str:
    study = selection.study
    samples = samples_of(study)
    failed = samples.trials[samples.trials["status"] == "failed"]
    causes = Counter(zip(failed["config"], failed["error"], strict=True)).most_common()
    timed = set(samples.ok.loc[samples.ok["total_ms"].notna(), "experiment"])
    unfinished = [record for record in records if record.ok + record.failed < record.total]
    # One that is unfinished may have its latency pass still to come.
    lacking = set(samples.ok["experiment"]) - timed - {record.id for record in unfinished}
    untimed = [record for record in records if record.id in lacking]
    return macros("compare/tab").answer(
        comparison,
        looks(study),
        unfinished,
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
    against = comparison.several_baselines
    lines = {
        measure: [
            Line(
                row.config,
                row.machine if several else None,
                estimate_text(row, measure),
                coverage(row.n, row.over),
                change_text(row, measure, own),
                row.baseline if against else None,
                row.reading,
                row.verdict in FINDINGS,
            )
            for row in own
        ]
        for measure, own in comparison.by_metric().items()
    }
    first = {"total_ms", "win_rate", *View(selection.study, LIGHT).headline()}
    headline = {measure: own for measure, own in lines.items() if own and measure.name in first}
    rest = {measure: own for measure, own in lines.items() if own and measure.name not in first}
    workers = tables.worker_table(comparison)
    return macros("compare/tab").statistics(headline, rest, looks(selection.study), METHOD, workers)
