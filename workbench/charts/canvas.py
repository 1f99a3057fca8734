"""The frame that every chart shares: heading, notes, panels, and points with intervals."""

import html
import math
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from plotly.graph_objects import Figure

from experiments.analysis.wording import count
from experiments.errors import InputError
from workbench.charts.axes import Choice, Spec, settle, span_of
from workbench.charts.offsets import Ruler, dodge, part_bars
from workbench.charts.text import escape, wrap
from workbench.charts.theme import FONT, Look, Theme

WIDTH = 960
"""Pixels that a chart is laid out for. On a page it stretches."""

NARROW = 560
"""Below this width, as in one column of a paper, a legend goes under its chart."""

_NOTE_LINE = 16
_TITLE_LINE = 21
_TOP, _BOTTOM = 58, 56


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


@dataclass(frozen=True)
class Frame:
    """How a chart is to be shown, whatever it holds."""

    theme: Theme
    width: int = WIDTH
    height: int | None = None
    """None leaves it to the content."""
    heading: bool = True
    x: Choice = field(default_factory=Choice)
    y: Choice = field(default_factory=Choice)
    panels: Sequence[int] = ()
    """Those to draw, counted from 1 in reading order. Empty: all."""


@dataclass(eq=False)
class Panel:
    canvas: "Canvas"
    x: Spec
    y: Spec
    name: str
    """What it shows, for whoever chooses among the panels."""
    heading: str = ""
    traces: list[Spec] = field(default_factory=list)
    rules: list[float] = field(default_factory=list)
    """Where an upright line runs through it."""

    def add(self, kind: str = "scatter", /, **trace: Any) -> None:
        hover = "text" if "hovertext" in trace else "skip"
        legend = {} if kind == "heatmap" else {"showlegend": False}
        self.traces.append({"type": kind, "hoverinfo": hover} | legend | trace)

    def along(self, letter: str) -> tuple[list[float], list[float]]:
        """The values of its marks on one axis, and the same with the ends of their intervals."""
        values, ends = [], list(self.rules) if letter == "x" else []
        for trace in self.traces:
            own = trace.get(letter, [])
            if trace.get("fill"):
                ends += own
                continue
            if trace["type"] == "box" and letter == "x":
                own = [*trace["lowerfence"], *trace["upperfence"]]
            values += [value for value in own if value is not None]
            if bars := trace.get(f"error_{letter}"):
                for value, minus, plus in zip(own, bars["arrayminus"], bars["array"], strict=True):
                    ends += [value - (minus or 0), value + (plus or 0)]
        stacked = [trace["x"] for trace in self.traces if trace["type"] == "bar" and letter == "x"]
        if stacked:
            ends += [0, *map(sum, zip(*stacked, strict=True))]
        return values, [value for value in (*values, *ends) if math.isfinite(value)]

    def dot(self, point: Point, row: float, look: Look, hollow: bool = False, **trace: Any) -> None:
        """An estimate with its interval, on one row of a chart of rows."""
        bars = error_bars([point], look.colour)
        marker = self.canvas.marker(look, hollow)
        self.add(x=[point.value], y=[row], mode="markers", marker=marker, error_x=bars, **trace)


class Canvas:
    def __init__(self, frame: Frame, title: str) -> None:
        self.frame, self.theme, self.title = frame, frame.theme, title
        self.layout: Spec = {"annotations": [], "shapes": []}
        self.height = 400
        """Of the panels alone."""
        self.columns = 1
        self.gaps = (0.04, 0)
        """Between panels: a share across, and pixels down."""
        self.linked = False
        """Whether all panels have the same two axes."""
        self._panels: list[Panel] = []

    def marker(self, look: Look, hollow: bool = False, size: int = 10) -> Spec:
        fill, edge = (self.theme.paper, look.colour) if hollow else (look.colour, self.theme.ink)
        line = {"color": edge, "width": 1.5 if hollow else 0.6}
        return {"color": fill, "symbol": look.symbol, "size": size, "line": line}

    def markers(self, looks: Sequence[Look], hollow: Sequence[bool]) -> Spec:
        """For a trace whose points differ in look."""
        each = [self.marker(look, is_hollow) for look, is_hollow in zip(looks, hollow, strict=True)]
        line = {key: [marker["line"][key] for marker in each] for key in ("color", "width")}
        return {key: [marker[key] for marker in each] for key in ("color", "symbol")} | {"line": line}

    def panel(self, x: Spec, y: Spec, heading: str = "", name: str = "") -> Panel:
        """Panels fill the grid in reading order."""
        self._panels.append(Panel(self, x, y, name or heading, heading))
        return self._panels[-1]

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
        shared |= {"showline": False, "names": True}
        self.columns, self.gaps = len(axes), (0.05, 0)
        ticks = {"nticks": 5, "tickangle": 0} if len(axes) > 1 else {}
        return [self.panel(ticks | x, shared, name=x["title"]["text"]) for x in axes]

    def _chosen(self) -> list[Panel]:
        for number in self.frame.panels:
            if not 1 <= number <= len(self._panels):
                raise InputError(
                    f"there is no panel {number}: this chart has {count(len(self._panels), 'panels')}"
                )
        return [self._panels[number - 1] for number in self.frame.panels] or self._panels

    def _lay_out(self, panels: Sequence[Panel]) -> list[Spec]:
        """Put the axes of these panels into the layout, and return their traces."""
        planned, gap = math.ceil(len(self._panels) / self.columns), self.gaps[1]
        columns = min(self.columns, len(panels))
        rows = math.ceil(len(panels) / columns)
        if rows < planned:
            self.height = max(round((self.height + gap) / planned * rows - gap), min(self.height, 260))
        style = {"gridcolor": self.theme.grid, "linecolor": self.theme.muted, "zeroline": False}
        style |= {"automargin": True, "exponentformat": "none", "separatethousands": True}
        traces: list[Spec] = []
        for index, panel in enumerate(panels):
            x, y = (letter + (str(index + 1) if index else "") for letter in "xy")
            across = _domain(index % columns, columns, self.gaps[0])
            down = [1 - edge for edge in _domain(index // columns, rows, gap / self.height)[::-1]]
            beside = [
                at
                for at, each in enumerate(panels)
                if at // columns == index // columns and each.y == panel.y
            ]
            sharing = {"x": [panel], "y": [panels[at] for at in beside]}
            own = [{"xaxis": x, "yaxis": y} | trace for trace in panel.traces]
            (own_x, x_ruler), (own_y, y_ruler) = (
                self._axis(panels if self.linked else sharing[letter], letter, pixels)
                for letter, pixels in (
                    ("x", 0.8 * self.frame.width * (across[1] - across[0])),
                    ("y", self.height * (down[1] - down[0])),
                )
            )
            if index + columns < len(panels) and panels[index + columns].x == panel.x:
                own_x["title"] = None
            if index != beside[0]:
                own_y |= {
                    "title": None,
                    "showticklabels": False,
                    "matches": f"y{beside[0] + 1 if beside[0] else ''}",
                }
            if self.linked and index:
                own_x["matches"] = "x"
                own_y["matches"] = "y"
            if self.linked and index != rows // 2 * columns:
                own_y["title"] = None
            self.layout[f"xaxis{x[1:]}"] = style | {"domain": across, "anchor": y, "showline": True} | own_x
            self.layout[f"yaxis{y[1:]}"] = style | {"domain": down, "anchor": x} | own_y
            self._decorate(panel, x, y, across[0], down[1])
            if panel.x.get("steps"):
                dodge(own, x_ruler)
            else:
                own = [*part_bars(own, "y", x_ruler), *part_bars(own, "x", y_ruler), *own]
            traces += own
        return traces

    def _axis(self, panels: Sequence[Panel], letter: str, pixels: float) -> tuple[Spec, Ruler]:
        """The axis that these panels share."""
        found = [panel.along(letter) for panel in panels]
        values, reach = ([value for each in found for value in each[part]] for part in (0, 1))
        spec = settle(getattr(panels[0], letter), getattr(self.frame, letter), letter, values, reach)
        log = spec.get("type") == "log"
        low, high = spec.get("range") or span_of(Choice(), reach or [1], log)
        return spec, Ruler(log, pixels / (high - low))

    def _decorate(self, panel: Panel, x: str, y: str, left: float, top: float) -> None:
        for place in panel.rules:
            line = {"color": self.theme.muted, "width": 2}
            ends = {"x0": place, "x1": place, "y0": 0, "y1": 1, "xref": x, "yref": f"{y} domain"}
            self.layout["shapes"].append({"type": "line", "line": line, "layer": "below"} | ends)
        if panel.heading:
            where = {"xref": "paper", "yref": "paper", "x": left, "y": top}
            anchors = {"xanchor": "left", "yanchor": "bottom", "align": "left", "showarrow": False}
            self.layout["annotations"].append({"text": panel.heading, "font": {"size": 11}} | where | anchors)

    def figure(self, notes: Sequence[str]) -> Figure:
        theme, panels = self.theme, self._chosen()
        traces = self._lay_out(panels)
        entries: dict[tuple[str, str | None], Spec] = {}
        for trace in (trace for trace in traces if trace.get("showlegend")):
            # A series that is in several panels has one entry.
            trace["showlegend"] = (
                entries.setdefault((trace["name"], trace.get("legendgroup")), trace) is trace
            )
        legend_height = sum(5 + 14.5 * (name.count("<br>") + 1) for name, _ in entries)
        top = _TOP + (26 if any(panel.heading for panel in panels) else 0)
        choices = {"x": self.frame.x, "y": self.frame.y}.items()
        if any(not c.holds(value) for letter, c in choices for p in panels for value in p.along(letter)[0]):
            notes = [*notes, "Some values lie outside the chosen range."]
        layout = {
            "template": "none",
            "meta": {"panels": [panel.name for panel in self._panels]},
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
        figure = Figure(traces, layout | self.layout)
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


def fit(figure: Figure, frame: Frame) -> None:
    """Lay a chart out for a size. Without its heading it is ready for a caption."""
    layout, width = figure.layout, frame.width
    if not frame.heading and layout.title.text:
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
    layout.height = frame.height or layout.height


def _rewrapped(escaped: str, width: int, character_px: float) -> str:
    plain = html.unescape(escaped.replace("<br>", " "))
    return "<br>".join(
        map(escape, textwrap.wrap(plain, int((width - 32) / character_px), break_on_hyphens=False))
    )


def _domain(index: int, count: int, gap: float) -> list[float]:
    gap = min(gap, 0.5 / count)
    size = (1 - gap * (count - 1)) / count
    return [index * (size + gap), min(index * (size + gap) + size, 1.0)]
