"""A use of the workers other than a job, with its progress for a page to show."""

from collections.abc import Callable, Generator
from concurrent.futures import wait
from typing import TypeVar

from experiments.children.control import Control, Listener
from experiments.execution.host import Executor
from experiments.jobs.queue import Queue
from workbench.ui.kit.panel import Reply, controls

T = TypeVar("T")

_LOOK_EVERY_S = 0.5


class _Progress(Listener):
    message = ""
    fraction: float | None = None

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.message, self.fraction = message, fraction


def worker_call(
    queue: Queue, task: Callable[[Executor, Control], T], doing: str, region: str = "status"
) -> Generator[Reply, None, T]:
    """For `yield from`, which gives the result. A quick call shows nothing. A page that leaves ends it."""
    news, abandoned = _Progress(), False
    future = queue.call(lambda executor: task(executor, Control(news, lambda: abandoned)))
    try:
        while wait([future], _LOOK_EVERY_S).not_done:
            yield Reply({region: controls.working(f"{doing} {news.message}", news.fraction)})
        return future.result()
    finally:
        abandoned = True
        future.cancel()
