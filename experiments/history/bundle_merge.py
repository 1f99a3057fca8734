"""Importing a bundle whose experiment is here already. Either copy may have been resumed or extended."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from experiments import limits
from experiments.errors import InputError
from experiments.history import store
from experiments.history.bundle_format import Manifest
from experiments.spec.experiment import Experiment
from experiments.spec.extension import FIXED
from experiments.spec.settings import with_defaults
from storage import experiments, growth, jobs, trials
from storage.database import Database
from storage.growth import ExtensionRecord
from storage.records import ConfigRecord, ExperimentRecord, TrialRecord


@dataclass(frozen=True)
class _Design:
    """The same for one experiment, whichever release stored it."""

    fixed: object
    lists: tuple[Sequence[object], ...]
    """What an extension or a search appends to."""
    steps: int
    """How often that has happened."""

    @classmethod
    def of(
        cls,
        kind: str,
        definition: Mapping[str, Any],
        configs: Sequence[ConfigRecord],
        log: Sequence[ExtensionRecord],
        request: Mapping[str, Any] | None,
    ) -> "_Design":
        experiment = Experiment.stored(definition)
        asked = request and Experiment.stored({**request, "run_code": False}).model_dump()
        fixed = kind, asked, [getattr(experiment, key) for key in (*FIXED, "order_seed")]
        alike = [replace(config, point={}, settings=with_defaults(config.settings)) for config in configs]
        return cls(fixed, (experiment.prompts, experiment.seeds, alike), len(configs if request else log))

    def leads_to(self, later: "_Design") -> bool:
        if self.steps >= later.steps:
            return (self.fixed, self.lists) == (later.fixed, later.lists)
        pairs = zip(self.lists, later.lists, strict=True)
        return self.fixed == later.fixed and all(start == whole[: len(start)] for start, whole in pairs)


def is_ahead(db: Database, known: ExperimentRecord, manifest: Manifest) -> bool:
    """Whether the bundle's copy has grown from this one. Raises InputError unless one has from the other."""
    kinds = known.kind, manifest.experiment.kind
    if kinds == ("benchmark", "benchmark"):
        return False
    cause = "other prompts or settings"
    if "benchmark" not in kinds:
        log, request = growth.extensions_of(db, known.id), growth.request_of(db, known.id)
        configs = experiments.configurations(db, known.id)
        ours = _Design.of(known.kind, experiments.definition(db, known.id), configs, log, request)
        theirs = _Design.of(
            kinds[1], manifest.definition, manifest.configs, manifest.extensions, manifest.request
        )
        if ours.leads_to(theirs) or theirs.leads_to(ours):
            return theirs.steps > ours.steps
        if log and manifest.extensions:
            cause += ": each copy was extended in its own way. Import it under another WORKBENCH_HOME"
    raise InputError(f"it has the UUID of experiment {known.id}, and {cause}")


def merge(db: Database, known: ExperimentRecord, manifest: Manifest, records: Iterator[TrialRecord]) -> int:
    """Take what was done elsewhere since, all or nothing. Returns how many results that was."""
    if known.kind == "benchmark":
        return 0
    ahead, log = is_ahead(db, known, manifest), growth.extensions_of(db, known.id)
    ours = store.experiment_of(db, known)
    with db.write() as connection:
        units = trials.merge(connection, known.id, records)
        limits.TRIALS.check(growth.total(connection, known.id), "the merged experiment")
        if ahead:
            for entry in manifest.extensions[len(log) :]:
                if moved := [here for there, here in units.items() if there >= entry.first_unit]:
                    log = [each for each in log if each.first_unit < min(moved)]
                    log.append(replace(entry, first_unit=min(moved)))
            most = {
                key: max(getattr(ours, key), manifest.definition[key])
                for key in ("repeats", "latency_sample")
            }
            definition = manifest.definition | most | {"run_code": ours.run_code}
            growth.redefine(connection, known.id, definition, manifest.configs, log)
    merged, theirs = store.find(db, known.id), manifest.experiment
    if known.kind == "search":
        # With every stored trial done, it may still have candidates to propose.
        if known.status != "finished" and (ahead or theirs.status == "finished"):
            jobs.add(db, known.id, "run", theirs.status, theirs.error)
    elif (merged.ok, merged.total) != (known.ok, known.total):
        if merged.ok == merged.total:
            jobs.add(db, known.id, "run", "finished")
        elif known.status == "finished":
            jobs.add(db, known.id, "run", "interrupted", "a bundle added trials that have not run")
    return merged.ok - known.ok
