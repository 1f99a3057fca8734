"""What a reader must know of an extended experiment, and the extension that too few samples call for."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Literal

from experiments.analysis.rows import most_demanding
from experiments.analysis.wording import count
from experiments.history import store
from experiments.spec.experiment import Experiment
from storage import experiments, growth, trials
from storage.database import Database
from storage.growth import ExtensionRecord, Size
from storage.records import ExperimentRecord

if TYPE_CHECKING:
    from experiments.analysis.comparison import Comparison

Grows = Literal["prompts", "seeds", "repeats", "latency_sample"]
_GROWS: dict[str | None, Grows] = {
    "prompts": "prompts",
    "seeds": "seeds",
    "repeats": "repeats",
    "rounds": "repeats",
}
_NOUNS = {"prompts": "prompts", "seeds": "seeds", "configs": "configurations", "repeats": "repeats"}
_NAMED = 3


@dataclass(frozen=True)
class Step:
    """One extension, and how much of each thing it added."""

    record: ExtensionRecord
    added: dict[str, int]

    def __str__(self) -> str:
        return ", ".join(count(n, noun) for noun, n in self.added.items()) or "missing trials"


def steps(db: Database, record: ExperimentRecord) -> list[Step]:
    if not (log := growth.extensions_of(db, record.id)):
        return []
    now = store.experiment_of(db, record)
    configs = len(experiments.configurations(db, record.id))
    sizes = [
        *(entry.before for entry in log),
        Size(len(now.prompts), len(now.seeds), configs, now.repeats, 0),
    ]
    return [
        Step(entry, {noun: n for key, noun in _NOUNS.items() if (n := getattr(b, key) - getattr(a, key)) > 0})
        for entry, (a, b) in zip(log, pairwise(sizes), strict=True)
    ]


def as_planned(
    db: Database, experiment_id: int, experiment: Experiment
) -> Iterator[tuple[Experiment, range]]:
    """Each stretch of units, with the experiment as it was when they were planned.

    Its prompts and seeds decide a batch's context, and which timed trials share a host.
    """
    start = 0
    for entry in growth.extensions_of(db, experiment_id):
        then = {
            "prompts": experiment.prompts[: entry.before.prompts],
            "seeds": experiment.seeds[: entry.before.seeds],
        }
        yield experiment.model_copy(update=then), range(start, entry.first_unit)
        start = entry.first_unit
    yield experiment, range(start, trials.PAST_ALL_UNITS)


def second_look_notes(db: Database, record: ExperimentRecord) -> list[str]:
    looked = [step for step in steps(db, record) if step.record.before.finished]
    added = sum((Counter(step.added) for step in looked), Counter[str]())
    notes = []
    if said := [count(added[noun], noun) for noun in ("prompts", "seeds", "repeats") if added[noun]]:
        verb = "was" if len(said) == 1 and said[0].startswith("1 ") else "were"
        notes.append(
            f"{' and '.join(said)} {verb} added to experiment {record.id} after a first look at its results, "
            f"on {count(looked[0].record.before.prompts, 'prompts')}. Intervals and verdicts do not allow "
            "for that: extending until a difference shows finds more false ones than 5%."
        )
    if restated := sorted({key for step in looked for key in step.record.restated}):
        notes.append(f"Experiment {record.id} had its {' and '.join(restated)} changed after a first look.")
    return notes


def timed_apart_notes(
    db: Database, record: ExperimentRecord, pairs: Mapping[str, tuple[int, int]]
) -> list[str]:
    """`pairs` has the position of each compared configuration and of its baseline, by the former's name."""
    if not (log := growth.extensions_of(db, record.id)):
        return []
    starts = [0, *(entry.first_unit for entry in log)]
    since = [*(Counter(growth.timed_counts(db, record.id, unit)) for unit in starts), Counter()]
    passes = [earlier - later for earlier, later in pairwise(since)]
    apart = [
        name
        for name, (own, baseline) in pairs.items()
        if since[0][own] and since[0][baseline] and not _side_by_side(passes, own, baseline)
    ]
    if not apart:
        return []
    more = f" and {len(apart) - _NAMED:,} more" if len(apart) > _NAMED else ""
    return [
        f"Latency of {', '.join(apart[:_NAMED])}{more} comes from a separate pass, and was not interleaved "
        "with the baseline's: the experiment was extended. The machine may have changed in between, which "
        "no interval covers. To time them side by side, run it anew."
    ]


def _side_by_side(passes: Sequence[Counter[int]], one: int, other: int) -> bool:
    return all(bool(timed[one]) == bool(timed[other]) for timed in passes)


@dataclass(frozen=True)
class Offer:
    experiment: int
    key: Grows
    has: int
    needs: int

    @property
    def label(self) -> str:
        noun = "timed pairs of prompt and seed" if self.key == "latency_sample" else self.key
        return f"Extend from {self.has:,} to {self.needs:,} {noun}"

    def __str__(self) -> str:
        # As a number to add, since the file of a tuning result also has the prompts of its search.
        edit = f"add {count(self.needs - self.has, self.key)} to"
        if self.key not in ("prompts", "seeds"):
            edit = f"set {self.key}: {self.needs} in"
        return (
            f"For a verdict where there are too few samples, {edit} the experiment's file. Then this runs "
            f"only the new trials: workbench run FILE --extend {self.experiment}"
        )


def offer(db: Database, comparison: "Comparison") -> Offer | None:
    """What the most demanding of the primary comparisons with too few samples asks for."""
    first, *others = comparison.study.experiment_ids
    record = store.find(db, first)
    if others or record.kind not in ("experiment", "playground", "api"):
        return None
    row = most_demanding(comparison.rows)
    if row is None or row.paired_over not in _GROWS:
        return None
    experiment, key = store.experiment_of(db, record), _GROWS[row.paired_over]
    has = {"prompts": len(experiment.prompts), "seeds": len(experiment.seeds), "repeats": experiment.repeats}
    assert row.needed is not None and row.pairs is not None
    sampled = experiment.mode != "latency" and comparison.measures[row.metric].kind == "latency"
    if sampled and key != "repeats" and row.needed <= has[key]:
        return Offer(record.id, "latency_sample", row.pairs, row.needed)
    return Offer(record.id, key, has[key], has[key] + row.needed - (has[key] if sampled else row.pairs))
