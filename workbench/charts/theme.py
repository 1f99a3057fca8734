"""Colours for light and dark pages, and the look that each configuration keeps in every chart."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from experiments.analysis.study import Config, Study
from experiments.analysis.wording import setting_text

FONT = "Helvetica, Arial, 'Liberation Sans', sans-serif"

# Okabe and Ito's colour-blind-safe set, with its black and yellow moved to where both pages show them.
HUES = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#8A8A8A", "#B5A900")
SYMBOLS = ("circle", "square", "diamond", "triangle-up", "triangle-down", "star", "hexagram")
DASHES = ("solid", "dash", "dot", "dashdot", "longdash")


@dataclass(frozen=True)
class Theme:
    paper: str
    ink: str
    muted: str
    grid: str


LIGHT = Theme("#ffffff", "#1f2933", "#616e7c", "#e4e7eb")
DARK = Theme("#1e293b", "#e6e9ee", "#a0aab8", "#334155")


@dataclass(frozen=True)
class Look:
    colour: str
    symbol: str
    hue: str
    """The colour of the line that joins it to the other points of its sweep."""


def plain_look(index: int) -> Look:
    """Eight hues by seven symbols: 56 looks before one comes again."""
    hue = HUES[index % len(HUES)]
    return Look(hue, SYMBOLS[index % len(SYMBOLS)], hue)


def looks(study: Study) -> dict[str, Look]:
    """Where several series are swept along one axis, a series has one hue and each point a shade of it."""
    configs = study.selected_from or study.configs
    axes = swept_axes(configs)
    series = group_series(configs, list(axes)[:1])
    if not axes or not 1 < len(series) <= len(HUES):
        return {config.name: plain_look(index) for index, config in enumerate(configs)}
    found = {}
    for hue, members in zip(HUES, series.values(), strict=False):
        for index, config in enumerate(members):
            lighter = index / max(len(members) - 1, 2) * 0.4
            found[config.name] = Look(_lighten(hue, lighter), SYMBOLS[index % len(SYMBOLS)], hue)
    return found


def swept_axes(configs: Sequence[Config]) -> dict[str, list[Any]]:
    """The values of each axis that has several, the axis with the most first."""
    axes: dict[str, list[Any]] = {}
    for config in configs:
        for axis, value in config.point.items():
            if value not in axes.setdefault(axis, []):
                axes[axis].append(value)
    return {axis: axes[axis] for axis in sorted(axes, key=lambda a: -len(axes[a])) if len(axes[axis]) > 1}


def group_series(configs: Sequence[Config], along: Sequence[str]) -> dict[str, list[Config]]:
    """Configurations that differ only on the axes `along`, by the name that they share."""
    series: dict[str, list[Config]] = {}
    for config in configs:
        rest = ", ".join(f"{axis}={setting_text(v)}" for axis, v in config.point.items() if axis not in along)
        name = f"{config.family} [{rest}]" if rest else config.family
        if rest and not config.name.startswith(config.family):
            # A sweep without named configurations is named by its points alone.
            name = config.name.partition(f"{next(iter(config.point))}=")[0] + rest
        series.setdefault(name, []).append(config)
    return series


def translucent(colour: str, opacity: float) -> str:
    return "rgba({},{},{},{})".format(*bytes.fromhex(colour[1:]), opacity)


def _lighten(colour: str, share: float) -> str:
    return "#" + bytes(round(part + (255 - part) * share) for part in bytes.fromhex(colour[1:])).hex().upper()
