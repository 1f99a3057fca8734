"""How long a sequence may grow, and how large a context that needs."""

import math
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from experiments.decoding.prompting import fit
from experiments.engine.model import Model
from experiments.engine.settings import BATCH
from experiments.errors import CacheFull, InputError
from experiments.spec.settings import Settings
from experiments.worker.messages import FULL_ENOUGH, MOST_SEQUENCES, Case, GroupLimits, Size

GROUP_CELLS = 2.8e12
"""Over a model's parameters, the tokens that two laptop cores decode in a minute, in batches."""
GPU_SPEED_UP = 16
MOST_GROUP_CELLS = 1 << 15
"""Attention spans all the cells in use, and a small model's cache is large for its speed."""
SPARE_SEQUENCES, SPARE_CELLS = 32, 8192

T = TypeVar("T")


class Fitted(NamedTuple):
    tokens: list[int]
    forgotten_turns: int
    capacity: int


def fit_case(model: Model, settings: Settings, case: Case) -> Fitted:
    tokens, forgotten = fit(model, settings, case.messages, length_limit(model, settings), case.scripted)
    return Fitted(tokens, forgotten, capacity(model, settings, len(tokens)))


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


def context_size(model: Model, settings: Settings, longest_prompt: int) -> Size:
    """For one trial at a time."""
    branches, prompt = settings.decoder.branches_at_once, settings.depth + longest_prompt
    cells = prompt + branches * new_tokens(model, settings)
    if branches == 1:
        cells = capacity(model, settings, longest_prompt)
    spare = spare_room(model, settings, prompt)
    return fitting(max(cells + spare.cells, settings.context or 0), branches + spare.sequences)


def new_tokens(model: Model, settings: Settings) -> int:
    """The most that one branch adds to its prompt."""
    return min(settings.max_tokens, length_limit(model, settings))


def spare_room(model: Model, settings: Settings, prompt_length: int) -> Size:
    """A method may hold more branches than it says, and one under another prompt."""
    if settings.method is None:
        return Size(0, 0)
    sequences = FULL_ENOUGH if model.is_recurrent else SPARE_SEQUENCES
    return Size(prompt_length + min(sequences * new_tokens(model, settings), SPARE_CELLS), sequences)


def fitting(cells: int, sequences: int) -> Size:
    return Size(whole_batches(cells), min(sequences, MOST_SEQUENCES))


def with_room(run: Callable[[int], T]) -> T:
    """Start again with twice the cells, for as long as a method needs more. `run` is given the factor."""
    factor = 1
    while True:
        try:
            return run(factor)
        except CacheFull:
            # In the end the contexts are refused for their memory.
            factor *= 2


def last_prompt_length(model: Model, settings: Settings, last_turn: Fitted, turns: int) -> int:
    """What a script's prompt can reach, given its last turn's with the replies left empty."""
    reach = settings.depth + len(last_turn.tokens) + (turns - 1) * settings.max_tokens
    return min(reach, length_limit(model, settings))


def group_limits(model: Model, batch: int) -> GroupLimits:
    """They read no clock, so that a resumed run and a replay make the same groups."""
    cells = GROUP_CELLS / model.n_parameters * (GPU_SPEED_UP if model.offloaded else 1)
    # A recurrent model keeps a whole state for each sequence.
    return GroupLimits(
        min(round(cells), MOST_GROUP_CELLS), max(batch, FULL_ENOUGH) if model.is_recurrent else MOST_SEQUENCES
    )


def whole_batches(cells: int) -> int:
    """Never less than one, so that the size of a context does not change how a prompt is split."""
    return math.ceil(cells / BATCH) * BATCH
