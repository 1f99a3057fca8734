"""A worker process, as its owner sees it."""

import queue
import threading
from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any

from experiments.children import Child
from experiments.decoding.records import Cancelled
from experiments.errors import TrialError
from experiments.execution.listener import Control
from experiments.worker import messages

POLL_S = 0.25
CANCEL_GRACE_S = 0.75
START_UP_S = 60
"""The least that a new worker is given to load its libraries, whatever the stall timeout."""


class WorkerProcess(Child):
    def __init__(self, environment: Mapping[str, str]) -> None:
        self.environment = dict(environment)
        # NumPy's BLAS threads would sit beside ggml's, and nothing here needs them.
        super().__init__("experiments.worker", self.environment | {"OPENBLAS_NUM_THREADS": "1"})
        self._started = False
        self._events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, name="worker-output", daemon=True).start()

    def _listen(self) -> None:
        try:
            for message in iter(self.receive, None):
                self._events.put(message)
        finally:
            self._events.put(None)

    def ask(self, request: object, control: Control, show: Callable[[str], None] | None = None) -> Any:
        """The answer to one request. Raises the worker's error, TrialError if it dies, or Cancelled."""
        try:
            if self._started:
                self.forget_log()
            self.send(request)
            answer = self._wait(control, show)
        except BaseException:
            # It is somewhere in the middle of the request, and its next message would answer the wrong one.
            self.close()
            raise
        if answer.error is not None:
            raise answer.error
        return answer.value

    def _wait(self, control: Control, show: Callable[[str], None] | None) -> messages.Answer:
        # Counted in polls, so that time in which this process was suspended is not held against the worker.
        silent_s = 0.0
        give_up = None
        while True:
            try:
                event = self._events.get(timeout=POLL_S)
            except queue.Empty:
                silent_s += POLL_S
            else:
                silent_s, self._started = 0.0, True
                match event:
                    case None:
                        raise TrialError(f"the worker {self.cause_of_death()}")
                    case messages.Answer():
                        return event
                    case messages.PartialText(text):
                        if show:
                            show(text)
                        self.send(messages.GO_ON)
                    case messages.Progress(message, fraction) if message:
                        control.listener.progress(message, fraction)
            if give_up is None and control.cancelled():
                self.send(messages.CANCEL)
                give_up = monotonic() + CANCEL_GRACE_S
            if give_up is not None and monotonic() > give_up:
                raise Cancelled
            if silent_s > max(control.stall_timeout_s, 0 if self._started else START_UP_S):
                raise TrialError(
                    f"the worker hung: no progress for {control.stall_timeout_s:g} s (stall_timeout_s)"
                )
