"""One round: several workers, started together, serve the same requests as they arrive."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import replace
from time import monotonic
from typing import Any

from experiments.children.control import Control
from experiments.children.process import POLL_S, Child
from experiments.errors import Cancelled, WorkbenchError
from experiments.execution.outcomes import AFTER_FAILURE, Turns
from experiments.execution.work import Conversation, case_of
from experiments.worker.load import OutsideLoad
from experiments.worker.messages import Generate, Generated, Reply, Setup, WarmUp


def run_round(
    worker: Callable[[int], Child],
    setups: Sequence[Setup],
    conversations: Sequence[Conversation],
    control: Control,
) -> list[Turns]:
    """Requests wait in one line, and the first free worker takes the next. `worker` revives a dead one."""
    current = _Round(worker, setups, conversations, control)
    current.on_every_worker(current.warm_up)
    cpus = {cpu for setup in setups for cpu in setup.placement.cpus}
    outside = OutsideLoad(sorted(cpus), [worker(index).pid for index in range(len(setups))])
    current.started_at = monotonic()
    current.on_every_worker(current.serve)
    seconds = monotonic() - current.started_at

    done = [turn for turns in current.results for turn in turns if isinstance(turn, Generated)]
    tokens = sum(len(turn.generation.token_ids) for turn in done)
    # Each worker took its colleagues for outside load, so the round's own figure replaces theirs.
    shared: dict[str, Any] = {"round_tokens_per_s": tokens / seconds, "disturbed": outside.disturbed()}
    if len(done) < sum(len(conversation.trials) for conversation in conversations):
        # The round's time includes a failure, and perhaps the start of a new worker.
        shared = {"round_tokens_per_s": None, "disturbed": True}
    for turn in done:
        turn.measures.update(shared, round=conversations[0].trials[0][1].repeat)
    return current.results


class _Round:
    def __init__(
        self,
        worker: Callable[[int], Child],
        setups: Sequence[Setup],
        conversations: Sequence[Conversation],
        control: Control,
    ) -> None:
        self.results: list[Turns] = [[] for _ in conversations]
        self.started_at = 0.0
        self._worker, self._setups, self._conversations = worker, setups, conversations
        self._line = enumerate(conversations)
        self._taking = threading.Lock()
        self._stop = threading.Event()
        self._cancelled = control.cancelled
        self._control = replace(control, cancelled=self._stop.is_set)

    def on_every_worker(self, task: Callable[[int], None]) -> None:
        with ThreadPoolExecutor(len(self._setups)) as threads:
            futures = [threads.submit(task, index) for index in range(len(self._setups))]
            try:
                while True:
                    done, pending = wait(futures, POLL_S, FIRST_EXCEPTION)
                    for future in done:
                        future.result()
                    if not pending:
                        return
                    if self._cancelled():
                        raise Cancelled
            except BaseException:
                self._stop.set()
                raise

    def warm_up(self, index: int) -> None:
        first = self._conversations[0]
        self._worker(index).ask(WarmUp(self._setups[index], case_of(first.prompt, first.seed)), self._control)

    def serve(self, index: int) -> None:
        while not self._stop.is_set():
            with self._taking:
                taken = next(self._line, None)
            if taken is None:
                return
            place, conversation = taken
            arrived = (
                monotonic() if conversation.arrival_s is None else self.started_at + conversation.arrival_s
            )
            if not self._stop.wait(max(0, arrived - monotonic())):
                self.results[place] = self._converse(index, conversation, arrived)

    def _converse(self, index: int, conversation: Conversation, arrived: float) -> Turns:
        turns: Turns = []
        replies: list[Reply] = []
        for _ in conversation.trials:
            request = Generate(self._setups[index], conversation.case(replies))
            try:
                turn: Generated = self._worker(index).ask(request, self._control)
            except WorkbenchError as error:
                return [*turns, str(error), *[AFTER_FAILURE] * (len(conversation.trials) - len(turns) - 1)]
            turn.measures.update(
                worker=index,
                queue_ms=max(0.0, turn.started_at - arrived) * 1e3,
                arrival_ttft_ms=(turn.first_token_at - arrived) * 1e3,
            )
            turns.append(turn)
            replies.append(turn.generation)
            arrived = monotonic()
        return turns
