"""One RoPE computation, described so that every layout and every ggml tensor is a case of it."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from experiments.errors import InputError

DataType = Literal["f32", "f16"]
DTYPES: dict[DataType, np.dtype] = {"f32": np.dtype(np.float32), "f16": np.dtype(np.float16)}
PAGE_BYTES = 4096


class Form(NamedTuple):
    """What a kernel is specialised for. `rotary` of a head's dimensions are rotated, from `start` on."""

    dtype: DataType
    head: int
    rotary: int
    adjacent: bool
    start: int = 0
    packed: bool = False
    """A table row is (cos, sin) for each adjacent pair, and one table serves as both."""

    def members(self) -> tuple[slice, slice]:
        """The first and the second members of the pairs, among the rotated dimensions."""
        half = self.rotary // 2
        return (slice(0, None, 2), slice(1, None, 2)) if self.adjacent else (slice(half), slice(half, None))

    @property
    def rotated(self) -> slice:
        return slice(self.start, self.start + self.rotary)


def legal_widths(form: Form) -> tuple[int, ...]:
    """The vector widths that split a head with nothing left over, widest first. 1 is always among them."""
    common = math.gcd(form.rotary // 2, form.start, form.head)
    # Two halves are no wider than the float that they are converted to.
    narrowest = 4 if form.dtype == "f16" else 2
    return (*(width for width in (16, 8, 4, 2) if width >= narrowest and common % width == 0), 1)


@dataclass(frozen=True)
class Rotation:
    """`x` and `y` are [outer, middle, inner, head], with any strides on the first three axes.

    `rows` is [outer, middle, inner], usually a broadcast view, and gives each head its row of the
    float32 tables, which are [table rows, rotary].
    """

    form: Form
    x: np.ndarray
    y: np.ndarray
    cosines: np.ndarray
    sines: np.ndarray
    rows: np.ndarray

    def check_rows(self) -> None:
        check_positions(self.rows, len(self.cosines))


def check_positions(positions: np.ndarray, table_rows: int) -> None:
    for position in (int(positions.min()), int(positions.max())):
        if not 0 <= position < table_rows:
            raise InputError(f"position {position:,} is outside the RoPE table of {table_rows:,} rows")


def aligned_zeros(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """NumPy aligns to 16 bytes, which would split wider vectors across cache lines."""
    size = math.prod(shape) * dtype.itemsize
    block = np.zeros(size + PAGE_BYTES, np.uint8)
    skip = -block.ctypes.data % PAGE_BYTES
    return block[skip : skip + size].view(dtype).reshape(shape)
