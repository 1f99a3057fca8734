"""Latency against quality, with the Pareto frontier."""

from collections.abc import Mapping

from plotly.graph_objects import Figure

from experiments.analysis.wording import in_sentence, listed
from experiments.errors import InputError
from experiments.metrics.columns import Measure
from workbench.charts.canvas import Canvas, error_bars
from workbench.charts.view import View, hover, point, scaled_axis

MOST_UNNUMBERED = 8


def frontier(points: Mapping[str, tuple[float, float]], across: Measure, up: Measure) -> list[str]:
    """The configurations that no other beats on one measure while matching it on the other."""
    flips = [1 if measure.better == "lower" else -1 for measure in (across, up)]
    costs = {name: (flips[0] * x, flips[1] * y) for name, (x, y) in points.items()}
    best: list[str] = []
    for name in sorted(costs, key=costs.__getitem__):
        if not best or costs[name][1] < costs[best[-1]][1] or costs[name] == costs[best[-1]]:
            best.append(name)
    return best


def tradeoff(view: View, latency: str | None = None, quality: str | None = None) -> Figure:
    found = view.samples.measures
    times = [name for name in (*view.primary, "ms_per_token") if name in found and found[name].unit == "ms"]
    times = [name for name in times if name in (*view.study.primary, "ms_per_token", "total_ms")]
    across = view.samples.measure(latency or next(iter(times), "total_ms"))
    up = view.samples.measure(quality or next(iter(view.quality()), "rep_4"))
    xs, ys = view.estimates(across), view.estimates(up)
    names = [name for name in view.names if name in xs and name in ys]
    if not names:
        raise InputError(f"no configuration has both {across.name} and {up.name}")
    canvas = Canvas(view.frame, f"{across.label} against {in_sentence(up)}")
    canvas.height = 440
    panel = canvas.panel(scaled_axis(across, xs, view.frame.x), scaled_axis(up, ys, view.frame.y))
    notes, whole = [], [name for name in names if not view.is_partial(name, across, up)]
    if undirected := [measure.label for measure in (across, up) if measure.better == "neither"]:
        notes.append(f"{undirected[0]} has no better direction, so there is no Pareto frontier.")
    elif whole and len(names) > 1:
        best = frontier({name: (xs[name].value, ys[name].value) for name in whole}, across, up)
        panel.add(
            x=[xs[name].value for name in best],
            y=[ys[name].value for name in best],
            name="Pareto frontier",
            mode="lines+markers",
            line={"color": view.theme.muted, "dash": "dot", "width": 1.5, "shape": "hv"},
            marker={"symbol": "circle-open", "size": 20, "color": view.theme.muted},
            showlegend=True,
            legendrank=2000,
        )
    numbered = len(view.names) > MOST_UNNUMBERED
    for number, (name, label) in enumerate(view.labels().items(), 1):
        if name not in names:
            continue
        look = view.looks[name]
        panel.add(
            x=[xs[name].value],
            y=[ys[name].value],
            name=f"<b>{number}</b> {label}" if numbered else label,
            mode="markers",
            legendgroup=str(number),
            marker=canvas.marker(look, name not in whole, size=11),
            error_x=error_bars([point(xs[name])], look.colour),
            error_y=error_bars([point(ys[name])], look.colour),
            hovertext=[hover(name, (across, xs[name]), (up, ys[name]))],
            showlegend=True,
        )
    # After all the marks, so that none hides a number.
    for number, name in enumerate(view.names, 1):
        if numbered and name in names:
            spot = {"x": [xs[name].value], "y": [ys[name].value], "legendgroup": str(number)}
            panel.add(**spot, mode="text", text=[f"  {number}"], textposition="top right")
    if absent := [name for name in view.names if name not in names]:
        notes.append(f"Not drawn, for lack of one of the two metrics: {listed(absent, 3)}.")
    return view.finish(canvas, *notes)
