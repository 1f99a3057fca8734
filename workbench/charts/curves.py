"""A value along the output or along a conversation, with one curve for each configuration."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis import positions
from experiments.analysis.estimates import Estimate
from experiments.errors import InputError
from experiments.metrics.columns import Measure
from experiments.metrics.text.words import SPAN_WORDS
from workbench.charts.axes import Spec, axis
from workbench.charts.canvas import Canvas, Panel, error_bars
from workbench.charts.theme import translucent
from workbench.charts.view import View, hover, is_log, measure_axis, point

MOST_PANELS = 32
MOST_IN_ONE_PANEL = 6
MOST_WITH_BARS = 8
"""Points of a curve. With more, the intervals are a band."""
MOST_COLUMNS = 4
LEAST_PANEL_WIDTH = 220

STEP = Measure("step_ms", "Decode step", "ms", "", "lower", "latency", (0, None))
REPEATED = Measure("repeated", "Repeated 4-grams", "share", "", "lower", bounds=(0, 1))

Curve = dict[float, Estimate]


def latency_by_position(view: View) -> Figure:
    curves = by_position(view, "ms_per_token", positions.step_times(view.samples), STEP, first=2)
    return draw_curves(view, "Latency by position", curves, STEP, axis("Position in the output (tokens)"))


def repetition_by_position(view: View) -> Figure:
    curves = by_position(view, "rep_4", positions.repeats(view.samples), REPEATED, first=SPAN_WORDS)
    note = "The share of 4-grams that occurred earlier, in the outputs that reach each position."
    return draw_curves(
        view, "Repetition by position", curves, REPEATED, axis("Position in the output (words)"), note
    )


def by_turn(view: View, metric: str | None = None) -> Figure:
    measure = view.samples.measure(metric or "echo")
    curves: dict[str, Curve] = {}
    for name in view.names[:MOST_PANELS]:
        sample = view.sample(name, measure)
        turns = sorted(set(sample["turn"].tolist()))
        curves[name] = {turn + 1: view.estimate(sample[sample["turn"] == turn], measure) for turn in turns}
    drawn = sorted({turn for curve in curves.values() for turn in curve})
    ticks = drawn[:: len(drawn) // 12 + 1]
    return draw_curves(view, f"{measure.label} by turn", curves, measure, axis("Turn", tickvals=ticks))


def by_position(
    view: View, metric: str, bins: positions.Binned, measure: Measure, first: int
) -> dict[str, Curve]:
    """The usual estimate in each bin, over the trials that have `metric` and reach it."""
    curves: dict[str, Curve] = {}
    for name in view.names[:MOST_PANELS]:
        sample, curves[name] = view.sample(name, view.samples.measure(metric)), {}
        for middle, column in zip(bins.middles, bins.means[sample["row"]].T, strict=True):
            if (reached := ~np.isnan(column)).any():
                part = sample[reached]
                part["value"] = column[reached]
                curves[name][first + middle] = view.estimate(part, measure)
    return curves


def draw_curves(
    view: View, title: str, curves: Mapping[str, Curve], measure: Measure, x: Spec, note: str = ""
) -> Figure:
    curves = {name: curves.get(name, {}) for name in view.names[:MOST_PANELS]}
    drawn = [found for curve in curves.values() for found in curve.values()]
    if not drawn:
        raise InputError(f"no finished trial has values for {title.lower()}")
    canvas = Canvas(view.frame, title)
    ends = [end for found in drawn for end in (found.value, found.low, found.high) if end is not None]
    y = measure_axis(measure) | ({"type": "log"} if is_log(measure, ends, view.frame.y) else _range(drawn))
    if len(curves) <= MOST_IN_ONE_PANEL:
        panel = canvas.panel(x | {"steps": True}, y)
        for name, label in view.labels().items():
            _curve(view, panel, name, curves[name], measure, name=label, showlegend=True)
        return view.finish(canvas, note)
    columns = max(1, min(MOST_COLUMNS, view.frame.width // LEAST_PANEL_WIDTH))
    canvas.height = 175 * math.ceil(len(curves) / columns) - 70
    canvas.columns, canvas.gaps, canvas.linked = columns, (0.1 / columns, 72), True
    baselines = {config.name: config.baseline for config in view.study.configs}
    for name, label in list(view.labels(29).items())[:MOST_PANELS]:
        panel = canvas.panel(x, y, label)
        if base := curves.get(baselines[name] or ""):
            line = {"color": view.theme.muted, "width": 1, "dash": "dot"}
            panel.add(x=list(base), y=[found.value for found in base.values()], mode="lines", line=line)
        _curve(view, panel, name, curves[name], measure)
    some = f"The first {len(curves)} of {len(view.names):,} configurations: choose others to see them."
    return view.finish(
        canvas, note, "The dotted line is the baseline.", some * (len(curves) < len(view.names))
    )


def _range(drawn: Sequence[Estimate]) -> Spec:
    """Where few outputs reach a position its band is huge, and must not flatten every curve."""
    values = [found.value for found in drawn]
    lows = [found.value if found.low is None else found.low for found in drawn]
    highs = [found.value if found.high is None else found.high for found in drawn]
    low, high = min(*values, np.quantile(lows, 0.1)), max(*values, np.quantile(highs, 0.9))
    pad = 0.06 * (high - low)
    return (
        {"range": [float(low - pad), float(high + pad)]}
        if max(highs) - min(lows) > 2 * (high - low) > 0
        else {}
    )


def _curve(view: View, panel: Panel, config: str, curve: Curve, measure: Measure, **trace: Any) -> None:
    look = view.looks[config]
    band = {x: found for x, found in curve.items() if found.low is not None}
    if len(band) <= MOST_WITH_BARS:
        trace["error_y"] = error_bars([point(found) for found in curve.values()], look.colour)
    else:
        panel.add(
            x=[*band, *reversed(band)],
            y=[found.low for found in band.values()] + [found.high for found in reversed(band.values())],
            mode="lines",
            fill="toself",
            fillcolor=translucent(look.colour, 0.16),
            line={"width": 0},
            legendgroup=str(view.names.index(config)),
        )
    panel.add(
        x=list(curve),
        y=[found.value for found in curve.values()],
        mode="lines+markers",
        line={"color": look.colour, "width": 2},
        marker={"color": look.colour, "symbol": look.symbol, "size": 6 if "name" in trace else 4},
        hovertext=[hover(config, (measure, found)) for found in curve.values()],
        legendgroup=str(view.names.index(config)),
        **trace,
    )
