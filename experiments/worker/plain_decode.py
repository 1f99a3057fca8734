"""What trials are held to: one sequence, one token a pass, on one thread, with no pool and no hook."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings, ModelSettings
from experiments.worker.sizing import whole_batches


def plain_logprobs(
    model: Model, prompt: Sequence[int], tokens: Sequence[int], settings: ContextSettings | None = None
) -> NDArray[np.float64]:
    """The distribution that precedes each of `tokens`, a row for each."""
    length = (settings and settings.context) or len(prompt) + len(tokens)
    with Context(model, settings, cells=whole_batches(length), length=length) as context:
        rows = [context.prefill(prompt).copy()]
        for position, token in enumerate(tokens[:-1], len(prompt)):
            rows.append(context.decode([token], position, 0)[0].copy())
    logits = np.array(rows, np.float64)
    return logits - np.logaddexp.reduce(logits, axis=1, keepdims=True)


def greedy_gap(
    settings: ModelSettings, prompt: Sequence[int], tokens: Sequence[int], logprobs: Sequence[float]
) -> float:
    """In nats, the most by which a greedy output's log-probabilities differ from a plain decode's, or by
    which one of its tokens trails the best. End tokens count as ruled out.
    """
    with Model(resolve_model(settings, lambda *_: None).path, settings) as model:
        rows = plain_logprobs(model, prompt, tokens)
        chosen = rows[np.arange(len(tokens)), tokens]
        rows[:, [*model.end_tokens, *model.suppressed]] = -np.inf
    return float(max(np.abs(chosen - logprobs).max(), (rows.max(axis=1) - chosen).max()))
