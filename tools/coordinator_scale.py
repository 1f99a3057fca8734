"""What a cluster's coordinator spends on each trial, with 10,000 and 100,000 planned.

Run it from a clone with `python -m tools.coordinator_scale`. A real scheduler and worker run on loopback,
with the tests' tiny model and 128 tokens a trial. The worker is the bottleneck, so the coordinator's rate is
taken from its own CPU time. The scheduler is a process apart, and is reported apart.
"""

import importlib
import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from time import perf_counter, process_time

import psutil

from experiments.benchmarks.timing import median_interval
from experiments.children.control import Listener
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.worker import load
from workbench.api import open_executor

CONFIGURATIONS, SEEDS = 20, 5
MEASURED_PARCELS = 15


class _Meter(Listener):
    """CPU seconds for each trial, parcel by parcel. It cancels the job once it has enough."""

    def __init__(self, job: Job, scheduler: psutil.Process) -> None:
        self.marks: list[tuple[int, float, float]] = []
        self._job, self._scheduler = job, scheduler

    def stored(self, done: int, total: int, seconds_left: int | None) -> None:
        self.marks.append((done, process_time(), sum(self._scheduler.cpu_times()[:2])))
        if len(self.marks) > MEASURED_PARCELS + 1:
            store.cancel(self._job.db, self._job.id)


def coordinate(planned: int, address: str, model: str, scheduler_pid: int) -> dict[str, object]:
    experiment = {
        "prompts": [f"Prompt {number}" for number in range(planned // CONFIGURATIONS // SEEDS)],
        "seeds": list(range(SEEDS)),
        "base": {"model": model, "threads": 1, "ignore_eos": True, "samplers": [{"type": "top_k"}]},
        "sweep": {"samplers.top_k.k": list(range(1, CONFIGURATIONS + 1))},
    }
    started = perf_counter()
    job = Job.submit(store.database(), files.load(experiment))
    planning_s = perf_counter() - started
    meter = _Meter(job, psutil.Process(scheduler_pid))
    job.run(open_executor(address), meter)
    marks = meter.marks[1:]
    rates = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in pairwise(marks)]
    return {
        "planned": planned,
        "planning_s": round(planning_s, 2),
        "trials_per_s (median, low, high)": [round(rate) for rate in median_interval(rates)],
        "scheduler_ms_per_trial": round((marks[-1][2] - marks[0][2]) / (marks[-1][0] - marks[0][0]) * 1e3, 2),
        "peak_mb": round(load.peak_memory_mb()),
    }


def main() -> None:
    if len(sys.argv) > 1:
        print(json.dumps(coordinate(int(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]))))
        return
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        model = importlib.import_module("tests.tiny_model").write_tiny_model(folder / "tiny.gguf")
        port = importlib.import_module("tests.server").free_port()
        address = f"tcp://127.0.0.1:{port}"

        def dask(*arguments: str) -> int:
            local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
            command = [sys.executable, "-m", "dask", *arguments, *local]
            environment = os.environ | {"WORKBENCH_HOME": str(folder / "worker")}
            process = stack.enter_context(
                subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process.pid

        scheduler = dask("scheduler", "--port", str(port))
        dask("worker", address, "--no-nanny", "--nthreads", "1")
        for planned in (10_000, 100_000):
            # A process for each size, so that each has its own peak memory.
            arguments = [str(value) for value in (planned, address, model, scheduler)]
            environment = os.environ | {"WORKBENCH_HOME": str(folder / str(planned))}
            subprocess.run([sys.executable, "-m", __spec__.name, *arguments], env=environment, check=True)


if __name__ == "__main__":
    main()
