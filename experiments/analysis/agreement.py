"""How many outputs of two configurations are the same text."""

from typing import NamedTuple

import numpy as np

from experiments.analysis.samples import Samples
from experiments.analysis.tags import case_keys


class Agreement(NamedTuple):
    same: int
    pairs: int
    """Outputs that both have for a prompt, turn and seed."""
    unpaired: int
    """Outputs that only one of them has."""

    @property
    def identical(self) -> bool:
        return 0 < self.same == self.pairs and not self.unpaired


def agreement(samples: Samples, config: str, baseline: str) -> Agreement:
    none = np.empty(0, np.intp)
    ours, theirs = (samples.tags[samples.quality_rows.get(name, none)] for name in (config, baseline))
    keys = case_keys(ours), case_keys(theirs)
    shared, left, right = np.intersect1d(*keys, return_indices=True)
    same = int((ours["text"][left] == theirs["text"][right]).sum())
    return Agreement(same, len(shared), len(np.union1d(*keys)) - len(shared))
