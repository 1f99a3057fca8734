"""The machine and the libraries, as they are stored with every result."""

import functools
import hashlib
import platform
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

import psutil

from experiments import release

PACKAGE, SOURCE = "decoding-workbench", "workbench-source"

# Those that can change a token or a score.
LIBRARIES = (
    "llama-cpp-python", "numpy", "pyopencl", "gguf", "jinja2", "sacrebleu",
    "llguidance", "math-verify",
)  # fmt: skip


@functools.cache
def versions() -> dict[str, str]:
    ours = {"python": platform.python_version(), PACKAGE: release.VERSION, SOURCE: release.source_hash()}
    return ours | {name: metadata.version(name) for name in LIBRARIES}


@functools.cache
def machine() -> dict[str, Any]:
    """`id` tells hosts apart: latency is never pooled across two of them."""
    cpu = platform.processor() or platform.machine()
    with suppress(OSError):
        if found := re.search(r"^model name\s*:\s*(.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE):
            cpu = found[1]
    host, cpus = platform.node(), psutil.cpu_count()
    return {
        "id": f"{host}-{hashlib.sha256(f'{cpu}/{cpus}'.encode()).hexdigest()[:6]}",
        "cpu": cpu,
        "cpus": cpus,
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": platform.platform(),
    }


def describe() -> dict[str, Any]:
    return {"machine": machine(), "versions": versions()}


def changes(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """What differs between two environments, a line for each value."""
    old, new = dict(_leaves(before, "")), dict(_leaves(after, ""))
    return [
        f"{name}: differs" if name == "topology" else f"{name}: {old.get(name)} -> {new.get(name)}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]


def _leaves(data: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in data.items():
        if isinstance(value, Mapping) and name != "topology":
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
