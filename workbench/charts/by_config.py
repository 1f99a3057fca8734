"""Charts with one row for each configuration: its estimates, or its paired changes from the baseline."""

import math

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.comparison import compare, default_metrics
from experiments.analysis.rows import Row
from experiments.analysis.tags import Sample
from experiments.analysis.verdicts import FINDINGS
from experiments.analysis.wording import amount, change_text, percent, points
from experiments.metrics.columns import Measure
from workbench.charts.axes import Spec, axis, log_ticks, round_ticks
from workbench.charts.canvas import Canvas, Panel, Point
from workbench.charts.text import escape, shorten, wrap
from workbench.charts.theme import translucent
from workbench.charts.view import View, axis_title, hover, point, scaled_axis

MOST_RAW_POINTS, MOST_IN_A_PANEL = 200, 2000


def by_metric(view: View, metric: str | None = None) -> Figure:
    measure = view.samples.measure(metric or view.leading())
    return _estimates(view, [measure], f"{measure.label} by configuration")


def speed(view: View) -> Figure:
    names = [name for name in ("ms_per_token", "total_ms", "n_tokens") if name in view.samples.measures]
    return _estimates(view, view.measures(names), "Time per token and in total")


def _estimates(view: View, measures: list[Measure], title: str) -> Figure:
    canvas = Canvas(view.frame, title)
    axes = [scaled_axis(each, view.estimates(each), view.frame.x, 90 // len(measures)) for each in measures]
    thinned, most = False, min(MOST_RAW_POINTS, max(MOST_IN_A_PANEL // len(view.names), 5))
    for panel, measure in zip(canvas.rows(list(view.labels().values()), axes), measures, strict=True):
        for row, name in enumerate(view.names):
            if len(sample := view.sample(name, measure)):
                thinned |= len(sample) > most
                _raw_points(view, panel, row, name, _thinned(sample, most), measure)
                found = view.estimate(sample, measure)
                hollow, text = view.is_partial(name, measure), hover(name, (measure, found))
                panel.dot(point(found), row - 0.12, view.looks[name], hollow, hovertext=[text])
    raw = f"Small dots are single values, at most {most} a row." if thinned else ""
    return view.finish(canvas, raw or "Small dots are single values.")


def _thinned(sample: Sample, most: int) -> Sample:
    """Evenly spaced by rank, so that the extremes stay in view."""
    if len(sample) <= most:
        return sample
    return sample[np.argsort(sample["value"])[np.linspace(0, len(sample) - 1, most).round().astype(int)]]


def _raw_points(view: View, panel: Panel, row: int, name: str, sample: Sample, measure: Measure) -> None:
    values = sample["value"].tolist()
    # A failed trial has the row -1.
    prompts = view.samples.ok["prompt"].reindex(sample["row"]).fillna("").tolist()
    panel.add(
        x=values,
        y=(row + 0.1 + 0.24 * (np.arange(len(values)) * 0.618 % 1)).round(3).tolist(),
        mode="markers",
        marker={"color": translucent(view.looks[name].colour, 0.5), "size": 4},
        hovertext=[
            f"{wrap(amount(value, measure))}<br>{escape(shorten(prompt[-200:], 60))}"
            for value, prompt in zip(values, prompts, strict=True)
        ],
    )


def forest(view: View, metrics: list[str] | None = None, margin: float | None = None) -> Figure:
    measures = view.measures(metrics or view.headline())
    # The same family of tests as the comparison table, so that the two give the same verdicts.
    names = [measure.name for measure in measures]
    explore = [] if set(names) <= set(view.primary) else [*default_metrics(view.study), *names]
    rows = [row for row in compare(view.study, None, margin, explore).rows if row.change is not None]
    baselines = {c.name: c.baseline for c in view.study.configs if c.baseline in view.names}
    labels = view.labels()
    several = len(set(baselines.values())) != 1
    canvas = Canvas(
        view.frame, f"Change from {'each baseline' if several else next(iter(baselines.values()))}"
    )
    tables = [[row for row in rows if row.metric == measure.name] for measure in measures]
    axes = [_change_axis(*pair, 90 // len(measures)) for pair in zip(measures, tables, strict=True)]
    places = {name: index for index, name in enumerate(baselines)}
    if several:
        labels = {
            name: f"{labels[name]}<br><i>against</i> {labels[str(of)]}" for name, of in baselines.items()
        }
    panels = canvas.rows([labels[name] for name in baselines], axes)
    for panel, measure, table in zip(panels, measures, tables, strict=True):
        panel.rules.append(float(measure.ratio))
        # Rows of several machines share one ratio, and each has its own difference.
        for row in {(row.config, row.change): row for row in table}.values():
            assert row.change is not None and row.pairs and row.paired_over
            view.covered(row.pairs, row.paired_over)
            lines = (row.config, f"against {row.baseline}", change_text(row, measure), row.reading)
            panel.dot(
                Point(row.change, row.change_low, row.change_high),
                places[row.config],
                view.looks[row.config],
                hollow=row.verdict not in FINDINGS,
                hovertext=["<br>".join(wrap(line, 60, 4) for line in lines)],
            )
    note = "Paired changes. A filled mark is a difference that holds after correction."
    explored = [measure.label for measure in measures if measure.name not in view.primary]
    return view.finish(canvas, note, f"Exploratory: {', '.join(explored)}." * bool(explored))


def _ratio_ticks(low: float, high: float) -> Spec:
    """A few ratios that read as round percentages."""
    if low > 0 and high > 6 * low:
        ticks = log_ticks(low, high)["tickvals"]
        every = len(ticks) // 5 + 1
        ticks = ticks[sum(tick < 1 for tick in ticks) % every :: every]
    else:
        ticks = [1 + change for change in round_ticks(low - 1, high - 1)]
    return {"tickvals": ticks, "ticktext": list(map(percent, ticks))}


def _point_ticks(low: float, high: float) -> Spec:
    ticks = round_ticks(low, high)
    return {"tickvals": ticks, "ticktext": [points(tick, signed=True) for tick in ticks]}


def _change_axis(measure: Measure, rows: list[Row], width: int) -> Spec:
    """Always with room on both sides of no change."""
    ends = [end for row in rows for end in (row.change, row.change_low, row.change_high) if end is not None]
    scaled = [0.0, *(map(math.log10, ends) if measure.ratio else ends)]
    pad = 0.08 * (max(scaled) - min(scaled)) or 0.05
    span = [min(scaled) - pad, max(scaled) + pad]
    if measure.ratio:
        title = axis_title(f"Δ {measure.label} (%)", measure, width)
        return axis(title, range=span, type="log", ticker=_ratio_ticks)
    if measure.unit == "share":
        return axis(
            axis_title(f"Δ {measure.label} (points)", measure, width), range=span, ticker=_point_ticks
        )
    return axis(axis_title(f"Δ {measure.title}", measure, width), range=span)
