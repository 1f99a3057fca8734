"""A kernel bound to the arrays of one rotation."""

import struct
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from experiments.errors import InputError
from experiments.rope.reference import check_output
from experiments.rope.rotation import Form, Rotation
from experiments.rope.runtime import Mirror, Runtime
from experiments.rope.source import Source

_ARGUMENTS = "x, y, cosines, sines, rows, x_steps, y_steps, row_steps, middles"
_START, _END = cl.profiling_info.START, cl.profiling_info.END


class Choice(NamedTuple):
    width: int
    group: tuple[int, int, int]
    """The work-group size."""
    stream: bool = False
    """Write past the cache. Only for an output whose heads are all aligned to a vector."""


def grid(rotation: Rotation, width: int) -> tuple[int, int, int]:
    outer, middle, inner, _ = rotation.x.shape
    return rotation.form.rotary // 2 // width, inner, outer * middle


def build_options(form: Form, width: int, stream: bool) -> str:
    half = form.dtype == "f16"
    macros = {
        "WIDTH": width,
        "STREAM": int(stream),
        "HALF": int(half),
        "DATA": "half" if half else "float",
        "ADJACENT": int(form.adjacent),
        "PACKED": int(form.packed),
        "HEAD": form.head,
        "ROTARY": form.rotary,
        "START": form.start,
    }
    return " ".join(f"-D{name}={value}" for name, value in macros.items())


def upload_tables(runtime: Runtime, cosines: np.ndarray, sines: np.ndarray) -> tuple[Any, Any]:
    flags = cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR
    return cl.Buffer(runtime.context, flags, hostbuf=cosines), cl.Buffer(
        runtime.context, flags, hostbuf=sines
    )


class Operands:
    """A rotation's arrays on a device. `tables` are ones that are already there."""

    def __init__(
        self, runtime: Runtime, rotation: Rotation, shared: bool, tables: tuple[Any, Any] | None = None
    ) -> None:
        rotation.check_rows()
        self.runtime, self.rotation = runtime, rotation
        self.x = Mirror(runtime, rotation.x, shared)
        in_place = (rotation.y.ctypes.data, rotation.y.strides) == (
            rotation.x.ctypes.data,
            rotation.x.strides,
        )
        self.y = self.x if in_place else Mirror(runtime, rotation.y, shared)
        self.rows = Mirror(runtime, rotation.rows, shared)
        self.tables = tables or upload_tables(runtime, rotation.cosines, rotation.sines)


class Launch:
    """With `expected`, it is first run from the host's arrays and refused unless that is what it gives."""

    def __init__(
        self, operands: Operands, source: Source, choice: Choice, expected: np.ndarray | None = None
    ) -> None:
        runtime, rotation = operands.runtime, operands.rotation
        self.operands, self.choice, self._name = operands, choice, source.name
        kernel = runtime.kernel(source, "rope", build_options(rotation.form, choice.width, choice.stream))
        if kernel.num_args != len(_ARGUMENTS.split()):
            raise InputError(f"the kernel in {source.name} must take the arguments {_ARGUMENTS}")
        steps = map(_steps, (operands.x, operands.y, operands.rows))
        buffers = operands.x.buffer, operands.y.buffer, *operands.tables, operands.rows.buffer
        for index, value in enumerate([*buffers, *steps, struct.pack("I", rotation.x.shape[1])]):
            try:
                kernel.set_arg(index, value)
            except cl.Error:
                name = _ARGUMENTS.split(", ")[index]
                raise InputError(
                    f"argument {index + 1} of {source.name}, {name}, has the wrong type"
                ) from None
        self._call = runtime.queue, kernel, grid(rotation, choice.width), choice.group
        self.error = None if expected is None else self._check(expected)

    def run(self) -> int:
        """Run the kernel on what the device holds, and wait. Returns its nanoseconds."""
        event = cl.enqueue_nd_range_kernel(*self._call)
        event.wait()
        return event.get_profiling_info(_END) - event.get_profiling_info(_START)

    def _check(self, expected: np.ndarray) -> float:
        operands = self.operands
        if operands.y is not operands.x:
            # An earlier kernel's right answer must not pass for this one's.
            operands.y.array[...] = np.nan
            operands.y.upload()
        operands.x.upload()
        operands.rows.upload()
        try:
            self.run()
        except cl.Error as error:
            raise InputError(f"{self._name} cannot be launched: {' '.join(str(error).split())}") from None
        operands.y.download()
        who = f"{self._name} at width {self.choice.width}"
        return check_output(operands.y.array, expected, operands.rotation.form, who)


def _steps(mirror: Mirror) -> bytes:
    array = mirror.array
    return struct.pack("4q", *(stride // array.itemsize for stride in array.strides[:3]), mirror.start)
