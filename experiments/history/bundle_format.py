"""Bundles: an experiment and its results in one ZIP file. They hold data, and never code.

`manifest.json` has the format number, the experiment, its configurations, environments, votes and
extensions, and for a search the file that it came from. `trials.jsonl` has a trial on each line. The same two
in `related/` hold a search's confirmation, or a confirmation's search. Any change needs a new format number,
and a reader for the old one.

A bundle comes from someone else, so all that a table, chart or replay later relies on is checked here.
"""

import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar, cast, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from experiments import limits
from experiments.decoding.records import TreeNode
from experiments.errors import InputError
from experiments.history.bench_runs import BenchRun
from experiments.metrics.columns import RECORDED, RESERVED
from experiments.metrics.models.spoiling import COPIES
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.settings import Settings
from experiments.spec.tuning import Range
from storage import environments, metric_names
from storage.growth import ExtensionRecord
from storage.records import ConfigRecord, ExperimentRecord, Outcome, TrialRecord, VoteRecord

FORMAT = 3
LARGEST_FIGURE = 1e75
"""Statistics take fourth powers, which must stay finite."""

RELATED = "related/"
WRAPPING = 8
"""Levels that a manifest may put around what an experiment file or a prompt file held."""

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
    extensions: list[ExtensionRecord] = field(default_factory=list)
    request: dict[str, Any] | None = None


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
        json.loads(data.decode(), parse_constant=finite, parse_float=finite, parse_int=small), WRAPPING
    )
    try:
        json.dumps(parsed, ensure_ascii=False).encode()
    except UnicodeEncodeError:
        raise InputError(f"{where} holds half of a character (a lone surrogate)") from None
    return parsed


def read_manifests(archive: zipfile.ZipFile) -> dict[str, Manifest]:
    """By folder. None allows generated code to run: only the user who imports it can."""
    if f"{RELATED}manifest.json" not in archive.namelist():
        return {"": _read_manifest(archive, "")}
    manifests = {folder: _read_manifest(archive, folder) for folder in ("", RELATED)}
    other, search = sorted((each.experiment for each in manifests.values()), key=lambda r: r.kind == "search")
    if (search.kind, other.kind, other.confirms) != ("search", "experiment", search.uuid) or (
        other.uuid == search.uuid
    ):
        raise InputError("its two experiments are not a search and its confirmation")
    return manifests


def _read_manifest(archive: zipfile.ZipFile, folder: str) -> Manifest:
    where = f"{folder}manifest.json"
    if not {where, f"{folder}trials.jsonl"} <= set(archive.namelist()):
        raise InputError(f"it is not a bundle: {where} or {folder}trials.jsonl is missing")
    limits.BUNDLE_RECORD.check(archive.getinfo(where).file_size, where)
    data = _json(archive.read(where), where)
    if isinstance(data, dict) and isinstance(data.get("format"), int) and data["format"] > FORMAT:
        raise InputError(f"it is from a newer version (format {data['format']}): upgrade Decoding Workbench")
    manifest = _parse(_MANIFEST, data, where)
    # The UUID names a lock file. Without one in the file, each import would make a new experiment.
    if not _UUID.fullmatch(data["experiment"].get("uuid", "")):
        raise InputError(f"{where}: the experiment has no valid UUID")
    datetime.fromisoformat(manifest.experiment.created_at)
    if (manifest.experiment.kind == "search") != (manifest.request is not None):
        raise InputError(f"{where}: a search has a request, and nothing else does")
    if manifest.experiment.kind == "benchmark":
        _check_benchmark(manifest)
    else:
        _check_configurations(manifest.configs)
        Experiment.parse({"name": manifest.experiment.name, "prompts": ["-"]}, where)
        _check_growth(manifest, _disarmed(manifest.definition, where), where)
    for digest, described in manifest.environments.items():
        if digest != environments.digest(described):
            raise InputError(f"{where}: the environment {digest[:40]!r} does not match its digest")
        _parse(_ENVIRONMENT, described, f"{where}: environment {digest}")
    return manifest


def _disarmed(definition: dict[str, Any], where: str) -> Experiment:
    """Leaves the definition in the form in which it is stored."""
    experiment = Experiment.stored(definition, where).model_copy(update={"run_code": False})
    definition.clear()
    definition.update(experiment.model_dump(mode="json"))
    return experiment


def _check_growth(manifest: Manifest, experiment: Experiment, where: str) -> None:
    if experiment.tune is not None:
        raise InputError(f"{where}: tune belongs in a search's request")
    last, now = 0, (len(experiment.prompts), len(experiment.seeds), len(manifest.configs), experiment.repeats)
    for number, entry in enumerate(manifest.extensions, 1):
        *sizes, finished = vars(entry.before).values()
        within = all(1 <= size <= most for size, most in zip(sizes, now, strict=True))
        if not (within and last < entry.first_unit < 2**63 and 0 <= finished <= limits.TRIALS.most):
            raise InputError(f"{where}: extension {number} is not one of this experiment's")
        datetime.fromisoformat(entry.created_at)
        last = entry.first_unit
    if manifest.request is None:
        return
    if (tune := _disarmed(manifest.request, f"{where}: request").tune) is None:
        raise InputError(f"{where}: the search's request has no tune")
    for config in manifest.configs:
        for path, value in config.point.items():
            axis = tune.space.get(path, [])
            if isinstance(axis, Range):
                axis = [value] if type(value) in (int, float) and axis.low <= value <= axis.high else []
            if value not in axis:
                raise InputError(f"{where}: {config.name[:200]!r} is outside the search's space")


def _check_benchmark(manifest: Manifest) -> None:
    run = _parse(_BENCH_RUN, manifest.definition, "manifest.json")
    if "machine" in run.environment:
        _parse(TypeAdapter(_Machine), run.environment["machine"], "manifest.json: machine")
    for number, row in enumerate(run.rows, 1):
        _parse(_BENCH_ROW, row, f"manifest.json: row {number}")
        for name in filter(_BENCH_FIGURE.fullmatch, row):
            _parse(_NUMBER, row[name], f"manifest.json: row {number}: {name!r}")


def _check_configurations(configs: list[ConfigRecord]) -> None:
    limits.CONFIGURATIONS.check(len(configs), "the experiment")
    if not configs:
        raise InputError("manifest.json: the experiment has no configuration")
    earlier: set[str | None] = {None}
    for config in configs:
        where = f"manifest.json: {config.name[:200]!r}"
        if config.name in earlier or config.baseline not in earlier:
            raise InputError(f"{where} repeats a name, or lacks its baseline")
        earlier.add(config.name)
        # Its stages and method may be plug-ins that are not installed here. It can still be read.
        chain = config.settings.get("samplers")
        if not (
            isinstance(chain, list)
            and chain
            and all(isinstance(stage, dict) and isinstance(stage.get("type"), str) for stage in chain)
        ):
            raise InputError(f"{where} has no sampler chain")
        method = config.settings.get("method")
        if not (method is None or (isinstance(method, dict) and isinstance(method.get("type"), str))):
            raise InputError(f"{where} has a method without a type")
        # In the form in which they are stored. Those that are newer than the bundle stay out of its rows.
        whole = Settings.parse(config.settings | {"samplers": [], "method": None}, where).stored()
        config.settings.update(
            {name: whole[name] for name in config.settings.keys() - {"method"}}, samplers=chain
        )


def check_trials(archive: zipfile.ZipFile, manifest: Manifest, folder: str) -> None:
    """Read them all. The manifest gets the new names of the metrics that had to be renamed."""
    renamed: dict[str, str] = {}
    for _ in read_trials(archive, manifest, folder, renamed.update):
        pass
    for definition in filter(None, (manifest.definition, manifest.request)):
        metric_names.rename_in_experiment(definition, renamed)


def read_trials(
    archive: zipfile.ZipFile,
    manifest: Manifest,
    folder: str,
    on_rename: Callable[[dict[str, str]], None] = lambda new: None,
) -> Iterator[TrialRecord]:
    if manifest.experiment.kind == "benchmark":
        return
    experiment = Experiment.stored(manifest.definition)
    prompts, seeds = experiment.prompts, {seed: place for place, seed in enumerate(experiment.seeds)}
    seen: set[object] = set()
    with archive.open(f"{folder}trials.jsonl") as lines:
        for number, line in enumerate(iter(lambda: lines.readline(limits.BUNDLE_RECORD.most + 1), b""), 1):
            limits.TRIALS.check(number, "the experiment")
            where = f"{folder}trials.jsonl, line {number}"
            trial = _parse(_TRIAL, _json(line, where, 2**63 - 1), where)
            key = trial.key
            then = next((each.before for each in manifest.extensions if trial.unit < each.first_unit), None)
            if not (
                min(*key, trial.unit) >= 0
                and max(*key, trial.unit, abs(trial.outcome.sampler_seed or 0)) < 2**63
                and key.config < len(manifest.configs)
                and key.prompt_index < (then.prompts if then else len(prompts))
                and seeds.get(key.seed, math.inf) < (then.seeds if then else len(seeds))
                and key.turn < len(prompts[key.prompt_index].turns or "1")
                and _UUID.fullmatch(trial.uuid)
            ):
                raise InputError(f"{where}: the trial is not one of this experiment's")
            if key in seen or trial.uuid in seen:
                raise InputError(f"{where}: the trial appears twice")
            seen |= {key, trial.uuid}
            if trial.outcome.environment not in (None, *manifest.environments):
                raise InputError(f"{where}: the trial's environment is not in the manifest")
            on_rename(metric_names.rename_in_trial(trial.outcome.metrics or {}, trial.outcome.evidence))
            _check_outcome(trial.outcome, where)
            yield trial


def _check_outcome(outcome: Outcome, where: str) -> None:
    # Measures and metrics become columns, beside those that describe the trial.
    if strange := (outcome.measures or {}).keys() & _NOT_MEASURES | (outcome.metrics or {}).keys() & RESERVED:
        raise InputError(f"{where}: {min(strange)[:40]!r} is not a measure or a metric")
    for column, rating in (outcome.evidence or {}).get("judge", {}).get("ratings", {}).items():
        tallies = rating["test"].values()
        is_sound = all(len(each) == 2 and 0 <= each[0] <= each[1] <= COPIES for each in tallies)
        if not (is_sound and column.startswith("judge_") and column not in RESERVED):
            raise InputError(f"{where}: {column[:40]!r} is not a judge's rating")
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
    if any(
        len(cast(list, own)) != len(outcome.token_ids or ()) for own in (outcome.token_details or {}).values()
    ):
        raise InputError(f"{where}: its token_details do not have an entry for each token")
    for place, (parent, *_, state) in enumerate(outcome.tree or ()):
        if not -1 <= parent < place or state not in _NODE_STATES:
            raise InputError(f"{where}: node {place} of the beam tree has no such parent or state")
