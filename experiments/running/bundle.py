"""Bundles: an experiment and its results in one ZIP file. They hold data, and never code.

`manifest.json` has the format number, the experiment, its configurations, environments and votes.
`trials.jsonl` has a trial on each line. Any change needs a new format number, and a reader for the old one.
"""

import json
import math
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeVar

from pydantic import TypeAdapter, ValidationError

from experiments import limits
from experiments.errors import InputError
from experiments.running import bench_runs, store
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.settings import Settings
from storage import environments, experiments, trials, votes
from storage.database import Database
from storage.records import ACTIVE, ConfigRecord, ExperimentRecord, TrialRecord, VoteRecord

FORMAT = 1

T = TypeVar("T")


@dataclass(frozen=True)
class _Manifest:
    format: int
    experiment: ExperimentRecord
    definition: dict[str, Any]
    configs: list[ConfigRecord]
    environments: dict[str, dict[str, Any]]
    votes: list[VoteRecord]


_MANIFEST, _TRIAL = TypeAdapter(_Manifest), TypeAdapter(TrialRecord)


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
        manifest = _Manifest(
            FORMAT,
            record,
            experiments.definition(db, record.id),
            experiments.configurations(db, record.id),
            environments.of_experiment(db, record.id),
            votes.touching(db, [record.id]),
        )
        archive.writestr("manifest.json", json.dumps(manifest, default=vars))


def read(db: Database, path: Path) -> Imported:
    """Import a bundle, all or nothing. If its experiment is here already, only missing results are added."""
    limits.BUNDLE.check(path.stat().st_size, path.name)
    try:
        with zipfile.ZipFile(path) as archive:
            limits.BUNDLE_UNPACKED.check(sum(entry.file_size for entry in archive.infolist()), "its content")
            if not {"manifest.json", "trials.jsonl"} <= set(archive.namelist()):
                raise InputError("it is not a bundle: manifest.json or trials.jsonl is missing")
            manifest = _read_manifest(archive)
            # Once through before anything is stored.
            for _ in _read_trials(archive, manifest):
                pass
            return _store(db, manifest, _read_trials(archive, manifest))
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, ValueError) as error:
        raise InputError(f"{path.name} is not a bundle, or is damaged: {error}") from None


def _parse(adapter: TypeAdapter[T], data: Any, where: str) -> T:
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{where}: {'.'.join(map(str, first['loc']))}: {first['msg']}") from None


def _json(data: bytes, where: str) -> Any:
    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise InputError(f"{where} holds {text}, which is not a finite number")
        return number

    def small(text: str) -> int:
        if abs(number := int(text)) >= 2**63:
            raise InputError(f"{where} holds an integer that is too large to store")
        return number

    limits.BUNDLE_RECORD.check(len(data), where)
    return json.loads(data, parse_constant=finite, parse_float=finite, parse_int=small)


def _read_manifest(archive: zipfile.ZipFile) -> _Manifest:
    limits.BUNDLE_RECORD.check(archive.getinfo("manifest.json").file_size, "manifest.json")
    data = documents.shallow(_json(archive.read("manifest.json"), "manifest.json"))
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"it is from a newer version (format {data['format']}): upgrade Decoding Workbench")
    manifest = _parse(_MANIFEST, data, "manifest.json")
    limits.CONFIGURATIONS.check(len(manifest.configs), "the experiment")
    names = {config.name for config in manifest.configs}
    if len(names) < len(manifest.configs) or any(c.baseline not in (None, *names) for c in manifest.configs):
        raise InputError("manifest.json: configurations repeat a name, or lack their baseline")
    for config in manifest.configs:
        # Its stages may be plug-ins that are not installed here, which need not stop anyone from reading.
        chain = config.settings.get("samplers")
        if not isinstance(chain, list) or not all(
            isinstance(stage, dict) and "type" in stage for stage in chain
        ):
            raise InputError(f"manifest.json: {config.name} has no sampler chain")
        Settings.parse(config.settings | {"samplers": []}, config.name)
    for digest, described in manifest.environments.items():
        if digest != environments.digest(described):
            raise InputError(f"manifest.json: the environment {digest} does not match its digest")
    return manifest


def _read_trials(archive: zipfile.ZipFile, manifest: _Manifest) -> Iterator[TrialRecord]:
    if manifest.experiment.kind == "benchmark":
        _parse(TypeAdapter(bench_runs.BenchRun), manifest.definition, "manifest.json")
        return
    prompts = Experiment.parse(manifest.definition, "manifest.json").prompts
    seen: set[object] = set()
    with archive.open("trials.jsonl") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(limits.BUNDLE_RECORD.most + 1), b""), 1):
            limits.TRIALS.check(number, "the experiment")
            where = f"trials.jsonl, line {number}"
            trial = _parse(_TRIAL, _json(line, where), where)
            key, outcome = trial.key, trial.outcome
            if not (
                0 <= key.config < len(manifest.configs)
                and 0 <= key.prompt_index < len(prompts)
                and 0 <= key.turn < len(prompts[key.prompt_index].turns or "1")
                and trial.unit >= 0
            ):
                raise InputError(f"{where}: the trial is not one of this experiment's")
            if key in seen or trial.uuid in seen:
                raise InputError(f"{where}: the trial appears twice")
            seen |= {key, trial.uuid}
            whole = None not in (outcome.text, outcome.token_ids, outcome.environment, outcome.evidence)
            if outcome.environment not in (None, *manifest.environments) or (
                outcome.status == "ok" and not whole
            ):
                raise InputError(f"{where}: the trial lacks its output or its environment")
            yield trial


def _store(db: Database, manifest: _Manifest, records: Iterator[TrialRecord]) -> Imported:
    for described in manifest.environments.values():
        environments.add(db, described)
    known = experiments.find(db, manifest.experiment.uuid)
    if known is None:
        record = replace(manifest.experiment, cancel_requested=False, seconds_left=None)
        if record.status in ACTIVE:
            record = replace(record, status="interrupted", error="it was unfinished when the bundle was made")
        new_id = experiments.create(db, record, manifest.definition, manifest.configs, records)
        imported = Imported(new_id, True, store.find(db, new_id).ok)
    else:
        imported = Imported(known.id, False, _merge(db, known, records))
    votes.add(db, manifest.votes)
    return imported


def _merge(db: Database, known: ExperimentRecord, records: Iterator[TrialRecord]) -> int:
    """Results that were made elsewhere since, as by a resume or a latency pass."""
    with store.owned(db, known):
        ids = {trial.key: trial.id for trial in trials.stream(db, known.id, trials.RESULTS)}
        while page := list(islice(records, trials.PAGE)):
            trials.add(db, known.id, [trial for trial in page if trial.key not in ids])
            finished = (trial for trial in page if trial.key in ids and trial.outcome.status == "ok")
            trials.store(db, known.id, {ids[trial.key]: trial.outcome for trial in finished})
        merged = store.find(db, known.id)
        if merged.ok == merged.total and merged.ok > known.ok:
            experiments.change(db, known.id, status="finished", error=None)
    return merged.ok - known.ok
