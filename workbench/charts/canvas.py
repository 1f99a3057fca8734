"""The frame that every chart shares: heading, notes, panels, axes, and points with intervals."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from plotly.graph_objects import Figure

from workbench.charts.text import escape, wrap
from workbench.charts.theme import FONT, Look, Theme

WIDTH = 960
"""Pixels that a chart is laid out for. On a page it stretches."""

NARROW = 560
"""Below this width, as in one column of a paper, a legend goes under its chart."""

_NOTE_LINE = 16
_TITLE_LINE = 21
_TOP, _BOTTOM = 58, 56

Spec = dict[str, Any]


class Point(NamedTuple):
    value: float
    low: float | None = None
    high: float | None = None


def error_bars(points: Sequence[Point], colour: str) -> Spec:
    return {
        "type": "data",
        "symmetric": False,
        "array": [None if point.high is None else point.high - point.value for point in points],
        "arrayminus": [None if point.low is None else point.value - point.low for point in points],
        "color": colour,
        "thickness": 1.5,
        "width": 3,
    }


def axis(title: str, **more: Any) -> Spec:
    return {"title": {"text": title, "standoff": 8, "font": {"size": 12}}} | more


def log_ticks(low: float, high: float) -> Spec:
    """A logarithmic axis with a few plainly written ticks, where Plotly would label bare digits."""
    decades = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 1)
    if high / low < 4:
        return {"type": "log", "nticks": 5}
    steps = (1, 2, 5) if high / low < 150 else (1,)
    ticks = [float(f"{step}e{decade}") for decade in decades[:: len(decades) // 9 + 1] for step in steps]
    return {"type": "log", "tickvals": ticks, "ticktext": [f"{tick:,g}" for tick in ticks]}


@dataclass(frozen=True)
class Panel:
    canvas: "Canvas"
    x: str
    y: str

    def add(self, kind: str = "scatter", /, **trace: Any) -> None:
        hover = "text" if "hovertext" in trace else "skip"
        legend = {} if kind == "heatmap" else {"showlegend": False}
        self.canvas.traces.append(
            {"type": kind, "xaxis": self.x, "yaxis": self.y, "hoverinfo": hover} | legend | trace
        )

    def dot(self, point: Point, row: float, look: Look, hollow: bool = False, **trace: Any) -> None:
        """An estimate with its interval, on one row of a chart of rows."""
        bars = error_bars([point], look.colour)
        marker = self.canvas.marker(look, hollow)
        self.add(x=[point.value], y=[row], mode="markers", marker=marker, error_x=bars, **trace)

    def rule(self, x: float) -> None:
        line = {"color": self.canvas.theme.muted, "width": 2}
        ends = {"x0": x, "x1": x, "y0": 0, "y1": 1, "xref": self.x, "yref": f"{self.y} domain"}
        self.canvas.layout["shapes"].append({"type": "line", "line": line, "layer": "below"} | ends)


class Canvas:
    def __init__(self, theme: Theme, title: str) -> None:
        self.theme = theme
        self.title = title
        self.traces: list[Spec] = []
        self.layout: Spec = {"annotations": [], "shapes": []}
        self.height = 400
        """Of the panels alone."""
        self._panels = 0
        self._headed = False

    def marker(self, look: Look, hollow: bool = False, size: int = 10) -> Spec:
        fill, edge = (self.theme.paper, look.colour) if hollow else (look.colour, self.theme.ink)
        line = {"color": edge, "width": 1.5 if hollow else 0.6}
        return {"color": fill, "symbol": look.symbol, "size": size, "line": line}

    def markers(self, looks: Sequence[Look], hollow: Sequence[bool]) -> Spec:
        """For a trace whose points differ in look."""
        each = [self.marker(look, is_hollow) for look, is_hollow in zip(looks, hollow, strict=True)]
        line = {key: [marker["line"][key] for marker in each] for key in ("color", "width")}
        return {key: [marker[key] for marker in each] for key in ("color", "symbol")} | {"line": line}

    def panel(
        self,
        x: Spec,
        y: Spec,
        place: tuple[int, int, int] = (0, 1, 1),
        gaps: tuple[float, float] = (0.04, 0),
        heading: str = "",
    ) -> Panel:
        """`place` is its index and the grid's columns and rows. `gaps` are a share across and pixels down."""
        index, columns, rows = place
        across = _domain(index % columns, columns, gaps[0])
        down = [1 - edge for edge in _domain(index // columns, rows, gaps[1] / self.height)[::-1]]
        self._panels += 1
        suffix = "" if self._panels == 1 else str(self._panels)
        style = {"gridcolor": self.theme.grid, "linecolor": self.theme.muted, "zeroline": False}
        style |= {"automargin": True, "exponentformat": "none", "separatethousands": True}
        self.layout[f"xaxis{suffix}"] = (
            style | {"domain": across, "anchor": f"y{suffix}", "showline": True} | x
        )
        self.layout[f"yaxis{suffix}"] = style | {"domain": down, "anchor": f"x{suffix}"} | y
        if heading:
            self._headed = True
            where = {"xref": "paper", "yref": "paper", "x": across[0], "y": down[1]}
            anchors = {"xanchor": "left", "yanchor": "bottom", "align": "left", "showarrow": False}
            self.layout["annotations"].append({"text": heading, "font": {"size": 11}} | where | anchors)
        return Panel(self, f"x{suffix}", f"y{suffix}")

    def rows(self, labels: Sequence[str], axes: Sequence[Spec], row_height: int = 0) -> list[Panel]:
        """Panels side by side, with one row for each label. Row 0 is at the top."""
        lines = max(label.count("<br>") for label in labels) + 1
        roomy = 44 if len(labels) <= 8 else 22
        self.height = max(len(labels) * max(row_height, roomy, 14 * lines + 6), 110)
        shared = {
            "tickvals": list(range(len(labels))),
            "ticktext": list(labels),
            "ticklen": 6,
            "tickfont": {"size": 11},
        }
        shared |= {"range": [len(labels) - 0.5, -0.5], "ticks": "outside", "tickcolor": self.theme.paper}
        shared["showline"] = False
        panels = []
        for index, x in enumerate(axes):
            y = shared | ({"showticklabels": False, "matches": "y"} if index else {})
            ticks = {"nticks": 5, "tickangle": 0} if len(axes) > 1 else {}
            panels.append(self.panel(ticks | x, y, (index, len(axes), 1), (0.05, 0)))
        return panels

    def figure(self, notes: Sequence[str]) -> Figure:
        theme = self.theme
        entries = [trace["name"] for trace in self.traces if trace.get("showlegend")]
        legend_height = sum(5 + 14.5 * (name.count("<br>") + 1) for name in entries)
        top = _TOP + 26 * self._headed
        layout = {
            "template": "none",
            "title": {
                "text": f"<b>{wrap(self.title, 100, 1)}</b>",
                "font": {"size": 16},
                "subtitle": {"text": escape(" ".join(notes)), "font": {"size": 12, "color": theme.muted}},
                "x": 0,
                "xref": "container",
                "xanchor": "left",
                "pad": {"l": 16, "t": 14},
                "y": 1,
                "yref": "container",
                "yanchor": "top",
            },
            "height": max(self.height, round(legend_height) + 24) + top + _BOTTOM + _NOTE_LINE,
            "margin": {"l": 24, "r": 24, "t": top + _NOTE_LINE, "b": _BOTTOM},
            "font": {"family": FONT, "size": 12, "color": theme.ink},
            "paper_bgcolor": theme.paper,
            "plot_bgcolor": theme.paper,
            "hovermode": "closest",
            "hoverlabel": {"align": "left", "bgcolor": theme.paper, "font": {"color": theme.ink}},
            "showlegend": bool(entries),
            "legend": {"font": {"size": 11}, "x": 1.02, "y": 1, "traceorder": "normal"},
            "modebar": {"bgcolor": theme.paper, "color": theme.muted, "activecolor": theme.ink},
        }
        figure = Figure(self.traces, layout | self.layout)
        fit_notes(figure, WIDTH)
        return figure


def fit_notes(figure: Figure, width: int) -> None:
    """Wrap the heading and its notes to this width, and make room for them: Plotly does neither."""
    layout, title = figure.layout, figure.layout.title
    if not title.text:
        return
    title.font.size, title.subtitle.font.size = (13, 10.5) if width < NARROW else (16, 12)
    before = title.text.count("<br>") * _TITLE_LINE + (title.subtitle.text or "").count("<br>") * _NOTE_LINE
    heading = _rewrapped(title.text.removeprefix("<b>").removesuffix("</b>"), width, 0.56 * title.font.size)
    notes = _rewrapped(title.subtitle.text or "", width, 0.48 * title.subtitle.font.size)
    title.text, title.subtitle.text = f"<b>{heading}</b>", notes
    more = heading.count("<br>") * _TITLE_LINE + notes.count("<br>") * _NOTE_LINE - before
    layout.margin.t += more
    layout.height += more


def fit(figure: Figure, width: int, height: int | None, heading: bool) -> None:
    """Lay a chart out for a size. Without its heading it is ready for a caption."""
    layout = figure.layout
    if not heading and layout.title.text:
        spare = _TOP + _NOTE_LINE * (layout.title.subtitle.text or "").count("<br>") + _NOTE_LINE - 10
        layout.update(title=None, height=layout.height - spare, margin={"t": layout.margin.t - spare})
    fit_notes(figure, width)
    if width < NARROW and layout.showlegend and layout.legend.orientation != "h":
        room = sum(14 * (trace.name.count("<br>") + 1) + 6 for trace in figure.data if trace.showlegend)
        below = {
            "orientation": "h",
            "x": 0,
            "xref": "container",
            "y": 0,
            "yref": "container",
            "yanchor": "bottom",
        }
        layout.update(legend=below, height=layout.height + room)
    layout.height = height or layout.height


def _rewrapped(escaped: str, width: int, character_px: float) -> str:
    plain = html.unescape(escaped.replace("<br>", " "))
    return "<br>".join(
        map(escape, textwrap.wrap(plain, int((width - 32) / character_px), break_on_hyphens=False))
    )


def _domain(index: int, count: int, gap: float) -> list[float]:
    gap = min(gap, 0.5 / count)
    size = (1 - gap * (count - 1)) / count
    return [index * (size + gap), min(index * (size + gap) + size, 1.0)]
