"""The benchmarks by name. Each runs in a process of its own."""

import importlib
from collections.abc import Callable
from functools import partial
from typing import Any

from experiments.children.call import call_in_child
from experiments.children.control import Control
from experiments.errors import InputError, TrialError, suggestion
from experiments.execution import environment
from experiments.execution.host import Host
from experiments.history.bench_runs import BenchRun
from experiments.jobs.bench_job import BenchJob
from storage.database import Database

BENCHMARKS = {
    "rope": "RoPE kernels in each layout and type, and the backends inside generation.",
    "topk": "Top-k implementations, and the cost of a sampler chain against a token.",
    "structured": "The cost of json_schema, and of a grammar for the same text, against a token.",
    "beam": "Beam steps and batched searches against bare batches, and a search against Transformers.",
    "methods": "Decoding methods against bare batches, a sweep against its largest point, and Transformers.",
    "loop": "The token loop and throughput mode, with all logging on, against llama_cpp.Llama.",
    "share": "Shared studies against share: false, llama_cpp.Llama, llama-server and their floor.",
    "speculation": "Speculation against plain decoding, fixed lengths, and llama-cpp-python's lookup.",
    "judge": "Judging a study, against a bare prefill of its distinct tokens.",
    "pinning": "Two workers on one core against partitioned ones, and one worker pinned against unpinned.",
}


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
    control.listener.progress("Starting its process")
    return call_in_child(
        f"{__name__}:_run",
        name,
        quick,
        options,
        progress=control.listener.progress,
        cancelled=control.cancelled,
    )


def _run(
    name: str, quick: bool, options: dict[str, Any], tell: Callable[[str], None]
) -> list[dict[str, Any]]:
    return importlib.import_module(f"experiments.benchmarks.{name}").run(quick, tell, **options)
