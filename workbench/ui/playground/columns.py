"""The outputs of a Playground run, a column for each configuration."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from experiments.analysis.rows import Row
from experiments.analysis.scoreboard import MARKS
from experiments.analysis.verdicts import Verdict
from experiments.analysis.wording import amount, change_text, number, shifts
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.queue import Live
from experiments.metrics.columns import Measure
from storage import trials
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord, TrialRecord
from workbench.charts.outputs import mark
from workbench.charts.theme import HUES
from workbench.exporting import Selection
from workbench.ui.kit.beams import best_beams
from workbench.ui.kit.drift import drift_notes
from workbench.ui.kit.panel import macros
from workbench.ui.playground.evidence import evidence
from workbench.ui.playground.rounding import Rounding

_HEADLINE = {
    "ms_per_token": "Per token",
    "ttft_ms": "First token",
    "rep_4": "Repetition",
    "perplexity": "Perplexity",
}
"""Under labels that fit four to a narrow column."""
_COST = {"tokens_spent": "Tokens spent", "gflops": "GFLOPs", "total_ms": "Total time"}
"""In sight too when a column has a method, which may spend many tokens for each that it keeps."""
_FOLDED = ("total_ms", "tokens_per_s", "reasoning_tokens", "tokens_spent", "gflops")
_ENDINGS = {
    "eos": "an end token",
    "stop": "a stop string",
    "length": "the token limit",
    "context": "a full context",
}


class Stat(NamedTuple):
    label: str
    value: str
    interval: str
    help: str
    change: str = ""
    """From the first column, with the scoreboard's mark."""
    change_help: str = ""
    verdict: str = ""

    @classmethod
    def of(cls, row: Row, measure: Measure, label: str | None) -> "Stat":
        scale = 100 if measure.unit == "share" else 1
        ends = [number(scale * end) for end in (row.low, row.high) if end is not None]
        interval = " to ".join(ends) if len(set(ends)) == 2 else ""
        # A short label names the unit of a cost.
        is_bare = label and row.metric in ("tokens_spent", "gflops")
        value = number(row.estimate) if is_bare else amount(row.estimate, measure)
        stat = cls(label or measure.label, value, interval, f"{row.metric}: {measure.definition}")
        if row.change is None:
            return stat
        (change, *_), unit = shifts(row, measure)
        return stat._replace(
            change=f"{change}{'' if is_bare else unit} {MARKS.get(row.verdict, row.verdict)}",
            change_help=f"From {row.baseline}: {change_text(row, measure)}, {row.reading}",
            verdict=row.verdict,
        )


@dataclass
class Column:
    name: str
    hue: str
    settings: dict[str, Any]
    text: str = ""
    """What has streamed so far."""
    trials: list[TrialRecord] = field(default_factory=list)
    """A finished one for each seed. The first is the one in view."""
    error: str = ""
    stats: list[Stat] = field(default_factory=list)
    more_stats: list[Stat] = field(default_factory=list)
    rounding: Rounding | None = None


class Columns:
    def __init__(self, db: Database, experiment_id: int) -> None:
        self.db, self.id = db, experiment_id
        self._ended = 0
        self._running = True
        self._headline = ""
        self._notes: list[str] = []
        self.each = [
            Column(config.name, HUES[position % len(HUES)], config.settings)
            for position, config in enumerate(store.config_records(db, experiment_id))
        ]

    def follow(self, record: ExperimentRecord, live: Live) -> None:
        self._running = record.status in ACTIVE
        for position, (_, text) in live.texts.items():
            self.each[position].text = text
        if self._running and self._ended == record.ok + record.failed:
            return
        self._ended = record.ok + record.failed
        for trial in trials.stream(self.db, self.id, trials.BULKY):
            column, outcome = self.each[trial.key.config], trial.outcome
            if outcome.status == "failed":
                column.error = outcome.error or ""
            elif outcome.status == "cancelled":
                column.text = column.text or outcome.text or ""
            elif outcome.status == "ok" and all(kept.key.seed != trial.key.seed for kept in column.trials):
                column.trials.append(trials.find(self.db, trial.id) or trial)

    def compare(self, selection: Selection) -> None:
        comparison = selection.comparison()
        divergences = {note.config: note for note in drift_notes(selection.study)}
        rows = {(row.config, row.metric): row for row in comparison.rows}
        self._headline, self._notes = " ".join(comparison.scoreboard.headline), comparison.notes
        in_sight = _HEADLINE | (_COST if any(column.settings.get("method") for column in self.each) else {})
        shown = {row.verdict for row in comparison.rows if row.metric in _HEADLINE}
        marks = [f" {mark} means {verdict}." for verdict, mark in MARKS.items() if mark and verdict in shown]
        self._notes = [
            f"Under each figure is its change from the first column.{''.join(marks)}",
            *self._notes,
        ]
        if shown == {Verdict.BASELINE, Verdict.TOO_FEW}:
            self._headline = "These are too few runs to be sure of any change. Run again with error bars."
        metrics = dict.fromkeys((*in_sight, *_FOLDED))
        for column in self.each:
            if not column.trials:
                continue
            divergence = divergences.get(column.name)
            drifted = StoredTrial(self.db, divergence.trial if divergence else column.trials[0].id)
            column.rounding = Rounding.of(drifted, divergence)
            for metric in metrics:
                stats, label = (
                    (column.stats if metric in in_sight else column.more_stats),
                    in_sight.get(metric),
                )
                if row := rows.get((column.name, metric)):
                    stats.append(Stat.of(row, comparison.measures[metric], label))
                elif label:
                    stats.append(Stat(label, "–", "", "This output is too short to have a value."))

    def html(self) -> str:
        views = [(column, self._view(column)) for column in self.each]
        return str(macros("playground/tab").columns(views, self._running, self._headline, self._notes))

    def _view(self, column: Column) -> Mapping[str, Any] | None:
        if not column.trials:
            return None
        baseline = {trial.key.seed: trial.outcome.reply for trial in self.each[0].trials}
        first, *others = column.trials
        # Seeds that change nothing would list one text over and over.
        others = [trial for trial in others if trial.outcome.text != first.outcome.text]
        outcome = first.outcome
        return {
            "outputs": [
                (trial, mark(trial.outcome.reply or "", baseline.get(trial.key.seed)))
                for trial in (first, *others)
            ],
            "ending": _ENDINGS[outcome.finish_reason or ""],
            "evidence": evidence(column.settings, outcome),
            "beams": best_beams(outcome.beams) if outcome.beams and not column.settings.get("method") else "",
        }
