"""Likelihood mode's measures along a window, where RoPE scaling and a quantised cache show their cost."""

from plotly.graph_objects import Figure

from experiments.analysis import likelihood
from experiments.errors import InputError
from workbench.charts.axes import axis
from workbench.charts.curves import draw_curves
from workbench.charts.view import View


def likelihood_by_position(view: View, metric: str | None = None) -> Figure:
    compared = view.samples.values("kl") > 0
    measure = view.samples.measure(metric or ("kl" if compared.any() else "perplexity"))
    if measure.name not in likelihood.SUMS:
        raise InputError(f"{measure.name} has no values by position: choose {', '.join(likelihood.SUMS)}")
    curves = {
        name: {round(each.middle, 1): view.estimate(each.sample, measure) for each in bins}
        for name, bins in likelihood.by_position(view.samples, measure.name).items()
    }
    x = axis("Position in the window (tokens)")
    return draw_curves(view, f"{measure.label} by position", curves, measure, x)
