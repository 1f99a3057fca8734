"""Writes a checkpoint as a GGUF file."""

import errno
import math
import os
import shutil
from pathlib import Path

import gguf
import numpy as np
from gguf import GGMLQuantizationType as TensorType
from pydantic import BaseModel

from experiments.engine.files.architecture import Architecture, Weight
from experiments.engine.files.checkpoint import Checkpoint, Unsupported
from experiments.engine.files.gpt2 import Gpt2
from experiments.engine.files.llama import Llama
from experiments.engine.files.qwen import Qwen2, Qwen3
from experiments.engine.files.store import Progress
from experiments.engine.files.vocabulary import Vocabulary, read_vocabulary
from experiments.errors import InputError

_ARCHITECTURES: dict[str, type[Architecture]] = {"llama": Llama, "qwen2": Qwen2, "qwen3": Qwen3, "gpt2": Gpt2}
_WRITTEN_DIRECTLY = ("f32", "f16", "bf16", "q8_0")
"""The other types mix formats by rules that only libllama knows."""


class _Identity(BaseModel):
    model_type: str
    quantization_config: object = None
    quantization: object = None
    auto_map: object = None


def convert(checkpoint: Checkpoint, quant: str, target: Path, progress: Progress) -> None:
    """Write `target`, and perhaps a second file beside it. The weights are fetched after all other checks."""
    try:
        model = architecture_of(checkpoint)
        vocabulary = read_vocabulary(checkpoint, model)
        weights = model.weights(checkpoint.tensors())
        message = f"Converting {checkpoint.name} to {quant}"
        if quant in _WRITTEN_DIRECTLY:
            _write(target, model, vocabulary, weights, quant, message, progress)
            return
        from experiments.engine.files.quantize import quantize

        stored = {weight.stored_type.lower() for weight in weights if len(weight.shape) == 2}
        lossless = target.with_name("lossless.gguf")
        _write(
            lossless,
            model,
            vocabulary,
            weights,
            min(stored) if len(stored) == 1 else "f32",
            message,
            progress,
        )
        # These types take at most 8.5 bits a weight.
        _require_room(target, sum(math.prod(weight.shape) for weight in weights) * 17 // 16)
        quantize(lossless, target, _file_type(quant), f"Quantising {checkpoint.name} to {quant}", progress)
    except Unsupported as cause:
        raise InputError(f"cannot convert {checkpoint.name}: {cause}. {_advice(checkpoint)}") from None


def _advice(checkpoint: Checkpoint) -> str:
    if ready := sorted(file for file in checkpoint.files if file.lower().endswith(".gguf")):
        separator = os.sep if os.path.isdir(checkpoint.name) else ":"
        return f"Name one of its GGUF files, such as {checkpoint.name + separator + ready[0]!r}"
    return "Use a GGUF file of this model: a .gguf path, or owner/repo:Q4_K_M"


def architecture_of(checkpoint: Checkpoint) -> Architecture:
    identity = checkpoint.read("config.json", _Identity)
    if identity.model_type not in _ARCHITECTURES:
        known = ", ".join(_ARCHITECTURES)
        raise Unsupported(f"its architecture is {identity.model_type!r}, and only {known} are converted")
    if identity.quantization_config or identity.quantization:
        raise Unsupported("it is already quantised (quantization_config)")
    if identity.auto_map:
        raise Unsupported("it comes with its own model code (auto_map)")
    model = checkpoint.read("config.json", _ARCHITECTURES[identity.model_type])
    model.check()
    return model


def _file_type(quant: str) -> gguf.LlamaFileType:
    return gguf.LlamaFileType["ALL_F32" if quant == "f32" else f"MOSTLY_{quant.upper()}"]


def _tensor_type(weight: Weight, quant: str) -> TensorType:
    # As in llama.cpp's own files: vectors and positions stay F32, and rows that fit no block become F16.
    if len(weight.shape) == 1 or weight.name == "position_embd.weight":
        return TensorType.F32
    wanted = TensorType[quant.upper()]
    return TensorType.F16 if weight.shape[-1] % gguf.GGML_QUANT_SIZES[wanted][0] else wanted


def _require_room(path: Path, size_bytes: int) -> None:
    free_bytes = shutil.disk_usage(path.parent).free
    if free_bytes < size_bytes:
        cause = f"{size_bytes / 1e6:,.1f} MB are needed and {free_bytes / 1e6:,.1f} MB are free"
        raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)} ({cause})")


def _write(
    path: Path,
    model: Architecture,
    vocabulary: Vocabulary,
    weights: list[Weight],
    quant: str,
    message: str,
    progress: Progress,
) -> None:
    # No name is written, so equal weights give equal files, and llama.cpp applies no rule keyed to a name.
    writer = gguf.GGUFWriter(path, model.gguf_name)
    writer.add_file_type(_file_type(quant))
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    model.describe(writer)
    vocabulary.describe(writer)
    types = [_tensor_type(weight, quant) for weight in weights]
    total_bytes = 0
    for weight, kind in zip(weights, types, strict=True):
        size_bytes = math.prod(gguf.quant_shape_to_byte_shape(weight.shape, kind))
        writer.add_tensor_info(weight.name, weight.shape, np.dtype(np.float32), size_bytes, raw_dtype=kind)
        total_bytes += size_bytes
    _require_room(path, total_bytes)
    progress(message, 0.0)
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        done_bytes = 0
        for weight, kind in zip(weights, types, strict=True):
            values = weight.read()
            largest = max(values.max(), -values.min())
            if not largest <= np.finfo(np.float16 if kind == TensorType.F16 else np.float32).max:
                raise Unsupported(f"{weight.name} holds {largest}, which is no finite {kind.name} number")
            data = gguf.quantize(values, kind)
            writer.write_tensor_data(data)
            done_bytes += data.nbytes
            progress(message, done_bytes / total_bytes)
    finally:
        writer.close()
