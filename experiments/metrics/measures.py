"""The one catalogue of everything that configurations can be compared by."""

from dataclasses import replace

from experiments.metrics.columns import ACROSS_SEEDS, MEASURED, WIN_RATE, Measure, stepping_aside
from experiments.metrics.metric import METRICS

HEADLINE_QUALITY = ("correct", "win_rate", "chrf", "echo", "rep_4", "perplexity")
"""The measures that best stand for quality, where a study has them, most telling first."""


def known_measures() -> dict[str, Measure]:
    """Latency first, then the headline measures of quality, then the rest. Installed plug-ins included."""
    scored = [
        Measure(
            name,
            metric.label or name,
            metric.unit,
            metric.definition,
            metric.better,
            bounds=(0, 1) if metric.binary else metric.bounds,
            ratio=metric.ratio,
            binary=metric.binary,
        )
        for name, metric in METRICS.all().items()
    ]
    measures = {measure.name: measure for measure in scored}
    for own in (*ACROSS_SEEDS, WIN_RATE, *MEASURED):
        name = stepping_aside(own.name, measures)
        measures[name] = own if name == own.name else replace(own, name=name)
    latency = [name for name, measure in measures.items() if measure.kind == "latency"]
    return {name: measures[name] for name in (*latency, *HEADLINE_QUALITY)} | measures


def stored_measure(column: str) -> Measure:
    """A column whose values outlived the plug-in that scored them."""
    return Measure(column, column, "", "Scored by a plug-in that is not installed here.", "neither")
