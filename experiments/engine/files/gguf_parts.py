"""A GGUF file, whole or split into parts, checked before llama.cpp maps it."""

import ctypes
import functools
import os
import re
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

from experiments.engine.files.store import stamp
from experiments.errors import InputError

NFC_KEY = "tokenizer.ggml.normalizer.nfc"
"""True if text must be in Unicode's composed form before it is split into tokens."""

SAMPLING_KEYS = (
    "sequence", "top_k", "top_p", "min_p", "xtc_probability", "xtc_threshold", "temp", "penalty_last_n",
    "penalty_repeat", "mirostat", "mirostat_tau", "mirostat_eta",
)  # fmt: skip
"""Each follows `general.sampling.` in a header."""

_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf")
_UINT16, _UINT32, _INT32, _FLOAT32, _BOOL, _STRING = 2, 4, 5, 6, 7, 8


class _Header(NamedTuple):
    file_type: int | None
    parts: int
    bytes_by_type: Counter[str]
    tensors: set[str]
    generates_text: bool
    values: dict[str, Any]


class _InitParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def part_names(name: str) -> list[str]:
    """All the files of the model that this file belongs to, in order."""
    match = _PART.fullmatch(name)
    if not match or not int(match[2]):
        return [name]
    return [f"{match[1]}-{part:05}-of-{match[2]}.gguf" for part in range(1, int(match[2]) + 1)]


def check_parts(parts: list[Path]) -> str:
    """Refuse a model that is incomplete or is no GGUF, and otherwise name its quantisation."""
    import gguf

    for part in parts:
        if not part.is_file():
            cause = "is not a regular file" if part.exists() else "is missing"
            raise InputError(f"the model file {part} {cause}")
    headers = [_read_header(part) for part in parts]
    if headers[0].parts != len(parts):
        raise InputError(
            f"{parts[0]} belongs to a model of {headers[0].parts} parts, "
            f"whose names must end as in -00001-of-{headers[0].parts:05}.gguf"
        )
    names = {kind.value: kind.name for kind in gguf.LlamaFileType if kind.name != "GUESSED"}
    if headers[0].file_type in names:
        return str(names[headers[0].file_type].split("_", 1)[1].lower())
    bytes_by_type = sum((header.bytes_by_type for header in headers), Counter[str]())
    if not bytes_by_type:
        raise InputError(f"{parts[0]} holds no weights")
    return bytes_by_type.most_common(1)[0][0]


def tensor_names(path: Path) -> set[str]:
    """Of the whole model that this file belongs to."""
    return {name for part in part_names(path.name) for name in _read_header(path.with_name(part)).tensors}


def generates_text(path: Path) -> bool:
    """False of an adapter, an image projector or an encoder, which have no tokenizer or are not causal."""
    return _read_header(path).generates_text


def header_values(path: Path) -> dict[str, Any]:
    """Those of `SAMPLING_KEYS` and `chat_template` that the file has."""
    return _values(path, *stamp(path))


@functools.lru_cache(maxsize=64)
def _values(path: Path, *_stamp: int) -> dict[str, Any]:
    return _read_header(path).values


def _read_header(path: Path) -> _Header:
    # ggml's reader takes milliseconds where the gguf package's takes seconds.
    from experiments.engine import library

    def damaged(cause: str) -> InputError:
        return InputError(f"{path.name} is damaged ({cause}): delete {path.resolve()} and fetch it again")

    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise InputError(f"{path} is not a GGUF file. For a safetensors checkpoint, name its folder")
    library.start()
    library.forget_complaints()
    ggml = _ggml()
    header = ggml.gguf_init_from_file(os.fsencode(path), _InitParams(no_alloc=True))
    if not header:
        raise damaged(library.complaint())

    def value(key: bytes, kind: int, get: Any) -> Any:
        index = ggml.gguf_find_key(header, key)
        # Asking ggml for a value of another type aborts the process.
        return get(header, index) if index >= 0 and ggml.gguf_get_kv_type(header, index) == kind else None

    readers = {
        _INT32: ggml.gguf_get_val_i32,
        _UINT32: ggml.gguf_get_val_u32,
        # No more digits than a float32 holds, so that 0.6 stays 0.6.
        _FLOAT32: lambda *at: float(f"{ggml.gguf_get_val_f32(*at):.7g}"),
        _STRING: lambda *at: ggml.gguf_get_val_str(*at).decode(errors="replace"),
    }
    keys = [*(f"general.sampling.{name}" for name in SAMPLING_KEYS), "tokenizer.chat_template"]
    try:
        values = {
            key.rpartition(".")[2]: found
            for key in keys
            for kind, get in readers.items()
            if (found := value(key.encode(), kind, get)) is not None
        }
        bytes_by_type: Counter[str] = Counter()
        needed_bytes, tensors = 0, set()
        for index in range(ggml.gguf_get_n_tensors(header)):
            tensors.add(ggml.gguf_get_tensor_name(header, index).decode(errors="replace"))
            size_bytes = ggml.gguf_get_tensor_size(header, index)
            kind = ggml.ggml_type_name(ggml.gguf_get_tensor_type(header, index))
            bytes_by_type[kind.decode().lower()] += size_bytes
            start = ggml.gguf_get_data_offset(header) + ggml.gguf_get_tensor_offset(header, index)
            needed_bytes = max(needed_bytes, start + size_bytes)
        if path.stat().st_size < needed_bytes:
            raise damaged(f"it is cut short: {path.stat().st_size:,} of {needed_bytes:,} bytes")
        file_type = value(b"general.file_type", _UINT32, ggml.gguf_get_val_u32)
        parts = value(b"split.count", _UINT16, ggml.gguf_get_val_u16) or 1
        architecture = value(b"general.architecture", _STRING, ggml.gguf_get_val_str) or b""
        is_causal = value(architecture + b".attention.causal", _BOOL, ggml.gguf_get_val_bool) is not False
        has_tokenizer = ggml.gguf_find_key(header, b"tokenizer.ggml.model") >= 0
        return _Header(file_type, parts, bytes_by_type, tensors, is_causal and has_tokenizer, values)
    finally:
        ggml.gguf_free(header)


@functools.cache
def _ggml() -> Any:
    from experiments.engine.symbols import Symbols

    header, index, size = ctypes.c_void_p, ctypes.c_int64, ctypes.c_size_t
    signatures: dict[str, tuple[Any, ...]] = {
        "gguf_init_from_file": (header, ctypes.c_char_p, _InitParams),
        "gguf_free": (None, header),
        "gguf_find_key": (index, header, ctypes.c_char_p),
        "gguf_get_kv_type": (ctypes.c_int, header, index),
        "gguf_get_val_u16": (ctypes.c_uint16, header, index),
        "gguf_get_val_u32": (ctypes.c_uint32, header, index),
        "gguf_get_val_i32": (ctypes.c_int32, header, index),
        "gguf_get_val_f32": (ctypes.c_float, header, index),
        "gguf_get_val_bool": (ctypes.c_bool, header, index),
        "gguf_get_val_str": (ctypes.c_char_p, header, index),
        "gguf_get_data_offset": (size, header),
        "gguf_get_n_tensors": (index, header),
        "gguf_get_tensor_name": (ctypes.c_char_p, header, index),
        "gguf_get_tensor_offset": (size, header, index),
        "gguf_get_tensor_size": (size, header, index),
        "gguf_get_tensor_type": (ctypes.c_int, header, index),
        "ggml_type_name": (ctypes.c_char_p, ctypes.c_int),
    }
    return Symbols(signatures)
