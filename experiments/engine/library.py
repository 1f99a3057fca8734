"""llama.cpp itself: start-up, its log, and what the installed build can do."""

import ctypes
import email
import functools
import hashlib
import json
import os
from collections import deque
from importlib import metadata

import llama_cpp

from experiments.engine import memory
from experiments.engine.symbols import Symbols, library_files

_WARNING, _ERROR = 3, 4
_GPU, _INTEGRATED_GPU = 1, 2
_lib = Symbols({"ggml_backend_dev_by_type": (ctypes.c_void_p, ctypes.c_int)})
_complaints: deque[tuple[int, str]] = deque(maxlen=32)


@llama_cpp.llama_log_callback
def _keep_complaint(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if level in (_WARNING, _ERROR):
        _complaints.append((level, text.decode(errors="replace").strip()))


@functools.cache
def start() -> None:
    llama_cpp.llama_log_set(_keep_complaint, ctypes.c_void_p(0))
    memory.keep_freed_rows()
    llama_cpp.llama_backend_init()


def forget_complaints() -> None:
    _complaints.clear()


def complaint() -> str:
    """Why the last call failed, in llama.cpp's words. Its first error is the cause, and the rest follow."""
    errors = [text for level, text in _complaints if level == _ERROR] or [text for _, text in _complaints][
        -1:
    ]
    return errors[0].split(": ", 1)[-1] if errors else "llama.cpp gave no reason"


@functools.cache
def build_info() -> dict[str, str | bool]:
    start()
    return {
        "origin": _origin(),
        "sha256": hashlib.sha256(b"".join(file.read_bytes() for file in library_files())).hexdigest(),
        "features": llama_cpp.llama_print_system_info().decode().strip(" |"),
        "gpu_offload": has_gpu(),
    }


def has_gpu() -> bool:
    """`llama_supports_gpu_offload` is also true of a build with RPC and no device, which offloads nothing."""
    start()
    return any(map(_lib.ggml_backend_dev_by_type, (_GPU, _INTEGRATED_GPU)))


def _origin() -> str:
    if "LLAMA_CPP_LIB_PATH" in os.environ:
        return "system library"
    package = metadata.distribution("llama-cpp-python")
    if (url := json.loads(package.read_text("direct_url.json") or "{}").get("url", "")).endswith(".whl"):
        return f"prebuilt wheel {url.rpartition('/')[2]}"
    tag = email.message_from_string(package.read_text("WHEEL") or "").get("Tag", "")
    # Indexes carry only portable Linux tags. Other systems tag both kinds of wheel alike.
    return f"compiled as {tag}" if "-linux_" in tag else f"wheel {tag}"
