"""Metrics along one swept parameter, and over two."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from plotly.graph_objects import Figure

from experiments.analysis.study import Config, differing_settings
from experiments.analysis.wording import amount, axis_words, setting_text
from experiments.errors import InputError, suggestion
from workbench.charts.axes import Spec
from workbench.charts.axes import axis as titled
from workbench.charts.canvas import Canvas, error_bars
from workbench.charts.methods import distinguishing, family_name, is_numeric
from workbench.charts.text import labels, wrap
from workbench.charts.theme import DASHES, group_series, swept_axes
from workbench.charts.view import View, hover, measure_axis, point, scaled_axis

MOST_HEAT_MAPS = 12
HEAT = ("#fffbe0", "#a5dcc4", "#3d8fd1")
"""Darkens steadily, and stays light enough for black numbers."""


def sweep(view: View, metrics: list[str] | None = None, axis: str | None = None) -> Figure:
    axes = swept_axes(view.study.configs)
    axis = _known_axis(axis or next(iter(axes)), axes)
    return _along(view, view.study.configs, axis, metrics or view.headline(), f"Sweep of {axis_words(axis)}")


def beam_width(view: View, metrics: list[str] | None = None) -> Figure:
    configs = [
        replace(config, family=name, point={"beam_width": config.settings.get("beam_width", 1)})
        for name, members in _beam_series(view).items()
        for config in members
    ]
    usual = [name for name in ("total_ms", "logprob", "rep_4") if name in view.samples.measures]
    return _along(view, configs, "beam_width", metrics or usual, "What a wider beam costs and buys")


def _beam_series(view: View) -> dict[str, list[Config]]:
    """Those whose other settings agree make a line, be their widths swept or named one by one."""
    configs, ok = view.study.configs, view.samples.ok
    others = [key for key in differing_settings(configs) if key not in ("beam_width", "n_best")]
    owners = {name: ok["experiment"].iloc[rows[0]] for name, rows in view.samples.rows.items()}
    several, lines = len(set(owners.values())) > 1, defaultdict(list)
    for config in (config for config in configs if config.name in owners):
        lines[repr([config.settings.get(key) for key in others])].append(config)
    series: list[list[Config]] = []
    for members in lines.values():
        # Experiments that have a width in common ran it twice, and each gets a line of its own.
        twice = len({config.settings.get("beam_width") for config in members}) < len(members)
        apart = defaultdict(list)
        for config in members:
            apart[owners[config.name] if twice else None].append(config)
        series += apart.values()
    families = Counter(family for members in series for family in {config.family for config in members})
    traits = distinguishing([{key: members[0].settings.get(key) for key in others} for members in series])
    named = {}
    for members, trait in zip(series, traits, strict=True):
        numbers = " and ".join(dict.fromkeys(f"#{owners[config.name]}" for config in members)) * several
        family = family_name(members[0])
        own = len({config.family for config in members}) == families[members[0].family] == 1
        name = family if own and family not in ("", numbers) else f"{numbers} {trait}".strip()
        named[name] = members
    return named


def _along(view: View, configs: Sequence[Config], axis: str, metrics: Sequence[str], title: str) -> Figure:
    measures = view.measures(metrics)
    if axis not in (axes := swept_axes(configs)):
        raise InputError(f"finished trials have only one value of {axis}")
    values = _ordered(axes[axis])
    places, x = _positions(values, axis)
    series = group_series([config for config in configs if axis in config.point], [axis])
    canvas = Canvas(view.frame, title)
    stacked = len(series) > 1 and len(measures) > 1
    canvas.height = 220 * len(measures) if stacked else 340
    canvas.columns, canvas.gaps = 1 if stacked else len(measures), (0.1, 44)
    for measure in measures:
        estimates = view.estimates(measure)
        y = scaled_axis(measure, estimates, view.frame.y, 30 if stacked else 50)
        panel = canvas.panel(x | {"steps": True}, y, name=measure.label)
        for number, (label, members) in enumerate(zip(labels(list(series)), series.values(), strict=True)):
            spots = sorted(
                (places[values.index(c.point[axis])], c.name) for c in members if c.name in estimates
            )
            found = [estimates[name] for _, name in spots]
            looks = [view.looks[name] for _, name in spots]
            hues = {look.hue for look in looks}
            colour = hues.pop() if len(hues) == 1 else view.theme.muted
            shared = {"x": [place for place, _ in spots], "y": [each.value for each in found]}
            panel.add(
                **shared,
                name=label,
                mode="lines",
                line={"color": colour, "width": 1.8, "dash": DASHES[number % len(DASHES)]},
                legendgroup=str(number),
                showlegend=len(series) > 1,
            )
            panel.add(
                **shared,
                mode="markers",
                marker=canvas.markers(looks, [view.is_partial(name, measure) for _, name in spots])
                | {"size": 9},
                error_y=error_bars([point(each) for each in found], colour),
                hovertext=[hover(name, (measure, estimates[name])) for _, name in spots],
                legendgroup=str(number),
            )
    unswept = len(configs) - sum(map(len, series.values()))
    return view.finish(canvas, f"{unswept} of {len(configs)} configurations lack this axis." * bool(unswept))


def heatmap(view: View, metric: str | None = None, x: str | None = None, y: str | None = None) -> Figure:
    axes = swept_axes(view.study.configs)
    x = _known_axis(x or next(axis for axis in axes if axis != y), axes)
    y = _known_axis(y or next(axis for axis in axes if axis != x), axes)
    if x == y:
        raise InputError(f"a heat map needs two different axes, got {x} twice")
    measure = view.samples.measure(metric or view.leading())
    estimates = view.estimates(measure)
    series = group_series([config for config in view.study.configs if {x, y} <= config.point.keys()], [x, y])
    if not 0 < len(series) <= MOST_HEAT_MAPS:
        raise InputError(f"{x} by {y} makes {len(series)} heat maps, and 1 to {MOST_HEAT_MAPS} can be drawn")
    texts = {
        name: wrap(amount(found.value, measure)) + ("*" if view.is_partial(name, measure) else "")
        for name, found in estimates.items()
    }
    across, up = _ordered(axes[x]), _ordered(axes[y])
    columns = 2 if len(series) > 1 and len(across) <= 6 else 1
    rows = math.ceil(len(series) / columns)
    canvas = Canvas(view.frame, f"{measure.label} over {axis_words(x)} and {axis_words(y)}")
    canvas.height = rows * (max(36 * len(up), 240 // rows) + 100) - 100
    canvas.columns, canvas.gaps = columns, (0.04, 100)
    for label, members in zip(labels(list(series), 60), series.values(), strict=True):
        names = {(across.index(c.point[x]), up.index(c.point[y])): c.name for c in members}
        grid = [[names.get((i, j), "") for i in range(len(across))] for j in range(len(up))]
        cells = [[(name, estimates.get(name)) for name in line] for line in grid]
        own_x = _categories(across, x, max(100 // columns // len(across), 8))
        panel = canvas.panel(own_x, _categories(up, y, 24), label if len(series) > 1 else "")
        panel.add(
            "heatmap",
            z=[[found and found.value for _, found in line] for line in cells],
            text=[[texts.get(name, "") for name, _ in line] for line in cells],
            hovertext=[
                [hover(name, (measure, found)) if found else "" for name, found in line] for line in cells
            ],
            texttemplate="%{text}",
            textfont={"size": 12 if len(across) * columns <= 12 else 9, "color": "#111111"},
            coloraxis="coloraxis",
            xgap=2,
            ygap=2,
        )
    scale = measure_axis(measure, 30)
    bar = {
        "title": {"text": scale["title"]["text"], "side": "right", "font": {"size": 12}},
        "tickformat": scale.get("tickformat"),
    }
    canvas.layout["coloraxis"] = {
        "colorscale": HEAT,
        "colorbar": bar | {"thickness": 12, "outlinewidth": 0},
    }
    return view.finish(canvas, "Hover over a cell for its interval.")


def _known_axis(axis: str, axes: dict[str, list[Any]]) -> str:
    if axis not in axes:
        raise InputError(f"{axis!r} was not swept: {suggestion(axis, axes)}")
    return axis


def _ordered(values: list[Any]) -> list[Any]:
    return sorted(values) if is_numeric(values) else values


def _positions(values: list[Any], name: str) -> tuple[list[float], Spec]:
    if not is_numeric(values):
        return list(range(len(values))), _categories(values, name, 14) | {"range": [-0.4, len(values) - 0.6]}
    ticks = {"tickvals": values, "ticktext": [f"{value:,g}" for value in values]} if len(values) <= 8 else {}
    # Doublings, as of beam widths, are evenly spaced on a logarithmic axis.
    spread_out = len(values) > 2 and values[0] > 0 and values[-1] >= 8 * values[0]
    middle = (values[(len(values) - 1) // 2] + values[len(values) // 2]) / 2
    scale = {"type": "log"} if spread_out and middle < 0.4 * values[-1] else {}
    return values, titled(wrap(axis_words(name), 40), **ticks, **scale)


def _categories(values: Sequence[Any], name: str, width: int) -> Spec:
    texts = labels([f"{v:,g}" if is_numeric(values) else setting_text(v) for v in values], width)
    return titled(
        wrap(axis_words(name), 40),
        tickvals=list(range(len(values))),
        ticktext=texts,
        showgrid=False,
        names=True,
    )
