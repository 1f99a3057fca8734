"""A trial's latency figures, from the times of its steps."""

from typing import Any

import numpy as np

from experiments.decoding.records import Timing


def latency_measures(timing: Timing, tokens: int) -> dict[str, Any]:
    """With beams there can be more steps than the winner has tokens."""
    first, *steps = timing.step_ms
    total = first + sum(steps)
    values = {
        "total_ms": total,
        "ttft_ms": first,
        "prefill_ms": timing.prefill_ms,
        "sampling_ms": timing.sampling_ms,
        "tokens_per_s": tokens / total * 1e3,
    }
    if steps:
        values |= {"decode_ms": sum(steps), "ms_per_token": sum(steps) / len(steps)}
        values |= {f"token_p{rank}_ms": float(np.percentile(steps, rank)) for rank in (50, 95, 99)}
    return values
