"""The tensor layouts of the kernel lab. B batch, S tokens, H heads, D head size, R rotary dimensions."""

import re
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from pydantic import model_validator

from experiments import limits
from experiments.errors import InputError
from experiments.rope.reference import random_array, random_tables
from experiments.rope.rotation import DTYPES, DataType, Form, Rotation, aligned_zeros
from experiments.schema import Schema, setting

# Qwen's tables cover the past too, and Llama's positions are drawn from this many more rows than tokens.
_PAST_TOKENS = 25


class Shape(Schema):
    batch: int = setting(help="B, the sequences.", ge=1)
    tokens: int = setting(help="S, the tokens of each sequence.", ge=1)
    heads: int = setting(help="H, the attention heads.", ge=1)
    head_size: int = setting(help="D, the dimensions of a head.", ge=2, le=16_384)
    rotary: int = setting(help="R, the dimensions that are rotated.", ge=2, multiple_of=2)

    @model_validator(mode="after")
    def _fits(self) -> Self:
        if self.rotary > self.head_size:
            raise ValueError(f"rotary must be at most the head size, {self.head_size}, got {self.rotary}")
        elements = self.batch * self.tokens * self.heads * self.head_size
        if elements > limits.ROPE_CASE.most:
            raise ValueError(f"{elements:,} elements are too many: the limit is {limits.ROPE_CASE.most:,}")
        return self

    @classmethod
    def from_text(cls, text: str) -> Self:
        """From `B,S,H,D` or `B,S,H,D,R`. R is D unless it is given."""
        parts = re.split(r"\s*[,x× ]\s*", text.strip(" []"))
        if len(parts) not in (4, 5) or not all(re.fullmatch(r"-?[0-9]{1,12}", part) for part in parts):
            raise InputError(f"a shape is B,S,H,D or B,S,H,D,R, such as 128,7,32,128, got {text[:60]!r}")
        sizes = [*map(int, parts), int(parts[3])]
        return cls.parse(dict(zip(cls.model_fields, sizes, strict=False)), "shape")

    def __str__(self) -> str:
        return f"B={self.batch} S={self.tokens} H={self.heads} D={self.head_size} R={self.rotary}"


Random = np.random.Generator


def _qwen(shape: Shape, form: Form, rng: Random) -> Rotation:
    b, s, h = shape.batch, shape.tokens, shape.heads
    x = _fused(rng, form, (b, s), h, 2 * h)
    rows = np.arange(s, dtype=np.int32)[:, None] + np.int32(_PAST_TOKENS)
    return _rotation(form, x, _like(x), random_tables(rng, form, s + _PAST_TOKENS), rows)


def _chatglm(shape: Shape, form: Form, rng: Random) -> Rotation:
    b, s = shape.batch, shape.tokens
    x = _fused(rng, form, (s, b), shape.heads, 4)
    rows = np.arange(s * b, dtype=np.int32).reshape(s, b, 1)
    return _rotation(form, x, _like(x), random_tables(rng, form, s * b), rows)


def _chatglm_2d(shape: Shape, form: Form, rng: Random) -> Rotation:
    b, s = shape.batch, shape.tokens
    x = _fused(rng, form, (b, s), shape.heads, 4).swapaxes(1, 2)
    rows = np.arange(b * s, dtype=np.int32).reshape(b, 1, s)
    return _rotation(form, x, _like(x), random_tables(rng, form, b * s), rows)


def _llama2(shape: Shape, form: Form, rng: Random) -> Rotation:
    x = random_array(rng, (shape.batch, shape.tokens, shape.heads, form.head), DTYPES[form.dtype]).swapaxes(
        1, 2
    )
    return _gathered(shape, form, rng, x)


def _rotate_half(shape: Shape, form: Form, rng: Random) -> Rotation:
    x = random_array(rng, (shape.batch, shape.heads, shape.tokens, form.head), DTYPES[form.dtype])
    return _gathered(shape, form, rng, x)


def _flux(shape: Shape, form: Form, rng: Random) -> Rotation:
    x = random_array(rng, (shape.batch, shape.heads, shape.tokens, form.head), DTYPES[form.dtype])
    rows = np.arange(shape.tokens, dtype=np.int32)
    return _rotation(form, x, _like(x), random_tables(rng, form, shape.tokens), rows)


def _fused(rng: Random, form: Form, tokens: tuple[int, int], heads: int, other_heads: int) -> np.ndarray:
    """The queries of a fused projection, whose keys and values follow them."""
    return random_array(rng, (*tokens, heads + other_heads, form.head), DTYPES[form.dtype])[:, :, :heads]


def _gathered(shape: Shape, form: Form, rng: Random, x: np.ndarray) -> Rotation:
    table_rows = shape.tokens + _PAST_TOKENS
    positions = rng.integers(0, table_rows, (shape.batch, 1, shape.tokens), np.int32)
    return _rotation(form, x, _like(x), random_tables(rng, form, table_rows), positions)


def _like(x: np.ndarray) -> np.ndarray:
    return aligned_zeros(x.shape, x.dtype)


def _rotation(
    form: Form, x: np.ndarray, y: np.ndarray, tables: tuple[np.ndarray, np.ndarray], rows: np.ndarray
) -> Rotation:
    return Rotation(form, x, y, *tables, np.broadcast_to(rows, x.shape[:3]))


class Layout(NamedTuple):
    description: str
    arrange: Callable[[Shape, Form, Random], Rotation]
    shape: Shape
    adjacent: bool = False
    packed: bool = False
    plain: bool = False
    """Input and output are both dense [B,H,S,D], which is what ONNX's RotaryEmbedding takes."""

    def rotation(self, dtype: DataType, shape: Shape) -> Rotation:
        """Seeded random inputs in this layout."""
        form = Form(dtype, shape.head_size, shape.rotary, self.adjacent, packed=self.packed)
        return self.arrange(shape, form, np.random.default_rng(0))


def _listed(heads: int, rotary: int) -> Shape:
    return Shape(batch=128, tokens=7, heads=heads, head_size=128, rotary=rotary)


LAYOUTS = {
    "qwen": Layout("A slice of fused [B,S,3HD] to [B,S,H,D]", _qwen, _listed(32, 128)),
    "chatglm": Layout(
        "A slice of fused [S,B,W] to [S,B,H,D]", _chatglm, _listed(32, 64), adjacent=True, packed=True
    ),
    "chatglm-2d": Layout(
        "A slice of fused [B,S,W] to [B,H,S,D]", _chatglm_2d, _listed(32, 64), adjacent=True, packed=True
    ),
    "llama2": Layout("[B,S,H,D] to [B,H,S,D]", _llama2, _listed(32, 128)),
    "rotate-half": Layout("[B,H,S,D] to the same", _rotate_half, _listed(32, 128), plain=True),
    "flux": Layout("[B,H,S,D] to the same", _flux, _listed(24, 128), adjacent=True, plain=True),
}
