"""A value along the output or along a conversation, with one curve for each configuration."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.estimates import Estimate
from experiments.analysis.tags import Sample
from experiments.errors import InputError
from experiments.metrics.columns import Measure
from experiments.metrics.words import SPAN_WORDS, repeat_lengths
from workbench.charts.canvas import Canvas, Panel, Spec, axis, error_bars
from workbench.charts.theme import translucent
from workbench.charts.view import View, hover, measure_axis, point

MOST_BINS = 20
MOST_IN_ONE_PANEL = 6
MOST_WITH_BARS = 8
"""Points of a curve. With more, the intervals are a band."""
GRID_COLUMNS = 4

STEP = Measure("step_ms", "Decode step", "ms", "", "lower", "latency", (0, None))
REPEATED = Measure("repeated", "Repeated 4-grams", "share", "", "lower", bounds=(0, 1))

Curve = dict[float, Estimate]


def latency_by_position(view: View) -> Figure:
    measure = view.samples.measure("ms_per_token")
    samples = {name: view.sample(name, measure) for name in view.names}
    series = view.samples.ok["token_ms"].dropna().to_dict()
    curves = _binned(view, samples, series, STEP, first=2)
    return _draw(view, "Latency by position", curves, STEP, axis("Position in the output (tokens)"))


def repetition_by_position(view: View) -> Figure:
    measure = view.samples.measure("rep_4")
    samples = {name: view.sample(name, measure) for name in view.names}
    series = {
        row: [length >= SPAN_WORDS for length in repeat_lengths(text)[SPAN_WORDS - 1 :]]
        for row, text in view.samples.ok["text"].dropna().items()
    }
    curves = _binned(view, samples, series, REPEATED, first=SPAN_WORDS)
    note = "The share of 4-grams that occurred earlier, in the outputs that reach each position."
    return _draw(
        view, "Repetition by position", curves, REPEATED, axis("Position in the output (words)"), note
    )


def by_turn(view: View, metric: str | None = None) -> Figure:
    measure = view.samples.measure(metric or "echo")
    curves: dict[str, Curve] = {}
    for name in view.names:
        sample = view.sample(name, measure)
        turns = sorted(set(sample["turn"].tolist()))
        curves[name] = {turn + 1: view.estimate(sample[sample["turn"] == turn], measure) for turn in turns}
    drawn = sorted({turn for curve in curves.values() for turn in curve})
    ticks = drawn[:: len(drawn) // 12 + 1]
    return _draw(view, f"{measure.label} by turn", curves, measure, axis("Turn", tickvals=ticks))


def _binned(
    view: View,
    samples: Mapping[str, Sample],
    series: Mapping[int, Sequence[float]],
    measure: Measure,
    first: int,
) -> dict[str, Curve]:
    """Each trial's mean in each bin of positions, then the usual estimate over the trials that reach it."""
    longest = max(map(len, series.values()), default=0)
    width = max(math.ceil(longest / MOST_BINS), 1)
    starts = np.arange(0, longest, width)
    curves: dict[str, Curve] = {}
    for name, sample in samples.items():
        means = np.full((len(sample), len(starts)), np.nan)
        for index, row in enumerate(sample["row"].tolist()):
            bins = np.arange(len(values := series.get(row, ()))) // width
            if len(bins):
                means[index, : bins[-1] + 1] = np.bincount(bins, values) / np.bincount(bins)
        curves[name] = {}
        for start, column in zip(starts.tolist(), means.T, strict=True):
            if (reached := ~np.isnan(column)).any():
                part = sample[reached]
                part["value"] = column[reached]
                curves[name][first + (start + min(start + width, longest) - 1) / 2] = view.estimate(
                    part, measure
                )
    return curves


def _draw(
    view: View, title: str, curves: Mapping[str, Curve], measure: Measure, x: Spec, note: str = ""
) -> Figure:
    drawn = [found for curve in curves.values() for found in curve.values()]
    if not drawn:
        raise InputError(f"no finished trial has values for {title.lower()}")
    canvas = Canvas(view.theme, title)
    y = measure_axis(measure) | _range(drawn)
    if len(curves) <= MOST_IN_ONE_PANEL:
        panel = canvas.panel(x, y)
        for name, label in view.labels().items():
            _curve(view, panel, name, curves[name], measure, name=label, showlegend=True)
        return view.finish(canvas, note)
    rows = math.ceil(len(curves) / GRID_COLUMNS)
    canvas.height = 175 * rows - 70
    baselines = {config.name: config.baseline for config in view.study.configs}
    for index, (name, label) in enumerate(view.labels(29).items()):
        lowest, leftmost = index + GRID_COLUMNS >= len(curves), index % GRID_COLUMNS == 0
        own_x = (x if lowest else x | {"title": None}) | ({"matches": "x"} if index else {})
        own_y = y | {"showticklabels": leftmost} | ({"matches": "y"} if index else {})
        if index != rows // 2 * GRID_COLUMNS:
            own_y["title"] = None
        panel = canvas.panel(own_x, own_y, (index, GRID_COLUMNS, rows), (0.025, 72), label)
        if base := curves.get(baselines[name] or ""):
            line = {"color": view.theme.muted, "width": 1, "dash": "dot"}
            panel.add(x=list(base), y=[found.value for found in base.values()], mode="lines", line=line)
        _curve(view, panel, name, curves[name], measure)
    return view.finish(canvas, note, "The dotted line is the baseline.")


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
