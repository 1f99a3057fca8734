"""What placement is worth on this machine, measured with real jobs."""

from collections import defaultdict
from typing import Any

from experiments.benchmarks.scratch import Scratch, scratch
from experiments.benchmarks.timing import Progress, Row, rows
from experiments.errors import InputError
from experiments.pinning.topology import read_topology

_PROMPTS = [
    "The ferry left the harbour an hour late, and",
    "Before planting tomatoes, a gardener should",
    "The oldest map in the library showed",
    "A good explanation of tides begins with",
]
_BASE = {"template": "raw", "ignore_eos": True}


def run(quick: bool, progress: Progress) -> list[Row]:
    topology = read_topology()
    if not topology.can_pin or len(topology.allowed) < 2:
        raise InputError("bench pinning needs two allowed CPUs, on a system that can pin threads")
    two = {
        "shared-core": {"pinning": "manual", "cpus": [topology.allowed[0]]},
        "none": {"pinning": "none"},
        "partition": {"pinning": "partition"},
    }
    one = {"none": {"pinning": "none"}, "compact": {"pinning": "compact"}}
    base = _BASE | {"max_tokens": 20 if quick else 32}
    with scratch() as jobs:
        progress(case := "two one-thread workers", 0)
        common = {
            "prompts": _PROMPTS,
            "base": base | {"workers": 2, "threads": 1},
            "repeats": 3 if quick else 15,
        }
        result = _case(jobs, case, common | {"configs": two}, "shared-core")
        progress(case := "one worker", 1 / 2)
        common = {"prompts": _PROMPTS[:1], "base": base, "repeats": 9 if quick else 60}
        return result + _case(jobs, case, common | {"configs": one}, "none")


def _case(jobs: Scratch, case: str, experiment: dict[str, Any], baseline: str) -> list[Row]:
    """The job interleaves its configurations itself. A sample is the time for a token, from all workers."""
    by_round: dict[str, dict[int, float]] = defaultdict(dict)
    for trial in jobs.run(experiment | {"seeds": [1]}):
        total = trial["round_tokens_per_s"]
        by_round[trial["config"]][trial["repeat"]] = 1e6 / total if total else trial["ms_per_token"] * 1e3
    found = rows(case, {name: list(times.values()) for name, times in by_round.items()}, baseline)
    return [row | {"tokens_per_s": 1e6 / row["median_us"]} for row in found]
