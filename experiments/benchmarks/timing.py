"""Interleaved timing. Noise on a shared machine drifts, so only ratios within one race mean anything."""

import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from scipy import special

Row = dict[str, Any]
"""One line of `workbench bench --json`: `case`, `impl`, `median_us`, `low_us`, `high_us`, `n`, and extras."""

Progress = Callable[..., None]
"""Takes what is being done and, where that is known, the share of the cases that are done."""


def race(
    contenders: Mapping[str, Callable[[], float]], rounds: int, warm_up: bool = True
) -> dict[str, list[float]]:
    """Run every contender once a round, in a shuffled order, after one round of warm-up.

    A contender times itself, so that it can leave its set-up out, and returns microseconds.
    """
    order = list(contenders)
    shuffler = random.Random(0)
    samples: dict[str, list[float]] = {name: [] for name in order}
    for _ in range(rounds + warm_up):
        shuffler.shuffle(order)
        for name in order:
            samples[name].append(contenders[name]())
    return {name: times[-rounds:] for name, times in samples.items()}


def median_interval(samples: Sequence[float]) -> tuple[float, float, float]:
    """The median and its 95% order-statistic interval, which is the whole range below 9 samples."""
    ordered = sorted(samples)
    # Not scipy.stats, whose import would add a second to the server's start.
    unlikely = special.bdtr(range(len(ordered)), len(ordered), 0.5) < 0.025
    outside = max(int(unlikely.sum()) - 1, 0)
    return statistics.median(ordered), ordered[outside], ordered[-1 - outside]


def rows(case: str, samples: Mapping[str, Sequence[float]], baseline: str, **extra: Any) -> list[Row]:
    """One row for each contender of a race, with its ratio to `baseline` taken round by round."""
    result = []
    for impl, times in samples.items():
        median, low, high = median_interval(times)
        ratios = [time / base for time, base in zip(times, samples[baseline], strict=True)]
        ratio, ratio_low, ratio_high = median_interval(ratios)
        result.append(
            {"case": case, "impl": impl, "median_us": median, "low_us": low, "high_us": high, "n": len(times)}
            | {"baseline": baseline, "ratio": ratio, "ratio_low": ratio_low, "ratio_high": ratio_high}
            | extra
        )
    return result
