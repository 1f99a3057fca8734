"""The functions of ggml and libllama that llama-cpp-python leaves unbound.

No library is looked for by name in a folder. A wheel holds several copies of each, and a thread pool that one
copy makes and another runs gives garbage. Only those that libllama has itself loaded are used.
"""

import ctypes
import functools
import os
import sys
from collections.abc import Iterable, Mapping
from ctypes import c_char_p, c_int, c_void_p
from pathlib import Path
from typing import Any

import llama_cpp

from experiments.errors import InputError

_CPU_DEVICE = 0


class Symbols:
    """Each is bound on first use. A signature is the result's type, then the arguments'."""

    def __init__(self, signatures: Mapping[str, tuple[Any, ...]]) -> None:
        self._signatures = signatures

    def __getattr__(self, name: str) -> Any:
        function = _bind((_cpu_backend(), *_linked()), name, *self._signatures[name])
        setattr(self, name, function)
        return function


def library_files() -> tuple[Path, Path]:
    """Of libllama and of the CPU backend that it computes with."""
    return Path(llama_cpp.llama_cpp._lib._name), Path(_cpu_backend()._name)


def _bind(libraries: Iterable[ctypes.CDLL], name: str, *signature: Any) -> Any:
    for library in libraries:
        if hasattr(library, name):
            return ctypes.CFUNCTYPE(*signature)((name, library))
    raise InputError(f"this build of llama.cpp does not export {name}")


@functools.cache
def _cpu_backend() -> ctypes.CDLL:
    """A system's llama.cpp does not link it, but loads the best of several as a plug-in. So ggml is asked."""
    llama_cpp.llama_backend_init()
    device = _bind(_linked(), "ggml_backend_dev_by_type", c_void_p, c_int)(_CPU_DEVICE)
    if not device:
        raise InputError("this build of llama.cpp found no CPU backend: see docs/install.md")
    registry = _bind(_linked(), "ggml_backend_dev_backend_reg", c_void_p, c_void_p)(device)
    find = _bind(_linked(), "ggml_backend_reg_get_proc_address", c_void_p, c_void_p, c_char_p)
    return ctypes.CDLL(_file_holding(find(registry, b"ggml_threadpool_new")))


if sys.platform == "win32":
    _FROM_ADDRESS, _KEEP_COUNT = 4, 2
    _LONGEST_PATH = 32_768

    def _module_file(flags: int, key: Any) -> str | None:
        module, name = c_void_p(), ctypes.create_unicode_buffer(_LONGEST_PATH)
        if not ctypes.windll.kernel32.GetModuleHandleExW(flags | _KEEP_COUNT, key, ctypes.byref(module)):
            return None
        ctypes.windll.kernel32.GetModuleFileNameW(module, name, len(name))
        return name.value

    @functools.cache
    def _linked() -> tuple[ctypes.CDLL, ...]:
        """A DLL's handle does not find the symbols of the DLLs that it needs."""
        names = (f"{prefix}{name}.dll" for name in ("ggml", "ggml-base") for prefix in ("", "lib"))
        files = filter(None, (_module_file(0, name) for name in names))
        return llama_cpp.llama_cpp._lib, *map(ctypes.CDLL, files)

    def _file_holding(address: int) -> str:
        return str(_module_file(_FROM_ADDRESS, c_void_p(address)))

else:

    class _Location(ctypes.Structure):
        """`Dl_info`."""

        _fields_ = (("file", c_char_p), ("base", c_void_p), ("symbol", c_char_p), ("address", c_void_p))

    def _linked() -> tuple[ctypes.CDLL, ...]:
        return (llama_cpp.llama_cpp._lib,)

    def _file_holding(address: int) -> str:
        location = _Location()
        ctypes.CDLL(None).dladdr(c_void_p(address), ctypes.byref(location))
        return os.fsdecode(location.file)
