"""The parts of ggml's C interface that llama-cpp-python leaves unbound and the graph hook needs."""

import ctypes
import functools
import math
from ctypes import c_bool, c_char_p, c_float, c_int, c_int32, c_int64, c_size_t, c_void_p
from typing import NamedTuple

import numpy as np

from experiments.engine.symbols import Symbols
from experiments.errors import InputError

FLAG_COMPUTE = 16
MODE_ADJACENT, MODE_NEOX, MODE_SECTIONS, MODE_INTERLEAVED = 0, 2, 8, 40
MODES = (MODE_ADJACENT, MODE_NEOX, MODE_SECTIONS, MODE_INTERLEAVED)
TYPES: dict[int, np.dtype] = {0: np.dtype(np.float32), 1: np.dtype(np.float16), 26: np.dtype(np.int32)}


class RopeFields(ctypes.Structure):
    """The `op_params` of a ROPE node."""

    _fields_ = (
        ("unused", c_int32),
        ("n_dims", c_int32),
        ("mode", c_int32),
        ("no_trunc", c_int32),
        ("n_ctx_orig", c_int32),
        ("freq_base", c_float),
        ("freq_scale", c_float),
        ("ext_factor", c_float),
        ("attn_factor", c_float),
        ("beta_fast", c_float),
        ("beta_slow", c_float),
        ("sections", c_int32 * 4),
        ("n_offs", c_int32),
    )


class Tensor(ctypes.Structure):
    """`struct ggml_tensor`, as far as its name."""

    _fields_ = (
        ("type", c_int),
        ("buffer", c_void_p),
        ("ne", c_int64 * 4),
        ("nb", c_size_t * 4),
        ("op", c_int),
        ("op_params", RopeFields),
        ("flags", c_int32),
        ("src", c_void_p * 10),
        ("view_src", c_void_p),
        ("view_offs", c_size_t),
        ("data", c_void_p),
        ("name", ctypes.c_char * 64),
    )

    def array(self, memory: int) -> np.ndarray:
        """The tensor's elements as they lie at the address `memory`, slowest axis first."""
        if self.type not in TYPES:
            name = lib.ggml_type_name(self.type).decode()
            raise InputError(f"this model rotates {name} tensors, which only rope: native covers")
        block = (ctypes.c_char * lib.ggml_nbytes(ctypes.addressof(self))).from_address(memory)
        return np.ndarray(self.ne[::-1], TYPES[self.type], block, strides=self.nb[::-1])


class InitParams(ctypes.Structure):
    _fields_ = (("mem_size", c_size_t), ("mem_buffer", c_void_p), ("no_alloc", c_bool))


class RopeOp(NamedTuple):
    """What a ROPE node computes. `rotary` dimensions of each head are rotated, from `start` on."""

    rotary: int
    adjacent: bool
    start: int = 0
    freq_base: float = 10_000.0
    freq_scale: float = 1.0
    ext_factor: float = 0.0
    attn_factor: float = 1.0
    beta_fast: float = 32.0
    beta_slow: float = 1.0
    original_context: int = 0
    truncate: bool = True
    inverse: bool = False
    factors: tuple[float, ...] | None = None


_ROPE = (c_void_p, *[c_void_p] * 4, *[c_int] * 3, *[c_float] * 6)
lib = Symbols(
    {
        "ggml_backend_alloc_ctx_tensors": (c_void_p, c_void_p, c_void_p),
        "ggml_backend_buffer_free": (None, c_void_p),
        "ggml_backend_buffer_is_host": (c_bool, c_void_p),
        "ggml_backend_cpu_init": (c_void_p,),
        "ggml_backend_cpu_set_n_threads": (None, c_void_p, c_int),
        "ggml_backend_free": (None, c_void_p),
        "ggml_backend_graph_compute": (c_int, c_void_p, c_void_p),
        "ggml_backend_tensor_get": (None, c_void_p, c_void_p, c_size_t, c_size_t),
        "ggml_backend_tensor_set": (None, c_void_p, c_void_p, c_size_t, c_size_t),
        "ggml_build_forward_expand": (None, c_void_p, c_void_p),
        "ggml_free": (None, c_void_p),
        "ggml_get_data": (c_void_p, c_void_p),
        "ggml_init": (c_void_p, InitParams),
        "ggml_nbytes": (c_size_t, c_void_p),
        "ggml_new_graph": (c_void_p, c_void_p),
        "ggml_new_tensor_1d": (c_void_p, c_void_p, c_int, c_int64),
        "ggml_op_desc": (c_char_p, c_void_p),
        "ggml_op_name": (c_char_p, c_int),
        "ggml_rope_ext": _ROPE,
        "ggml_rope_ext_back": _ROPE,
        "ggml_rope_ext_inplace": _ROPE,
        "ggml_rope_set_offset": (c_void_p, c_void_p, c_int),
        "ggml_rope_set_truncate": (c_void_p, c_void_p, c_bool),
        "ggml_type_name": (c_char_p, c_int),
        "ggml_view_4d": (c_void_p, c_void_p, c_void_p, *[c_int64] * 4, *[c_size_t] * 4),
    }
)


@functools.cache
def op_number(name: str) -> int:
    """Ops are renumbered between releases. `name` must be one that exists: ggml does not check the range."""
    return next(number for number in range(256) if lib.ggml_op_name(number) == name.encode())


def rope_ops() -> set[int]:
    return {op_number("ROPE"), op_number("ROPE_BACK")}


def _stands_still(fields: RopeFields) -> list[bool]:
    """For each pair, whether it follows the fourth of a token's positions.

    Under multi-position RoPE each pair follows one of four. For text, llama.cpp makes the first three the
    token's position, and the fourth 0.
    """
    sections = fields.sections[:]
    places = [pair % sum(sections) for pair in range(fields.n_dims // 2)]
    if fields.mode == MODE_INTERLEAVED:
        return [place // 3 >= sections[place % 3] for place in places]
    return [place >= sum(sections[:3]) for place in places]


def read_op(node: Tensor) -> RopeOp:
    """The parameters of a ROPE or ROPE_BACK node. Multi-position RoPE is read as what it does to text."""
    fields = node.op_params
    multi_position = fields.mode & MODE_SECTIONS
    if fields.mode not in MODES or (multi_position and not any(fields.sections)):
        raise InputError(f"this multi-position RoPE (mode {fields.mode}) is not for text: use rope: native")
    factors = None
    if node.src[2]:
        values = np.empty(fields.n_dims // 2, np.float32)
        lib.ggml_backend_tensor_get(node.src[2], values.ctypes.data, 0, values.nbytes)
        factors = tuple(values.tolist())
    if multi_position and any(still := _stands_still(fields)):
        # An angle is divided by its pair's factor.
        given = factors or (1.0,) * len(still)
        factors = tuple(math.inf if stands else factor for stands, factor in zip(still, given, strict=True))
    return RopeOp(
        rotary=fields.n_dims,
        adjacent=fields.mode == MODE_ADJACENT,
        start=fields.n_offs,
        freq_base=fields.freq_base,
        freq_scale=fields.freq_scale,
        ext_factor=fields.ext_factor,
        attn_factor=fields.attn_factor,
        beta_fast=fields.beta_fast,
        beta_slow=fields.beta_slow,
        original_context=fields.n_ctx_orig,
        truncate=not fields.no_trunc,
        inverse=node.op == op_number("ROPE_BACK"),
        factors=factors,
    )
