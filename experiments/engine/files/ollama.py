"""Ollama's store: a manifest for each name and tag, which lists files by their hashes."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from experiments.engine.files.source import OLLAMA, OllamaSource
from experiments.errors import InputError, suggestion

_REGISTRY, _NAMESPACE = "registry.ollama.ai", "library"
_SERVICE_STORES = ("/usr/share/ollama/.ollama/models", "/var/lib/ollama")
"""Where Ollama keeps its models when it runs as a Linux service."""


class _Layer(BaseModel):
    media_type: str = Field(alias="mediaType")
    digest: str = Field(pattern=r"^sha256[:-][0-9a-f]{64}$")


class _Manifest(BaseModel):
    layers: list[_Layer] | None = None


def manifests() -> dict[OllamaSource, Path]:
    """Every model in the stores, under the name that `ollama list` shows."""
    chosen = os.environ.get("OLLAMA_MODELS")
    found: dict[OllamaSource, Path] = {}
    for store in [chosen] if chosen else ["~/.ollama/models", *_SERVICE_STORES]:
        folder = Path(os.path.expanduser(store), "manifests").absolute()
        for path in sorted(folder.glob("*/*/*/*")) if os.path.isdir(folder) else ():
            name = _short(path.parent.relative_to(folder).as_posix())
            found.setdefault(OllamaSource(name, path.name), path)
    return found


def _files(source: OllamaSource, kind: str) -> list[Path]:
    """A model's files of one kind. As in Ollama, the case of a name does not matter."""
    known = {spelled(each).lower(): path for each, path in manifests().items()}
    name = spelled(source)
    if (manifest := known.get(name.lower())) is None:
        raise InputError(
            f"Ollama's store has no model {name!r}: {suggestion(name, known)}. "
            "Fetch it with ollama pull, or set OLLAMA_MODELS to the store's folder"
        )
    try:
        layers = _Manifest.model_validate_json(manifest.read_bytes()).layers or []
    except ValidationError:
        raise InputError(
            f"Ollama's manifest of {name!r} is damaged: fetch it again with ollama pull"
        ) from None
    blobs = manifest.parents[4] / "blobs"
    return [blobs / each.digest.replace(":", "-") for each in layers if each.media_type.endswith(f".{kind}")]


def parameters(source: OllamaSource) -> dict[str, Any]:
    """The PARAMETER lines of the model's Modelfile."""
    try:
        return next((dict(json.loads(file.read_bytes())) for file in _files(source, "params")), {})
    except (OSError, ValueError, TypeError):
        raise InputError(f"the parameters of {spelled(source)!r} are damaged: fetch it again") from None


def weights(source: OllamaSource) -> Path:
    """The GGUF file of a model."""
    name, models, adapters = spelled(source), _files(source, "model"), _files(source, "adapter")
    if len(models) != 1:
        raise InputError(f"{name!r} is not stored as one GGUF file: it may be one of Ollama's cloud models")
    if adapters:
        raise InputError(f"{name!r} has an adapter: set model to {models[0]} and lora to {adapters[0]}")
    return models[0]


def spelled(source: OllamaSource) -> str:
    return f"{OLLAMA}{_short(source.name)}:{source.tag}"


def _short(name: str) -> str:
    return name.removeprefix(f"{_REGISTRY}/").removeprefix(f"{_NAMESPACE}/")
