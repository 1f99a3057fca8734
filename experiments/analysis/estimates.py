"""Estimates and paired changes, each over the outermost level at which the sample has independent values."""

import math
import sys
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from experiments.analysis.intervals import (
    Spread,
    Values,
    effective_size,
    pseudo_values,
    share_interval,
    sign_test_floor,
)
from experiments.analysis.tags import STRETCH, Sample, codes
from experiments.metrics.columns import WIN_RATE, Measure

Over = Literal["prompts", "seeds", "repeats", "rounds", "votes", "stretches"]
"""What an interval covers. Seeds, repeats, votes and stretches are those of a single prompt."""

_TAG: dict[Over, str] = {
    "prompts": "prompt",
    "seeds": "seed",
    "repeats": "run",
    "rounds": "round",
    "votes": "run",
    "stretches": "run",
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
    scale: float
    """What `spread` is in units of: 1, unless squaring the values would overflow or vanish."""


def estimate(sample: Sample, measure: Measure) -> Estimate:
    """The mean of the independent units' means, or with weights, the weighted mean of all values.

    The sample is not empty, and has one machine's latency.
    """
    over, scale = _level(measure, sample), _scale(measure, sample)
    _, units = _units(sample, over, measure, scale)
    spread = Spread.of(units)
    value = _unscaled(spread.mean, measure, scale)
    if spread.n < 2:
        return Estimate(value, None, None, 1, over)
    if measure.binary:
        low, high = share_interval(units, _outcomes(sample), _effective_units(sample, over))
    else:
        low, high = spread.interval()
    low, high = _unscaled(low, measure, scale), _unscaled(high, measure, scale)
    least, most = measure.bounds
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
    over, scale = _level(measure, sample, baseline), _scale(measure, sample, baseline)
    differences = _differences(sample, baseline, measure, over, scale)
    plain = differences
    if measure.binary and sample["weight"].any():
        plain = _differences(_unweighted(sample), _unweighted(baseline), measure, over, scale)
    # Pass-or-fail pairs that happen to agree would claim no noise at all, however many seeds each has.
    # Allow for one more that disagrees entirely.
    alike = measure.binary and len(np.unique(plain.round(9))) < 3
    spread = Spread.of(differences, float(alike))
    least_p = sign_test_floor(int(np.count_nonzero(plain))) if measure.binary else 0.0
    value = _unscaled(spread.mean, measure, scale)
    if spread.n < 2:
        return Change(value, None, None, 1, over, spread, least_p, scale)
    low, high = (_unscaled(end, measure, scale) for end in spread.interval())
    least, most = measure.bounds
    if least is not None and most is not None and not measure.ratio:
        low, high = max(low, float(least - most)), min(high, float(most - least))
    return Change(value, low, high, spread.n, over, spread, least_p, scale)


def _level(measure: Measure, *samples: Sample) -> Over:
    if all(sample["round"].min() >= 0 for sample in samples):
        return "rounds"
    if all(sample["round"][0] == STRETCH for sample in samples):
        return "stretches"
    if _varies(samples[0]["prompt"]):
        return "prompts"
    if measure.name == WIN_RATE.name:
        return "votes"
    # Seeds that all give one text, as greedy's do, are repeats under another name.
    seeded = any(_outcomes(sample) > len(set(sample["turn"])) for sample in samples)
    if seeded and all(_varies(sample["seed"]) for sample in samples):
        return "seeds"
    return "repeats" if measure.kind == "latency" else "prompts"


def _outcomes(sample: Sample) -> int:
    """Copies of an output are one outcome."""
    return int(codes(_cells(sample), sample["text"]).max()) + 1


def _differences(sample: Sample, baseline: Sample, measure: Measure, over: Over, scale: float) -> Values:
    """One for each independent unit, always taken within a machine."""
    if over == "prompts" and not sample["weight"].any():
        cells, ours = _means(_cells(sample), _scaled(sample, measure, scale))
        _, theirs = _means(_cells(baseline), _scaled(baseline, measure, scale))
        return _means(cells >> 36, _gaps(ours, theirs))[1]
    keys, differences = [], []
    for machine in np.unique(sample["machine"]):
        (units, ours), (their_units, theirs) = (
            _units(part, over, measure, scale)
            for part in (sample[sample["machine"] == machine], baseline[baseline["machine"] == machine])
        )
        _, left, right = np.intersect1d(units, their_units, return_indices=True)
        if len(left) < min(len(units), len(their_units), 2):
            # Separate runs share no seeds or rounds. They are independent, so any pairing of them is valid.
            left = right = np.arange(min(len(units), len(their_units)))
        keys.append(units[left])
        differences.append(_gaps(ours[left], theirs[right]))
    return _means(np.concatenate(keys), np.concatenate(differences))[1]


def _gaps(ours: Values, theirs: Values) -> Values:
    """The mean of many copies of a value is not quite that value, and the dust is no difference."""
    gaps = ours - theirs
    return np.where(np.abs(gaps) > 1e-12 * np.abs(ours), gaps, 0.0)


def _cells(sample: Sample) -> Keys:
    return sample["prompt"] << 36 | sample["turn"] << 16 | sample["machine"]


def _units(sample: Sample, over: Over, measure: Measure, scale: float) -> tuple[Keys, Values]:
    """One value for each independent unit. Their plain mean is the estimate, in a weighted sample too."""
    keys, values, weights = sample[_TAG[over]], _scaled(sample, measure, scale), sample["weight"]
    if not weights.any():
        return _means(keys, values)
    distinct, index = np.unique(keys, return_inverse=True)
    totals = np.bincount(index, weights).astype(float)
    return distinct, pseudo_values(np.bincount(index, weights * values) / totals, totals)


def _effective_units(sample: Sample, over: Over) -> float | None:
    if not sample["weight"].any():
        return None
    return effective_size(np.bincount(codes(sample[_TAG[over]]), sample["weight"]).astype(float))


def _unweighted(sample: Sample) -> Sample:
    plain = sample.copy()
    plain["weight"] = 0
    return plain


def _means(keys: Keys, values: Values) -> tuple[Keys, Values]:
    distinct, index = np.unique(keys, return_inverse=True)
    return distinct, np.bincount(index, values) / np.bincount(index)


def _varies(keys: Keys) -> bool:
    return bool((keys != keys[0]).any())


def _scale(measure: Measure, *samples: Sample) -> float:
    if measure.ratio or measure.binary:
        return 1.0
    largest = max(float(np.abs(sample["value"]).max()) for sample in samples)
    return 1.0 if not largest or 1e-50 < largest < 1e50 else largest


def _scaled(sample: Sample, measure: Measure, scale: float) -> Values:
    return np.log(sample["value"]) if measure.ratio else sample["value"] / scale


def _unscaled(value: float, measure: Measure, scale: float) -> float:
    """The end of an interval may lie beyond what a float holds."""
    most = sys.float_info.max
    if measure.ratio:
        return math.exp(min(max(value, math.log(math.ulp(0))), math.log(most)))
    return min(max(value * scale, -most), most)
