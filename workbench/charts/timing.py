"""Charts of where the time goes: single decode steps, the parts of a trial, and workers."""

from itertools import chain

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.wording import number
from experiments.analysis.workers import WORKER_MEASURES, worker_rows
from experiments.errors import InputError
from workbench.charts.axes import axis
from workbench.charts.canvas import Canvas
from workbench.charts.text import labels, wrap
from workbench.charts.theme import translucent
from workbench.charts.view import View, hover, point

PERCENTILES = (5, 25, 50, 75, 95, 99)

# Steps of lightness and patterns, so that no part can be taken for a configuration.
PARTS = {
    "Prefill": ("#3d4f7c", ""),
    "Decode": ("#9aa8c7", ""),
    "RoPE": ("#6b4c9a", "/"),
    "Sampling": ("#e8c872", "."),
}


def token_latency(view: View) -> Figure:
    measure = view.samples.measure("ms_per_token")
    levels = {}
    for name in view.names:
        lists = view.samples.read(view.sample(name, measure)["row"], "token_ms")
        if len(times := np.fromiter(chain.from_iterable(e for e in lists if isinstance(e, list)), float)):
            levels[name] = np.percentile(times, PERCENTILES).tolist()
    if not levels:
        raise InputError("no finished trial has the times of its steps")
    low, high = min(each[0] for each in levels.values()), max(each[-1] for each in levels.values())
    canvas = Canvas(view.frame, "Distribution of per-token latency")
    scale = {"type": "log"} if low > 0 and high > 10 * low else {}
    (panel,) = canvas.rows(list(view.labels().values()), [axis("Time of one decode step (ms)", **scale)])
    for row, name in enumerate(view.names):
        if name not in levels:
            continue
        p5, p25, p50, p75, p95, p99 = levels[name]
        colour = view.looks[name].colour
        box = {"lowerfence": [p5], "q1": [p25], "median": [p50], "q3": [p75], "upperfence": [p95]}
        style = {"line": {"color": colour, "width": 1.5}, "fillcolor": translucent(colour, 0.35)}
        panel.add("box", y=[row], orientation="h", width=0.55, **box, **style)
        facts = ", ".join(f"p{p} {number(ms)}" for p, ms in zip(PERCENTILES, levels[name], strict=True))
        panel.add(
            x=[p50, p99],
            y=[row, row],
            mode="markers",
            marker={"color": colour, "symbol": "x-thin-open", "size": 7, "opacity": [0, 1]},
            hovertext=f"<b>{wrap(name, 60, 4)}</b><br>{facts} ms",
        )
    return view.finish(canvas, "All decode steps: box p25, p50 and p75, whiskers p5 and p95, cross p99.")


def time_split(view: View) -> Figure:
    samples = view.samples
    total = samples.measure("total_ms")

    def column(name: str) -> np.ndarray:
        return np.nan_to_num(samples.values(name)) if name in samples.measures else np.zeros(len(samples.ok))

    parts = {
        "Prefill": column("prefill_ms"),
        "RoPE": column("rope_ms_per_token") * np.maximum(column("n_tokens") - 1, 0),
        "Sampling": column("sampling_ms"),
    }
    parts["Decode"] = column("total_ms") - sum(parts.values())
    rows = {index: view.sample(name, total)["row"] for index, name in enumerate(view.names)}
    rows = {index: own for index, own in rows.items() if len(own)}
    canvas = Canvas(view.frame, "Where the time goes")
    canvas.layout["barmode"] = "stack"
    (panel,) = canvas.rows(list(view.labels().values()), [axis("Mean time of a trial (ms)")])
    totals = [float(column("total_ms")[own].mean()) for own in rows.values()]
    for part, (colour, pattern) in PARTS.items():
        means = [float(parts[part][own].mean()) for own in rows.values()]
        if any(means):
            panel.add(
                "bar",
                x=means,
                y=list(rows),
                orientation="h",
                width=0.66,
                name=part,
                marker={"color": colour, "pattern": {"shape": pattern, "fillmode": "overlay", "size": 5}},
                hovertext=[
                    f"<b>{wrap(view.names[index], 60, 4)}</b><br>{part}: {number(ms)} ms, {ms / whole:.1%}"
                    for index, ms, whole in zip(rows, means, totals, strict=True)
                ],
                showlegend=True,
            )
    return view.finish(
        canvas, "RoPE is an external backend's time in decode steps. Native RoPE is part of Decode."
    )


def workers(view: View) -> Figure:
    rows = worker_rows(view.samples)
    canvas = Canvas(view.frame, "Latency of each worker")
    several = len({row.machine for row in rows}) > 1
    names = [f"{row.config}, worker {row.worker}" + (f" on {row.machine}" if several else "") for row in rows]
    titles = {"queue": "Queue time", "arrival_ttft": "Arrival to first token", "token": "Per-token time"}
    axes = [axis(wrap(f"{title} (ms)", 18), rangemode="tozero") for title in titles.values()]
    axes.append(axis("All workers<br>(tokens/s)", rangemode="tozero"))
    *panels, throughput = canvas.rows(labels(names), axes, 34)
    for index, (name, row) in enumerate(zip(names, rows, strict=True)):
        look = view.looks[row.config]
        for panel, stem in zip(panels, titles, strict=True):
            for level, offset in ((50, -0.17), (95, 0.17)):
                measure = WORKER_MEASURES[f"{stem}_p{level}_ms"]
                if found := row.times.get(measure.name):
                    view.covered(found.n, found.over)
                    text = [hover(name, (measure, found))]
                    panel.dot(point(found), index + offset, look, hollow=level == 95, hovertext=text)
        if total := row.total_tokens_per_s:
            text = [hover(row.config, (view.samples.measure("round_tokens_per_s"), total))]
            throughput.dot(point(total), index, look, hovertext=text)
    return view.finish(canvas, "Times are a round's p50 (filled) and p95 (hollow), averaged over rounds.")
