"""What a model's own files say about decoding it: its sampler settings and its chat template."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from experiments.engine.files import ollama
from experiments.engine.files.gguf_parts import SAMPLING_KEYS, header_values, part_names
from experiments.engine.files.hub import Repository, holds_only_ggufs, remembered_files
from experiments.engine.files.source import HubSource, OllamaSource, locate
from experiments.engine.files.store import Progress, recall, remember
from experiments.errors import InputError

_CONFIG = "generation_config.json"


def recommended_sampling(model: str, revision: str | None) -> dict[str, Any] | None:
    """By the names of GGUF's `general.sampling` keys. None if the model cannot be read on this machine.

    This makes no request: `fetch_sampling` does. Ollama's own parameters are under `ollama`.
    """
    # Loading the model says what is wrong with it, once it has been admitted.
    with suppress(InputError, OSError):
        source = locate(model)
        if isinstance(source, HubSource):
            return recall("sampling", f"{model}@{revision}").get("values")
        if isinstance(source, OllamaSource):
            return _in_file(ollama.weights(source)) | {"ollama": ollama.parameters(source)}
        if (source / "config.json").is_file():
            return _in_config(source / _CONFIG) if (source / _CONFIG).is_file() else {}
        if source.is_file():
            return _in_file(source.with_name(part_names(source.name)[0]))
    return None


def fetch_sampling(model: str, revision: str | None, progress: Progress) -> None:
    """Download the file that holds a hub model's settings, which for a GGUF is the model itself."""
    if (
        not isinstance(source := locate(model), HubSource)
        or recommended_sampling(model, revision) is not None
    ):
        return
    hub = Repository(source.repo, revision, progress)
    if source.file or source.tag or holds_only_ggufs(hub.files):
        values = _in_file(hub.fetch(part_names(source.file or hub.choose(source.tag))[0]))
    else:
        values = _in_config(hub.fetch(_CONFIG)) if _CONFIG in hub.files else {}
    remember("sampling", f"{model}@{revision}", {"values": values})


def chat_template(model: str, revision: str | None) -> str | None:
    """Of a GGUF file that is on this machine. Empty if it has none, and None if there is no such file."""
    with suppress(InputError, OSError):
        source = locate(model)
        if isinstance(source, HubSource):
            if not remembered_files(source.repo, revision):
                return None
            hub = Repository(source.repo, revision, lambda *_: None)
            path = hub.cached(source.file or hub.choose(source.tag))
        else:
            path = ollama.weights(source) if isinstance(source, OllamaSource) else source
        if path and path.is_file():
            return str(header_values(path.with_name(part_names(path.name)[0])).get("chat_template", ""))
    return None


def _in_file(path: Path) -> dict[str, Any]:
    return {name: value for name, value in header_values(path).items() if name in SAMPLING_KEYS}


def _in_config(path: Path) -> dict[str, Any]:
    """What llama.cpp's converter would write into a GGUF, and `repetition_penalty`, which it passes over."""
    try:
        config = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError):
        raise InputError(f"{path} is not a JSON object") from None
    config["temp"] = config.get("temperature")
    return {
        name: config[name] for name in (*SAMPLING_KEYS, "repetition_penalty") if config.get(name) is not None
    }
