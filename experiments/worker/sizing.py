"""How long a sequence may grow, and how large a context that needs."""

import math

from experiments.decoding import batch
from experiments.decoding.strategy import Size
from experiments.engine.context_params import BATCH
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.spec.settings import Settings


def length_limit(model: Model, settings: Settings) -> int:
    """The tokens that one sequence may hold."""
    if settings.context is None:
        return model.n_ctx_train
    if settings.context > model.n_ctx_train and not model.has_rope:
        raise InputError(
            f"context is {settings.context:,}, and this model has only {model.n_ctx_train:,} positions"
        )
    return settings.context


def capacity(model: Model, settings: Settings, prompt_length: int) -> int:
    return settings.context or min(model.n_ctx_train, settings.depth + prompt_length + settings.max_tokens)


def context_size(model: Model, settings: Settings, longest_prompt: int, width: int | None = None) -> Size:
    """For one trial at a time, or for a batch of `width`."""
    new_tokens, strategy = min(settings.max_tokens, length_limit(model, settings)), settings.strategy
    deepest = settings.depth + longest_prompt
    if width is not None and strategy.shares_batch:
        size = Size(batch.cells_needed(deepest, new_tokens, width), batch.sequences_needed(width))
    else:
        size = strategy.size(deepest, new_tokens, capacity(model, settings, longest_prompt))
    return Size(whole_batches(max(size.cells, settings.context or 0)), size.sequences)


def whole_batches(cells: int) -> int:
    """Never less than one, so that the size of a context does not change how a prompt is split."""
    return math.ceil(cells / BATCH) * BATCH
