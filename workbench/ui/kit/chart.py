"""A chart with its options and its download. Compare holds one, and `chart_panel` stands alone."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from experiments.analysis.samples import samples_of
from experiments.errors import InputError, one_line
from workbench.charts import catalog
from workbench.charts.canvas import WIDTH, fit_notes
from workbench.charts.export import FORMATS, PLOT_CONFIG
from workbench.charts.text import shorten
from workbench.exporting import Selection
from workbench.ui.kit import downloads
from workbench.ui.kit.panel import Actions, Fields, Reply, controls, macros
from workbench.ui.kit.selection import fields_of, on_screen, selection_of
from workbench.ui.shell import Shell

OPTIONS = {
    "latency": ("Latency", "What runs across the chart."),
    "quality": ("Quality", "What runs up the chart. Blind votes add the win rate."),
    "metric": ("Metric", "What is drawn."),
    "metrics": ("Metrics", "Up to four, a panel each."),
    "axis": ("Along", "The swept parameter on the horizontal axis."),
    "x": ("Across", "The swept parameter of the columns."),
    "y": ("Down", "The swept parameter of the rows."),
    "machine": ("Machine", "Latency is never pooled, so a chart shows that of one machine."),
    "trial": ("Search", "The trial whose beam search is drawn."),
}
MOST_SEARCHES = 200
_SIDES_PX = 34
_NARROWEST_PX = 320


@dataclass(frozen=True)
class ChartChoice:
    """A chart, what its options offer (value to label), and the values of those that were set."""

    chart: str
    offered: dict[str, dict[str, str]]
    options: dict[str, Any]


def chart_panel(elem_id: str, selection: Selection, charts: str = "", **options: object) -> str:
    """It offers those of `charts`, given with commas, or of the whole catalogue, that apply."""
    fields = fields_of(selection).but(charts=charts, loaded=secrets.token_hex(4), **options)
    return controls.panel("chart", elem_id, fields=fields)


def framed(drawn: Reply, fields: Fields) -> str:
    """The reply of `draw` in its card. Its panel needs the actions `chart` and `download_chart`."""
    return macros("kit/chart").chart(drawn.regions["plot"], fields, FORMATS, WIDTH)


def draw(shell: Shell, fields: Fields) -> Reply:
    selection = on_screen(shell.db, fields)
    if not (titles := _applying(selection, fields.many("charts"))):
        return Reply({"plot": controls.empty("There is nothing to draw until a trial has finished.")})
    choice = _choice(selection, fields, titles)
    figure, height, problem = "", 0, ""
    try:
        drawn = selection.figure(choice.chart, dark=bool(fields["dark"]), **choice.options)
    except InputError as error:
        problem = one_line(error)
    else:
        fit_notes(drawn, max((fields.whole("screen_width") or WIDTH) - _SIDES_PX, _NARROWEST_PX))
        drawn.update_layout(paper_bgcolor="rgba(0,0,0,0)", plot_bgcolor="rgba(0,0,0,0)")
        config = PLOT_CONFIG | {"modeBarButtonsToRemove": ["toImage", "select2d", "lasso2d"]}
        figure, height = json.dumps(json.loads(drawn.to_json()) | {"config": config}), drawn.layout.height
    address = {name: fields[name] if choice.options.get(name) else "" for name in (*OPTIONS, "start")}
    return Reply(
        {"plot": macros("kit/chart").plot(titles, choice, OPTIONS, figure, height, problem)},
        address={"chart": choice.chart} | address,
    )


def _applying(selection: Selection, charts: Sequence[str]) -> dict[str, str]:
    source = selection.bench_runs() if selection.is_benchmark else selection.study
    entries = {name: catalog.find_chart(name) for name in charts or catalog.CHARTS}
    return {
        name: entry.title
        for name, entry in entries.items()
        if entry.applies(source) or (entry.source == "tree" and _searches(selection))
    }


def _searches(selection: Selection) -> dict[str, str]:
    if selection.is_benchmark:
        return {}
    ok = samples_of(selection.study).ok
    searches = ok[ok["beams"].map(bool).astype(bool)][["trial", "config", "prompt"]]
    return {
        str(trial): f"{shorten(config, 30)} · {shorten(prompt, 40)} · trial {trial}"
        for trial, config, prompt in searches.itertuples(index=False)
    }


def _choice(selection: Selection, fields: Fields, titles: dict[str, str]) -> ChartChoice:
    """What an earlier selection offered and this one does not goes back to its default."""
    chart = fields["chart"] if fields["chart"] in titles else next(iter(titles))
    offered: dict[str, dict[str, str]] = {}
    options: dict[str, Any] = {}
    if catalog.CHARTS[chart].source == "tree":
        searches = list(_searches(selection).items())
        listed = searches[:MOST_SEARCHES] + [each for each in searches if each[0] == fields["trial"]]
        offered["trial"] = dict(listed)
        trial = fields["trial"] if fields["trial"] in offered["trial"] else searches[0][0]
        options = {"trial": int(trial), "start": fields.whole("start") or 1}
    elif not selection.is_benchmark:
        labels = {name: measure.title for name, measure in samples_of(selection.study).measures.items()}
        for option, values in catalog.choices(chart, selection.study).items():
            measures = option in ("latency", "quality", "metric", "metrics")
            offered[option] = {value: labels[value] if measures else value for value in values}
            if option == "metrics":
                options[option] = [name for name in fields.many(option) if name in values] or None
            elif fields[option] in values:
                options[option] = fields[option]
    return ChartChoice(chart, offered, options)


def download(shell: Shell, fields: Fields) -> Reply:
    selection = selection_of(shell.db, fields)
    if not (titles := _applying(selection, fields.many("charts"))):
        raise InputError("there is nothing to draw until a trial has finished")
    choice = _choice(selection, fields, titles)
    size = {"width": fields.whole("width"), "height": fields.whole("height")}
    path = downloads.write(selection, fields["format"], chart=choice.chart, **size, **choice.options)
    return downloads.offer(path)


ACTIONS: Actions = {
    "open": lambda shell, fields: Reply({"all": framed(draw(shell, fields), fields)}),
    "chart": lambda shell, fields: Reply(draw(shell, fields).regions),
    "download_chart": download,
}
