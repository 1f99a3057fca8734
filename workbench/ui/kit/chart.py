"""A chart with its options and its download. Compare holds one, and `chart_panel` stands alone."""

import html
import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from plotly.graph_objects import Figure
from pydantic import BaseModel, ValidationError

from experiments.analysis.samples import samples_of
from experiments.analysis.wording import axis_words
from experiments.errors import InputError, one_line
from workbench.charts import catalog
from workbench.charts.canvas import WIDTH
from workbench.charts.export import FORMATS, PLOT_CONFIG, SMALLEST_SIDE, render
from workbench.charts.text import shorten
from workbench.exporting import Selection
from workbench.ui.kit import downloads
from workbench.ui.kit.panel import Actions, Fields, Reply, controls, macros
from workbench.ui.kit.selection import fields_of, on_screen
from workbench.ui.shell import Shell

OPTIONS = {
    "latency": ("Latency", "What runs across the chart."),
    "quality": ("Quality", "What runs up the chart. Blind votes add the win rate."),
    "metric": ("Metric", "What is drawn."),
    "metrics": ("Metrics", "Up to four, a panel each."),
    "axis": ("Along", "The swept parameter that a curve follows."),
    "x": ("Across", "What runs across the chart."),
    "y": ("Up", "What runs up the chart."),
    "cost": ("Cost", "What runs across the chart."),
    "machine": ("Machine", "Latency is never pooled, so a chart shows that of one machine."),
    "trial": ("Search", "The trial whose beam search is drawn."),
}
SCALES = {"log": "Logarithmic", "linear": "Linear"}
STYLES = {"": "As the page", "white": "On white", "paper": "On white, no heading"}
FIELDS = (*OPTIONS, "start", *catalog.FRAME_OPTIONS)
"""What `draw` reads besides `chart` and the frame's own."""
_FRAME = ("width", "height", "style")
MOST_SEARCHES = 200
_SIDES_PX = 34
_NARROWEST_PX = 280


@dataclass(frozen=True)
class ChartChoice:
    """A chart, what its options offer (value to label), and the values of those that were set."""

    chart: str
    offered: dict[str, dict[str, str]]
    options: dict[str, Any]


class Seen(BaseModel):
    """What the browser shows of a chart, after any zoom or click on its legend."""

    width: int | None = None
    ranges: dict[str, tuple[float, float] | None] = {}
    hidden: list[int] = []


def chart_panel(elem_id: str, selection: Selection, charts: str = "", **options: object) -> str:
    """It offers those of `charts`, given with commas, or of the whole catalogue, that apply."""
    fields = fields_of(selection).but(charts=charts, loaded=secrets.token_hex(4), **options)
    return controls.panel("chart", elem_id, fields=fields)


def framed(plot: str, fields: Fields) -> str:
    """The region `plot` in its card. Its panel needs the actions `chart` and `download_chart`."""
    return macros("kit/chart").chart(plot, fields, FORMATS, STYLES, SMALLEST_SIDE)


def draw(shell: Shell, fields: Fields) -> Reply:
    selection = on_screen(shell.db, fields)
    if not (titles := _applying(selection, fields.many("charts"))):
        return Reply({"plot": controls.empty("There is nothing to draw until a trial has finished.")})
    choice = _choice(selection, fields, titles)
    figure, height, problem, panels = "", 0, "", {}
    try:
        drawn = _figure(selection, choice, fields, _width(fields))
    except InputError as error:
        problem = one_line(error)
    else:
        names = (html.unescape(name.replace("<br>", " ")) for name in drawn.layout.meta["panels"])
        panels = {str(number): f"{number}. {name}" for number, name in enumerate(names, 1)}
        if not fields["style"]:
            drawn.update_layout(paper_bgcolor="rgba(0,0,0,0)", plot_bgcolor="rgba(0,0,0,0)")
        config = PLOT_CONFIG | {"modeBarButtonsToRemove": ["toImage", "select2d", "lasso2d"]}
        figure, height = json.dumps(json.loads(drawn.to_json()) | {"config": config}), drawn.layout.height
    size = f"height: {height}px" + f"; width: {fields.whole('width')}px" * bool(fields["width"])
    address = {name: fields[name] if choice.options.get(name) else "" for name in FIELDS}
    return Reply(
        {"plot": macros("kit/chart").plot(titles, choice, OPTIONS, SCALES, panels, figure, size, problem)},
        address={"chart": choice.chart} | address | {name: fields[name] for name in _FRAME},
    )


def _width(fields: Fields, on_the_screen: int | None = None) -> int:
    room = on_the_screen or (fields.whole("screen_width") or WIDTH + _SIDES_PX) - _SIDES_PX
    return fields.whole("width") or max(room, _NARROWEST_PX)


def _figure(selection: Selection, choice: ChartChoice, fields: Fields, width: int) -> Figure:
    scales = {
        name: value == "log" for name, value in choice.options.items() if name.startswith("log_") and value
    }
    style = {"dark": bool(fields["dark"]) and not fields["style"], "heading": fields["style"] != "paper"}
    return selection.figure(
        choice.chart, width=width, height=fields.whole("height"), **style, **choice.options | scales
    )


def _applying(selection: Selection, charts: Sequence[str]) -> dict[str, str]:
    source = selection.bench_runs() if selection.is_benchmark else selection.study
    entries = {name: catalog.find_chart(name) for name in charts or catalog.CHARTS}
    searched = not selection.is_benchmark and samples_of(selection.study).beam_counts.any()
    return {
        name: entry.title
        for name, entry in entries.items()
        if entry.applies(source) or (entry.source == "tree" and searched)
    }


def _searches(selection: Selection, chosen: str) -> dict[str, str]:
    samples = samples_of(selection.study)
    searches = samples.ok.loc[samples.beam_counts > 0, ["trial", "config", "prompt"]].reset_index(drop=True)
    listed = searches[(searches.index < MOST_SEARCHES) | (searches["trial"].astype(str) == chosen)]
    return {
        str(trial): f"{shorten(config, 30)} · {shorten(prompt, 40)} · trial {trial}"
        for trial, config, prompt in listed.itertuples(index=False)
    }


def _choice(selection: Selection, fields: Fields, titles: dict[str, str]) -> ChartChoice:
    """What an earlier selection offered and this one does not goes back to its default."""
    usual = "" if selection.is_benchmark or fields["charts"] else catalog.default_chart(selection.study)
    chart = next(name for name in (fields["chart"], usual, *titles) if name in titles)
    entry = catalog.CHARTS[chart]
    offered: dict[str, dict[str, str]] = {}
    options: dict[str, Any] = {}
    if entry.source == "tree":
        offered["trial"] = _searches(selection, fields["trial"])
        trial = fields["trial"] if fields["trial"] in offered["trial"] else next(iter(offered["trial"]))
        options = {"trial": int(trial), "start": fields.whole("start") or 1}
    elif not selection.is_benchmark:
        measure = samples_of(selection.study).measure
        for option, values in catalog.choices(chart, selection.study).items():
            label = str if option == "machine" else axis_words
            offered[option] = {v: measure(v).label if option in entry.metrics else label(v) for v in values}
            if option == "metrics":
                options[option] = [name for name in fields.many(option) if name in values] or None
            elif fields[option] in values:
                options[option] = fields[option]
    # One chart's ranges and panels mean nothing in another.
    if fields["drawn"] in ("", chart):
        options |= {name: fields[name] for name in catalog.FRAME_OPTIONS if fields[name].strip()}
    return ChartChoice(chart, offered, options)


def as_seen(selection: Selection, fields: Fields) -> tuple[str, Figure] | None:
    """The chart on the screen and its name, with its zoom and hidden series. None if there is none."""
    if not (titles := _applying(selection, fields.many("charts"))):
        return None
    try:
        seen = Seen.model_validate_json(fields["seen"] or "{}")
    except ValidationError:
        raise InputError("the chart on the screen could not be read: reload the page") from None
    choice, width = _choice(selection, fields, titles), _width(fields, seen.width)
    figure = _figure(selection, choice, fields, width)
    for name in {*seen.ranges} & {name for name in figure.layout if name.startswith(("xaxis", "yaxis"))}:
        figure.layout[name].range = seen.ranges[name]
    for index in {*seen.hidden} & {*range(len(figure.data))}:
        figure.data[index].visible = "legendonly"
    return choice.chart, figure.update_layout(width=width)


def download(shell: Shell, fields: Fields) -> Reply:
    """From the trials that the screen was drawn from, though more may have finished since."""
    selection = on_screen(shell.db, fields)
    if not (seen := as_seen(selection, fields)):
        raise InputError("there is nothing to draw until a trial has finished")
    name, figure = seen
    content = render(figure, fields["format"], figure.layout.width, fields.whole("height"))
    path = downloads.named(selection, fields["format"], name)
    path.write_bytes(content)
    return downloads.offer(path)


ACTIONS: Actions = {
    "open": lambda shell, fields: Reply({"all": framed(draw(shell, fields).regions["plot"], fields)}),
    "chart": lambda shell, fields: Reply(draw(shell, fields).regions),
    "download_chart": download,
}
