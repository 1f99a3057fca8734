"""The functions of ggml and libllama that llama-cpp-python leaves unbound."""

import ctypes
from collections.abc import Mapping
from typing import Any

import llama_cpp

from experiments.errors import InputError


class Symbols:
    """Each is bound on first use. A signature is the result's type, then the arguments'."""

    def __init__(self, signatures: Mapping[str, tuple[Any, ...]]) -> None:
        self._signatures = signatures

    def __getattr__(self, name: str) -> Any:
        # Through libllama, because the wheel holds copies of libggml and a path would load a second one.
        try:
            function = ctypes.CFUNCTYPE(*self._signatures[name])((name, llama_cpp.llama_cpp._lib))
        except AttributeError:
            raise InputError(f"this build of llama.cpp does not export {name}") from None
        setattr(self, name, function)
        return function
