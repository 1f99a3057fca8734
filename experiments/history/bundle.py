"""Writing a bundle, and importing one. bundle_format.py has what is in the file."""

import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from experiments import limits
from experiments.errors import InputError
from experiments.history import bench_runs, ownership, store
from experiments.history.bundle_format import FORMAT, Manifest, read_manifest, read_trials
from experiments.spec.experiment import Experiment
from experiments.spec.settings import with_defaults
from storage import environments, experiments, jobs, trials, votes
from storage.database import Database
from storage.records import ACTIVE, ConfigRecord, ExperimentRecord, TrialRecord

# What zipfile and json raise for damage. Only the decompressors' errors are their own.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    OSError,
    OverflowError,
    RuntimeError,
    ValueError,
)


class Imported(NamedTuple):
    experiment: int
    new: bool
    trials_added: int


def write(db: Database, experiment_id: int, target: IO[bytes]) -> None:
    record = store.find(db, experiment_id)
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        with archive.open("trials.jsonl", "w", force_zip64=True) as lines:
            for trial in trials.in_order_of_plan(db, record.id):
                lines.write(json.dumps(trial, default=vars).encode() + b"\n")
        # Last, so that it has the environment of every trial above even if the job is still running.
        manifest = Manifest(
            FORMAT,
            record,
            vars(bench_runs.load(db, record))
            if record.kind == "benchmark"
            else experiments.definition(db, record.id),
            experiments.configurations(db, record.id),
            environments.of_experiment(db, record.id),
            votes.touching(db, [record.id]),
        )
        archive.writestr("manifest.json", json.dumps(manifest, default=vars))


def read(db: Database, path: Path) -> Imported:
    """Import a bundle, all or nothing. If its experiment is here already, only missing results are added."""
    limits.BUNDLE.check(path.stat().st_size, path.name)
    with path.open("rb") as file:
        try:
            archive, manifest = _checked(file)
            return _store(db, manifest, read_trials(archive, manifest))
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None


def _checked(file: IO[bytes]) -> tuple[zipfile.ZipFile, Manifest]:
    """Once through, before anything is stored."""
    try:
        archive = zipfile.ZipFile(file)
        limits.BUNDLE_UNPACKED.check(sum(entry.file_size for entry in archive.infolist()), "its content")
        if not {"manifest.json", "trials.jsonl"} <= set(archive.namelist()):
            raise InputError("it is not a bundle: manifest.json or trials.jsonl is missing")
        manifest = read_manifest(archive)
        for _ in read_trials(archive, manifest):
            pass
    except _DAMAGE as error:
        raise InputError(f"it is not a bundle, or is damaged: {error}") from None
    return archive, manifest


def _store(db: Database, manifest: Manifest, records: Iterator[TrialRecord]) -> Imported:
    record = manifest.experiment
    # Also for a new one, so that of two imports at once the second finds the first.
    with ownership.owned(db, experiments.find(db, record.uuid) or replace(record, id=0)):
        for described in manifest.environments.values():
            environments.add(db, described)
        if known := experiments.find(db, record.uuid):
            imported = Imported(known.id, False, _merge(db, known, manifest, records))
        else:
            record = replace(record, cancel_requested=False, seconds_left=None)
            if record.status in ACTIVE:
                record = replace(
                    record, status="interrupted", error="it was unfinished when the bundle was made"
                )
            rows = manifest.definition.pop("rows") if record.kind == "benchmark" else None
            new_id = experiments.create(db, record, manifest.definition, manifest.configs, records, rows)
            imported = Imported(new_id, True, store.find(db, new_id).ok)
        votes.add(db, manifest.votes)
    return imported


def _merge(db: Database, known: ExperimentRecord, manifest: Manifest, records: Iterator[TrialRecord]) -> int:
    """Results that were made elsewhere since, as by a resume or a latency pass."""
    if known.kind == manifest.experiment.kind == "benchmark":
        return 0
    ours = known.kind, experiments.definition(db, known.id), experiments.configurations(db, known.id)
    if _design(*ours) != _design(manifest.experiment.kind, manifest.definition, manifest.configs):
        raise InputError(f"it has the UUID of experiment {known.id}, and other prompts or settings")
    trials.merge(db, known.id, records)
    merged = store.find(db, known.id)
    if (merged.ok, merged.total) != (known.ok, known.total):
        if merged.ok == merged.total:
            jobs.add(db, known.id, "run", "finished")
        elif known.status == "finished":
            jobs.add(db, known.id, "run", "interrupted", "a bundle added trials that have not run")
    return merged.ok - known.ok


def _design(kind: str, definition: dict[str, Any], configs: list[ConfigRecord]) -> object:
    """The same for one experiment, whichever release stored it."""
    if kind == "benchmark":
        return kind
    return (
        kind,
        Experiment.stored(definition),
        [replace(config, settings=with_defaults(config.settings)) for config in configs],
    )
