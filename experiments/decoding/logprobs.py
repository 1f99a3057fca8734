"""Log-probabilities from logits."""

import numpy as np
from numpy.typing import NDArray

from experiments.errors import TrialError


def log_sum_exp(logits: NDArray[np.float32]) -> float:
    """The normaliser of one row of logits: subtract it from a logit to get a log-probability."""
    top = float(logits.max())
    if not np.isfinite(top):
        raise TrialError(f"the model produced a logit of {top}: check the model file and the RoPE settings")
    shifted = logits - np.float32(top)
    return top + float(np.log(np.exp(shifted, out=shifted).sum()))
