"""The one catalogue of everything that configurations can be compared by."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from experiments.errors import InputError, suggestion
from experiments.metrics.columns import ACROSS_SEEDS, MEANING, MEASURED, WIN_RATE, Measure
from experiments.metrics.metric import METRICS
from experiments.metrics.models.questions import USUAL_RATINGS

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
    measures = {
        measure.name: measure
        for measure in (*USUAL_RATINGS.values(), *scored, *ACROSS_SEEDS, WIN_RATE, *MEASURED)
    }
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


def check_metric(name: str, rated: Collection[str]) -> None:
    """Before a run, while a slip of the pen still costs nothing. `rated` are the columns of its judge."""
    known = {*known_measures(), *rated}
    if name not in known and not at_k(name):
        raise InputError(f"unknown metric {name!r}: {suggestion(name, known)}")
    if name in USUAL_RATINGS and name not in (*rated, *METRICS.all()):
        asked = (
            "prefer: QUESTION" if name == "judge_win_rate" else f"criteria: [{name.removeprefix('judge_')}]"
        )
        raise InputError(f"{name} needs a judge that is asked for it, as in judge: {{model: NAME, {asked}}}")


def check_primary(names: Iterable[str], rated: Collection[str] = ()) -> None:
    for name in names:
        try:
            check_metric(name, rated)
        except InputError as error:
            raise InputError(f"primary: {error}") from None


def stored_measure(column: str) -> Measure:
    """A column that a method recorded, or whose values outlived the plug-in that scored them."""
    return Measure(
        column, column, "", "Recorded by a method, or by a plug-in that is not installed here.", "neither"
    )
