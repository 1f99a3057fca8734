"""Runs trials one after another in this process, as a worker does, and prints what it saw as JSON."""

import json
import os
import sys
import threading
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine import threadpool
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.engine.symbols import Symbols
from experiments.errors import InputError
from experiments.methods.selection import generate_alone
from experiments.pinning.affinity import cpus_of
from experiments.pinning.plan import Placement, make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.rope.settings import RopeSettings
from experiments.worker.placement import Pinner
from experiments.worker.rope_link import open_rope


def threads():
    return [int(name) for name in os.listdir("/proc/self/task")]


def masks():
    found = []
    for thread in threads():
        try:
            found.append(tuple(sorted(os.sched_getaffinity(thread))))
        except ProcessLookupError:
            continue
    return sorted(set(found))


def cpu_ns(thread):
    # Linux's clock id for one thread's CPU time.
    return time.clock_gettime_ns(~thread << 3 | 6)


def idle_ms():
    """The CPU time that other threads burn in the 50 ms after a graph."""
    before = time.process_time() - time.thread_time()
    time.sleep(0.05)
    return (time.process_time() - time.thread_time() - before) * 1000


class Spy(Watcher):
    """Finds the threads that work, by their CPU time, without asking the Pinner."""

    def prefilled(self):
        self.prefill_masks = list(filter(None, map(cpus_of, set(threads()) - BYSTANDERS)))
        self.before = {thread: cpu_ns(thread) for thread in threads() if thread not in BYSTANDERS}

    def busy(self):
        found = []
        for thread, ns in self.before.items():
            with suppress(OSError):  # It has ended.
                if cpu_ns(thread) > ns + 1e5:
                    found.append(sorted(os.sched_getaffinity(thread)))
        return sorted(found)


def trial(context, placement, runtime_threads, max_tokens):
    pinner.apply(context, placement, runtime_threads)
    settings = DecodingSettings(
        max_tokens=max_tokens, ignore_eos=True, samplers=[{"type": "temperature", "t": 1}]
    )
    spy = Spy()
    pinner.start()
    tokens = generate_alone(context, settings, [72, 105], 7, spy, 512).token_ids
    return {
        "planned": placement.thread_cpus,
        "tokens": tokens,
        "prefill_masks": spy.prefill_masks,
        "busy": spy.busy(),
        **asdict(pinner.observe()),
    }


job = json.loads(sys.argv[1])
if job["old_openmp"]:
    threadpool._lib.omp_pause_resource_all = lambda _: Symbols({"absent": (None,)}).absent()
pinner, topology = Pinner(), read_topology()
BYSTANDERS = set(threads()) - {threading.get_native_id()}
report = {"allowed": topology.allowed, "trials": []}
placements = [make_plan(topology, PinningSettings(**request)).placements[-1] for request in job["trials"]]
pinner.confine(placements[0])
report["confined"] = masks()
with Model(Path(job["model"])) as model:
    link = open_rope(RopeSettings(rope=job["rope"]), model)
    with Context(model, cells=512, hook=link and link.hook) as context:
        for placement in placements:
            report["trials"].append(
                trial(context, placement, link.runtime_threads if link else (), job["tokens"])
            )
        report["idle_ms"] = idle_ms()
        try:
            pinner.apply(context, Placement(((max(topology.allowed) + 1,),), "brief"))
        except InputError as error:
            report["refusal"] = str(error)
        pinner.apply(context, placements[-1])
        pinner.release()
        report["released"], report["released_idle_ms"] = masks(), idle_ms()
        context.set_threads(1)
        context.clear()
        context.prefill([1, 2])
print(json.dumps(report))
