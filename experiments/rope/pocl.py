"""Lets pip's PoCL compile for a CPU that is newer than its LLVM, such as AMD's Zen 5.

LLVM 14 calls such a CPU `generic`, and Clang refuses that name. PoCL has no option for it, so the name is
replaced in the device's own struct.
"""

import ctypes
import platform
from pathlib import Path
from typing import Any

# The one build whose struct is known: pocl-binary-distribution 3.0.
WHEEL = "OpenCL 3.0 PoCL 3.0-rc2  Linux, Release, RELOC, LLVM 14.0.6, SLEEF, DISTRO, POCL_DEBUG"
_CPU_NAME_OFFSET = 640
# PoCL picks its library of built-in functions by the CPU's features. The name must agree with that library,
# or the two pass wide vectors differently: `sin` of a float16 crashes as `haswell` on a CPU with AVX-512.
_CPU_NAMES: tuple[tuple[bytes, set[str]], ...] = (
    (b"skylake-avx512", {"avx512f", "avx512cd", "avx512bw", "avx512dq", "avx512vl"}),
    (b"haswell", {"avx2", "fma", "bmi2", "f16c"}),
    (b"sandybridge", {"avx"}),
    (b"x86-64", set()),
)


def cpu_name(handle: Any) -> ctypes.c_char_p | None:
    """The field of a pyopencl device that names the CPU to compile for. None for any other driver."""
    if handle.platform.version != WHEEL or platform.machine() != "x86_64":
        return None
    return ctypes.c_char_p.from_address(handle.int_ptr + _CPU_NAME_OFFSET)


def name_unknown_cpu(handle: Any) -> None:
    """Call this before the device's first build."""
    field = cpu_name(handle)
    if field is None or field.value != b"generic":
        return
    features = set(Path("/proc/cpuinfo").read_text().split())
    # PoCL owns the string, and may free it.
    strdup = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
    field.value = strdup(next(name for name, needed in _CPU_NAMES if needed <= features))
