"""Saying that another release, or other source code, is why a replay's tokens may differ."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from experiments.execution.environment import PACKAGE, SOURCE
from experiments.history import store
from storage import trials
from storage.database import Database
from storage.records import ExperimentRecord

BEFORE_ONE_STEPPER = ("0.1.0", "0.2.0")
"""These releases made other batches for `share: false` and for beam searches."""


class Difference(NamedTuple):
    """A unit of the original in which the replay gave other tokens."""

    unit: int
    timed: bool
    environments: tuple[str, str]
    """The digests of the original's and of the replay's."""


def causes(
    db: Database,
    original: ExperimentRecord,
    differing: Collection[Difference],
    described: Mapping[str, Mapping[str, Any]],
) -> list[str]:
    """`described` has the environments by digest."""
    if not differing:
        return []
    experiment = store.experiment_of(db, original)
    widths = [config.settings["beam_width"] for config in store.config_records(db, original.id)]
    with_beams = {
        trial.unit for trial in trials.stream(db, original.id, trials.RESULTS) if widths[trial.key.config] > 1
    }
    found = []
    for unit, timed, digests in sorted(differing):
        rebatched = None
        if experiment.mode == "throughput" and not timed:
            if not experiment.share:
                rebatched = "throughput studies with share: false"
            elif unit in with_beams:
                rebatched = "shared groups with beam searches"
        before, after = (described[digest].get("versions") for digest in digests)
        # A bundle's environment may hold anything.
        if isinstance(before, dict) and isinstance(after, dict):
            found.append(_cause(before, after, rebatched))
    return list(dict.fromkeys(filter(None, found)))


def _cause(before: Mapping[str, Any], after: Mapping[str, Any], rebatched: str | None) -> str | None:
    old, new = before.get(PACKAGE), after.get(PACKAGE)
    if old == new:
        if before.get(SOURCE) == after.get(SOURCE):
            return None
        return (
            f"The source code may be the cause: both runs were release {new}, but from different checkouts."
        )
    if old in BEFORE_ONE_STEPPER and rebatched:
        return (
            f"The release is a likely cause: {new} runs {rebatched} in other batches than {old} did, "
            "and on a quantised model other batches round differently."
        )
    return (
        f"The release may be the cause: the original ran on {old} and the replay on {new}. "
        "CHANGELOG.md lists what gives other tokens."
    )
