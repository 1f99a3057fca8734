"""Room for labels beside the points that they name. Everything here is in pixels, with y upwards."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Points = NDArray[np.float64]
"""A row for each, of x and y."""

_DIRECTIONS = np.array([(1, 0), (0, 1), (-1, 0), (0, -1), (1, 1), (-1, 1), (1, -1), (-1, -1)], float)
_UNDER_A_LABEL, _OUTSIDE = 400, 1000


class Spot(NamedTuple):
    anchor: int
    """Which of the offered points it belongs to."""
    offset: tuple[float, float]
    """From that point to the label's centre."""
    distance: float
    clash: float
    """0 if it covers nothing."""


class Room:
    """A panel, with what is drawn in it so far."""

    def __init__(self, width: float, height: float, lines: Sequence[Points], faint: Sequence[Points]) -> None:
        """A label may cover a `faint` line, such as an interval's, if nowhere else is free."""
        self._size = np.array([width, height])
        ink, bars = (np.vstack([np.empty((0, 2)), *map(_dotted, each)]) for each in (lines, faint))
        self._ink = np.vstack([ink, bars])
        self._weights = np.r_[np.full(len(ink), 12.0), np.full(len(bars), 0.25)]
        self._boxes = np.empty((0, 4))

    def find(self, anchors: Points, size: tuple[float, float], distances: Sequence[float]) -> Spot:
        """The freest place near one of `anchors`, of which the earlier ones are preferred."""
        half, best = np.array(size) / 2, []
        for (index, anchor), distance in itertools.product(enumerate(anchors), distances):
            lengths = np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
            offsets = _DIRECTIONS * (half + distance / lengths)
            centres = (anchor + offsets)[:, None]
            clash = (np.abs(self._ink - centres) < half + 3).all(axis=2) @ self._weights
            touching = (np.abs(self._boxes[:, :2] - centres) < self._boxes[:, 2:] + half + 1).all(axis=2)
            clash += _UNDER_A_LABEL * touching.sum(axis=1)
            clash += _OUTSIDE * ((centres < half) | (centres > self._size - half)).any(axis=(1, 2))
            way = int(clash.argmin())
            spot = Spot(index, (float(offsets[way, 0]), float(offsets[way, 1])), distance, float(clash[way]))
            best.append((spot.clash + distance / 3 + 2 * index, spot))
        return min(best)[1]

    def take(self, anchor: Points, spot: Spot, size: tuple[float, float]) -> None:
        self._boxes = np.vstack([self._boxes, [*(anchor + spot.offset), size[0] / 2, size[1] / 2]])


def _dotted(line: Points) -> Points:
    """A point every few pixels along it."""
    along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(line, axis=0), axis=1))]
    at = np.union1d(along, np.arange(0, min(along[-1], 4000), 5))
    return np.column_stack([np.interp(at, along, line[:, 0]), np.interp(at, along, line[:, 1])])
