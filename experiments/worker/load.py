"""What else the machine was doing during a measurement, and how much memory it took."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from time import monotonic

import psutil

DISTURBED_SHARE = 0.10
"""Of the time of the CPUs in use, taken by other processes or by the hypervisor."""

TICK_S = 0.01
"""The kernel counts CPU time in ticks, so each reading of each CPU can be off by one."""


class OutsideLoad:
    """CPU time on `cpus` that these processes did not use, from now on."""

    def __init__(self, cpus: Sequence[int], pids: Sequence[int] = ()) -> None:
        self._cpus = set(cpus)
        self._processes = [psutil.Process(pid) for pid in pids or [os.getpid()]]
        self._outside_s = self._wall_s = 0.0
        self._spans = 0
        self._since = self._read()

    def _read(self) -> tuple[float, float]:
        busy = sum(
            sum(getattr(times, name, 0) for name in ("user", "nice", "system", "irq", "softirq", "steal"))
            for cpu, times in _cpu_times()
            if cpu in self._cpus
        )
        own = 0.0
        for process in self._processes:
            with suppress(psutil.Error):
                own += sum(process.cpu_times()[:2])
        return busy - own, monotonic()

    def _close_span(self) -> None:
        outside, wall = self._read()
        self._outside_s += outside - self._since[0]
        self._wall_s += wall - self._since[1]
        self._spans += 1

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._close_span()
        yield
        self._since = self._read()

    def disturbed(self) -> bool:
        self._close_span()
        error_s = TICK_S * (len(self._cpus) + 2 * len(self._processes)) * self._spans**0.5
        return self._outside_s > max(DISTURBED_SHARE * self._wall_s * len(self._cpus), error_s)


def _cpu_times() -> Iterator[tuple[int, object]]:
    """psutil lists the online CPUs without their numbers, which have gaps when some are offline."""
    times = psutil.cpu_times(percpu=True)
    numbers: Sequence[int] = range(len(times))
    with suppress(OSError):
        numbers = [int(n) for n in re.findall(r"^cpu(\d+) ", Path("/proc/stat").read_text(), re.MULTILINE)]
    return zip(numbers, times, strict=False)


def reset_peak_memory() -> None:
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def peak_memory_mb() -> float:
    """Since the last reset. Only Linux keeps such a mark: elsewhere it is the present size."""
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text()):
            return int(found[1]) * 1024 / 1e6
    return psutil.Process().memory_info().rss / 1e6
