"""From the `model` setting to a GGUF file that llama.cpp can load."""

import hashlib
from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path

from experiments.engine.files import ollama
from experiments.engine.files.converted import cached_conversion, conversion_path
from experiments.engine.files.gguf_parts import check_parts, part_names
from experiments.engine.files.hub import Repository, holds_only_ggufs, remembered_files
from experiments.engine.files.source import HubSource, OllamaSource, locate
from experiments.engine.files.store import Progress, file_sha256, short_hash, stamp
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError, one_line


@dataclass(frozen=True)
class ModelFile:
    path: Path
    """The file to load: of a split model, the first part."""
    sha256: str
    """Of the file. For a split model, of its parts' hexadecimal hashes joined in order."""
    revision: str | None
    """The hub commit, or None for a local model."""
    quant: str
    """For a GGUF file its own type, which need not be one that the converter writes."""


def resolve_model(settings: ModelSettings, progress: Progress) -> ModelFile:
    """Find, download or convert the model. Whatever stands in the way raises InputError."""
    source = locate(settings.model)
    try:
        if isinstance(source, HubSource):
            return _on_the_hub(source, settings, progress)
        return _local(
            ollama.weights(source) if isinstance(source, OllamaSource) else source, settings, progress
        )
    except OSError as error:
        raise InputError(f"model {settings.model!r} cannot be read: {one_line(error)}") from None


def names_a_gguf(model: str, revision: str | None = None) -> bool:
    """Whether a model keeps its own type, whatever `quant` is. This opens no model and makes no request."""
    if model.lower().endswith(".gguf"):
        return True
    try:
        source = locate(model)
    except InputError:
        return False
    if isinstance(source, HubSource):
        return bool(source.tag) or holds_only_ggufs(remembered_files(source.repo, revision))
    return isinstance(source, OllamaSource) or source.is_file()


def _on_the_hub(source: HubSource, settings: ModelSettings, progress: Progress) -> ModelFile:
    hub = Repository(source.repo, settings.revision, progress)
    is_converted = conversion_path(hub.name, hub.commit, settings.quant).is_file()
    if source.file or source.tag or (not is_converted and holds_only_ggufs(hub.files)):
        file = source.file or hub.choose(source.tag)
        return _gguf([hub.fetch(name) for name in part_names(file)], hub.commit, progress)
    return _checkpoint(hub.name, hub.commit, hub.commit, lambda: hub.files, hub.fetch, settings, progress)


def _local(path: Path, settings: ModelSettings, progress: Progress) -> ModelFile:
    if settings.revision:
        raise InputError(f"revision is for models on the hub, and {settings.model!r} is on this machine")
    if not path.is_dir():
        return _gguf([path.with_name(name) for name in part_names(path.name)], None, progress)
    folder = path.resolve()
    files = sorted(file.name for file in folder.iterdir() if file.is_file())
    inputs = [name for name in files if name.endswith((".json", ".safetensors", ".jinja"))]
    version = short_hash(repr([(name, stamp(folder / name)) for name in inputs]))
    return _checkpoint(str(folder), None, version, lambda: files, folder.joinpath, settings, progress)


def _gguf(parts: list[Path], commit: str | None, progress: Progress) -> ModelFile:
    quant = check_parts(parts)
    hashes = [file_sha256(part, progress) for part in parts]
    sha256 = hashes[0] if len(parts) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()
    return ModelFile(parts[0], sha256, commit, quant)


def _checkpoint(
    name: str,
    commit: str | None,
    version: str,
    list_files: Callable[[], Collection[str]],
    fetch: Callable[[str], Path],
    settings: ModelSettings,
    progress: Progress,
) -> ModelFile:
    def write(target: Path) -> None:
        # Imported late, like the listing: a cached model needs neither.
        from experiments.engine.files.checkpoint import Checkpoint
        from experiments.engine.files.convert import convert

        convert(Checkpoint(name, list_files(), fetch), settings.quant, target, progress)

    path, sha256 = cached_conversion(name, commit, version, settings.quant, write, progress)
    return ModelFile(path, sha256, commit, settings.quant)
