"""The tokens that are ruled out before the chain sees the logits."""

from typing import TYPE_CHECKING

import numpy as np

from experiments.decoding.settings import DecodingSettings
from experiments.sampling.candidates import Logits

if TYPE_CHECKING:
    from experiments.engine.model import Model


def masked(model: "Model", settings: DecodingSettings, logits: Logits, generated: int) -> Logits:
    """One row or several. They are left as they are, since log-probabilities are of the untouched ones."""
    if not settings.ignore_eos and generated >= settings.min_tokens:
        return logits
    logits = logits.copy()
    logits[..., list(model.end_tokens)] = -np.inf
    return logits
