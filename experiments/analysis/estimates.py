"""Estimates and paired changes, each over the outermost level at which the sample has independent values."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from experiments.analysis.intervals import Spread, Values, share_interval, sign_test_floor
from experiments.analysis.tags import Sample
from experiments.metrics.columns import WIN_RATE, Measure

Over = Literal["prompts", "seeds", "repeats", "rounds", "votes"]
"""What an interval covers. Seeds, repeats and votes are those of a single prompt."""

_TAG: dict[Over, str] = {
    "prompts": "prompt",
    "seeds": "seed",
    "repeats": "run",
    "rounds": "round",
    "votes": "run",
}

Keys = NDArray[np.int64]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval, which a single independent sample does not have."""

    value: float
    low: float | None
    high: float | None
    n: int
    over: Over


@dataclass(frozen=True)
class Change(Estimate):
    """A configuration's paired ratio to its baseline, or its difference from it."""

    spread: Spread
    """Of the paired differences; for a ratio, of their logarithms."""
    least_p: float
    """The smallest p-value that so few pass-or-fail outcomes can support."""


def estimate(sample: Sample, measure: Measure) -> Estimate:
    """The mean of the independent units' means. The sample is not empty, and has one machine's latency."""
    over = _level(measure, sample)
    _, units = _means(sample[_TAG[over]], _scaled(sample, measure))
    spread = Spread.of(units)
    value = _unscaled(spread.mean, measure)
    if spread.n < 2:
        return Estimate(value, None, None, 1, over)
    low, high = share_interval(units, len(sample)) if measure.binary else spread.interval()
    least, most = measure.bounds
    low, high = _unscaled(low, measure), _unscaled(high, measure)
    low = low if least is None else min(max(low, float(least)), value)
    high = high if most is None else max(min(high, float(most)), value)
    return Estimate(value, low, high, spread.n, over)


def change(sample: Sample, baseline: Sample, measure: Measure) -> Change | None:
    """None when the two share no prompt, or for latency, no prompt on one machine."""
    if not len(sample) or not len(baseline):
        return None
    ours, theirs = _cells(sample), _cells(baseline)
    if not np.array_equal(ours, theirs):
        sample, baseline = sample[np.isin(ours, theirs)], baseline[np.isin(theirs, ours)]
        if not len(sample):
            return None
    over = _level(measure, sample, baseline)
    differences = _differences(sample, baseline, measure, over)
    # Pass-or-fail pairs that happen to agree would claim no noise at all: allow for one that does not.
    step = len(differences) / min(len(sample), len(baseline)) if measure.binary else 0.0
    spread = Spread.of(differences, step * step if len(set(differences)) < 3 else 0.0)
    least_p = sign_test_floor(int(np.count_nonzero(differences))) if measure.binary else 0.0
    value = _unscaled(spread.mean, measure)
    if spread.n < 2:
        return Change(value, None, None, 1, over, spread, least_p)
    low, high = (_unscaled(end, measure) for end in spread.interval())
    least, most = measure.bounds
    if least is not None and most is not None and not measure.ratio:
        low, high = max(low, float(least - most)), min(high, float(most - least))
    return Change(value, low, high, spread.n, over, spread, least_p)


def _level(measure: Measure, *samples: Sample) -> Over:
    if all(sample["round"].min() >= 0 for sample in samples):
        return "rounds"
    if _varies(samples[0]["prompt"]):
        return "prompts"
    if measure.name == WIN_RATE.name:
        return "votes"
    # Seeds that all give one text, as greedy's do, are repeats under another name.
    seeded = any(len(set(sample["text"])) > len(set(sample["turn"])) for sample in samples)
    if seeded and all(_varies(sample["seed"]) for sample in samples):
        return "seeds"
    return "repeats" if measure.kind == "latency" else "prompts"


def _differences(sample: Sample, baseline: Sample, measure: Measure, over: Over) -> Values:
    """One for each independent unit, always taken within a machine."""
    if over == "prompts":
        cells, ours = _means(_cells(sample), _scaled(sample, measure))
        _, theirs = _means(_cells(baseline), _scaled(baseline, measure))
        return _means(cells >> 36, ours - theirs)[1]
    keys, differences = [], []
    for machine in np.unique(sample["machine"]):
        (units, ours), (their_units, theirs) = (
            _means(part[_TAG[over]], _scaled(part, measure))
            for part in (sample[sample["machine"] == machine], baseline[baseline["machine"] == machine])
        )
        _, left, right = np.intersect1d(units, their_units, return_indices=True)
        if len(left) < min(len(units), len(their_units), 2):
            # Separate runs share no seeds or rounds. They are independent, so any pairing of them is valid.
            left = right = np.arange(min(len(units), len(their_units)))
        keys.append(units[left])
        differences.append(ours[left] - theirs[right])
    return _means(np.concatenate(keys), np.concatenate(differences))[1]


def _cells(sample: Sample) -> Keys:
    return sample["prompt"] << 36 | sample["turn"] << 16 | sample["machine"]


def _means(keys: Keys, values: Values) -> tuple[Keys, Values]:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(index, values) / np.bincount(index)


def _varies(codes: Keys) -> bool:
    return bool((codes != codes[0]).any())


def _scaled(sample: Sample, measure: Measure) -> Values:
    return np.log(sample["value"]) if measure.ratio else sample["value"]


def _unscaled(value: float, measure: Measure) -> float:
    # Two wildly different values give a logarithmic interval that no float holds.
    return math.exp(min(max(value, -700), 700)) if measure.ratio else value
