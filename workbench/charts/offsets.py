"""Setting error bars side by side where they would be drawn on top of each other."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from workbench.charts.axes import Spec

STEP_PX, WIDEST_PX = 6, 36
"""Between the marks of neighbouring series, and across all of them."""
BAR_STEP_PX, WIDEST_BARS_PX = 3, 15
"""The same for bars that move without their marks."""


class Ruler(NamedTuple):
    """An axis in pixels."""

    log: bool
    pixels_per_unit: float

    def pixels(self, value: float) -> float:
        return (math.log10(max(value, 1e-300)) if self.log else value) * self.pixels_per_unit

    def moved(self, value: float, pixels: float) -> float:
        shift = pixels / self.pixels_per_unit
        return value * 10**shift if self.log else value + shift


def _offsets(count: int, step: float, widest: float) -> list[float]:
    return [min(step, widest / count) * (slot - (count - 1) / 2) for slot in range(count)]


def dodge(traces: Sequence[Spec], ruler: Ruler) -> None:
    """Move each series that has bars a little to the side, marks and line together."""
    groups = list(dict.fromkeys(trace["legendgroup"] for trace in traces if "error_y" in trace))
    if len(groups) < 2:
        return
    offsets = dict(zip(groups, _offsets(len(groups), STEP_PX, WIDEST_PX), strict=True))
    for trace in traces:
        if offset := offsets.get(trace.get("legendgroup")):
            trace["x"] = [ruler.moved(x, offset) for x in trace["x"]]


class _Bar(NamedTuple):
    pixel: float
    trace: int
    point: int
    low: float
    high: float


def _overlapping(bars: Sequence[_Bar]) -> list[list[_Bar]]:
    """Bars on one line, in groups that no gap divides. Each group is in the order of its series."""
    chains: list[list[_Bar]] = []
    reach = -math.inf
    for bar in sorted(bars, key=lambda bar: bar.low):
        if bar.low >= reach:
            chains.append([])
        chains[-1].append(bar)
        reach = max(reach, bar.high)
    return list(map(sorted, chains))


def part_bars(traces: Sequence[Spec], letter: str, ruler: Ruler) -> list[Spec]:
    """Where both coordinates are measured the marks must stay, so the bars get traces of their own.

    `letter` is the direction in which the bars run, and `ruler` is for the other. Returns the new traces.
    """
    key, other = f"error_{letter}", "x" if letter == "y" else "y"
    bars = sorted(
        _Bar(ruler.pixels(trace[other][point]), index, point, value - minus, value + plus)
        for index, trace in enumerate(traces)
        if key in trace
        for point, (value, minus, plus) in enumerate(
            zip(trace[letter], trace[key]["arrayminus"], trace[key]["array"], strict=True)
        )
        if minus or plus
    )
    piles: list[list[_Bar]] = []
    for bar in bars:
        if piles and bar.pixel - piles[-1][0].pixel < BAR_STEP_PX - 1:
            piles[-1].append(bar)
        else:
            piles.append([bar])
    places: dict[int, list[float]] = {}
    for pile in (chain for each in piles for chain in _overlapping(each) if len(chain) > 1):
        for bar, offset in zip(pile, _offsets(len(pile), BAR_STEP_PX, WIDEST_BARS_PX), strict=True):
            own = places.setdefault(bar.trace, list(traces[bar.trace][other]))
            own[bar.point] = ruler.moved(own[bar.point], offset)
    added = []
    for index, moved in places.items():
        trace = traces[index]
        shared = {
            name: trace[name] for name in ("type", "xaxis", "yaxis", "legendgroup", letter) if name in trace
        }
        unseen = {"mode": "lines", "line": {"width": 0}, "hoverinfo": "skip", "showlegend": False}
        added.append(shared | unseen | {other: moved, key: trace[key] | {"width": 0}})
        trace[key] = trace[key] | {"visible": False}
    return added
