"""onnxruntime's RotaryEmbedding, as a peer in the kernel lab."""

import dataclasses
from collections.abc import Callable

import numpy as np

from experiments.errors import InputError, one_line
from experiments.rope.reference import check_output, reference
from experiments.rope.rotation import Rotation

_FLOAT, _FLOAT16, _INT64 = 1, 10, 7


def onnx_rope(rotation: Rotation, threads: int) -> tuple[Callable[[], object], float]:
    """A checked call that rotates a dense [B,H,S,D] tensor in the same memory as ours, and its error."""
    import onnxruntime

    form, dtype = rotation.form, rotation.x.dtype
    # ONNX has one cosine and one sine for a pair, in the type of the data.
    a, b = form.members()
    tables = [table.astype(dtype).astype(np.float32) for table in (rotation.cosines, rotation.sines)]
    for table in tables:
        table[:, b] = table[:, a]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    try:
        session = onnxruntime.InferenceSession(_model(rotation), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f"onnxruntime has no RotaryEmbedding of opset 23: {one_line(error)}") from None
    # As [B·H,S,D] with one head it walks memory in order, which is its fastest form.
    x = rotation.x.reshape(-1, *rotation.x.shape[2:])
    inputs = {
        "x": x,
        "cos": np.ascontiguousarray(tables[0][:, a], dtype),
        "sin": np.ascontiguousarray(tables[1][:, a], dtype),
        "positions": np.ascontiguousarray(rotation.rows.reshape(x.shape[:2]), np.int64),
    }
    binding = session.io_binding()
    for name, array in inputs.items():
        binding.bind_cpu_input(name, array)
    binding.bind_output("y", "cpu", 0, dtype.type, x.shape, rotation.y.ctypes.data)

    def run(_alive: object = inputs) -> None:
        session.run_with_iobinding(binding)

    rotation.y[...] = np.nan
    run()
    expected = reference(dataclasses.replace(rotation, cosines=tables[0], sines=tables[1]))
    return run, check_output(rotation.y, expected, form, "onnxruntime")


def _model(rotation: Rotation) -> bytes:
    """A one-node ModelProto. Encoding it here spares users the onnx package."""
    kind = _FLOAT16 if rotation.form.dtype == "f16" else _FLOAT
    inputs = {"x": kind, "cos": kind, "sin": kind, "positions": _INT64}
    attributes = {
        "interleaved": int(rotation.form.adjacent),
        "rotary_embedding_dim": rotation.form.rotary,
        "num_heads": 1,
    }

    def value_info(name: str, element: int) -> bytes:
        return _message((1, name), (2, _message((1, _message((1, element))))))

    node = _message(
        *((1, name) for name in inputs),
        (2, "y"),
        (4, "RotaryEmbedding"),
        *((5, _message((1, name), (3, value), (20, 2))) for name, value in attributes.items()),
    )
    graph = _message(
        (1, node), (2, "rope"), *((11, value_info(*i)) for i in inputs.items()), (12, value_info("y", kind))
    )
    return _message((1, 10), (7, graph), (8, _message((2, 23))))


def _message(*fields: tuple[int, int | str | bytes]) -> bytes:
    """Protobuf's encoding of (field number, value) pairs. The numbers are those of onnx.proto."""
    encoded = b""
    for number, value in fields:
        if isinstance(value, int):
            encoded += _varint(number << 3) + _varint(value)
        else:
            content = value.encode() if isinstance(value, str) else value
            encoded += _varint(number << 3 | 2) + _varint(len(content)) + content
    return encoded


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
