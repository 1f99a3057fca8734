"""What a column says when quantised weights magnify the drift of an external RoPE."""

from dataclasses import dataclass

from experiments.history.stored_trial import StoredTrial
from workbench.ui.kit.drift import ROUNDING_LOGITS, DriftNote

SMALL_WORKER_MB = 450
"""F32 weights take four times the room of Q8_0. Above this, converting them waits for a click."""


@dataclass
class Rounding:
    trial: StoredTrial
    text: str
    measurable: bool
    is_automatic: bool

    @classmethod
    def of(cls, trial: StoredTrial, divergence: DriftNote | None) -> "Rounding | None":
        """`divergence` is set where the tokens leave those of a native column."""
        measures, quant = trial.outcome.measures or {}, trial.environment["model"]["quant"]
        is_small = (measures.get("peak_rss_mb") or SMALL_WORKER_MB) < SMALL_WORKER_MB
        if divergence:
            return cls(trial, divergence.text, divergence.measurable, divergence.measurable and is_small)
        if quant == "f32" or (measures.get("drift_max_logit") or 0) < ROUNDING_LOGITS:
            return None
        measurable = not trial.is_gguf
        text = f"With {quant} weights, drift is expected of rounding, which the model magnifies."
        changes_tokens = measures["drift_top1"] != 1
        return cls(trial, text, measurable, measurable and is_small and changes_tokens)
