"""Something that the tab waits for and can stop: a check against the models, or the planning of a job."""

from collections.abc import Iterator
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from typing import Any, Literal

from experiments.children.control import Listener
from experiments.errors import EXPECTED, Cancelled, one_line

_PATIENCE_S = 0.3


@dataclass
class Activity(Listener):
    kind: Literal["look", "check", "start"]
    """A look is the check that nobody asked for."""
    message: str
    state: Literal["running", "done", "failed", "stopped"] = "running"
    warnings: list[str] = field(default_factory=list)
    result: Any = None

    def progress(self, message: str, fraction: float | None = None) -> None:
        self.message = f"{message} ({fraction:.0%})" if fraction else message

    def warning(self, message: str) -> None:
        self.warnings = list(dict.fromkeys([*self.warnings, message]))

    def stop(self) -> None:
        if self.state == "running":
            self.state = "stopped"

    def follow(self, future: "Future[Any]") -> Iterator[None]:
        """Yields on news, until it has ended."""
        future.add_done_callback(self._end)
        told = ""
        # A start that is stopped too late still starts, and must say so.
        while not wait([future], _PATIENCE_S).done and (self.state == "running" or self.kind == "start"):
            if told != (told := self.message):
                yield
        if future.done():
            self._end(future)

    def _end(self, future: "Future[Any]") -> None:
        error = Cancelled() if future.cancelled() else future.exception()
        if error is None:
            self.result, self.state = future.result(), "done"
        elif isinstance(error, Cancelled):
            self.state = "stopped"
        else:
            self.message, self.state = one_line(error), "failed"
            if not isinstance(error, EXPECTED):
                raise error
