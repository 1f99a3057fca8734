"""Any two metrics against each other, with a curve for each method through its swept values."""

import html
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.costs import COSTS, Curve, cost_curves, fair_cost
from experiments.analysis.estimates import Estimate
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Config, Study
from experiments.analysis.wording import axis_words, in_sentence, listed, setting_text
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import Measure
from workbench.charts.axes import Choice, Spec, span_of
from workbench.charts.canvas import NARROW, Canvas, Panel, error_bars, fit
from workbench.charts.direct_labels import Points, Room
from workbench.charts.methods import methods
from workbench.charts.text import escape, labels
from workbench.charts.theme import DASHES, Look, plain_look, swept_axes
from workbench.charts.view import View, hover, is_log, measure_axis, point

MOST_LABELLED = 24
COST_AXES = (*COSTS, "total_ms", "decode_ms")
_MARGINS = {"l": 58, "r": 10, "b": 46}
_GLYPHS = {"circle": "●", "square": "■", "diamond": "◆", "triangle-up": "▲", "triangle-down": "▼"}
_GLYPHS |= {"star": "★", "hexagram": "✶"}
_NAME_PX, _VALUE_PX = 12, 10


@dataclass(frozen=True)
class Scale:
    """One axis: its measure, and where each configuration stands on it."""

    measure: Measure
    estimates: Mapping[str, Estimate]
    log: bool
    choice: Choice

    def place(self, value: float) -> float:
        return math.log10(max(value, 1e-300)) if self.log else value

    def ends(self, name: str) -> list[float]:
        """A logarithmic axis cannot reach an interval's end at 0, and stops a decade short."""
        found = self.estimates[name]
        low, high = (found.value if end is None else end for end in (found.low, found.high))
        return [found.value / 10 if self.log and low <= 0 else low, high]

    @property
    def span(self) -> tuple[float, float]:
        return span_of(self.choice, [end for name in self.estimates for end in self.ends(name)], self.log)

    def axis(self, characters: int) -> Spec:
        spec = measure_axis(self.measure, characters) | {"range": list(self.span), "nticks": 6}
        spec.pop("autorangeoptions", None)
        return spec | {"showline": True, "type": "log" if self.log else "linear", "fixed": True}


def weighs_kl_against_speed(study: Study) -> bool:
    """Whether it scored texts and timed a sample, as a study of quantisation does."""
    return {"kl", "tokens_per_s"} <= samples_of(study).measures.keys()


def frontier(view: View, x: str | None = None, y: str | None = None, axis: str | None = None) -> Figure:
    if axis is not None and axis not in (axes := swept_axes(view.study.configs)):
        raise InputError(f"{axis!r} was not swept: {suggestion(axis, axes)}")
    if x is None and y is None and weighs_kl_against_speed(view.study):
        x, y = "tokens_per_s", "kl"
    offered = list(dict.fromkeys([*view.headline(), *view.quality(), *view.samples.measures]))
    untimed = [name for name in offered if view.samples.measure(name).kind != "latency"]
    # A hotter sampler buys variety, and pays in right answers, in a judge's ratings or in likely text.
    heated = "self_bleu" in offered and any(
        ".temperature." in axis for axis in swept_axes(view.study.configs)
    )
    believed = view.samples.ratings.keys() - view.samples.withheld.keys()
    paid = [name for name in untimed if name in ("correct", *believed) and heated]
    paid += [name for name in untimed if name in ("judge_perplexity", "perplexity") and heated]
    y = y or next(name for name in [*paid, *untimed, *offered] if name != x)
    x = x or next(name for name in (["self_bleu", *offered] if heated else offered) if name != y)
    return _draw(view, methods(view.study.selected_from or view.study.configs, axis), x, y)


def compute(view: View, metric: str | None = None, cost: str | None = None) -> Figure:
    configs = view.study.selected_from or view.study.configs
    cost = cost or fair_cost(configs, view.samples.measures)
    if cost not in COST_AXES:
        raise InputError(f"{cost!r} is not a cost: {suggestion(str(cost), COST_AXES)}")
    metric = metric or next((name for name in view.quality() if name not in COSTS), "correct")
    return _draw(view, cost_curves(configs), cost, metric)


def _draw(view: View, curves: Sequence[Curve], x: str, y: str) -> Figure:
    across, up = _scales(view, x, y)
    drawn = []
    for index, curve in enumerate(curves):
        if own := [config for config in curve.configs if config.name in across.estimates]:
            drawn.append((replace(curve, configs=own), plain_look(index), DASHES[index % len(DASHES)]))
    canvas = Canvas(view.frame, f"{up.measure.label} against {in_sentence(across.measure)}")
    canvas.height = round(min(0.88 * view.width, 430))
    panel = canvas.panel(across.axis(view.width // 7), up.axis(canvas.height // 6))
    for curve, look, dash in drawn:
        _curve(view, panel, curve, look, dash, across, up)
    swept = list(dict.fromkeys(axis_words(c.axis) for c, _, _ in drawn if c.axis and len(c.configs) > 1))
    notes = []
    if swept:
        notes.append(f"A point's size and its small label give its {listed(swept, 3, 'or')}.")
    if len(drawn) > MOST_LABELLED:
        notes.append("Hover over a mark for its name.")
    if absent := len(view.names) - len(across.estimates):
        notes.append(f"{absent} of {len(view.names)} configurations lack one of the two metrics.")
    figure = view.finish(canvas, *notes)
    figure.update_layout(margin=_MARGINS)
    fit(figure, view.frame)
    if len(drawn) <= MOST_LABELLED:
        figure.update_layout(annotations=_labels(view, figure, [each[:2] for each in drawn], across, up))
    return figure


def _scales(view: View, x: str, y: str) -> tuple[Scale, Scale]:
    measures = [view.samples.measure(name) for name in (x, y)]
    estimates = list(map(view.estimates, measures))
    if not (both := [name for name in view.names if all(name in each for each in estimates)]):
        raise InputError(f"no configuration has both {x} and {y}")
    scales = []
    for letter, measure, own in zip("xy", measures, estimates, strict=True):
        choice, values = getattr(view.frame, letter), [own[name].value for name in both]
        log = is_log(measure, values, choice)
        choice.check(letter, values, log)
        scales.append(Scale(measure, {name: own[name] for name in both}, log, choice))
    return scales[0], scales[1]


def _curve(view: View, panel: Panel, method: Curve, look: Look, dash: str, across: Scale, up: Scale) -> None:
    names = [config.name for config in method.configs]
    xs, ys = ([scale.estimates[name] for name in names] for scale in (across, up))
    least, most = (4.5, 9) if view.width < NARROW else (6, 12)
    partial = [view.is_partial(name, across.measure, up.measure) for name in names]
    bars = {"thickness": 1, "width": 0}
    panel.add(
        x=[each.value for each in xs],
        y=[each.value for each in ys],
        name=escape(method.name),
        mode="lines+markers",
        line={"color": look.colour, "width": 1.8, "dash": dash},
        marker=panel.canvas.markers([look] * len(names), partial)
        | {"symbol": look.symbol, "size": np.linspace(most, least, len(names))[::-1].tolist(), "opacity": 1},
        error_x=error_bars(list(map(point, xs)), look.colour) | bars,
        error_y=error_bars(list(map(point, ys)), look.colour) | bars,
        hovertext=[
            hover(n, (across.measure, a), (up.measure, b)) for n, a, b in zip(names, xs, ys, strict=True)
        ],
    )


def _labels(
    view: View, figure: Figure, drawn: Sequence[tuple[Curve, Look]], across: Scale, up: Scale
) -> list[Spec]:
    """Each method's name beside its curve, and then the swept values wherever there is room left."""
    margin = figure.layout.margin
    size = np.array([view.width - margin.l - margin.r, figure.layout.height - margin.t - margin.b], float)
    low, high = np.array([across.span, up.span]).T

    def pixels(places: Points) -> Points:
        return (np.clip(places, low, high) - low) / (high - low) * size

    def shown(places: Points) -> Points:
        return places[((low <= places) & (places <= high)).all(axis=1)]

    places = {
        name: np.array([scale.place(scale.estimates[name].value) for scale in (across, up)])
        for name in across.estimates
    }
    curves = [np.array([places[config.name] for config in method.configs]) for method, _ in drawn]
    bars = [
        np.array([(across.place(end), y) for end in across.ends(name)]) for name, (_, y) in places.items()
    ]
    bars += [np.array([(x, up.place(end)) for end in up.ends(name)]) for name, (x, _) in places.items()]
    room = Room(size[0], size[1], list(map(pixels, curves)), list(map(pixels, bars)))
    notes: list[Spec] = []

    def add(text: str, anchors: Points, font: Spec, distances: Sequence[int], most_clash: float) -> None:
        if not len(anchors := shown(anchors)):
            return
        lines = html.unescape(text.rpartition("</span>")[2]).split("<br>")
        box = (
            0.55 * font["size"] * (max(map(len, lines)) + 1.5 * ("<span" in text)),
            1.15 * font["size"] * len(lines),
        )
        spot = room.find(pixels(anchors), box, distances)
        if spot.clash <= most_clash:
            room.take(pixels(anchors)[spot.anchor], spot, box)
            x, y = anchors[spot.anchor].tolist()
            leader = view.theme.muted if most_clash == math.inf else "rgba(0,0,0,0)"
            arrow = {"ax": spot.offset[0], "ay": -spot.offset[1], "arrowcolor": leader, "arrowwidth": 0.8}
            notes.append({"x": x, "y": y, "text": text, "font": font, "borderpad": 0, "standoff": 4} | arrow)

    names = labels([method.name for method, _ in drawn], max(view.width // 20, 16))
    for name, (_, look), curve in zip(names, drawn, curves, strict=True):
        # The glyph ties a name to its marks where colour is lost.
        glyph = f'<span style="color:{look.colour}">{_GLYPHS[look.symbol]}</span> '
        others = [each for each in curves if each is not curve]
        add(
            glyph + name,
            _loneliest(shown(curve), others, pixels),
            {"size": _NAME_PX},
            (14, 26, 42, 64),
            math.inf,
        )
    everywhere = pixels(np.vstack(curves))
    labelled: set[int] = set()
    texts = np.array([_value_text(method, config) for method, _ in drawn for config in method.configs])
    inner = [0 < index < len(curve) - 1 for curve in curves for index in range(len(curve))]
    for index in [at for at in np.argsort(inner, kind="stable").tolist() if texts[at]][: 5 * MOST_LABELLED]:
        crowd = np.flatnonzero(np.linalg.norm(everywhere - everywhere[index], axis=1) < 13)
        # In a crowd a number would not say which mark it is for, unless it is for all of them.
        if index not in labelled and (texts[crowd] == texts[index]).all():
            labelled |= set(crowd.tolist())
            font = {"size": _VALUE_PX, "color": view.theme.muted}
            add(escape(texts[index]), np.vstack(curves)[index][None], font, (6, 11), 3)
    return notes


def _value_text(curve: Curve, config: Config) -> str:
    return setting_text(config.point[curve.axis])[:12] if curve.axis and len(curve.configs) > 1 else ""


def _loneliest(own: Points, others: Sequence[Points], pixels: Callable[[Points], Points]) -> Points:
    """A curve's points that are furthest from the other curves, where its name cannot be mistaken."""
    if not others or not len(own):
        return own[::-1][:5]
    gaps = np.linalg.norm(pixels(own)[:, None] - pixels(np.vstack(others)), axis=2).min(axis=1)
    return own[np.argsort(-gaps)][: max(min((gaps > gaps.max() / 3).sum(), 5), 1)]
