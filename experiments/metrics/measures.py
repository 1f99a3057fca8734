"""The one catalogue of everything that configurations can be compared by."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from experiments.errors import InputError, suggestion
from experiments.metrics.columns import ACROSS_SEEDS, MEANING, MEASURED, WIN_RATE, Measure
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
    measures = {measure.name: measure for measure in (*scored, *ACROSS_SEEDS, WIN_RATE, *MEASURED)}
    measures |= {name: measure for name, measure in MEANING.items() if name not in measures}
    latency = [name for name, measure in measures.items() if measure.kind == "latency"]
    return {name: measures[name] for name in (*latency, *HEADLINE_QUALITY)} | measures


class AtK(NamedTuple):
    """`pass_at_K`, or `majority_at_K`."""

    voted: bool
    k: int

    @property
    def measure(self) -> Measure:
        stem = "majority" if self.voted else "pass"
        what = "the most frequent answer among" if self.voted else "at least one of"
        definition = f"The chance that {what} {self.k} seeds, or a search's {self.k} best beams, is right."
        label = f"{stem.title()}@{self.k}"
        return Measure(
            f"{stem}_at_{self.k}", label, "share", definition, "higher", bounds=(0, 1), binary=True
        )


def at_k(name: str) -> AtK | None:
    found = re.fullmatch(r"(pass|majority)_at_([1-9][0-9]{0,6})", name)
    return AtK(found[1] == "majority", int(found[2])) if found else None


def check_primary(names: Iterable[str]) -> None:
    """Before a run, while a slip of the pen still costs nothing."""
    known = known_measures()
    for name in names:
        if name not in known and not at_k(name):
            raise InputError(f"primary: unknown metric {name!r}: {suggestion(name, known)}")


def stored_measure(column: str) -> Measure:
    """A column whose values outlived the plug-in that scored them."""
    return Measure(column, column, "", "Scored by a plug-in that is not installed here.", "neither")
