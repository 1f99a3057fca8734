"""A use of the workers other than a job, with its progress for a page to show."""

from collections.abc import Callable, Iterator
from concurrent.futures import wait
from typing import Generic, TypeVar

from experiments.execution.host import Executor
from experiments.execution.listener import Control, Listener
from experiments.jobs.queue import Queue
from workbench.ui import markup

T = TypeVar("T")

_LOOK_EVERY_S = 0.5


class WorkerCall(Listener, Generic[T]):
    def __init__(self, queue: Queue, task: Callable[[Executor, Control], T], doing: str) -> None:
        self._doing = doing
        self._shown = markup.working(doing)
        self._abandoned = False
        self._future = queue.call(lambda executor: task(executor, Control(self, lambda: self._abandoned)))

    def progress(self, message: str, fraction: float | None = None) -> None:
        self._shown = markup.working(f"{self._doing} {message}", fraction)

    def updates(self) -> Iterator[str]:
        """HTML whenever there is news, and none for a quick call. A page that leaves cancels the call."""
        waiting, last = markup.working("Waiting for the running job to end…"), None
        try:
            while wait([self._future], _LOOK_EVERY_S).not_done:
                if (news := self._shown if self._future.running() else waiting) != last:
                    yield (last := news)
        finally:
            self._abandoned = True
            self._future.cancel()

    def result(self) -> T:
        return self._future.result()
