"""The float64 reference, and the check of an output against it."""

import numpy as np

from experiments.errors import InputError
from experiments.rope.rotation import DTYPES, Form, Rotation, aligned_zeros

# A few roundings of the type, as a share of the largest output.
TOLERANCE = {"f32": 1e-6, "f16": 1e-3}


def reference(rotation: Rotation) -> np.ndarray:
    """A pair (a, b) becomes (c_a x_a - s_a x_b, c_b x_b + s_b x_a). Other dimensions pass through."""
    rotation.check_rows()
    form = rotation.form
    a, b = form.members()
    # Gather once for all the heads that share a row.
    rows = rotation.rows[tuple(slice(None if step else 1) for step in rotation.rows.strides)]
    c, s = rotation.cosines[rows].astype(np.float64), rotation.sines[rows].astype(np.float64)
    c_a, c_b, s_a, s_b = (
        c[..., a],
        c[..., a if form.packed else b],
        s[..., b if form.packed else a],
        s[..., b],
    )
    result = rotation.x.astype(np.float64)
    x = result[..., form.rotated]
    x[..., a], x[..., b] = c_a * x[..., a] - s_a * x[..., b], c_b * x[..., b] + s_b * x[..., a]
    return result


def check_output(actual: np.ndarray, expected: np.ndarray, form: Form, who: str) -> float:
    """Return the largest error, as a share of the largest output, if it is no more than rounding."""
    errors = np.abs(actual - expected)
    error = float(errors.max() / (max(expected.max(), -expected.min()) or 1))
    if not error <= TOLERANCE[form.dtype]:
        worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        pairs = "adjacent" if form.adjacent else "half-split"
        raise InputError(
            f"{who} differs from the float64 reference ({form.dtype}, {pairs} pairs, {form.rotary} of "
            f"{form.head} dimensions): {actual[worst]:.6g} for {expected[worst]:.6g} at {list(worst)}"
        )
    return error


def random_array(rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    array = aligned_zeros(shape, dtype)
    array[...] = rng.random(shape, np.float32) * 2 - 1
    return array


def random_tables(rng: np.random.Generator, form: Form, rows: int) -> tuple[np.ndarray, np.ndarray]:
    """Unrelated values, so that a kernel which assumes c² + s² = 1 or c_a = c_b fails its check."""
    cosines = random_array(rng, (rows, form.rotary), DTYPES["f32"])
    return cosines, cosines if form.packed else random_array(rng, cosines.shape, cosines.dtype)


def random_rotation(form: Form, batch: int, tokens: int, heads: int, *, in_place: bool = False) -> Rotation:
    """A rotation as ggml hands them over: a strided input, and any positions."""
    rng = np.random.default_rng(0)
    shape, dtype = (batch, tokens, heads, form.head), DTYPES[form.dtype]
    x = random_array(rng, (batch, tokens, heads + 1, form.head), dtype)[:, :, 1:]
    positions = rng.integers(1, 64, tokens, np.int32)
    rows = np.broadcast_to(positions[:, None], shape[:3])
    return Rotation(
        form, x, x if in_place else aligned_zeros(shape, dtype), *random_tables(rng, form, 64), rows
    )
