"""Speed-up against draft length: what was measured, beside what acceptance and batch cost predict."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.estimates import change, estimate
from experiments.analysis.primary import is_speculation
from experiments.analysis.study import Config, Study, differing_settings
from experiments.errors import InputError
from storage.records import Speculation
from workbench.charts.axes import axis
from workbench.charts.canvas import Canvas, Point, error_bars
from workbench.charts.text import labels, wrap
from workbench.charts.theme import HUES, SYMBOLS, Look
from workbench.charts.view import View, point


class _Spot(NamedTuple):
    length: int | None
    """None where it adapts."""
    name: str
    measured: Point
    predicted: Point


def _speculates(config: Config) -> bool:
    return config.settings.get("speculate", "none") != "none"


def plain_twins(study: Study) -> list[tuple[Config, Config]]:
    """Each configuration that speculates, with one that does not and is otherwise the same."""
    plain, pairs = [config for config in study.configs if not _speculates(config)], []
    for config in filter(_speculates, study.configs):
        twins = [each for each in plain if all(map(is_speculation, differing_settings([config, each])))]
        pairs += [(config, twin) for twin in sorted(twins, key=lambda each: each.name != config.baseline)[:1]]
    return pairs


def _predicted(log: Speculation, plain_ms: float) -> float:
    passes = sum(log["batch_costs"][len(draft)] for draft in log["drafted"]) + sum(log["draft_ms"]) / plain_ms
    return (len(log["accepted"]) + sum(log["accepted"])) / passes


def _spot(view: View, config: Config, plain: Config) -> _Spot | None:
    measure = view.samples.measure("ms_per_token")
    ours, theirs = view.sample(config.name, measure), view.sample(plain.name, measure)
    if (speed_up := change(theirs, ours, measure)) is None:
        return None
    view.covered(speed_up.n, speed_up.over)
    plain_ms, expected = estimate(theirs, measure).value, ours.copy()
    evidence = view.study.read(view.samples.ok.iloc[ours["row"]], "evidence")["evidence"]
    expected["value"] = [_predicted(each["speculation"], plain_ms) for each in evidence]
    return _Spot(
        config.settings["draft_tokens"], config.name, point(speed_up), point(estimate(expected, measure))
    )


def draw(view: View) -> Figure:
    pairs = plain_twins(view.study)
    varied = differing_settings([config for config, _ in pairs]).keys() - {"draft_tokens"}
    series = defaultdict(list)
    for config, plain in pairs:
        if spot := _spot(view, config, plain):
            others = [
                f"{name} {config.settings[name]}"
                for name in sorted(varied - {"speculate"})
                if config.settings.get(name) is not None
            ]
            series[", ".join([config.settings["speculate"], *others])].append(spot)
    if not series:
        raise InputError("no prompt was timed both with and without speculation")
    lengths = sorted({spot.length for spots in series.values() for spot in spots}, key=lambda n: n or np.inf)
    ticks = {"tickvals": list(range(len(lengths))), "ticktext": [str(n or "adaptive") for n in lengths]}
    canvas = Canvas(view.frame, "Speed-up against draft length")
    panel = canvas.panel(
        axis(
            "Most tokens drafted in a step",
            range=[-0.5, len(lengths) - 0.5],
            showgrid=False,
            names=True,
            **ticks,
        ),
        axis("Speed-up over plain decoding", ticksuffix="×", rangemode="tozero"),
    )
    panel.add(
        x=[-0.5, len(lengths) - 0.5], y=[1, 1], mode="lines", line={"color": view.theme.muted, "width": 1}
    )
    for number, (label, spots) in enumerate(zip(labels(list(series)), series.values(), strict=True)):
        hue = HUES[number % len(HUES)]
        look = Look(hue, SYMBOLS[number % len(SYMBOLS)], hue)
        spots.sort(key=lambda spot: lengths.index(spot.length))
        for predicted, what in enumerate(("measured", "predicted")):
            shift = 0.4 * (2 * number + predicted + 0.5) / (2 * len(series)) - 0.2
            for fixed in (True, False):
                own = [spot for spot in spots if bool(spot.length) == fixed]
                points: list[Point] = [getattr(spot, what) for spot in own]
                if own:
                    panel.add(
                        x=[lengths.index(spot.length) + shift for spot in own],
                        y=[each.value for each in points],
                        name=f"{label}, {what}",
                        mode="lines+markers" if fixed else "markers",
                        line={"color": hue, "width": 1.8, "dash": "dot" if predicted else "solid"},
                        marker=canvas.marker(look, hollow=bool(predicted), size=9),
                        error_y=error_bars(points, hue),
                        hovertext=[
                            f"<b>{wrap(spot.name, 60)}</b><br>{what}: {getattr(spot, what).value:.2f}×"
                            for spot in own
                        ],
                        legendgroup=f"{number} {what}",
                        showlegend=own[0] is spots[0],
                    )
    return view.finish(
        canvas,
        "Speed-up is in tokens a second after the first. The prediction takes the tokens that were accepted, "
        "the time of drafting, and the cost of each batch as it was timed before the run.",
    )
