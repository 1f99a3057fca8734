"""Axes: their titles and ticks, and the scale and range that a user asks for."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from experiments.errors import InputError

Spec = dict[str, Any]
"""Plotly's attributes. An axis may also have these keys of ours, which `settle` takes out:

- `names`: it lists names, and so has no scale or range to choose.
- `steps`: its values are the steps of a design, so marks may move a little to make room for each other.
- `fixed`: the chart has applied the user's choice itself.
- `ticker`: a function from the axis' two ends to its ticks.
"""


def axis(title: str, **more: Any) -> Spec:
    return {"title": {"text": title, "standoff": 8, "font": {"size": 12}}} | more


class Choice(NamedTuple):
    """What the user asks of the axes that run in one direction. None leaves it to the chart."""

    log: bool | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def parse(cls, letter: str, log: bool | None, ends: str | Sequence[Any] | None) -> "Choice":
        """`ends` is a pair, or a text such as "0.2,0.8" or "20%,80%". Either end may be left empty."""
        if ends is None:
            return cls(log)
        try:
            low, high = map(_end, ends.split(",") if isinstance(ends, str) else ends)
        except (TypeError, ValueError):
            raise InputError(
                f"{letter}_range takes its two ends, as in 0,50 or 20%,80% or ,50; got {ends!r:.40}"
            ) from None
        if low is not None and high is not None and low >= high:
            raise InputError(f"{letter}_range must rise, got {low:g} to {high:g}")
        return cls(log, low, high)

    def holds(self, value: float) -> bool:
        return (self.low is None or value >= self.low) and (self.high is None or value <= self.high)

    def check(self, letter: str, values: Sequence[float], log: bool) -> None:
        if not values:
            return
        if log and any(end is not None and end <= 0 for end in (self.low, self.high)):
            raise InputError(f"{letter}_range must lie above 0 on a logarithmic axis")
        if log and self.low is None and min(values) <= 0:
            raise InputError(
                f"log_{letter} needs values above 0, and there is {min(values):g}: "
                f"start {letter}_range above it"
            )
        if not any(map(self.holds, values)):
            raise InputError(
                f"{letter}_range holds none of the values, which run from {min(values):g} to {max(values):g}"
            )


def _end(given: Any) -> float | None:
    if given is None or not (text := str(given).strip()):
        return None
    value = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    if not abs(value) < 1e300:
        raise ValueError(text)
    return value


def span_of(choice: Choice, reach: Sequence[float], log: bool) -> tuple[float, float]:
    """An axis' ends as Plotly takes them, which on a logarithmic axis is as exponents.

    An end that is not chosen leaves a little room around the values of `reach`.
    """
    place = math.log10 if log else float
    shown = [place(value) for value in reach if choice.holds(value) and (value > 0 or not log)]
    shown += [place(end) for end in (choice.low, choice.high) if end is not None]
    low, high = max(min(shown), -300 if log else -1e300), min(max(shown), 300 if log else 1e300)
    pad = 0.07 * (high - low) or 0.05 * (abs(high) or 1)
    return low - (pad if choice.low is None else 0), high + (pad if choice.high is None else 0)


def settle(spec: Spec, choice: Choice, letter: str, values: Sequence[float], reach: Sequence[float]) -> Spec:
    """An axis as Plotly takes it. `values` are the marks on it, and `reach` has their intervals' ends too."""
    final = {key: value for key, value in spec.items() if key not in ("names", "steps", "fixed", "ticker")}
    was_log = spec.get("type") == "log"
    log, chosen = was_log if choice.log is None else choice.log, choice != Choice()
    if chosen and spec.get("names"):
        raise InputError(
            f"this chart's {letter} axis lists names, so it takes no log_{letter} or {letter}_range"
        )
    if not values:
        return final
    if chosen and not spec.get("fixed"):
        choice.check(letter, values, log)
        final.pop("autorangeoptions", None)
        final |= {"type": "log" if log else "linear", "range": list(span_of(choice, reach, log))}
    if ticks := spec.get("ticker", log_ticks if log and "tickvals" not in spec else None):
        ends = final.get("range") or span_of(choice, reach, log)
        final |= ticks(*(10.0 ** min(max(end, -300), 300) if log else end for end in ends))
        if "tickformat" in spec:
            final.pop("ticktext", None)
    return final


def round_ticks(low: float, high: float, most: int = 4) -> list[float]:
    least = (high - low) / most
    step = next(each for n in (1, 2, 5, 10) if (each := n * 10 ** math.floor(math.log10(least))) >= least)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def log_ticks(low: float, high: float) -> Spec:
    """A few ticks that are written out in full, where Plotly would label them with bare digits."""
    if high / low < 6:
        ticks = round_ticks(low, high, 6)
    else:
        decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        steps = (1, 2, 5) if high / low < 150 else (1,)
        ticks = [float(f"{step}e{decade}") for decade in decades[:: len(decades) // 9 + 1] for step in steps]
    ticks = [tick for tick in ticks if low <= tick <= high]
    return {"tickvals": ticks, "ticktext": [f"{tick:,.10g}" for tick in ticks]}
