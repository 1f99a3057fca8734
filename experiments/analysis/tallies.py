"""How many of each configuration's trials failed or were cut off. Every table shows both."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from experiments.analysis.samples import Samples


class Tally(NamedTuple):
    n: int
    of: int

    def __str__(self) -> str:
        return f"{self.n:,} of {self.of:,}"


def failed(samples: Samples) -> dict[str, Tally]:
    """Of all its trials, for each configuration. Empty if none failed."""
    if not samples.failures:
        return {}
    totals = Counter(samples.trials["config"].tolist())
    return {name: Tally(len(samples.failures.get(name, ())), totals[name]) for name in samples.names}


def cut_off(samples: Samples) -> dict[str, Tally]:
    """Of the outputs whose answer was checked, for each configuration that has such outputs."""
    cut = samples.column("cut_off")
    checked = ~np.isnan(samples.column("correct")) & ~np.isnan(cut)
    rows = {name: own[checked[own]] for name, own in samples.quality_rows.items()}
    return {name: Tally(int(cut[own].sum()), len(own)) for name, own in rows.items() if len(own)}
