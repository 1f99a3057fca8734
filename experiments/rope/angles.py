"""Tables of cosines and sines that agree with ggml's, out to long positions.

Near position 131,071 one rounding of a float32 angle is worth 0.008 radians. The angles are therefore
built by the same float32 steps as ggml's, and a device's own trigonometry is never used.
"""

import math
from typing import NamedTuple

import numpy as np

from experiments.rope.rotation import check_positions

MOST_POSITIONS = 1 << 24
"""Beyond this a float32 cannot tell neighbouring positions apart."""
_FIRST_ROWS = 4096
f32 = np.float32


class Angles(NamedTuple):
    """All that decides a table."""

    rotary: int
    adjacent: bool
    freq_base: float
    freq_scale: float
    ext_factor: float
    attn_factor: float
    beta_fast: float
    beta_slow: float
    original_context: int
    truncate: bool
    inverse: bool
    factors: tuple[float, ...] | None


def table_rows(angles: Angles, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cosines and sines, [positions, rotary], with each pair's value at both of its members."""
    steps = np.full(
        (len(positions), angles.rotary // 2), f32(angles.freq_base) ** (f32(-2) / f32(angles.rotary))
    )
    steps[:, 0] = positions
    unscaled = np.multiply.accumulate(steps, axis=1)
    if angles.factors:
        unscaled /= np.array(angles.factors, f32)
    theta, magnitude = f32(angles.freq_scale) * unscaled, angles.attn_factor
    if angles.ext_factor:
        mix = _yarn_ramp(angles) * f32(angles.ext_factor)
        theta = theta * (1 - mix) + unscaled * mix
        magnitude *= 1 - 0.1 * math.log(angles.freq_scale)

    def spread(values: np.ndarray) -> np.ndarray:
        return np.repeat(values.astype(f32), 2, axis=1) if angles.adjacent else np.tile(values.astype(f32), 2)

    theta = theta.astype(np.float64)
    return spread(np.cos(theta) * magnitude), spread(
        np.sin(theta) * (-magnitude if angles.inverse else magnitude)
    )


def _yarn_ramp(angles: Angles) -> np.ndarray:
    """1 for the pairs that turn fast enough to be left unscaled, falling to 0 for the slow ones."""

    def pair_that_turns(times: float) -> np.float32:
        with np.errstate(divide="ignore"):
            wavelength = f32(angles.original_context) / (f32(times) * 2 * f32(math.pi))
            return f32(angles.rotary) * np.log(wavelength) / (2 * np.log(f32(angles.freq_base)))

    low, high = pair_that_turns(angles.beta_fast), pair_that_turns(angles.beta_slow)
    if angles.truncate:
        low, high = np.floor(low), np.ceil(high)
    low, high = max(low, f32(0)), min(high, f32(angles.rotary - 1))
    return 1 - np.clip((np.arange(angles.rotary // 2, dtype=f32) - low) / max(high - low, f32(0.001)), 0, 1)


class Table:
    """Row p is position p. It doubles when a position lies beyond it, and is then a new pair of arrays."""

    def __init__(self, angles: Angles) -> None:
        self._angles = angles
        self.cosines, self.sines = table_rows(angles, np.arange(_FIRST_ROWS))

    def cover(self, positions: np.ndarray) -> None:
        listed = positions.tolist()
        if min(listed) >= 0 and max(listed) < len(self.cosines):
            return
        check_positions(positions, MOST_POSITIONS)
        cosines, sines = table_rows(self._angles, np.arange(len(self.cosines), 1 << max(listed).bit_length()))
        self.cosines, self.sines = np.vstack([self.cosines, cosines]), np.vstack([self.sines, sines])
