"""What a column says when quantised weights magnify the drift of an external RoPE."""

from collections.abc import Iterator
from dataclasses import dataclass

from experiments.errors import EXPECTED, one_line
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.queue import Queue
from workbench.ui import markup
from workbench.ui.widgets.drift_note import ROUNDING_LOGITS, DriftNote, f32_sentence
from workbench.ui.widgets.worker_call import WorkerCall

SMALL_WORKER_MB = 450
"""F32 weights take four times the room of Q8_0. Above this, converting them waits for a click."""


@dataclass
class Rounding:
    trial: StoredTrial
    text: str
    measurable: bool
    is_automatic: bool
    answer: str = ""
    """HTML: the measurement's progress, and then its result."""

    @classmethod
    def of(cls, trial: StoredTrial, divergence: DriftNote | None) -> "Rounding | None":
        """`divergence` is set where the tokens leave those of a native column."""
        measures, quant = trial.outcome.measures or {}, trial.environment["model"]["quant"]
        is_small = (measures.get("peak_rss_mb") or SMALL_WORKER_MB) < SMALL_WORKER_MB
        if divergence:
            return cls(trial, divergence.text, divergence.measurable, divergence.measurable and is_small)
        if quant == "f32" or (measures.get("drift_max_logit") or 0) < ROUNDING_LOGITS:
            return None
        measurable = not trial.config.settings["model"].lower().endswith(".gguf")
        text = f"With {quant} weights, drift is expected of rounding, which the model magnifies."
        changes_tokens = measures["drift_top1"] != 1
        return cls(trial, text, measurable, measurable and is_small and changes_tokens)

    def measure(self, queue: Queue) -> Iterator[None]:
        """Yields whenever `answer` has changed."""
        call = WorkerCall(queue, self.trial.drift_at_f32, "Measuring the drift at F32.")
        self.answer = markup.working("Measuring the drift at F32.")
        yield
        try:
            for news in call.updates():
                self.answer = news
                yield
            self.answer = markup.notice(f32_sentence(self.trial, call.result()))
        except EXPECTED as error:
            self.answer = markup.notice(one_line(error), "error")
        yield
