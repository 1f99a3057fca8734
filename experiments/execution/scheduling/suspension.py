"""Timing a thing again if the process was suspended meanwhile, as by Ctrl-Z or a closed laptop."""

from collections.abc import Callable
from dataclasses import replace
from time import process_time, time
from typing import TypeVar

from experiments.children.control import Control
from experiments.errors import Cancelled, TrialError
from experiments.execution.scheduling.hold import current_hold

T = TypeVar("T")

GAP_S = 1.0
"""A job looks for a cancel four times a second. After this long without a look or work, it was suspended."""

ATTEMPTS = 5


class _Watch:
    """It looks for gaps in time, since only the main thread could catch the signal that ends a stop."""

    def __init__(self, control: Control) -> None:
        self._idle_s, self._saw_gap = time() - process_time(), False
        self.control = replace(control, cancelled=lambda: self.saw_gap() or control.cancelled())

    def saw_gap(self) -> bool:
        before_s, self._idle_s = self._idle_s, time() - process_time()
        self._saw_gap |= self._idle_s - before_s > GAP_S
        return self._saw_gap


def uninterrupted(
    measure: Callable[[Control], T], control: Control, warm_up: Callable[[], None] = lambda: None
) -> T:
    """The result of a call of `measure` during which this job ran all the time, and had the machine alone."""
    hold = current_hold()
    for attempt in range(ATTEMPTS):
        if attempt or (hold and hold.is_overtaken()):
            if hold:
                hold.rejoin()
            warm_up()
        watch = _Watch(control)
        try:
            result = measure(watch.control)
            if not (watch.saw_gap() or (hold and hold.is_overtaken())):
                return result
        except Cancelled:
            if control.cancelled() or not watch.saw_gap():
                raise
        control.listener.warning("this job was suspended during a measurement, so it measures that again")
    raise TrialError(f"the job was suspended during each of {ATTEMPTS} attempts to time this")
