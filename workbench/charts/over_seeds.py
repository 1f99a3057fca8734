"""What further tries buy: pass@K and majority@K, against K and against the tokens that they cost."""

import numpy as np
from plotly.graph_objects import Figure

from experiments.analysis.estimates import Estimate
from experiments.errors import InputError
from experiments.metrics.measures import AtK
from workbench.charts.axes import axis
from workbench.charts.canvas import Canvas, error_bars
from workbench.charts.theme import DASHES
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
    by_k = axis("Tries, K", tickvals=ks, steps=True, type="log" if most > MOST_ONE_BY_ONE else "linear")
    by_cost = axis("Tokens spent on a prompt", type="log" if wide else "linear")
    canvas = Canvas(view.frame, "What more tries buy")
    canvas.height, canvas.columns, canvas.gaps = 260 * len(curves), 2, (0.04, 64)
    for voted, own in curves.items():
        title = f"{'Majority' if voted else 'Pass'}@K"
        y = measure_axis(AtK(voted, 1).measure) | axis(f"{title} (%)")
        for column, x in enumerate((by_k, by_cost)):
            panel = canvas.panel(x, y, name=f"{title} against {'tokens' if column else 'K'}")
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
                        error_y=error_bars(list(map(point, curve.values())), look.colour),
                        hovertext=[hover(name, (AtK(voted, k).measure, each)) for k, each in curve.items()],
                        legendgroup=str(index),
                        showlegend=True,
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
