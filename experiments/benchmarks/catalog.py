"""The benchmarks by name. Each runs in a process of its own."""

import importlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import psutil

from experiments.decoding.records import Cancelled
from experiments.errors import EXPECTED, InputError, TrialError, suggestion
from experiments.execution import environment
from experiments.execution.host import Host
from experiments.execution.listener import Control
from experiments.history.bench_runs import BenchRun
from experiments.jobs.bench_job import BenchJob
from experiments.rope.child import call_in_child
from storage.database import Database

BENCHMARKS = {
    "rope": "RoPE kernels in each layout and type, and the backends inside generation.",
    "topk": "Top-k implementations, and the cost of a sampler chain against a token.",
    "beam": "A beam step against a bare batched decode, and a whole search against Transformers.",
    "loop": "The token loop and throughput mode, with all logging on, against llama_cpp.Llama.",
    "pinning": "Two workers on one core against partitioned ones, and one worker pinned against unpinned.",
}

_CANCEL_POLL_S = 0.5


def submit_benchmark(db: Database, name: str, quick: bool, **options: Any) -> BenchJob:
    """Store it as queued. `options` are those of the benchmark's `run`."""
    if name not in BENCHMARKS:
        raise InputError(f"unknown benchmark {name!r}: {suggestion(name, BENCHMARKS)}")
    given = {option: value for option, value in options.items() if value}
    planned = BenchRun(name, [], environment.describe(), quick, given)
    return BenchJob(db, planned, partial(_race, name, quick, options))


def run_benchmark(db: Database, name: str, quick: bool, control: Control, **options: Any) -> int:
    """Run one now, and store its rows. Returns the id of the stored experiment."""
    job = submit_benchmark(db, name, quick, **options)
    if job.run(Host(), control.listener).status == "cancelled":
        raise TrialError(f"benchmark {job.id} was cancelled")
    return job.id


def _race(name: str, quick: bool, options: dict[str, Any], control: Control) -> list[dict[str, Any]]:
    ended = threading.Event()
    control.listener.progress("Starting its process")

    def hear(news: int | str) -> None:
        if isinstance(news, int):
            threading.Thread(target=_end_if_cancelled, args=(news, control, ended), daemon=True).start()
        else:
            control.listener.progress(news)

    try:
        return call_in_child(f"{__name__}:_run", name, quick, options, progress=hear)
    except TrialError:
        if control.cancelled():
            raise Cancelled from None
        raise
    finally:
        ended.set()


def _end_if_cancelled(pid: int, control: Control, ended: threading.Event) -> None:
    """A race cannot be asked to stop, so its process is killed, with those that it started."""
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(pid)
        while not ended.wait(_CANCEL_POLL_S):
            with suppress(*EXPECTED):
                if control.cancelled():
                    for process in (child, *child.children(recursive=True)):
                        with suppress(psutil.NoSuchProcess):
                            process.kill()
                    return


def _run(
    name: str, quick: bool, options: dict[str, Any], tell: Callable[[int | str], None]
) -> list[dict[str, Any]]:
    tell(os.getpid())
    return importlib.import_module(f"experiments.benchmarks.{name}").run(quick, tell, **options)
