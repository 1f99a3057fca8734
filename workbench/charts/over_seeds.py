"""What further tries buy: pass@K and majority@K, against K and against the tokens that they cost."""

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.estimates import Estimate
from experiments.errors import InputError
from experiments.metrics.measures import AtK
from workbench.charts.canvas import Canvas, axis, error_bars, log_ticks
from workbench.charts.theme import DASHES, translucent
from workbench.charts.view import View, hover, measure_axis, point

MOST_ONE_BY_ONE = 8


def over_seeds(view: View) -> Figure:
    attempts = view.samples.attempts
    most = max(attempts.counts)
    steps = range(1, most + 1) if most <= MOST_ONE_BY_ONE else (2**n for n in range(most.bit_length()))
    ks = sorted({*steps, *attempts.counts})
    curves = {voted: own for voted in (False, True) if (own := _curves(view, voted, ks))}
    if not curves:
        raise InputError(attempts.why_none(AtK(False, most)))
    costs = {k: _means(view, attempts.tokens(k)) for k in ks}
    spent = [costs[k][name] for name, curve in next(iter(curves.values())).items() for k in curve]
    wide = min(spent) > 0 and max(spent) > 8 * min(spent)
    by_k = axis("Tries, K", tickvals=ks, **({"type": "log"} if most > MOST_ONE_BY_ONE else {}))
    by_cost = axis("Tokens spent on a prompt", **(log_ticks(min(spent), max(spent)) if wide else {}))
    canvas = Canvas(view.theme, "What more tries buy")
    canvas.height = 260 * len(curves)
    for line, (voted, own) in enumerate(curves.items()):
        y = measure_axis(AtK(voted, 1).measure) | axis(f"{'Majority' if voted else 'Pass'}@K (%)")
        for column, x in enumerate((by_k, by_cost)):
            same = {"matches": f"y{2 * line + 1 if line else ''}", "title": None, "showticklabels": False}
            panel = canvas.panel(
                x, y | (same if column else {}), (2 * line + column, 2, len(curves)), (0.04, 64)
            )
            for index, (name, label) in enumerate(view.labels().items()):
                if curve := own.get(name):
                    look = view.looks[name]
                    panel.add(
                        x=[costs[k][name] if column else k for k in curve],
                        y=[found.value for found in curve.values()],
                        name=label,
                        mode="lines+markers",
                        line={"color": look.colour, "width": 1.8, "dash": DASHES[index % len(DASHES)]},
                        marker=canvas.marker(look, size=8),
                        error_y=error_bars(list(map(point, curve.values())), translucent(look.colour, 0.45)),
                        hovertext=[hover(name, (AtK(voted, k).measure, each)) for k, each in curve.items()],
                        legendgroup=str(index),
                        showlegend=not line and not column,
                    )
    searched = "A search's tries are its best beams, and cost its width times its steps at any K."
    unvoted = "Majority@K needs answers that can be counted, such as numbers."
    return view.finish(
        canvas, searched * bool(view.samples.beam_counts.max() > 1), unvoted * (True not in curves)
    )


def _curves(view: View, voted: bool, ks: list[int]) -> dict[str, dict[int, Estimate]]:
    curves: dict[str, dict[int, Estimate]] = {}
    for at in (AtK(voted, k) for k in ks):
        for name in view.names:
            if len(sample := view.sample(name, at.measure)):
                curves.setdefault(name, {})[at.k] = view.estimate(sample, at.measure)
    return curves


def _means(view: View, values: np.ndarray) -> dict[str, float]:
    samples = {name: view.samples.sample_of(name, values)["value"] for name in view.names}
    return {name: float(own.mean()) if len(own) else 0.0 for name, own in samples.items()}
