"""Compares a study's configurations with their baselines."""

import dataclasses
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from experiments.analysis import sentences
from experiments.analysis.agreement import Agreement, agreement
from experiments.analysis.caveats import with_caveats
from experiments.analysis.equal_cost import EqualCost, equal_cost
from experiments.analysis.notes import NOTES
from experiments.analysis.primary import primary_metrics
from experiments.analysis.rows import Row, make_rows
from experiments.analysis.samples import samples_of
from experiments.analysis.scoreboard import Scoreboard, scoreboard
from experiments.analysis.study import Study, differing_settings
from experiments.analysis.wording import count
from experiments.analysis.workers import WorkerRow, worker_rows
from experiments.errors import InputError
from experiments.metrics.columns import ON_REQUEST, Measure

Names = str | Sequence[str] | None
"""Metrics by name. A text may hold several, with commas between them."""


@dataclass(frozen=True)
class Summary:
    config: str
    baseline: str | None
    text: str
    """The answer in a sentence or two, as plain text, with any failed or disturbed trials."""
    trials: int
    ok: int
    failed: int
    disturbed: int


@dataclass(frozen=True, repr=False)
class Comparison:
    study: Study
    rows: list[Row]
    measures: dict[str, Measure]
    """What was compared, the primary metrics first."""
    primary: list[str]
    left_out: list[str]
    """A note for each primary metric that has no value."""
    equal_cost: EqualCost | None = None
    """Where methods differ: how their curves of quality against cost differ at the same cost."""

    @cached_property
    def scoreboard(self) -> Scoreboard:
        return scoreboard(
            self.study, self.rows, [self.measures[name] for name in self.primary], self.equal_cost
        )

    @cached_property
    def summaries(self) -> list[Summary]:
        return _summaries(self.study, self.rows, self.measures)

    @cached_property
    def settings(self) -> dict[str, dict[str, Any]]:
        """Only the settings that differ: setting -> configuration -> value."""
        return differing_settings(self.study.configs)

    @cached_property
    def workers(self) -> list[WorkerRow]:
        """Empty unless the study ran in rounds."""
        return worker_rows(samples_of(self.study))

    @cached_property
    def notes(self) -> list[str]:
        """What a reader must know about the whole comparison."""
        return self._notes(self.rows)

    @cached_property
    def scoreboard_notes(self) -> list[str]:
        """The same, less those on exploratory metrics."""
        return self._notes([row for row in self.rows if row.primary])

    def _notes(self, rows: list[Row]) -> list[str]:
        return [
            *self.left_out,
            *self.study.notes,
            *(text for note in NOTES for text in note(self.study, rows)),
        ]

    @property
    def several_baselines(self) -> bool:
        """As in a sweep, where a table must say what each change is from."""
        return len({row.baseline for row in self.rows} - {None}) > 1

    def by_metric(self) -> dict[Measure, list[Row]]:
        groups: dict[str, list[Row]] = {name: [] for name in self.measures}
        for row in self.rows:
            groups[row.metric].append(row)
        return {self.measures[name]: own for name, own in groups.items()}

    def records(self) -> list[dict[str, Any]]:
        return [vars(row) | {"verdict": row.verdict.value} for row in self.rows]

    def frame(self) -> pd.DataFrame:
        return pd.DataFrame(self.records(), columns=[field.name for field in dataclasses.fields(Row)])

    def text(self, width: int | None = None, sort: str | None = None) -> str:
        return "\n".join([*self.study.warnings, self.scoreboard.text(width, sort), *self.scoreboard_notes])

    def __repr__(self) -> str:
        return self.text()


def metric_names(metrics: Names) -> list[str]:
    given = [metrics] if isinstance(metrics, str) else metrics or []
    return list(
        dict.fromkeys(name for each in given for name in map(str.strip, str(each).split(",")) if name)
    )


def default_metrics(study: Study) -> list[str]:
    return [name for name in samples_of(study).measures if name not in ON_REQUEST]


def compare(
    study: Study, metrics: Names = None, margin: float | None = None, explore: Sequence[str] | None = None
) -> Comparison:
    """`metrics` stand in for the study's primary ones. Without them `explore`, or all the usual, follow.

    `margin` is the change that the user holds too small to matter, as a fraction: 0.05 is 5%.
    """
    (whole,) = compare_parts(study, [study], metrics, margin, explore)
    primary = [whole.measures[name] for name in whole.primary]
    return dataclasses.replace(whole, equal_cost=equal_cost(samples_of(study), primary, margin))


def compare_parts(
    study: Study, parts: Sequence[Study], metrics: Names, margin: float | None, explore: Sequence[str] | None
) -> list[Comparison]:
    """Parts of a study's trials, by the metrics of the whole, and corrected together."""
    if margin is not None and not (isinstance(margin, int | float) and 0 < margin < 1):
        raise InputError(f"margin must be a fraction between 0 and 1, such as 0.05 for 5%, got {margin!r}")
    samples = samples_of(study)
    primary, left_out = (named, []) if (named := metric_names(metrics)) else primary_metrics(study)
    if explore is None:
        explore = [] if named else default_metrics(study)
    measures = {name: samples.measure(name) for name in primary}
    measures |= {name: samples.measures.get(name) or samples.measure(name) for name in explore}
    tables = make_rows(list(map(samples_of, parts)), list(measures.values()), primary, margin)
    return [
        Comparison(part, with_caveats(samples_of(part), rows, measures), measures, primary, left_out)
        for part, rows in zip(parts, tables, strict=True)
    ]


def _summaries(study: Study, rows: list[Row], measures: Mapping[str, Measure]) -> list[Summary]:
    samples = samples_of(study)
    trials = samples.trials
    statuses = Counter(zip(trials["config"].tolist(), trials["status"].tolist(), strict=True))
    totals = Counter(trials["config"].tolist())
    disturbances = Counter(samples.ok.loc[samples.ok["disturbed"].isin([True]), "config"].tolist())
    own_rows = defaultdict(list)
    for row in rows:
        own_rows[row.config].append(row)
    summaries = []
    for config in study.configs:
        name = config.name
        baseline = config.baseline if config.baseline in samples.names and config.baseline != name else None
        total, ok, failed = totals[name], statuses[name, "ok"], statuses[name, "failed"]
        if not ok:
            text = f"{name} has no finished trial."
        elif baseline is None:
            text = sentences.describe_baseline(name, own_rows[name], measures)
        elif not statuses[baseline, "ok"]:
            text = f"{name} cannot be compared with {baseline}, which has no finished trial."
        elif own_rows[name] and all(row.metric in study.withheld for row in own_rows[name]):
            text = f"{name} gets no verdict against {baseline}. {study.withheld[own_rows[name][0].metric]}"
        else:
            same = Agreement(0, 0, 0) if name in samples.scoring_texts else agreement(samples, name, baseline)
            text = sentences.describe(name, baseline, own_rows[name], measures, same)
        troubles = {"failed": failed, "did not finish": total - ok - failed}
        troubles["ran beside other load"] = disturbances[name]
        if said := [f"{n:,} {what}" for what, n in troubles.items() if n]:
            text += f" Of {count(total, 'trials')}, {' and '.join(said)}."
        summaries.append(Summary(name, baseline, text, total, ok, failed, disturbances[name]))
    return summaries
