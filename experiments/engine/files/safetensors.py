"""Reads safetensors files. Their own library cannot hand bfloat16 to NumPy."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, NonNegativeInt, TypeAdapter, ValidationError

from experiments import limits
from experiments.errors import InputError

FLOAT_TYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}


class _Entry(BaseModel):
    dtype: str
    shape: tuple[NonNegativeInt, ...]
    data_offsets: tuple[NonNegativeInt, NonNegativeInt]


@dataclass(frozen=True)
class StoredTensor:
    path: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]

    def read(self) -> NDArray[np.float32]:
        values = np.fromfile(self.path, FLOAT_TYPES[self.dtype], math.prod(self.shape), offset=self.offset)
        if self.dtype == "BF16":
            # bfloat16 is the upper half of a float32.
            values = np.left_shift(values, 16, dtype=np.uint32).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(self.shape)


def list_tensors(path: Path) -> dict[str, StoredTensor]:
    """The tensors of one file, checked to lie within it."""

    def damaged(cause: str) -> InputError:
        return InputError(f"{path.name} is damaged ({cause}): delete {path.resolve()} and fetch it again")

    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        header_bytes = int.from_bytes(file.read(8), "little")
        if header_bytes > min(file_bytes - 8, limits.CHECKPOINT_HEADER.most):
            raise damaged("it has no safetensors header")
        try:
            header = TypeAdapter(dict[str, object]).validate_json(file.read(header_bytes))
            header.pop("__metadata__", None)
            entries = TypeAdapter(dict[str, _Entry]).validate_python(header)
        except ValidationError:
            raise damaged("its header cannot be read") from None
    data_start = 8 + header_bytes
    tensors = {}
    for name, entry in entries.items():
        start, end = entry.data_offsets
        if data_start + end > file_bytes:
            raise damaged(f"it is cut short, inside {name!r}")
        stored = FLOAT_TYPES.get(entry.dtype)
        if stored is not None and end - start != math.prod(entry.shape) * np.dtype(stored).itemsize:
            raise damaged(f"the size of {name!r} does not fit its shape")
        tensors[name] = StoredTensor(path, data_start + start, entry.dtype, entry.shape)
    return tensors
