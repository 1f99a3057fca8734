"""Experiment files: finding, reading and writing them."""

import itertools
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from experiments import limits
from experiments.children.control import Listener
from experiments.decoding.method import METHODS, naming_models
from experiments.errors import InputError
from experiments.metrics.answers.expectations import expectation_warnings
from experiments.presets import catalog
from experiments.sampling.schemas import likely_typos
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.prompts import readers
from experiments.spec.prompts.readers import Finder
from experiments.spec.prompts.shots import LEAKED, count_leaks
from experiments.spec.prompts.source import PromptSource
from experiments.spec.sampler_files import read_sampler_files
from experiments.spec.settings import Settings
from experiments.spec.text_files import read_text

_PATHS = ("model", "draft_model", "method_judge", "lora", "rope_kernel")

Source = str | os.PathLike[str] | Mapping[str, Any]


def load(source: Source, listener: Listener | None = None, limit: int | None = None) -> Experiment:
    """An experiment from a file, a preset's name or a mapping. Paths in a file are relative to it.

    `listener` hears of downloads, and of what may not be meant. `limit` takes the first prompts.
    """
    listener = listener or Listener()
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InputError(f"limit should be 1 or more, got {limit!r:.40}")
    if isinstance(source, Mapping):
        return from_data(source, Path.cwd(), listener, limit)
    path = Path(source).expanduser()
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        path = catalog.preset_file(str(source))
    text = read_text(path, warn=listener.warning)
    try:
        data = documents.parse(text)
        named = {"name": _name_of(path), **data} if isinstance(data, dict) else data
        return from_data(named, path.absolute().parent, listener, limit)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _name_of(path: Path) -> str | None:
    return os.fsencode(path.stem).decode(errors="replace").strip()[:200] or None


def from_data(
    data: Any, folder: Path | None, listener: Listener | None = None, limit: int | None = None
) -> Experiment:
    """`folder` anchors relative paths. Without one, as for a browser, no prompt file is read."""
    listener = listener or Listener()
    if isinstance(data, Mapping):
        data = _plain(data)
        if isinstance(data.get("prompts"), Mapping):
            find = readers.no_files if folder is None else readers.beside(folder, listener)
            _read_prompts(data, find, listener, limit)
        if isinstance(data.get("prompts"), list):
            data["prompts"] = data["prompts"][:limit]
        read_sampler_files(data, folder, listener.warning)
        if folder is not None:
            _anchor_paths(data, folder)
    experiment = Experiment.parse(data)
    for warning in doubts(experiment):
        listener.warning(warning)
    return experiment


def doubts(experiment: Experiment) -> list[str]:
    """Warnings on answers that their checks would misjudge, leaked answers, and misspelt schemas."""
    prompts = experiment.prompts
    warnings = [each for prompt in prompts for each in expectation_warnings(prompt.check, prompt.expected)]
    alike = itertools.groupby(prompts, lambda prompt: prompt.shots)
    if shown := sum(count_leaks((prompt.label for prompt in own), shots) for shots, own in alike if shots):
        warnings.append(f"{shown} {LEAKED}")
    warnings += [typo for schema in _schemas(experiment) for typo in likely_typos(schema)]
    return list(dict.fromkeys(warnings))


def _schemas(experiment: Experiment) -> Iterator[Any]:
    chains = [group.get("samplers") for group in (experiment.base, *experiment.configs.values())]
    for chain in (*chains, *experiment.sweep.get("samplers", ())):
        for stage in chain if isinstance(chain, list) else ():
            if isinstance(stage, dict) and stage.get("type") == "json_schema":
                yield stage.get("schema")
                yield from (prompt.columns.get(str(stage.get("column"))) for prompt in experiment.prompts)


def to_yaml(experiment: Experiment) -> str:
    """The shortest file that describes the same experiment."""
    return documents.dump(to_data(experiment))


def to_data(experiment: Experiment) -> dict[str, Any]:
    data = experiment.model_dump(mode="json", exclude_defaults=True)
    data["prompts"] = [prompt["text"] if list(prompt) == ["text"] else prompt for prompt in data["prompts"]]
    return data


def non_default(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, less those that a file need not give."""
    defaults = Settings().stored()
    return {name: value for name, value in settings.items() if value != defaults.get(name)}


def _plain(value: Any, depth: int = 0, in_columns: bool = False) -> Any:
    """A copy in which Python's paths, tuples, ranges and NumPy values are what a file would hold."""
    limits.NESTING.check(depth - in_columns * documents.AROUND_COLUMNS, "the nesting")
    if isinstance(value, Mapping):
        is_prompt = depth + 1 == documents.AROUND_COLUMNS
        # JSON's keys are text, and token ids are keys in a logit bias.
        return {
            str(key) if type(key) is int else key: _plain(
                item, depth + 1, in_columns or (is_prompt and key == "columns")
            )
            for key, item in value.items()
        }
    if isinstance(value, range) and value[limits.TRIALS.most :]:
        raise InputError(f"{value} is too long: the limit is {limits.TRIALS.most:,} trials")
    if isinstance(value, list | tuple | range):
        return [_plain(item, depth + 1, in_columns) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _read_prompts(data: dict[str, Any], find: Finder, listener: Listener, limit: int | None) -> None:
    """Put the prompts in place of their source, and a task's settings under the experiment's own."""
    source = PromptSource.parse(data["prompts"], "prompts")
    if limit and not source.sample:
        source = PromptSource.parse(data["prompts"] | {"limit": min(limit, limits.TRIALS.most)}, "prompts")
    seed = Experiment.parse({"prompts": "-", "order_seed": data.get("order_seed")}).order_seed
    resolved = readers.resolve(source, find, listener)
    data["prompts"] = resolved.prompts(resolved.path(), seed, data.get("mode"))
    data["mapping"] = resolved.keys.mapping()
    if (base := resolved.base) and isinstance(own := data.get("base") or {}, dict):
        data["base"] = base | own


def _anchor_paths(data: dict[str, Any], folder: Path) -> None:
    """Make local models and kernels absolute, so that a replay finds them from any folder."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if isinstance(value, dict):
            names = of_method.get(str(value.get("type")), ())
            return value | {name: anchored(value[name]) for name in names if name in value}
        if not isinstance(value, str) or not value:
            return value
        path = os.path.abspath(folder / os.path.expanduser(value))
        return path if os.path.exists(path) else value

    of_method = {name: naming_models(method) for name, method in METHODS.all().items()}
    paths = (*_PATHS, *(f"method.{name}" for names in of_method.values() for name in names))
    configs, tune = data.get("configs"), data.get("tune")
    groups = [
        data.get("base"),
        data.get("sweep"),
        data.get("judge"),
        data.get("embedder"),
        isinstance(tune, dict) and tune.get("space"),
    ]
    for group in groups + (list(configs.values()) if isinstance(configs, dict) else []):
        if isinstance(group, dict):
            group.update({name: anchored(group[name]) for name in paths if name in group})
            if isinstance(method := group.get("method"), dict):
                group["method"] = anchored(method)
            elif isinstance(method, list):
                group["method"] = [anchored(each) if isinstance(each, dict) else each for each in method]
    for key in ("judge", "embedder"):
        if isinstance(data.get(key), str):
            data[key] = anchored(data[key])
