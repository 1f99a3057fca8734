"""Ends a method's own code when it runs too long, so that the other trials of its worker go on."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from experiments.decoding.records import Watcher
from experiments.decoding.tasks import Fatal

TICK_S = 0.25


class Watchdog:
    """It counts ticks and reads no clock, so time in which the process was suspended does not count."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._ticks: int | None = None

    def __enter__(self) -> None:
        """Around each stretch of a method's code."""
        self._ticks = 0

    def __exit__(self, *_: object) -> None:
        self._ticks = None

    @contextmanager
    def armed(self) -> Iterator[None]:
        """Where there are no signals, the worker's owner still ends a worker that has gone silent."""
        if not hasattr(signal, "setitimer") or threading.current_thread() is not threading.main_thread():
            yield
            return
        handler = signal.signal(signal.SIGALRM, self._tick)
        timer = signal.setitimer(signal.ITIMER_REAL, TICK_S, TICK_S)
        try:
            yield
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            signal.signal(signal.SIGALRM, handler)

    def _tick(self, *_: object) -> None:
        if self._ticks is None:
            return
        self._ticks += 1
        if self._ticks * TICK_S > (patience_s := self._watcher.patience_s):
            raise Fatal(f"it hung: it asked for no forward pass in {patience_s:g} s (stall_timeout_s)")
        self._watcher.alive()
