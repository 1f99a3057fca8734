"""The benchmarks by name."""

import importlib
from functools import partial
from typing import Any

from experiments.errors import InputError, suggestion
from experiments.rope.child import call_in_child
from experiments.running import bench_runs
from experiments.running.listener import Control
from storage.database import Database

BENCHMARKS = ("topk", "rope", "beam", "loop", "pinning")


def run_benchmark(db: Database, name: str, quick: bool, control: Control, **options: Any) -> int:
    """Run one in a process of its own, and store its rows. Returns the id of the stored experiment."""
    if name not in BENCHMARKS:
        raise InputError(f"unknown benchmark {name!r}: {suggestion(name, BENCHMARKS)}")
    run = partial(call_in_child, f"{__name__}:_run", name, quick, options, progress=control.listener.progress)
    return bench_runs.run_and_store(db, name, run, control)


def _run(name: str, quick: bool, options: dict[str, Any], progress: Any) -> list[dict[str, Any]]:
    return importlib.import_module(f"experiments.benchmarks.{name}").run(quick, progress, **options)
