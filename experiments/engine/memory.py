"""The memory that this process may still take."""

import ctypes
import sys
from pathlib import Path

import psutil

from experiments import cgroups

# The files of the limit and of the use, and the prefix of the statistics that count groups below too.
_DIALECTS = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def free_bytes(root: Path = Path("/")) -> int:
    """What the machine has available, within the limit of a container or batch job."""
    free = [psutil.virtual_memory().available]
    for group in cgroups.groups(root, "memory"):
        for limit_file, usage_file, prefix in _DIALECTS:
            limit, usage = ("".join(cgroups.lines(group / name)) for name in (limit_file, usage_file))
            if limit.isdecimal() and usage.isdecimal():
                statistics = dict(line.partition(" ")[::2] for line in cgroups.lines(group / "memory.stat"))
                # The use includes cached files, which the kernel gives up before it kills anyone.
                cached = sum(
                    int(statistics.get(prefix + name, 0)) for name in ("active_file", "inactive_file")
                )
                free.append(max(0, int(limit) - int(usage) + cached))
    return min(free)


def private_bytes() -> int:
    """What another process like this one would take again: all but mapped files."""
    memory = psutil.Process().memory_info()
    return memory.rss - getattr(memory, "shared", 0)


def give_back() -> None:
    """glibc keeps freed pages in the middle of its heap, which would look like a slow leak."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


def keep_freed_rows() -> None:
    """glibc would return each step's rows of logits to the kernel, and fault them in again in the next."""
    if sys.platform == "linux" and (option := getattr(ctypes.CDLL(None), "mallopt", None)):
        option(_M_MMAP_THRESHOLD, 4 << 20)
        option(_M_TRIM_THRESHOLD, 32 << 20)
