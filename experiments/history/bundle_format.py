"""Bundles: an experiment and its results in one ZIP file. They hold data, and never code.

`manifest.json` has the format number, the experiment, its configurations, environments and votes.
`trials.jsonl` has a trial on each line. Any change needs a new format number, and a reader for the old one.

A bundle comes from someone else, so all that a table, chart or replay later relies on is checked here.
"""

import json
import math
import re
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from experiments import limits
from experiments.decoding.records import TreeNode
from experiments.errors import InputError
from experiments.history.bench_runs import BenchRun
from experiments.metrics.columns import RECORDED, RESERVED
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.settings import SINCE_FIRST_RELEASE, Settings
from storage import environments
from storage.records import ConfigRecord, ExperimentRecord, Outcome, TrialRecord, VoteRecord

FORMAT = 2
LARGEST_FIGURE = 1e75
"""Statistics take fourth powers, which must stay finite."""

T = TypeVar("T")

_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_NODE_STATES = get_args(get_type_hints(TreeNode)["state"])
_NOT_MEASURES = RECORDED - {"disturbed", "worker", "round", "rope_calls"}


@dataclass(frozen=True)
class Manifest:
    format: int
    experiment: ExperimentRecord
    definition: dict[str, Any]
    configs: list[ConfigRecord]
    environments: dict[str, dict[str, Any]]
    votes: list[VoteRecord]


class _Shape(BaseModel):
    """The part of a free-form mapping that is read by name."""

    model_config = ConfigDict(strict=True)


class _Machine(_Shape):
    id: str
    cpu: str


class _ModelFile(_Shape):
    sha256: str
    revision: str | None
    quant: str


class _Environment(_Shape):
    machine: _Machine
    model: _ModelFile
    other_models: dict[str, _ModelFile] = {}
    topology: dict[str, Any]


class _Resolved(_Shape):
    template: str
    context: int
    kv_type: str
    threads: int
    pinning: str


class _BenchRow(_Shape):
    case: str
    impl: str
    median_us: float
    baseline: str | None = None


_MANIFEST, _TRIAL, _BENCH_RUN = TypeAdapter(Manifest), TypeAdapter(TrialRecord), TypeAdapter(BenchRun)
_ENVIRONMENT, _RESOLVED, _BENCH_ROW = (
    TypeAdapter(_Environment),
    TypeAdapter(_Resolved),
    TypeAdapter(_BenchRow),
)
_NUMBER: TypeAdapter[float | None] = TypeAdapter(float | None, config=ConfigDict(strict=True))
_BENCH_FIGURE = re.compile(r"ratio.*|times_.*|.*_(us|per_s|percent|bytes|steps)")


def _parse(adapter: TypeAdapter[T], data: Any, where: str) -> T:
    try:
        return adapter.validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            ": ".join(filter(None, [where, ".".join(map(str, first["loc"])), first["msg"]]))
        ) from None


def _json(data: bytes, where: str, largest_integer: float = math.inf) -> Any:
    def finite(text: str) -> float:
        if not math.isfinite(number := float(text)):
            raise InputError(f"{where} holds {text[:30]}, which is not a finite number")
        return number

    def small(text: str) -> int:
        if abs(number := int(text)) > largest_integer:
            raise InputError(f"{where} holds an integer that is too large to store")
        return number

    limits.BUNDLE_RECORD.check(len(data), where)
    parsed = documents.shallow(
        json.loads(data.decode(), parse_constant=finite, parse_float=finite, parse_int=small)
    )
    try:
        json.dumps(parsed, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InputError(f"{where} holds half of a character (a lone surrogate)") from None
    return parsed


def read_manifest(archive: zipfile.ZipFile) -> Manifest:
    where = "manifest.json"
    limits.BUNDLE_RECORD.check(archive.getinfo(where).file_size, where)
    data = _json(archive.read(where), where)
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"it is from a newer version (format {data['format']}): upgrade Decoding Workbench")
    manifest = _parse(_MANIFEST, data, where)
    # The UUID names a lock file. Without one in the file, each import would make a new experiment.
    if not _UUID.fullmatch(data["experiment"].get("uuid", "")):
        raise InputError(f"{where}: the experiment has no valid UUID")
    datetime.fromisoformat(manifest.experiment.created_at)
    if manifest.experiment.kind == "benchmark":
        _check_benchmark(manifest)
    else:
        _check_configurations(manifest.configs, manifest.format)
    for digest, described in manifest.environments.items():
        if digest != environments.digest(described):
            raise InputError(f"{where}: the environment {digest[:40]!r} does not match its digest")
        _parse(_ENVIRONMENT, described, f"{where}: environment {digest}")
    return manifest


def _check_benchmark(manifest: Manifest) -> None:
    run = _parse(_BENCH_RUN, manifest.definition, "manifest.json")
    if "machine" in run.environment:
        _parse(TypeAdapter(_Machine), run.environment["machine"], "manifest.json: machine")
    for number, row in enumerate(run.rows, 1):
        _parse(_BENCH_ROW, row, f"manifest.json: row {number}")
        for name in filter(_BENCH_FIGURE.fullmatch, row):
            _parse(_NUMBER, row[name], f"manifest.json: row {number}: {name!r}")


def _check_configurations(configs: list[ConfigRecord], format: int) -> None:
    limits.CONFIGURATIONS.check(len(configs), "the experiment")
    if not configs:
        raise InputError("manifest.json: the experiment has no configuration")
    earlier: set[str | None] = {None}
    for config in configs:
        where = f"manifest.json: {config.name[:200]!r}"
        if config.name in earlier or config.baseline not in earlier:
            raise InputError(f"{where} repeats a name, or lacks its baseline")
        earlier.add(config.name)
        # Its stages may be plug-ins that are not installed here, which need not stop anyone from reading.
        chain = config.settings.get("samplers")
        if not (
            isinstance(chain, list)
            and chain
            and all(isinstance(stage, dict) and isinstance(stage.get("type"), str) for stage in chain)
        ):
            raise InputError(f"{where} has no sampler chain")
        # In the form in which they are stored. Those that are newer than the bundle stay out of its rows.
        whole = Settings.parse(config.settings | {"samplers": []}, where).stored()
        newer = SINCE_FIRST_RELEASE - config.settings.keys() if format == 1 else ()
        config.settings.update(
            {name: value for name, value in whole.items() if name not in newer}, samplers=chain
        )


def read_trials(archive: zipfile.ZipFile, manifest: Manifest) -> Iterator[TrialRecord]:
    if manifest.experiment.kind == "benchmark":
        return
    Experiment.parse({"name": manifest.experiment.name, "prompts": ["-"]}, "manifest.json")
    experiment = Experiment.stored(manifest.definition, "manifest.json")
    manifest.definition.update(experiment.model_dump(mode="json"))
    prompts = experiment.prompts
    seen: set[object] = set()
    with archive.open("trials.jsonl") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(limits.BUNDLE_RECORD.most + 1), b""), 1):
            limits.TRIALS.check(number, "the experiment")
            where = f"trials.jsonl, line {number}"
            trial = _parse(_TRIAL, _json(line, where, 2**63 - 1), where)
            key = trial.key
            if not (
                min(*key, trial.unit) >= 0
                and max(*key, trial.unit, abs(trial.outcome.sampler_seed or 0)) < 2**63
                and key.config < len(manifest.configs)
                and key.prompt_index < len(prompts)
                and key.turn < len(prompts[key.prompt_index].turns or "1")
                and _UUID.fullmatch(trial.uuid)
            ):
                raise InputError(f"{where}: the trial is not one of this experiment's")
            if key in seen or trial.uuid in seen:
                raise InputError(f"{where}: the trial appears twice")
            seen |= {key, trial.uuid}
            if trial.outcome.environment not in (None, *manifest.environments):
                raise InputError(f"{where}: the trial's environment is not in the manifest")
            _check_outcome(trial.outcome, where)
            yield trial


def _check_outcome(outcome: Outcome, where: str) -> None:
    # Measures and metrics become columns, beside those that describe the trial.
    if strange := (outcome.measures or {}).keys() & _NOT_MEASURES | (outcome.metrics or {}).keys() & RESERVED:
        raise InputError(f"{where}: {min(strange)[:40]!r} is not a measure or a metric")
    figures = (
        *(outcome.measures or {}).values(),
        *(outcome.metrics or {}).values(),
        *(outcome.token_ms or ()),
    )
    if any(abs(figure or 0) > LARGEST_FIGURE for figure in figures):
        raise InputError(f"{where}: a figure is above {LARGEST_FIGURE:g}")
    if outcome.status == "ok":
        if None in (outcome.text, outcome.token_ids, outcome.logprobs, outcome.environment):
            raise InputError(f"{where}: the trial lacks its output or its environment")
        _parse(_RESOLVED, (outcome.evidence or {}).get("resolved"), f"{where}: evidence.resolved")
    elif outcome.status == "failed" and not outcome.error:
        raise InputError(f"{where}: the trial failed, and has no error")
    for place, (parent, *_, state) in enumerate(outcome.tree or ()):
        if not -1 <= parent < place or state not in _NODE_STATES:
            raise InputError(f"{where}: node {place} of the beam tree has no such parent or state")
