"""What a forward pass over several tokens costs on this machine."""

import itertools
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
_SURPRISE = 0.9
"""A pass that takes less than this part of its best time so far shows that the machine had been busy."""


class Costs(NamedTuple):
    step_ms: float
    """A pass over one token."""
    relative: list[float]
    """For each number of further tokens, the pass in units of that. It ends where rollback does."""
    is_recurrent: bool = False
    """The model cannot take back the tokens of an earlier pass."""


class _Timings:
    """The best time of each size. Noise only ever adds to a time."""

    def __init__(self, model: "Model") -> None:
        self.start = min(_PROMPT, model.n_ctx_train // 2)
        self.sizes = [size for size in _SIZES if self.start + size <= model.n_ctx_train]
        # Different tokens, so that a mixture of experts uses as many as it would on text.
        self.tokens = (
            np.random.default_rng(0).integers(model.n_vocab, size=self.start + self.sizes[-1]).tolist()
        )
        self.best = np.full(len(self.sizes), np.inf)
        self._in_turn = itertools.cycle(range(1, len(self.sizes)))

    def update(self, context: "Context", watcher: Watcher) -> None:
        """Time two sizes again, and all of them if either is much quicker than it was."""
        context.clear()
        context.prefill(self.tokens[: self.start])
        if not any([self._time(context, place) for place in (0, next(self._in_turn))]):  # noqa: C419
            return
        began = perf_counter()
        for done in range(_ROUNDS):
            if done > 1 and perf_counter() - began > _PATIENCE_S:
                break
            for place in range(len(self.sizes)):
                self._time(context, place)
                watcher.alive()

    def _time(self, context: "Context", place: int) -> bool:
        """Whether it was a surprise."""
        end, before = self.start + self.sizes[place], perf_counter()
        context.decode(self.tokens[self.start : end], range(self.start, end), 0)
        seconds, earlier = perf_counter() - before, self.best[place]
        self.best[place] = min(earlier, seconds)
        if not context.take_back(0, self.start):
            context.clear()
            context.prefill(self.tokens[: self.start])
        return bool(seconds < _SURPRISE * earlier)


_measured: WeakKeyDictionary["Model", dict[str, _Timings]] = WeakKeyDictionary()


def batch_costs(context: "Context", settings: DecodingSettings, watcher: Watcher) -> Costs:
    """Measured in a model's warm-up and checked before each trial, for the settings that place the model."""
    known = _measured.setdefault(context.model, {})
    key = settings.model_dump_json(exclude=set(DecodingSettings.model_fields))
    timings = known[key] = known.get(key) or _Timings(context.model)
    timings.update(context, watcher)
    best, sizes = np.maximum(timings.best, timings.best[0]), timings.sizes
    wanted = np.arange(1, (context.rollback or MOST_DRAFT_TOKENS) + 2)
    seconds = np.interp(wanted, sizes, best) * np.maximum(wanted / sizes[-1], 1)
    return Costs(float(best[0]) * 1e3, (seconds / best[0]).round(3).tolist(), context.model.is_recurrent)
