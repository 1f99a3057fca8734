"""Call a function in another process: a fresh one, or one that stays.

An OpenCL runtime reads its configuration once, installs signal handlers and may crash, so a process that
outlives the work never loads one.
"""

import atexit
import math
import pkgutil
import sys
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

from experiments.children.channel import Channel
from experiments.children.control import Control, Listener
from experiments.children.process import POLL_S, Child
from experiments.errors import Cancelled


class _Relay(Listener):
    def __init__(self, tell: Callable[..., None] | None) -> None:
        self._tell = tell

    def progress(self, message: str, fraction: float | None = None) -> None:
        if self._tell:
            self._tell(message, *([] if fraction is None else [fraction]))


def call_in_child(
    function: str,
    *arguments: Any,
    environment: Mapping[str, str] | None = None,
    progress: Callable[..., None] | None = None,
    cancelled: Callable[[], bool] = lambda: False,
) -> Any:
    """Return the result of `function`, which is named as `module:name` so that only the child imports it.

    With `progress`, the function gets a relay to it as a last argument.
    """
    with closing(Child(__name__, "a child process", environment or {})) as child:
        return child.ask(
            (function, arguments, progress is not None), Control(_Relay(progress), cancelled, math.inf)
        )


class Resident:
    """A child that keeps what it has loaded, and is replaced if it hangs or dies. Threads may share it."""

    def __init__(self, name: str, setup: str, *arguments: Any) -> None:
        """Each new child first calls `setup`, which has at least the time that a child gets to start."""
        self._name, self._setup = name, (setup, arguments, False)
        self._child: Child | None = None
        self._turn = threading.Lock()
        atexit.register(self.close)

    def call(self, function: str, *arguments: Any, control: Control) -> Any:
        """What the child prints goes to standard error."""
        while not self._turn.acquire(timeout=POLL_S):
            if control.cancelled():
                raise Cancelled
        try:
            child = self._child if self._child and self._child.alive else self._start(control)
            try:
                return child.ask((function, arguments, False), control)
            finally:
                if child.alive:
                    sys.stderr.write(child.printed())
        finally:
            self._turn.release()

    def _start(self, control: Control) -> Child:
        self.close()
        child = self._child = Child(__name__, self._name, {"PYTHONUNBUFFERED": "1"})
        try:
            child.ask(self._setup, control)
        except BaseException:
            self.close()
            raise
        return child

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None


if __name__ == "__main__":
    channel = Channel()
    channel.serve(lambda call: pkgutil.resolve_name(call[0])(*call[1], *[channel.progress] * call[2]))
