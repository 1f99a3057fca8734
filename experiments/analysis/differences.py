"""Why two configurations differ in a metric: the prompts on which they are furthest apart."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.tags import Sample
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import Measure

_CASE = ["prompt", "turn"]


@dataclass(frozen=True)
class Difference:
    prompt: str
    turn: int
    value: float
    baseline_value: float
    """Both are means over the prompt's seeds."""
    row: int
    baseline_row: int
    """In `Samples.ok`: the two outputs of the seed that differs most, or two that were voted on."""


@dataclass(frozen=True)
class Differences:
    config: str
    baseline: str
    measure: Measure
    shared: int
    """Prompts, or turns of conversations, for which both have a value."""
    differing: int
    largest: list[Difference]


def opponent(study: Study, config: str) -> str | None:
    """Its baseline, or for one that has none, the first that is compared with it."""
    baselines = {each.name: each.baseline for each in study.configs}
    if config not in baselines:
        raise InputError(f"unknown configuration {config!r}: {suggestion(config, baselines)}")
    if baselines[config] in baselines:
        return baselines[config]
    return next((name for name, baseline in baselines.items() if baseline == config), None)


def differences(study: Study, config: str, metric: str, most: int, skip: int = 0) -> Differences:
    samples = samples_of(study)
    measure = samples.measure(metric)
    if (baseline := opponent(study, config)) is None:
        raise InputError(f"{config} is compared with no other configuration")
    ours, theirs = (
        _values(samples.sample(name, measure, against=other), measure)
        for name, other in ((config, baseline), (baseline, config))
    )
    cases = [*_CASE, "machine"]
    both = pd.merge(*(each.groupby(cases)["value"].mean().reset_index() for each in (ours, theirs)), on=cases)
    gaps = both["value_x"] / 2 - both["value_y"] / 2
    gaps = gaps.where(gaps.abs() > 1e-12 * both["value_x"].abs(), 0.0)
    # Of equal gaps, those that go the way of the whole come first.
    both = both.assign(gap=gaps.abs(), agrees=gaps * np.sign(np.sign(gaps).sum()) > 0)
    both = both.sort_values(["gap", "agrees"], ascending=False, kind="stable").drop_duplicates(_CASE)
    largest = []
    for case in both[skip : skip + most].itertuples():
        own, other = (
            each[(each["prompt"] == case.prompt) & (each["turn"] == case.turn)] for each in (ours, theirs)
        )
        rows = _widest(own, other, np.sign(case.value_x - case.value_y))
        values = np.exp([case.value_x, case.value_y]) if measure.ratio else (case.value_x, case.value_y)
        trial = samples.ok.iloc[rows[0]]
        largest.append(
            Difference(trial["prompt"], int(trial["turn"]), float(values[0]), float(values[1]), *rows)
        )
    return Differences(config, baseline, measure, len(both), int((both["gap"] > 0).sum()), largest)


def _values(sample: Sample, measure: Measure) -> pd.DataFrame:
    frame = pd.DataFrame(sample)
    frame = frame[frame["row"] >= 0]  # A failed trial has no output to show.
    return frame.assign(value=np.log(frame["value"])) if measure.ratio else frame


def _widest(ours: pd.DataFrame, theirs: pd.DataFrame, way: float) -> tuple[int, int]:
    """The pair whose gap goes furthest in the way of the prompt's. A vote has a `seed` to itself."""
    pairs = ours.merge(theirs, on="seed")
    if pairs.empty:
        return int(ours["row"].iloc[0]), int(theirs["row"].iloc[0])
    gaps = pairs["value_x"] / 2 - pairs["value_y"] / 2
    best = (gaps * way if way else gaps.abs()).idxmax()
    return int(pairs["row_x"][best]), int(pairs["row_y"][best])
