"""What RoPE backends in generation share, and the NumPy one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from time import perf_counter_ns
from typing import NamedTuple

import numpy as np

from experiments.rope.angles import Angles, Table
from experiments.rope.rotation import Form, Rotation


class Binding(NamedTuple):
    moved: Callable[[], None]
    """Called when the positions have changed, which is once a step and not once a layer."""
    run: Callable[[], int]
    """Returns the kernel's nanoseconds."""


class Backend(ABC):
    def __init__(self) -> None:
        self._tables: dict[Angles, Table] = {}

    @abstractmethod
    def bind(self, angles: Angles, rotation: Rotation) -> Binding: ...

    def prepare(
        self, angles: Angles, start: int, x: np.ndarray, y: np.ndarray, positions: np.ndarray
    ) -> Callable[[], int]:
        """A call that rotates whatever `x`, [batch, tokens, heads, head], and `positions` then hold."""
        if angles not in self._tables:
            self._tables[angles] = Table(angles)
        table = self._tables[angles]
        form = Form(
            "f16" if x.dtype == np.float16 else "f32", x.shape[-1], angles.rotary, angles.adjacent, start
        )
        rows = np.broadcast_to(positions[:, None], x.shape[:3])

        def bind() -> tuple[int, Binding]:
            table.cover(positions)
            return len(table.cosines), self.bind(
                angles, Rotation(form, x, y, table.cosines, table.sines, rows)
            )

        bound_rows, (moved, run) = bind()
        seen = b""

        def rotate() -> int:
            nonlocal bound_rows, moved, run, seen
            if (now := positions.tobytes()) != seen:
                table.cover(positions)
                if len(table.cosines) != bound_rows:
                    bound_rows, (moved, run) = bind()
                moved()
                seen = now
            return run()

        return rotate


class NumpyBackend(Backend):
    def bind(self, angles: Angles, rotation: Rotation) -> Binding:
        form = rotation.form
        a, b = form.members()
        x, y = rotation.x[..., form.rotated], rotation.y[..., form.rotated]
        x_a, x_b, y_a, y_b = x[..., a], x[..., b], y[..., a], y[..., b]
        positions = rotation.rows[0, :, :1]
        c, s = np.empty((2, len(positions), 1, form.rotary // 2), np.float32)
        others = slice(form.start), slice(form.start + form.rotary, None)
        passing = [
            (rotation.y[..., dims], rotation.x[..., dims]) for dims in others if rotation.x[..., dims].size
        ]

        def moved() -> None:
            c[...], s[...] = rotation.cosines[positions, a], rotation.sines[positions, a]

        def run() -> int:
            started_ns = perf_counter_ns()
            y_a[...], y_b[...] = c * x_a - s * x_b, c * x_b + s * x_a
            for target, source in passing:
                target[...] = source
            return perf_counter_ns() - started_ns

        return Binding(moved, run)
