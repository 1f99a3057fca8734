"""Experiment files: finding, reading and writing them."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from experiments import limits
from experiments.errors import InputError
from experiments.presets import catalog
from experiments.spec import documents
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.readers import read_prompts
from experiments.spec.settings import Settings
from experiments.spec.text_files import read_text

Source = str | os.PathLike[str] | Mapping[str, Any]


def load(source: Source) -> Experiment:
    """An experiment from a file, a preset's name or a mapping. Paths in a file are relative to it."""
    if isinstance(source, Mapping):
        return from_data(source, Path.cwd())
    path = Path(source).expanduser()
    if not path.is_file() and not path.suffix and len(path.parts) == 1:
        path = catalog.preset_file(str(source))
    text = read_text(path)
    try:
        data = documents.parse(text)
        return from_data(
            {"name": _name_of(path), **data} if isinstance(data, dict) else data, path.absolute().parent
        )
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None


def _name_of(path: Path) -> str | None:
    return os.fsencode(path.stem).decode(errors="replace").strip()[:200] or None


def from_data(data: Any, folder: Path | None) -> Experiment:
    """`folder` anchors relative paths. Without one, as for a browser, no prompt file is read."""
    if isinstance(data, Mapping):
        data = _plain(data)
        if isinstance(data.get("prompts"), Mapping):
            data["prompts"] = _prompts(data["prompts"], folder)
        if folder is not None:
            _anchor_paths(data, folder)
    return Experiment.parse(data)


def to_yaml(experiment: Experiment) -> str:
    """The shortest file that describes the same experiment."""
    data = experiment.model_dump(mode="json", exclude_defaults=True)
    data["prompts"] = [prompt["text"] if list(prompt) == ["text"] else prompt for prompt in data["prompts"]]
    return documents.dump(data)


def non_default(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Stored settings, less those that a file need not give."""
    defaults = Settings().stored()
    return {name: value for name, value in settings.items() if value != defaults.get(name)}


def _plain(value: Any, depth: int = 0) -> Any:
    """A copy in which Python's paths, tuples, ranges and NumPy values are what a file would hold."""
    limits.NESTING.check(depth, "the nesting")
    if isinstance(value, Mapping):
        # JSON's keys are text, and token ids are keys in a logit bias.
        return {str(key) if type(key) is int else key: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, range) and value[limits.TRIALS.most :]:
        raise InputError(f"{value} is too long: the limit is {limits.TRIALS.most:,} trials")
    if isinstance(value, list | tuple | range):
        return [_plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def _prompts(reference: Mapping[str, Any], folder: Path | None) -> Any:
    if list(reference) == ["set"]:
        return read_prompts(catalog.prompt_set_file(reference["set"]))
    if list(reference) != ["file"] or not isinstance(reference["file"], str):
        raise InputError("prompts: give a list of prompts, {file: PATH} or {set: NAME}")
    if folder is None:
        raise InputError("prompts: a file on the server cannot be read from here; upload it instead")
    return read_prompts(folder / os.path.expanduser(reference["file"]))


def _anchor_paths(data: dict[str, Any], folder: Path) -> None:
    """Make local models and kernels absolute, so that a replay finds them from any folder."""

    def anchored(value: Any) -> Any:
        if isinstance(value, list):
            return [anchored(item) for item in value]
        if not isinstance(value, str) or not value:
            return value
        path = os.path.abspath(folder / os.path.expanduser(value))
        return path if os.path.exists(path) else value

    configs = data.get("configs")
    groups = [data.get("base"), data.get("sweep"), data.get("judge")]
    for group in groups + (list(configs.values()) if isinstance(configs, dict) else []):
        if isinstance(group, dict):
            group.update({name: anchored(group[name]) for name in ("model", "rope_kernel") if name in group})
    if isinstance(data.get("judge"), str):
        data["judge"] = anchored(data["judge"])
