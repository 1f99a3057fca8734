"""What a forward pass over several tokens costs on this machine."""

from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from experiments.decoding.records import Watcher
from experiments.decoding.settings import MOST_DRAFT_TOKENS, DecodingSettings

if TYPE_CHECKING:
    from experiments.engine.context import Context
    from experiments.engine.model import Model

_SIZES = (1, 2, 3, 4, 5, 6, 8, 12, 16, 32)
_ROUNDS, _PATIENCE_S = 4, 2
_PROMPT = 32

_measured: WeakKeyDictionary["Model", dict[str, "Costs"]] = WeakKeyDictionary()


class Costs(NamedTuple):
    step_ms: float
    """A pass over one token."""
    relative: list[float]
    """For each number of drafted tokens, the pass in units of that."""


def batch_costs(context: "Context", settings: DecodingSettings, watcher: Watcher) -> Costs:
    """Measured once for a loaded model and the settings that place it, during its warm-up."""
    known = _measured.setdefault(context.model, {})
    key = settings.model_dump_json(exclude=set(DecodingSettings.model_fields))
    if key not in known:
        known[key] = _measure(context, watcher)
    return known[key]


def _measure(context: "Context", watcher: Watcher) -> Costs:
    model = context.model
    start = min(_PROMPT, model.n_ctx_train // 2)
    sizes = [size for size in _SIZES if start + size <= model.n_ctx_train]
    # Different tokens, so that a mixture of experts uses as many as it would on text.
    tokens = np.random.default_rng(0).integers(model.n_vocab, size=start + sizes[-1]).tolist()
    context.clear()
    context.prefill(tokens[:start])
    best, began = np.full(len(sizes), np.inf), perf_counter()
    for done in range(_ROUNDS):
        if done > 1 and perf_counter() - began > _PATIENCE_S:
            break
        for place, size in enumerate(sizes):
            before = perf_counter()
            context.decode(tokens[start : start + size], range(start, start + size), 0)
            best[place] = min(best[place], perf_counter() - before)
            context.take_back(0, start)
            watcher.step()
    best[1:] = np.maximum(best[1:], best[0])
    wanted = np.arange(1, MOST_DRAFT_TOKENS + 2)
    seconds = np.interp(wanted, sizes, best) * np.maximum(wanted / sizes[-1], 1)
    return Costs(float(best[0]) * 1e3, (seconds / best[0]).round(3).tolist())
