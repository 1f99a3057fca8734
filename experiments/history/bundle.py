"""Writing a bundle, and importing one. bundle_format.py has what is in the file."""

import json
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, NamedTuple

from experiments import limits
from experiments.errors import InputError
from experiments.history import bench_runs, bundle_merge, ownership, searches, store
from experiments.history.bundle_format import (
    FORMAT,
    LARGEST_FIGURE,
    RELATED,
    Manifest,
    check_trials,
    read_manifests,
    read_trials,
)
from storage import environments, experiments, growth, trials, votes
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord, TrialRecord
from storage.releases import correct_benchmark, with_true_version
from storage.top_h_rule import keep_top_h_rule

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
    """A search and its confirmation travel together. A bundle that no import would take is refused."""
    record = store.find(db, experiment_id)
    related = (searches.confirmation_of if record.kind == "search" else searches.search_of)(db, record)
    try:
        with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
            _write_one(db, record, archive, "")
            if related is not None:
                _write_one(db, related, archive, RELATED)
        # What ZIP itself adds to each entry is under a kilobyte.
        limits.BUNDLE.check(sum(entry.compress_size + 1024 for entry in archive.infolist()), "its bundle")
    except InputError as error:
        raise InputError(
            f"experiment {record.id}: {error}. Export it as JSONL, or copy the database, {db.path.name}"
        ) from None


def _write_one(db: Database, record: ExperimentRecord, archive: zipfile.ZipFile, folder: str) -> None:
    size = sum(entry.file_size for entry in archive.infolist())
    with archive.open(f"{folder}trials.jsonl", "w", force_zip64=True) as lines:
        for trial in trials.in_order_of_plan(db, record.id):
            size += lines.write(_encoded(_comparable(trial), f"trial {trial.id}"))
            limits.BUNDLE_UNPACKED.check(size, "its bundle, unpacked,")
    # Last, so that it has all that the trials above refer to even if the job is still running.
    manifest = Manifest(
        FORMAT,
        record,
        vars(bench_runs.load(db, record))
        if record.kind == "benchmark"
        else experiments.definition(db, record.id),
        experiments.configurations(db, record.id),
        environments.of_experiment(db, record.id),
        votes.touching(db, [record.id]),
        growth.extensions_of(db, record.id),
        growth.request_of(db, record.id),
    )
    encoded = _encoded(manifest, "its bundle's manifest")
    limits.BUNDLE_UNPACKED.check(size + len(encoded), "its bundle, unpacked,")
    archive.writestr(f"{folder}manifest.json", encoded)


def _comparable(trial: TrialRecord) -> TrialRecord:
    """A plug-in may give any finite score. One that no statistic can take travels as a failure."""
    metrics, evidence = trial.outcome.metrics or {}, trial.outcome.evidence or {}
    causes = {
        name: f"its value, {value:g}, is above {LARGEST_FIGURE:g}"
        for name, value in metrics.items()
        if abs(value or 0) > LARGEST_FIGURE
    }
    if not causes:
        return trial
    evidence = {**evidence, "score_errors": evidence.get("score_errors", {}) | causes}
    return replace(
        trial, outcome=replace(trial.outcome, metrics=metrics | dict.fromkeys(causes), evidence=evidence)
    )


def _encoded(record: Any, subject: str) -> bytes:
    text = json.dumps(record, default=vars, ensure_ascii=False, separators=(",", ":"))
    # A path that is not UTF-8 holds half characters, which an import would refuse.
    encoded = text.encode(errors="replace") + b"\n"
    limits.BUNDLE_RECORD.check(len(encoded), subject)
    return encoded


def read(db: Database, path: Path) -> Imported:
    """Import a bundle, all or nothing. If its experiment is here already, only what is missing is added."""
    limits.BUNDLE.check(path.stat().st_size, path.name)
    with path.open("rb") as file, ExitStack() as locks:
        try:
            archive, manifests = _checked(file)
            for manifest in manifests.values():
                record = manifest.experiment
                # Also for a new one, so that of two imports at once the second finds the first.
                locks.enter_context(
                    ownership.owned(db, experiments.find(db, record.uuid) or replace(record, id=0))
                )
                if known := experiments.find(db, record.uuid):
                    bundle_merge.is_ahead(db, known, manifest)
            in_order = sorted(manifests.items(), key=lambda part: part[1].experiment.kind != "search")
            stored = {
                folder: _store(db, each, read_trials(archive, each, folder)) for folder, each in in_order
            }
            return stored[""]
        except InputError as error:
            raise InputError(f"{path.name}: {error}") from None


def _checked(file: IO[bytes]) -> tuple[zipfile.ZipFile, dict[str, Manifest]]:
    """Once through, before anything is stored."""
    try:
        archive = zipfile.ZipFile(file)
        limits.BUNDLE_UNPACKED.check(sum(entry.file_size for entry in archive.infolist()), "its content")
        manifests = read_manifests(archive)
        for folder, manifest in manifests.items():
            check_trials(archive, manifest, folder)
            if manifest.format < 3:
                configs = ((config.settings, config.point) for config in manifest.configs)
                definitions = [manifest.definition, manifest.request or {}]
                keep_top_h_rule(configs, definitions, manifest.environments.values())
    except _DAMAGE as error:
        raise InputError(f"it is not a bundle, or is damaged: {error}") from None
    return archive, manifests


def _store(db: Database, manifest: Manifest, records: Iterator[TrialRecord]) -> Imported:
    record = replace(manifest.experiment, cancel_requested=False, seconds_left=None)
    if record.status in ACTIVE:
        record = replace(record, status="interrupted", error="it was unfinished when the bundle was made")
    digests: dict[str | None, str] = {
        stated: environments.add(db, with_true_version(described))
        for stated, described in manifest.environments.items()
    }
    records = (
        replace(trial, outcome=replace(trial.outcome, environment=digests.get(trial.outcome.environment)))
        for trial in records
    )
    if record.kind == "benchmark":
        correct_benchmark(manifest.definition)
    if known := experiments.find(db, record.uuid):
        added = bundle_merge.merge(db, known, replace(manifest, experiment=record), records)
        imported = Imported(known.id, False, added)
    else:
        rows = manifest.definition.pop("rows") if record.kind == "benchmark" else None
        origin = growth.Origin(manifest.extensions, manifest.request)
        new_id = experiments.create(db, record, manifest.definition, manifest.configs, records, rows, origin)
        imported = Imported(new_id, True, store.find(db, new_id).ok)
    votes.add(db, manifest.votes)
    return imported
