"""Running a user's metric so that it can lose nothing but its own value."""

import copy
import ctypes
import functools
import math
import threading
from concurrent.futures import Future, wait
from typing import SupportsFloat

from experiments import plugins
from experiments.children.call import Resident
from experiments.children.control import Control
from experiments.children.process import POLL_S
from experiments.errors import Cancelled, TrialError, one_line
from experiments.metrics.metric import Metric, Output
from experiments.plugin_transfer import Packed, pack, unpack

_one_at_a_time = threading.Lock()
_residents: dict[str, tuple[plugins.Origin, Resident]] = {}


def score_apart(metric: type[Metric], output: Output, control: Control) -> float | None:
    """Raises TrialError if the metric fails or outlasts the stall timeout, or Cancelled."""
    if (origin := plugins.definitions[metric].origin) is None:
        # The lists in an output are also the trial's record, which a metric must not be able to change.
        return _in_a_thread(metric, copy.deepcopy(output), control)
    packed = pack(metric)
    return _resident(origin, packed).call(f"{__name__}:_score_packed", packed, output, control=control)


def finite(value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, SupportsFloat) or not math.isfinite(value):
        raise TrialError(f"a score must be a finite number or None, got {repr(value)[:60]}")
    return float(value)


def _resident(origin: plugins.Origin, packed: Packed) -> Resident:
    """One for each plug-in, since its metrics may share what it has loaded. An edit replaces it."""
    loaded, resident = _residents.get(origin.source, (None, None))
    if resident is None or loaded != origin:
        if resident:
            resident.close()
        resident = Resident("its process", f"{__name__}:_load", packed)
        _residents[origin.source] = origin, resident
    return resident


def _load(packed: Packed) -> None:
    unpack(packed)


def _score_packed(packed: Packed, output: Output) -> float | None:
    return _score(unpack(packed), output)


def _score(metric: type[Metric], output: Output) -> float | None:
    try:
        return finite(_instance(metric).score(output))
    except BaseException as error:
        raise TrialError(one_line(error)) from None


@functools.cache
def _instance(metric: type[Metric]) -> Metric:
    """One for the life of the process, so that a metric can load what it needs once."""
    return metric()


def _in_a_thread(metric: type[Metric], output: Output, control: Control) -> float | None:
    """For a metric of the user's own script or notebook, which may use any of that program's objects."""
    result: Future[float | None] = Future()

    def work() -> None:
        try:
            result.set_result(_score(metric, output))
        except TrialError as error:
            result.set_exception(error)

    thread = threading.Thread(target=work, name=f"metric-{metric.name}", daemon=True)
    with _one_at_a_time, plugins.printing_aside():
        thread.start()
        try:
            polls = 0
            while not wait([result], POLL_S).done:
                if control.cancelled():
                    raise Cancelled
                if (polls := polls + 1) * POLL_S > control.stall_timeout_s:
                    raise TrialError(
                        f"it hung: no progress for {control.stall_timeout_s:g} s (stall_timeout_s)"
                    )
        finally:
            if not result.done():
                # Or a busy loop would go on beside the next trial's clock.
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
                )
                thread.join(POLL_S)
    return result.result()
