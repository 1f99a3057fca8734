"""Picks a vector width, a way to store and a work-group size by racing them, and caches the choice."""

import contextlib
import functools
import hashlib
import json
import statistics
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from time import perf_counter_ns

import numpy as np
import pyopencl as cl

from experiments import paths
from experiments.rope.launch import Choice, Launch, Operands, build_options, grid
from experiments.rope.rotation import Rotation, legal_widths
from experiments.rope.source import Source
from storage.files import replacing

# Work-items in a group. The first is the usual size, at which widths are raced.
_GROUP_ITEMS = (256, 64, 1024)
_ROUNDS = 5
# An output smaller than this stays in a core's cache, where its reader wants it.
_STREAM_FROM_BYTES = 1 << 20


def fit_group(sizes: Sequence[int], items: int, most: Sequence[int]) -> tuple[int, int, int]:
    """The work-group of at most `items` that divides a grid, filled from its fastest axis."""
    group = []
    for size, limit in zip(sizes, most, strict=False):
        group.append(next(n for n in range(min(size, items, limit), 0, -1) if size % n == 0))
        items //= group[-1]
    return group[0], group[1], group[2]


def steady_us(call: Callable[[], object]) -> float:
    """The wall time of a call that is being repeated. A shared cache takes several passes to fill."""

    def repeat(most_calls: int, most_us: float) -> list[float]:
        times_us: list[float] = []
        while len(times_us) < most_calls and sum(times_us) < most_us:
            started_ns = perf_counter_ns()
            call()
            times_us.append((perf_counter_ns() - started_ns) / 1e3)
        return times_us

    repeat(12, 10_000)
    return statistics.median(repeat(5, 5_000))


def base_launch(operands: Operands, source: Source, expected: np.ndarray) -> Launch:
    """The scalar baseline, checked against `expected`: width 1, in work-groups of the usual size."""
    return Launch(operands, source, _choices(operands, source, 1, False)[0], expected)


def tuned_launch(operands: Operands, source: Source, expected: np.ndarray, *, quick: bool = False) -> Launch:
    """The fastest launch of `source`. Every candidate is checked against `expected` before it is timed.

    With `quick` and no cached choice, only the way to store is raced, and the winner is not cached.
    """
    rotation = operands.rotation
    # A kernel that never reads WIDTH expects one work-item for each pair.
    widths = legal_widths(rotation.form)[:3] if source.reads("WIDTH") else (1,)
    streams = (False, True) if source.reads("STREAM") and _can_stream(rotation, widths[0]) else (False,)
    choices = functools.partial(_choices, operands, source)
    launch = functools.cache(lambda choice: Launch(operands, source, choice, expected))

    def fastest(candidates: Iterable[Choice]) -> Choice:
        launches = [launch(choice) for choice in candidates]
        if len(launches) == 1:
            return launches[0].choice
        times_us = [[steady_us(each.run) for each in launches] for _ in range(_ROUNDS)]
        return launches[int(np.median(times_us, axis=0).argmin())].choice

    file = _cache_file(operands, source)
    best = _read(file)
    if not (
        best and best.width in widths and best.stream in streams and best in choices(best.width, best.stream)
    ):
        # One axis at a time, because every candidate costs a build.
        best = fastest(choices(widths[0], stream)[0] for stream in streams)
        if not quick:
            best = fastest([choices(width, best.stream)[0] for width in widths])
            best = fastest(choices(best.width, best.stream))
            _write(file, best)
    return launch(best)


def _can_stream(rotation: Rotation, width: int) -> bool:
    y = rotation.y
    aligned = not any(offset % (width * y.itemsize) for offset in (y.ctypes.data, *y.strides[:3]))
    return aligned and y.nbytes >= _STREAM_FROM_BYTES


def _choices(operands: Operands, source: Source, width: int, stream: bool) -> list[Choice]:
    runtime, rotation = operands.runtime, operands.rotation
    kernel = runtime.kernel(source, "rope", build_options(rotation.form, width, stream))
    most_items = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, runtime.handle)
    sizes, most = grid(rotation, width), runtime.handle.max_work_item_sizes
    groups = dict.fromkeys(fit_group(sizes, min(items, most_items), most) for items in _GROUP_ITEMS)
    return [Choice(width, group, stream) for group in groups]


def _cache_file(operands: Operands, source: Source) -> Path:
    rotation = operands.rotation
    shape = rotation.x.shape, rotation.x.strides, rotation.y.strides
    key = json.dumps([operands.runtime.device, source.sha256, rotation.form, shape])
    return paths.cache() / "rope-tuning" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def _read(file: Path) -> Choice | None:
    try:
        width, (lanes, inner, planes), stream = json.loads(file.read_text())
        return Choice(int(width), (int(lanes), int(inner), int(planes)), bool(stream))
    except (OSError, ValueError, TypeError, OverflowError):
        return None


def _write(file: Path, choice: Choice) -> None:
    # A cache that cannot be written costs only the time to tune again.
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        with replacing(file) as draft:
            draft.write_text(json.dumps(choice))
