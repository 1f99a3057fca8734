"""The trials of one configuration in a batch, as `share: false` plans them and the first release did.

Neighbours in a batch change rounding. So the schedule here depends on the requests and their tokens alone,
and the same list of requests always gives the same outputs.
"""

from collections import Counter, deque
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiments.decoding.records import Generation, Watcher
from experiments.decoding.sequence import SequenceState
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import Contexts, Strategy
from experiments.errors import TrialError, WorkbenchError

if TYPE_CHECKING:
    from experiments.engine.context import Context


class Request(NamedTuple):
    prompt: tuple[int, ...]
    seed: int
    capacity: int


Results = dict[Request, Generation | WorkbenchError]


def sequences_needed(width: int) -> int:
    """One more than the batch, to hold a prompt that several requests share."""
    return width + 1


def cells_needed(longest_prompt: int, new_tokens: int, width: int) -> int:
    return width * (longest_prompt + new_tokens) + longest_prompt


def generate_batch(
    context: "Context", settings: DecodingSettings, requests: Sequence[Request], watcher: Watcher
) -> Results:
    """Decode distinct requests together. One that fails gets its error, and the others go on."""
    batch = _Batch(context, settings, requests)
    try:
        while batch.admit(watcher):
            batch.step()
            watcher.step()
    except TrialError as error:
        return dict.fromkeys(requests, error) | batch.results
    finally:
        batch.close()
    return batch.results


def generate_in_turn(
    contexts: Contexts, strategy: Strategy, requests: Sequence[Request], watcher: Watcher
) -> Results:
    """The same for a strategy that cannot share a batch."""
    results: Results = {}
    for request in requests:
        try:
            found = strategy.generate(contexts, request.prompt, request.seed, watcher, request.capacity)
            results[request] = replace(found, timing=None)
        except WorkbenchError as error:
            results[request] = error
    return results


class _Batch:
    def __init__(self, context: "Context", settings: DecodingSettings, requests: Sequence[Request]) -> None:
        self.results: Results = {}
        self._context, self._settings = context, settings
        # Requests with one prompt are admitted in a row, so one spare sequence is enough to share it.
        rank = {prompt: place for place, prompt in enumerate(Counter(request.prompt for request in requests))}
        self._waiting = deque(sorted(requests, key=lambda request: rank[request.prompt]))
        self._spare = context.sequences - 1
        self._held: tuple[tuple[int, ...], NDArray[np.float32]] | None = None
        self._running: dict[int, tuple[Request, SequenceState]] = {}
        context.clear()

    def admit(self, watcher: Watcher) -> bool:
        """Fill every free slot. Returns whether any sequence is running."""
        for slot in range(self._spare):
            while self._waiting and slot not in self._running:
                request = self._waiting.popleft()
                sequence = SequenceState(self._context.model, self._settings, *request)
                logits = self._prefill(tuple(sequence.guide.tokens), slot)
                self._running[slot] = request, sequence
                self._advance(slot, logits)
                watcher.step()
        return bool(self._running)

    def _prefill(self, prompt: tuple[int, ...], slot: int) -> NDArray[np.float32]:
        if self._held is None or self._held[0] != prompt:
            self._context.drop(self._spare)
            self._held = prompt, self._context.prefill(prompt, self._spare).copy()
        self._context.fork(self._spare, slot)
        return self._held[1]

    def step(self) -> None:
        slots = sorted(self._running)
        sequences = [self._running[slot][1] for slot in slots]
        logits = self._context.decode(
            [sequence.tokens[-1] for sequence in sequences],
            [sequence.position for sequence in sequences],
            slots,
        )
        for slot, row in zip(slots, logits, strict=True):
            self._advance(slot, row)

    def _advance(self, slot: int, logits: NDArray[np.float32]) -> None:
        request, sequence = self._running[slot]
        try:
            sequence.choose(logits)
            sequence.score(logits)
            if sequence.finish_reason is None:
                return
            self.results[request] = sequence.result(None)
        except WorkbenchError as error:
            self.results[request] = error
        sequence.close()
        del self._running[slot]
        self._context.drop(slot)

    def close(self) -> None:
        for _, sequence in self._running.values():
            sequence.close()
