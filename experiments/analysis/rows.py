"""The comparison table: one row for each configuration and measure."""

import dataclasses
import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from experiments.analysis.degeneration import flattered
from experiments.analysis.estimates import Over, change, estimate
from experiments.analysis.intervals import Values
from experiments.analysis.samples import Samples
from experiments.analysis.study import Config
from experiments.analysis.tags import Sample
from experiments.analysis.verdicts import FINDINGS, Outcome, PairedTest, Verdict, decide, scaled_margin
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
    """After correction: among the primary metrics for one of those, and otherwise among all."""
    needed: int | None = None
    """With too few samples: about how many of `paired_over` would do."""
    primary: bool = False
    """Otherwise it is exploratory."""
    left_out: int = 0
    """Failed trials that the estimate lacks. With any, it may be flattering, and is not ranked."""
    degenerates: bool = False
    """Loops or noise flatter the estimate, so it is not ranked."""
    cut_unequally: str = ""
    """Where the two sides were cut off unequally often, and that may decide the verdict: the counts."""
    spent: str = ""
    """Where the two sides are different methods: what each spent."""

    @property
    def unranked(self) -> int:
        """Above 0 for an estimate that may be flattering, and higher the more it lacks."""
        return self.left_out + self.degenerates

    @property
    def reading(self) -> str:
        """The verdict, with what must be known to read it."""
        needed = f"about {self.needed:,} {self.paired_over} would do" if self.needed else ""
        caveats = [self.spent, self.cut_unequally] if self.primary and self.verdict in FINDINGS else []
        remarks = "; ".join(filter(None, [needed, *caveats]))
        return f"{self.verdict} ({remarks})" if remarks else self.verdict.value


def most_demanding(rows: Sequence[Row]) -> Row | None:
    """Of the primary comparisons with too few samples, the one whose `needed` would settle them all."""
    short = [row for row in rows if row.primary and row.needed]
    # Counts in different units do not compare. Those that an extension can add come first.
    units = sorted((row.paired_over for row in short), key=("votes", "stretches").__contains__)
    return max(short, key=lambda row: (row.paired_over == units[0], row.needed), default=None)


@dataclass
class _Entry:
    """A configuration's rows for one measure, while they wait for their verdict."""

    rows: list[Row]
    test: PairedTest | None
    primary: bool
    over_seeds: bool
    outcome: Outcome | None = None

    def decided(self) -> list[Row]:
        rows = [dataclasses.replace(row, primary=self.primary) for row in self.rows]
        if self.test is None or self.outcome is None:
            return rows
        return [with_verdict(row, self.test, self.outcome) for row in rows]


def with_verdict(row: Row, test: PairedTest, outcome: Outcome) -> Row:
    return dataclasses.replace(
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


def make_rows(
    parts: Sequence[Samples], measures: Sequence[Measure], primary: Collection[str], margin: float | None
) -> list[list[Row]]:
    """A table for each part, all corrected together."""
    tables = [_entries(samples, measures, primary, margin) for samples in parts]
    tested = [entry for table in tables for entry in table if entry.test]
    # Metrics over seeds keep to themselves, or seeds that only copy an output would tighten every verdict.
    for family in (
        [entry for entry in tested if not entry.over_seeds],
        [entry for entry in tested if entry.over_seeds],
        [entry for entry in tested if entry.primary],
    ):
        for entry, outcome in zip(family, decide([each.test for each in family if each.test]), strict=True):
            entry.outcome = outcome
    return [[row for entry in table for row in entry.decided()] for table in tables]


def _entries(
    samples: Samples, measures: Sequence[Measure], primary: Collection[str], margin: float | None
) -> list[_Entry]:
    entries, by_name = [], {config.name: config for config in samples.configs}
    noisy = {measure.name: flattered(samples, measure) for measure in measures}
    for config in samples.configs:
        compared = config.baseline in by_name and config.baseline != config.name
        designs = (each.design for each in (config, by_name.get(config.baseline or "", config)))
        own_margin = margin or next((each.margin for each in designs if each and each.margin), None)
        for measure in measures:
            sample = samples.sample(config.name, measure)
            # A difference in milliseconds on one machine says nothing about another, but a ratio does.
            for part in [sample] if measure.ratio else _by_machine(sample):
                rows = _estimates(samples, config, measure, part, compared, noisy[measure.name])
                test = (
                    _test(samples, config, measure, part, own_margin, noisy[measure.name])
                    if compared and rows
                    else None
                )
                entries.append(
                    _Entry(rows, test, measure.name in primary, samples.is_over_seeds(measure.name))
                )
    return entries


def _by_machine(sample: Sample) -> list[Sample]:
    machines = np.flatnonzero(np.bincount(sample["machine"]))
    return [sample] if len(machines) == 1 else [sample[sample["machine"] == code] for code in machines]


def _estimates(
    samples: Samples, config: Config, measure: Measure, sample: Sample, compared: bool, noisy: set[str]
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
                left_out=len(samples.left_out(config.name, measure)),
                degenerates=config.name in noisy,
            )
        )
    return rows


def _test(
    samples: Samples, config: Config, measure: Measure, sample: Sample, margin: float | None, noisy: set[str]
) -> PairedTest | None:
    assert config.baseline is not None
    baseline = samples.sample(config.baseline, measure, against=config.name)
    if measure.name == "win_rate":
        sample = samples.sample(config.name, measure, against=config.baseline)
    if measure.name in samples.withheld or (found := change(sample, baseline, measure)) is None:
        return None
    sides = [(config.name, sample), (config.baseline, baseline)]
    if (found.spread.mean > 0) != (measure.better == "higher"):
        sides.reverse()
    (leader, ahead), (_, behind) = sides
    fragile = _is_fragile(ahead, behind, samples.left_out(leader, measure), measure)
    if margin is None:
        return PairedTest(measure, found, None, fragile, leader in noisy)
    values = baseline["value"][np.isin(baseline["machine"], sample["machine"])]
    return PairedTest(
        measure, found, scaled_margin(margin, measure, values, found.scale), fragile, leader in noisy
    )


def _is_fragile(ahead: Sample, behind: Sample, failed: Sample, measure: Measure) -> bool:
    """Whether a lead is lost when the leader's failed trials are given a very bad value."""
    if not len(failed) or measure.better == "neither" or measure.name == "win_rate":
        return False
    failed["value"] = _very_bad(np.concatenate([ahead["value"], behind["value"]]), measure)
    failed["weight"], failed["machine"] = ahead["weight"].mean(), ahead["machine"][0]
    worst = change(np.concatenate([ahead, failed]), behind, measure)
    if worst is None or worst.n < 2:
        return True
    low, high = worst.spread.interval()
    return low <= 0 if measure.better == "higher" else high >= 0


def _very_bad(seen: Values, measure: Measure) -> float:
    """The worst that the measure allows, or else as far beyond the worst seen as that is from the best."""
    higher = measure.better == "higher"
    worst, best = (float(seen.min()), float(seen.max())) if higher else (float(seen.max()), float(seen.min()))
    bound = measure.bounds[0 if higher else 1]
    if bound is not None and not measure.ratio:
        return bound
    value = worst * (worst / best) if measure.ratio else 2 * worst - best
    return value if math.isfinite(value) and (value or not measure.ratio) else worst
