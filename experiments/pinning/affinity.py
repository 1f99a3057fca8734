"""Setting and reading back where this process's threads run. Only Linux allows either."""

import contextlib
import os
import re
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from experiments.errors import InputError
from experiments.pinning.cpu_lists import format_cpus

_TASKS = Path("/proc/self/task")


class Counters(NamedTuple):
    context_switches: int | None
    migrations: int | None


def cpus_of(thread: int) -> list[int] | None:
    """The CPUs that the kernel lets this thread run on (0: the calling one). None if it does not say."""
    if hasattr(os, "sched_getaffinity"):
        with contextlib.suppress(ProcessLookupError):
            return sorted(os.sched_getaffinity(thread))
    return None


def place(own: Mapping[int, Collection[int]], others: Collection[int]) -> None:
    """Give each thread in `own` its CPUs, and every other thread of the process `others`."""
    everyone = {int(task.name): others for task in _TASKS.glob("[0-9]*")}
    for thread, cpus in {**everyone, **own}.items():
        try:
            if os.sched_getaffinity(thread) != set(cpus):
                os.sched_setaffinity(thread, cpus)
            # The kernel drops, without an error, CPUs that have left the cpuset or gone offline.
            granted = os.sched_getaffinity(thread)
        except ProcessLookupError:
            continue
        except OSError as error:
            raise InputError(f"cannot move a thread to CPU {format_cpus(cpus)}: {error.strerror}") from None
        if granted != set(cpus):
            raise InputError(f"asked for CPU {format_cpus(cpus)}, and the kernel gave {format_cpus(granted)}")


def read_counters(threads: Iterable[int]) -> Counters:
    """Totals over these threads since each began. A total is None if any part of it is not reported."""
    tasks = [_TASKS / str(thread) for thread in threads]
    return Counters(
        _total([task / "status" for task in tasks], r"^(?:non)?voluntary_ctxt_switches:\s*(\d+)"),
        _total([task / "sched" for task in tasks], r"^se\.nr_migrations\s*:\s*(\d+)"),
    )


def _total(paths: Iterable[Path], pattern: str) -> int | None:
    try:
        counts = [re.findall(pattern, path.read_text(errors="replace"), re.MULTILINE) for path in paths]
    except OSError:
        return None
    return sum(int(count) for found in counts for count in found) if all(counts) else None
