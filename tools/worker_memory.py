"""Print a worker's private memory over many trials and model switches. It should stay flat.

Usage: python tools/worker_memory.py [--trials N] [--switches N] MODEL OTHER_MODEL
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

import psutil

from experiments.children.control import Listener
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files

CONFIGS: dict[str, Any] = {
    "greedy": {},
    "sampled": {"samplers": [{"type": "penalties"}, {"type": "top_k", "k": 40}, {"type": "top_p", "p": 0.9}]},
    "dry": {"samplers": [{"type": "dry"}, {"type": "greedy"}]},
    "beams": {"beam_width": 3},
    "hooked": {"rope": "numpy"},
}


def readings(models: Sequence[str], trials: int, switches: int) -> Iterator[tuple[int, str, float]]:
    """Trials so far, the model, and the worker's megabytes, after each of `switches` + 1 jobs."""
    own, done = psutil.Process(), 0
    earlier = set(own.children())
    per_job = -(-trials // (switches + 1) // len(CONFIGS))
    workers: set[psutil.Process] = set()
    with closing(Host()) as host:
        for number in range(switches + 1):
            model = models[number % len(models)]
            experiment = {
                "prompts": [f"Story {number}.{index}:" for index in range(per_job)],
                "seeds": [number],
                "base": {"model": model, "max_tokens": 8, "threads": 1},
                "configs": CONFIGS,
            }
            record = Job.submit(store.database(), files.load(experiment)).run(host, Listener())
            workers |= set(own.children()) - earlier
            if record.status != "finished" or len(workers) != 1:
                raise RuntimeError(f"the job failed, or its worker was replaced: {record.error}")
            done += record.ok
            memory = next(iter(workers)).memory_info()
            yield done, model, (memory.rss - getattr(memory, "shared", 0)) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs=2, metavar="MODEL")
    parser.add_argument("--trials", type=int, default=2000)
    parser.add_argument("--switches", type=int, default=20)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home:
        os.environ["WORKBENCH_HOME"] = home
        print("switches  trials  private MB  model")
        found = readings(arguments.models, arguments.trials, arguments.switches)
        for switches, (trials, model, megabytes) in enumerate(found):
            print(f"{switches:8}  {trials:6}  {megabytes:10.1f}  {model}", flush=True)


if __name__ == "__main__":
    main()
