"""The kernel lab's races. Importing this module loads OpenCL."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

from experiments.benchmarks.rope_onnx import onnx_rope
from experiments.benchmarks.timing import Progress, Row, race, rows
from experiments.errors import InputError
from experiments.rope.device_copy import device_copies
from experiments.rope.launch import Operands
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.reference import reference
from experiments.rope.rotation import DataType
from experiments.rope.runtime import Runtime, open_runtime
from experiments.rope.settings import RopeSettings
from experiments.rope.source import Source, read_source
from experiments.rope.tuning import tuned_launch

Case = tuple[str, DataType, Shape]
_CALLS = 3


def race_kernels(cases: Sequence[Case], settings: RopeSettings, rounds: int, progress: Progress) -> list[Row]:
    runtime = open_runtime(settings.rope_device)
    shared = runtime.shares_memory and settings.rope_transfer == "auto"
    user = read_source(settings.rope_kernel) if settings.rope_kernel else None
    return [row for case in cases for row in _race_case(case, runtime, shared, user, rounds, progress)]


def _race_case(
    case: Case, runtime: Runtime, shared: bool, user: Source | None, rounds: int, progress: Progress
) -> list[Row]:
    layout, dtype, shape = case
    name = f"{layout} {dtype} {shape}"
    progress(name)
    rotation = LAYOUTS[layout].rotation(dtype, shape)
    expected, operands, ours = reference(rotation), Operands(runtime, rotation, shared), read_source()
    contenders: dict[str, Callable[[], float]] = {}
    details: dict[str, dict[str, Any]] = {}

    for impl, source in (("scalar", ours), ("vector", ours), ("user", user)):
        if source:
            launch = tuned_launch(operands, source, expected, scalar=impl == "scalar")
            contenders[impl] = _timed(launch.run)
            details[impl] = {
                "error": launch.check(expected),
                "width": launch.choice.width,
                "work_group": "x".join(map(str, launch.choice.group)),
                "kernel_sha256": source.sha256,
            }

    copies = {way: _timed(copy) for way, copy in device_copies(runtime, rotation.y.nbytes, shared).items()}
    heats = race(copies, 5)
    way = min(heats, key=lambda way: statistics.median(heats[way]))
    contenders["copy"], details["copy"] = copies[way], {"method": way}

    if LAYOUTS[layout].plain:
        try:
            peer, error = onnx_rope(
                rotation, runtime.device.compute_units if runtime.device.kind == "CPU" else 0
            )
            contenders["onnxruntime"] = _then_idle(_timed(peer))
            details["onnxruntime"] = {"error": error, "device": "CPU (onnxruntime)"}
        except ImportError:
            pass
        except InputError as error:
            progress(f"Left out: {error}")

    samples = race(contenders, rounds)
    result = rows(
        name, samples, "scalar", layout=layout, dtype=dtype, shape=str(shape), device=runtime.device.label
    )
    for row in result:
        row["saved_percent"] = 100 * (1 - row["ratio"])
        # Each byte is read once and written once. The tables are not counted.
        row["gb_per_s"] = 2 * rotation.y.nbytes / row["median_us"] / 1e3
        for peer_name in ("copy", "onnxruntime"):
            if peer_name in samples:
                pairs = zip(samples[row["impl"]], samples[peer_name], strict=True)
                row[f"times_{peer_name}"] = statistics.median(mine / theirs for mine, theirs in pairs)
        row |= details[row["impl"]]
    return result


def _timed(call: Callable[[], object]) -> Callable[[], float]:
    """Wall time from launch to completion. The first call refills the caches that the last contender took."""

    def contender() -> float:
        times_ns = []
        for _ in range(1 + _CALLS):
            started_ns = time.perf_counter_ns()
            call()
            times_ns.append(time.perf_counter_ns() - started_ns)
        return statistics.median(times_ns[1:]) / 1e3

    return contender


def _then_idle(contender: Callable[[], float]) -> Callable[[], float]:
    """onnxruntime's threads spin after a call. They may, but not into the next contender's turn."""

    def contender_then_idle() -> float:
        microseconds = contender()
        for _ in range(100):
            busy_s = time.process_time()
            time.sleep(0.005)
            if time.process_time() - busy_s < 0.001:
                break
        return microseconds

    return contender_then_idle
