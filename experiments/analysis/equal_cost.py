"""How two methods differ in quality when they spend the same.

Each method's curve is a straight line between its points, on a logarithmic axis of cost. Two curves are
compared at the highest cost that both reach.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from experiments.analysis.costs import COSTS, cost_curves, fair_cost, methods_differ
from experiments.analysis.degeneration import flattered
from experiments.analysis.estimates import change, estimate
from experiments.analysis.intervals import Values
from experiments.analysis.rows import Row, with_verdict
from experiments.analysis.samples import Samples
from experiments.analysis.tags import SAMPLE, Sample
from experiments.analysis.verdicts import PairedTest, Verdict, decide, scaled_margin
from experiments.analysis.wording import amount, change_text, coverage, in_sentence
from experiments.metrics.columns import WIN_RATE, Measure

MOST_FOR_ALL_PAIRS = 6
"""Of more curves than this, each is compared with only the first that it overlaps."""
METHOD = (
    "Two curves are compared at the highest cost that both reach, by interpolating in the logarithm of cost. "
    "The 95% interval is paired over prompts, and allows for the error in the costs. Verdicts are corrected "
    "over this table."
)


class Point(NamedTuple):
    """One configuration. The two series are by prompt."""

    cost: float
    quality: pd.Series
    """In logarithms, for a measure that is compared as a ratio."""
    excess: pd.Series
    """How far each prompt's cost is above `cost`, as a share of it."""


class AtEqualCost(NamedTuple):
    cost: float
    row: Row
    """Its `config` and `baseline` are the names of curves, and its estimate is the former's at this cost."""


class EqualCost(NamedTuple):
    quality: Measure
    cost: Measure
    pairs: list[AtEqualCost]

    @property
    def title(self) -> str:
        return f"{self.quality.label} at equal cost ({in_sentence(self.cost)})"

    def table(self) -> tuple[list[str], list[list[str]]]:
        header = [
            "Method",
            "Against",
            "Both spend",
            f"{self.quality.label}: difference [95%]",
            "Over",
            "Verdict",
        ]
        return header, [
            [
                row.config,
                row.baseline or "",
                amount(cost, self.cost),
                change_text(row, self.quality),
                coverage(row.n, row.over),
                row.reading,
            ]
            for cost, row in self.pairs
        ]


def equal_cost(samples: Samples, measures: Sequence[Measure], margin: float | None) -> EqualCost | None:
    """In the first of `measures` that is a quality. None unless methods differ and two curves overlap."""
    qualities = [m for m in measures if m.kind == "quality" and m.name not in (*COSTS, WIN_RATE.name)]
    offered = {m.name for m in measures} & {*COSTS, "total_ms"} or samples.measures
    if not (methods_differ(samples.configs) and qualities and (name := fair_cost(samples.configs, offered))):
        return None
    quality, cost = qualities[0], samples.measures[name]
    if quality.name in samples.withheld:
        return None
    # Times compare only within a machine, so they are those of the one that timed the most.
    machine = np.bincount(samples.tags["machine"][~np.isnan(samples.values(name))]).argmax()
    curves, noisy = {}, flattered(samples, quality)
    for curve in cost_curves(samples.configs):
        points = [
            _point(samples, config.name, quality, cost, int(machine))
            for config in curve.configs
            if config.name not in noisy
        ]
        if by_cost := {point.cost: point for point in points if point}:
            curves[curve.name] = [by_cost[each] for each in sorted(by_cost)]
    found: list[tuple[float, Row]] = []
    tests = []
    for (against, theirs), (method, ours) in itertools.combinations(curves.items(), 2):
        if len(curves) > MOST_FOR_ALL_PAIRS and any(row.config == method for _, row in found):
            continue
        if pair := paired_at_equal_cost(ours, theirs, quality):
            spent, own, other = pair
            level, moved = estimate(own, replace(quality, binary=False)), change(own, other, quality)
            assert moved is not None
            within = margin and scaled_margin(margin, quality, other["value"], moved.scale)
            tests.append(PairedTest(quality, moved, within))
            row = Row(
                method, quality.name, level.value, None, None, Verdict.NOT_COMPARABLE, level.n, level.over
            )
            found.append((spent, replace(row, baseline=against, primary=True)))
    pairs = [
        AtEqualCost(spent, with_verdict(row, test, outcome))
        for (spent, row), test, outcome in zip(found, tests, decide(tests), strict=True)
    ]
    return EqualCost(quality, cost, pairs) if pairs else None


def _point(samples: Samples, config: str, quality: Measure, cost: Measure, machine: int) -> Point | None:
    """None without values, and where failed trials are missing from them."""
    values, costs = samples.sample(config, quality), samples.sample(config, cost)
    if cost.kind == "latency":
        costs = costs[costs["machine"] == machine]
    if not len(values) or not len(costs) or len(samples.left_out(config, quality)):
        return None
    if (mean := estimate(costs, cost).value) <= 0:
        return None
    spent = _by_prompt(costs, cost)
    return Point(mean, _by_prompt(values, quality), spent - np.log(mean) if cost.ratio else spent / mean - 1)


def _by_prompt(sample: Sample, measure: Measure) -> pd.Series:
    values = np.log(sample["value"]) if measure.ratio else sample["value"]
    return pd.Series(values).groupby(sample["prompt"]).mean()


def paired_at_equal_cost(
    ours: Sequence[Point], theirs: Sequence[Point], quality: Measure
) -> tuple[float, Sample, Sample] | None:
    """The highest cost that both curves reach, and each one's quality there for every shared prompt.

    Points are in order of cost. None unless the curves overlap and share a prompt.
    """
    top = min(ours[-1], theirs[-1], key=lambda point: point.cost)
    if top.cost < max(ours[0].cost, theirs[0].cost):
        return None
    sides = []
    for curve in (ours, theirs):
        above = next(index for index, point in enumerate(curve) if point.cost >= top.cost)
        sides.append(
            curve[above : above + 1] if curve[above].cost == top.cost else curve[above - 1 : above + 1]
        )
    prompts = pd.concat([point.quality for side in sides for point in side], axis=1, join="inner").index
    if prompts.empty:
        return None
    paired = np.zeros((2, len(prompts)), SAMPLE)
    for sample, side in zip(paired, sides, strict=True):
        values = _between(side, top, prompts)
        sample["value"], sample["prompt"], sample["round"] = (
            np.exp(values) if quality.ratio else values,
            prompts,
            -1,
        )
    return top.cost, paired[0], paired[1]


def _between(ends: Sequence[Point], top: Point, prompts: pd.Index) -> Values:
    """Each prompt's quality at the cost of `top`, from the two points around that cost."""
    if len(ends) == 1:
        return ends[0].quality[prompts].to_numpy()
    low, high = (point.quality[prompts].to_numpy() for point in ends)
    width = np.log(ends[1].cost / ends[0].cost)
    share = np.log(top.cost / ends[0].cost) / width
    # The three costs are estimates too. By the delta method, a prompt's pull on them moves it along the line.
    at_top, at_low, at_high = (_pull(point.excess, prompts) for point in (top, *ends))
    pull = at_top - (1 - share) * at_low - share * at_high
    return (1 - share) * low + share * high + (high.mean() - low.mean()) / width * pull


def _pull(excess: pd.Series, prompts: pd.Index) -> Values:
    """With a mean of 0. Where only some prompts were timed, each of them pulls the more."""
    own = excess.reindex(prompts)
    return ((own - own.mean()) * len(own) / max(own.count(), 1)).fillna(0).to_numpy()
