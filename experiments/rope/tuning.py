"""Picks a vector width and a work-group size by racing them, once for each device, kernel and shape."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pyopencl as cl

from experiments import paths
from experiments.rope.launch import Choice, Launch, Operands, build_options, grid
from experiments.rope.rotation import legal_widths
from experiments.rope.source import Source

# Work-items in a group. Widths are raced at the first.
_GROUP_ITEMS = (256, 64, 1024)
_ROUNDS = 7


def fit_group(sizes: Sequence[int], items: int, most: Sequence[int]) -> tuple[int, int, int]:
    """The work-group of at most `items` that divides a grid, filled from its fastest axis."""
    group = []
    for size, limit in zip(sizes, most, strict=False):
        group.append(next(n for n in range(min(size, items, limit), 0, -1) if size % n == 0))
        items //= group[-1]
    return group[0], group[1], group[2]


def tuned_launch(operands: Operands, source: Source, expected: np.ndarray, *, scalar: bool = False) -> Launch:
    """The fastest launch of `source`, which has been checked against `expected`. `scalar` keeps to width 1."""
    form = operands.rotation.form
    widths = (
        (1,) if scalar or not source.has_widths else tuple(w for w in legal_widths(form) if w > 1)[:3] or (1,)
    )
    file = _cache_file(operands, source, widths)
    if (known := _read(file)) and known.width in widths and known in _choices(operands, source, known.width):
        return _fastest(operands, source, expected, [known])

    best = _fastest(operands, source, expected, [_choices(operands, source, width)[0] for width in widths])
    best = _fastest(operands, source, expected, _choices(operands, source, best.choice.width))
    # A cache that cannot be written costs only the time to tune again.
    with contextlib.suppress(OSError):
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_suffix(f".{os.getpid()}")
        draft.write_text(json.dumps(best.choice))
        draft.replace(file)
    return best


def _choices(operands: Operands, source: Source, width: int) -> list[Choice]:
    runtime, rotation = operands.runtime, operands.rotation
    kernel = runtime.kernel(source, "rope", build_options(rotation.form, width))
    most_items = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, runtime.handle)
    sizes, most = grid(rotation, width), runtime.handle.max_work_item_sizes
    groups = (fit_group(sizes, min(items, most_items), most) for items in _GROUP_ITEMS)
    return [Choice(width, group) for group in dict.fromkeys(groups)]


def _fastest(operands: Operands, source: Source, expected: np.ndarray, choices: Iterable[Choice]) -> Launch:
    launches = [Launch(operands, source, choice) for choice in choices]
    for launch in launches:
        launch.check(expected)
    if len(launches) == 1:
        return launches[0]
    times_ns = [[launch.run() for launch in launches] for _ in range(_ROUNDS)]
    return launches[int(np.median(times_ns, axis=0).argmin())]


def _cache_file(operands: Operands, source: Source, widths: Sequence[int]) -> Path:
    rotation = operands.rotation
    shape = rotation.x.shape, rotation.x.strides, rotation.y.strides
    key = json.dumps([operands.runtime.device, source.sha256, rotation.form, shape, widths])
    return paths.cache() / "rope-tuning" / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.json"


def _read(file: Path) -> Choice | None:
    try:
        width, (lanes, inner, planes) = json.loads(file.read_text())
        return Choice(int(width), (int(lanes), int(inner), int(planes)))
    except (OSError, ValueError, TypeError):
        return None
