"""How far a RoPE backend moves the model's predictions from ggml's own op, on the same forced tokens."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from experiments.decoding.scoring import logits_before

if TYPE_CHECKING:
    from experiments.engine.context import Context


class Drift(NamedTuple):
    max_logit: float
    """The largest difference in any logit."""
    kl: float
    """KL(native ‖ backend) in nats, as a mean over the tokens."""
    top1: float
    """The share of the tokens at which both rank the same token first."""


def measure_drift(
    hooked: "Context", native: "Context", prompt_tokens: Sequence[int], forced_tokens: Sequence[int]
) -> Drift:
    """Compare the logits that precede each forced token. Both contexts are cleared first.

    They get the same batches, because a batch's shape changes rounding too. The hook counts these calls.
    """
    tokens = [*prompt_tokens, *forced_tokens]
    rows = (logits_before(context, tokens, len(prompt_tokens)) for context in (hooked, native))
    steps = list(map(compare_logits, *rows))
    max_logit, kl, top1 = np.array(steps).T
    return Drift(float(max_logit.max()), float(kl.mean()), float(top1.mean()))


def compare_logits(backend: np.ndarray, native: np.ndarray) -> Drift:
    """The drift at one token."""
    # Some models mask tokens with -inf, where a difference has no meaning.
    live = np.isfinite(native)
    if not live.all():
        backend, native = backend[live], native[live]
    # KL = log E[exp(d)] - E[d] under native's distribution. Taken from the differences, it stays exact for
    # the tiny drifts at F32, which two separate log-softmaxes would bury in their own rounding.
    moved = backend.astype(np.float64) - native
    weights = np.exp(native - native.max(), dtype=np.float64)
    weights /= weights.sum()
    centred = moved - (weights * moved).sum()
    kl = np.log1p((weights * (np.expm1(centred.clip(max=700)) - centred)).sum())
    return Drift(float(np.abs(moved).max()), float(kl), float(backend.argmax() == native.argmax()))
