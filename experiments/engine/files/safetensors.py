"""The tensors of a safetensors file, as gguf reads them. Their own library cannot hand bfloat16 to NumPy."""

import math
from pathlib import Path

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from experiments import limits
from experiments.errors import InputError

FLOAT_BYTES = {"F32": 4, "F16": 2, "BF16": 2}


def read_tensor(tensor: LocalTensor) -> NDArray[np.float32]:
    where = tensor.data_range
    data = np.fromfile(where.filename, np.uint8, where.size, offset=where.offset)
    return gguf.dequantize(data, gguf.GGMLQuantizationType[tensor.dtype]).reshape(tensor.shape)


def list_tensors(path: Path) -> dict[str, LocalTensor]:
    """The tensors of one file, checked to lie within it, which gguf leaves to its caller."""

    def damaged(cause: str) -> InputError:
        return InputError(f"{path.name} is damaged ({cause}): delete {path.resolve()} and fetch it again")

    file_bytes = path.stat().st_size
    with path.open("rb") as file:
        data_start = 8 + int.from_bytes(file.read(8), "little")
    if data_start > min(file_bytes, 8 + limits.CHECKPOINT_HEADER.most):
        raise damaged("it has no safetensors header")
    try:
        tensors = SafetensorsLocal(path).tensors
        for name, tensor in tensors.items():
            where, each = tensor.data_range, FLOAT_BYTES.get(tensor.dtype)
            if not all(
                type(n) is int and n >= 0 for n in (*tensor.shape, where.size, where.offset - data_start)
            ):
                raise ValueError
            if where.offset + where.size > file_bytes:
                raise damaged(f"it is cut short, inside {name!r}")
            if each and where.size != math.prod(tensor.shape) * each:
                raise damaged(f"the size of {name!r} does not fit its shape")
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise damaged("its header cannot be read") from None
    return tensors
