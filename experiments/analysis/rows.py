"""The comparison table: one row for each configuration and measure."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from experiments.analysis.estimates import Over, change, estimate
from experiments.analysis.samples import Samples
from experiments.analysis.study import Config
from experiments.analysis.tags import Sample
from experiments.analysis.verdicts import PairedTest, Verdict, decide, scaled_margin
from experiments.metrics.columns import Measure


@dataclass(frozen=True)
class Row:
    """Latency from several machines has a row for each, and they share a ratio taken within machines."""

    config: str
    metric: str
    estimate: float
    low: float | None
    high: float | None
    verdict: Verdict
    n: int
    over: Over
    machine: str | None = None
    baseline: str | None = None
    change_kind: Literal["ratio", "difference"] | None = None
    change: float | None = None
    change_low: float | None = None
    change_high: float | None = None
    pairs: int | None = None
    paired_over: Over | None = None
    p: float | None = None
    """After correction for every comparison in the table."""
    needed: int | None = None
    """With too few samples: about how many of `paired_over` would do."""

    @property
    def reading(self) -> str:
        """The verdict, with how many samples would do where there are too few."""
        if self.needed is None:
            return self.verdict.value
        return f"{self.verdict} (about {self.needed:,} {self.paired_over} would do)"


def make_rows(
    samples: Samples, configs: Sequence[Config], measures: Sequence[Measure], margin: float | None
) -> list[Row]:
    groups: list[tuple[list[Row], PairedTest | None]] = []
    for config in configs:
        compared = config.baseline in samples.names and config.baseline != config.name
        for measure in measures:
            sample = samples.sample(config.name, measure)
            # A difference in milliseconds on one machine says nothing about another, but a ratio does.
            for part in [sample] if measure.ratio else _by_machine(sample):
                rows = _estimates(samples, config, measure, part, compared)
                test = _test(samples, config, measure, part, margin) if compared and rows else None
                groups.append((rows, test))
    outcomes = iter(decide([test for _, test in groups if test]))
    table = []
    for rows, test in groups:
        if test is None:
            table += rows
            continue
        outcome = next(outcomes)
        table += [
            dataclasses.replace(
                row,
                verdict=outcome.verdict,
                change_kind="ratio" if test.measure.ratio else "difference",
                change=test.change.value,
                change_low=test.change.low,
                change_high=test.change.high,
                pairs=test.change.n,
                paired_over=test.change.over,
                p=outcome.p,
                needed=outcome.needed,
            )
            for row in rows
        ]
    return table


def _by_machine(sample: Sample) -> list[Sample]:
    machines = np.unique(sample["machine"])
    return [sample] if len(machines) == 1 else [sample[sample["machine"] == code] for code in machines]


def _estimates(
    samples: Samples, config: Config, measure: Measure, sample: Sample, compared: bool
) -> list[Row]:
    rows = []
    for part in _by_machine(sample):
        found = estimate(part, measure)
        rows.append(
            Row(
                config.name,
                measure.name,
                found.value,
                found.low,
                found.high,
                Verdict.NOT_COMPARABLE if compared else Verdict.BASELINE,
                found.n,
                found.over,
                samples.machines[part["machine"][0]] or None if measure.kind == "latency" else None,
                config.baseline if compared else None,
            )
        )
    return rows


def _test(
    samples: Samples, config: Config, measure: Measure, sample: Sample, margin: float | None
) -> PairedTest | None:
    assert config.baseline is not None
    baseline = samples.sample(config.baseline, measure, against=config.name)
    if measure.name == "win_rate":
        sample = samples.sample(config.name, measure, against=config.baseline)
    if (found := change(sample, baseline, measure)) is None:
        return None
    if margin is None:
        return PairedTest(measure, found, None)
    level = float(baseline["value"][np.isin(baseline["machine"], sample["machine"])].mean())
    return PairedTest(measure, found, scaled_margin(margin, measure, level))
