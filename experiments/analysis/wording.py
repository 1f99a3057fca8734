"""Numbers as people read them, the same in sentences, tables and charts."""

import json
import math
from collections.abc import Sequence
from typing import Any

from experiments.analysis.rows import Row
from experiments.metrics.columns import Measure


def number(value: float, signed: bool = False) -> str:
    """Three significant digits, in plain notation wherever that is short."""
    sign = "+" if signed and value > 0 else ""
    if not value or not 1e-4 <= abs(value) < 1e9:
        return f"{sign}{value + 0.0:.3g}"
    text = f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"
    return sign + (text.rstrip("0").rstrip(".") if "." in text else text)


def amount(value: float, measure: Measure) -> str:
    if measure.unit == "share":
        return f"{number(100 * value)}%"
    return number(value) + _unit(measure)


def shifts(row: Row, measure: Measure, beside: Sequence[Row] = ()) -> tuple[list[str], str]:
    """A paired change and the ends of its interval in one notation, and the unit that follows them.

    A ratio reads `+12%`, or `2.5×` once any value here or `beside` it is a doubling, a halving or more.
    A share is in points.
    """
    values = _changes(row)
    column = values + [value for other in beside if other.metric == row.metric for value in _changes(other)]
    if measure.ratio and not 0.5 < min(column) <= max(column) < 2:
        return [f"{number(value)}×" for value in values], ""
    if measure.ratio:
        return [f"{number(round(100 * (value - 1), 1), signed=True)}%" for value in values], ""
    if measure.unit == "share":
        return [number(100 * value, signed=True) for value in values], " points"
    return [number(value, signed=True) for value in values], _unit(measure)


def _changes(row: Row) -> list[float]:
    return [value for value in (row.change, row.change_low, row.change_high) if value is not None]


def _unit(measure: Measure) -> str:
    """A range such as 0-100 belongs on an axis, and not after a number."""
    return "" if not measure.unit or measure.unit[0].isdigit() else f" {measure.unit}"


def count(n: int, plural: str) -> str:
    return f"{n:,} {plural.removesuffix('s') if n == 1 else plural}"


def coverage(n: int, over: str) -> str:
    """What an interval was taken over."""
    return count(n, over) + ("" if over in ("prompts", "rounds") else " of one prompt")


def estimate_text(row: Row, measure: Measure) -> str:
    text = amount(row.estimate, measure)
    if row.low is None or row.high is None:
        return text
    scale = 100 if measure.unit == "share" else 1
    return f"{text} [{number(scale * row.low)}, {number(scale * row.high)}]"


def change_text(row: Row, measure: Measure, beside: Sequence[Row] = ()) -> str:
    if row.change is None:
        return ""
    (value, *ends), unit = shifts(row, measure, beside)
    return value + unit + f" [{', '.join(ends)}]" * bool(ends)


def setting_text(value: Any) -> str:
    """A setting's value on one line. A sampler chain reads `top_k(k=40) > sample`."""
    if isinstance(value, list | tuple) and value and all(isinstance(v, dict) and "type" in v for v in value):
        return " > ".join(map(_stage_text, value))
    if isinstance(value, str) and value and value.isprintable():
        return value
    return json.dumps(value, ensure_ascii=False, default=str)


def _stage_text(stage: dict[str, Any]) -> str:
    parameters = ", ".join(f"{key}={setting_text(value)}" for key, value in stage.items() if key != "type")
    return f"{stage['type']}({parameters})" if parameters else str(stage["type"])


def in_sentence(measure: Measure) -> str:
    """The label as it stands inside a sentence, where "RoPE time" and "KL drift" keep their capitals."""
    first = measure.label.split()[0].split("-")[0]
    return measure.label[0].lower() + measure.label[1:] if first.istitle() else measure.label
