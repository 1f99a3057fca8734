"""The kernel lab's races. Importing this module loads OpenCL."""

import importlib.util
import itertools
import os
import statistics
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from experiments.benchmarks.rope_onnx import onnx_rope
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.errors import InputError
from experiments.pinning.plan import Placement
from experiments.rope.device_copy import device_copies
from experiments.rope.launch import Operands
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.reference import reference
from experiments.rope.rotation import DataType, Rotation
from experiments.rope.runtime import Runtime, open_runtime, thread_ids
from experiments.rope.settings import RopeSettings
from experiments.rope.source import Source, read_source
from experiments.rope.tuning import base_launch, steady_us, tuned_launch

Case = tuple[str, DataType, Shape]


class Entry(NamedTuple):
    contender: Callable[[], float]
    details: Row


def race_kernels(
    cases: Sequence[Case], settings: RopeSettings, placement: Placement, quick: bool, progress: Progress
) -> list[Row]:
    """This pins the process's threads for good, so it runs in a process of its own."""
    runtime = open_runtime(settings.rope_device)
    if runtime.device.kind == "CPU" and len(runtime.threads) == placement.threads:
        # Left alone, the scheduler often wakes them all on one core, and a kernel takes twice as long.
        _pin(runtime.threads, placement.thread_cpus)
    user = read_source(settings.rope_kernel) if settings.rope_kernel else None
    result = []
    for done, (layout, dtype, shape) in enumerate(cases):
        name = f"{layout} {dtype} {shape}"
        progress(name, done / len(cases))
        rotation = LAYOUTS[layout].rotation(dtype, shape)
        entries = _kernels(runtime, rotation, user, quick) | {"copy": _copy(runtime, rotation.y.nbytes)}
        if LAYOUTS[layout].plain:
            entries |= _peer(rotation, placement, progress)
        samples = race({impl: entry.contender for impl, entry in entries.items()}, 9 if quick else 41)
        labels = {"layout": layout, "dtype": dtype, "shape": str(shape), "device": runtime.device.label}
        for row in rows(name, samples, "scalar", **labels):
            result.append(row | _figures(row, samples, rotation.y.nbytes) | entries[row["impl"]].details)
    return result


def _kernels(runtime: Runtime, rotation: Rotation, user: Source | None, quick: bool) -> dict[str, Entry]:
    expected, operands = reference(rotation), Operands(runtime, rotation, runtime.shares_memory)
    tuned = partial(tuned_launch, quick=quick)
    entries = {}
    for impl, source in (("scalar", read_source()), ("vector", read_source()), ("user", user)):
        if source:
            launch = (base_launch if impl == "scalar" else tuned)(operands, source, expected)
            details = {
                "error": launch.error,
                "width": launch.choice.width,
                "work_group": "x".join(map(str, launch.choice.group)),
                "stream": launch.choice.stream,
                "kernel_sha256": source.sha256,
            }
            entries[impl] = Entry(partial(steady_us, launch.run), details)
    return entries


def _copy(runtime: Runtime, size_bytes: int) -> Entry:
    ways = {way: partial(steady_us, copy) for way, copy in device_copies(runtime, size_bytes).items()}
    heats = race(ways, 4)
    fastest = min(heats, key=lambda way: statistics.median(heats[way]))
    return Entry(ways[fastest], {"method": fastest})


def _peer(rotation: Rotation, placement: Placement, progress: Progress) -> dict[str, Entry]:
    if not importlib.util.find_spec("onnxruntime"):
        return {}
    importlib.import_module("onnxruntime")
    others = thread_ids()
    try:
        call, error = onnx_rope(rotation, placement.threads)
    except InputError as problem:
        progress(f"onnxruntime is left out: {problem}")
        return {}
    # It gets the same cores as the kernels. Its first thread is the caller.
    _pin([threading.get_native_id(), *sorted(thread_ids() - others)], placement.thread_cpus)
    return {
        "onnxruntime": Entry(
            partial(_steady_then_idle_us, call), {"error": error, "device": "CPU (onnxruntime)"}
        )
    }


def _pin(threads: Sequence[int], cpus: Sequence[Sequence[int]]) -> None:
    if hasattr(os, "sched_setaffinity"):
        for thread, own in zip(threads, itertools.cycle(cpus)):
            os.sched_setaffinity(thread, own)


def _figures(row: Row, samples: Mapping[str, Sequence[float]], size_bytes: int) -> Row:
    # Each byte is read once and written once. The tables are not counted.
    figures = {"saved_percent": 100 * (1 - row["ratio"]), "gb_per_s": 2 * size_bytes / row["median_us"] / 1e3}
    for yardstick in ("copy", "onnxruntime"):
        if yardstick in samples:
            pairs = zip(samples[row["impl"]], samples[yardstick], strict=True)
            figures[f"times_{yardstick}"] = statistics.median(own / other for own, other in pairs)
    return figures


def _steady_then_idle_us(call: Callable[[], object]) -> float:
    """onnxruntime's threads spin after a call. They may, but not into the next contender's turn."""
    microseconds = steady_us(call)
    for _ in range(100):
        busy_s = time.process_time()
        time.sleep(0.005)
        if time.process_time() - busy_s < 0.001:
            break
    return microseconds
