"""llama.cpp itself: start-up, its log, and what the installed build can do."""

import ctypes
import functools
from collections import deque

import llama_cpp

_WARNING, _ERROR = 3, 4
_complaints: deque[tuple[int, str]] = deque(maxlen=32)


@llama_cpp.llama_log_callback
def _keep_complaint(level: int, text: bytes, _: ctypes.c_void_p) -> None:
    if level in (_WARNING, _ERROR):
        _complaints.append((level, text.decode(errors="replace").strip()))


@functools.cache
def start() -> None:
    llama_cpp.llama_log_set(_keep_complaint, ctypes.c_void_p(0))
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
        "features": llama_cpp.llama_print_system_info().decode().strip(" |"),
        "gpu_offload": bool(llama_cpp.llama_supports_gpu_offload()),
    }
