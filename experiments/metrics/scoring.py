"""Runs every metric on one output."""

import copy
import functools
import math
from dataclasses import dataclass
from typing import SupportsFloat

from experiments.errors import TrialError, one_line
from experiments.metrics.metric import METRICS, Metric, Output
from experiments.plugins import is_built_in


@dataclass(frozen=True)
class Scores:
    values: dict[str, float | None]
    """Every metric by name: a finite number, or None where it does not apply or failed."""
    errors: dict[str, str]
    """The cause, for each metric that failed."""


def score_output(output: Output) -> Scores:
    scores = Scores({}, {})
    for name, metric in METRICS.all().items():
        # The lists in an output are also the trial's record, which a plug-in must not be able to change.
        own = output if is_built_in(metric) else copy.deepcopy(output)
        try:
            scores.values[name] = _number(_instance(metric).score(own))
        except (Exception, SystemExit) as error:
            scores.values[name] = None
            scores.errors[name] = one_line(error)
    return scores


@functools.cache
def _instance(metric: type[Metric]) -> Metric:
    """One for the life of the process, so that a metric can load what it needs once."""
    return metric()


def _number(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, SupportsFloat) or not math.isfinite(value):
        raise TrialError(f"a score must be a finite number or None, got {repr(value)[:60]}")
    return float(value)
