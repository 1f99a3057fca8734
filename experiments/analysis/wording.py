"""Numbers as people read them, the same in sentences, tables and charts."""

import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from experiments.analysis.rows import Row
from experiments.analysis.study import Config
from experiments.metrics.columns import Measure


def number(value: float, signed: bool = False) -> str:
    """Three significant digits, in plain notation wherever that is short."""
    sign = "+" if signed and value > 0 else ""
    if not value or not 1e-4 <= abs(value) < 1e9:
        return f"{sign}{value + 0.0:.3g}"
    text = f"{value:,.{max(2 - math.floor(math.log10(abs(value))), 0)}f}"
    return sign + (text.rstrip("0").rstrip(".") if "." in text else text)


def points(share: float, signed: bool = False) -> str:
    """Of a hundred: to one decimal, unless that would leave nothing."""
    return number(round(100 * share, 1) if abs(share) >= 0.001 else 100 * share, signed)


def amount(value: float, measure: Measure) -> str:
    if measure.unit == "share":
        return f"{points(value)}%"
    return number(value) + _unit(measure)


def shifts(row: Row, measure: Measure) -> tuple[list[str], str]:
    """A paired change and the ends of its interval, each with its sign, and the unit that follows them.

    A ratio is in percent, a share in points, and anything else in its own unit.
    """
    values = [value for value in (row.change, row.change_low, row.change_high) if value is not None]
    if measure.ratio:
        return list(map(percent, values)), ""
    if measure.unit == "share":
        return [points(value, signed=True) for value in values], " points"
    return [number(value, signed=True) for value in values], _unit(measure)


def percent(ratio: float) -> str:
    """A ratio as a change. One near zero gets the digits that tell it from -100%."""
    if 1e-8 < ratio < 0.01:
        return f"{100 * (ratio - 1):.{-math.floor(math.log10(100 * ratio))}f}%"
    return f"{number(round(min(100 * (ratio - 1), sys.float_info.max), 1), signed=True)}%"


def _unit(measure: Measure) -> str:
    """A range such as 0-100 belongs on an axis, and not after a number."""
    return "" if not measure.unit or measure.unit[0].isdigit() else f" {measure.unit}"


def count(n: int, plural: str) -> str:
    return f"{n:,} {plural.removesuffix('s') if n == 1 else plural}"


def coverage(n: int, over: str) -> str:
    """What an interval was taken over."""
    return count(n, over) + ("" if over in ("prompts", "rounds") else " of one prompt")


def spans(covered: Iterable[tuple[str, int]]) -> str:
    """What several intervals were taken over, as in "8 to 32 prompts". Single values have none."""
    counts: dict[str, list[int]] = {}
    for over, n in covered:
        if n > 1:
            counts.setdefault(over, []).append(n)
    return " or ".join(
        f"{min(own):,} to " * (min(own) < max(own)) + coverage(max(own), over)
        for over, own in sorted(counts.items())
    )


def listed(items: Sequence[str], most: int | None = None, last: str = "and") -> str:
    if most is not None and len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return f" {last} ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def interval_text(row: Row, measure: Measure) -> str:
    if row.low is None or row.high is None:
        return ""
    text = points if measure.unit == "share" else number
    return f"[{text(row.low)}, {text(row.high)}]"


def estimate_text(row: Row, measure: Measure) -> str:
    return f"{amount(row.estimate, measure)} {interval_text(row, measure)}".rstrip()


def change_text(row: Row, measure: Measure) -> str:
    if row.change is None:
        return ""
    (value, *ends), unit = shifts(row, measure)
    return value + unit + f" [{', '.join(ends)}]" * bool(ends)


def is_speed(measure: Measure) -> bool:
    return measure.unit.startswith(("ms", "tokens/s"))


def axis_words(axis: str) -> str:
    """A swept setting in words: `samplers.temperature.t` is "temperature", and `samplers.min_p.p` "min-p"."""
    *stage, name = axis.removeprefix("samplers.").removeprefix("method.").split(".")
    if not stage:
        return name.replace("_", " ")
    stem = (
        f"stage {stage[0]}" if stage[0].isdecimal() else stage[0].replace("_", "-" if len(name) == 1 else " ")
    )
    stem = stem.upper() if stem in ("dry", "xtc") else stem
    return stem if len(name) == 1 and not stage[0].isdecimal() else f"{stem} {name.replace('_', ' ')}"


def point_words(point: Mapping[str, Any]) -> str:
    pairs = [
        (axis_words(axis), f"{value:.12g}" if isinstance(value, float) else setting_text(value))
        for axis, value in point.items()
    ]
    return listed([f"{name} = {text}" if len(name) == 1 else f"{name} {text}" for name, text in pairs])


def in_words(config: Config) -> str:
    """A configuration's name as a paper gives it, such as "min-p at temperature 1.5"."""
    if not config.point:
        return config.name
    family = config.name.partition(f"{next(iter(config.point))}=")[0]
    point = point_words(config.point)
    return f"{family[:-2]} at {point}" if family.endswith(" [") else family + point


def row_name(config: Config) -> str:
    """The same for a table, with the values that a search chose."""
    return f"{in_words(config)} ({point_words(config.tuned)})" if config.tuned else in_words(config)


def setting_text(value: Any, setting: str = "") -> str:
    """A setting's value on one line. A sampler chain reads `top_k(k=40) > sample`, and a method alike."""
    if value is None:
        return "plain" if setting == "method" else "not set"
    if isinstance(value, list | tuple) and value and all(isinstance(v, dict) and "type" in v for v in value):
        return " > ".join(map(_stage_text, value))
    if isinstance(value, dict) and isinstance(value.get("type"), str) and "properties" not in value:
        return _stage_text({key: each for key, each in value.items() if each is not None})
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
