"""The models on this machine: our conversions, the hub's cache, and those that other tools have fetched."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from experiments.children.call import call_in_child
from experiments.engine.files import ollama
from experiments.engine.files.checkpoint import Checkpoint, Unsupported
from experiments.engine.files.convert import architecture_of
from experiments.engine.files.converted import conversions
from experiments.engine.files.embedder_files import WEIGHTS
from experiments.engine.files.gguf_parts import check_parts, generates_text, part_names
from experiments.engine.files.store import recall, remember, stamp
from experiments.engine.files.tags import model_files
from experiments.errors import EXPECTED, TrialError


@dataclass(frozen=True)
class LocalModel:
    name: str
    """What the `model` setting takes."""
    source: str
    format: str
    """gguf, safetensors or onnx"""
    quant: str
    size_bytes: int
    path: str


def list_models(folders: Sequence[Path] = ()) -> list[LocalModel]:
    """With those in `folders`. Left out: what is incomplete or damaged, and what cannot generate text."""
    from huggingface_hub import constants

    hub_cache = Path(constants.HF_HUB_CACHE).absolute()
    llama_cache = os.environ.get("LLAMA_CACHE") or platformdirs.user_cache_dir("llama.cpp", appauthor=False)
    places = {
        "converted": [(each.name, each.path) for each in conversions()],
        "folder": [(str(path), path) for folder in folders for path in in_folder(folder)],
        "hub": _in_hub_cache(hub_cache),
        "llama.cpp": _in_llama_cache(Path(llama_cache).absolute(), hub_cache),
        "ollama": _in_ollama(),
        "lmstudio": [(str(path), path) for path in in_folder(_lm_studio_folder())],
    }
    found = [(name, source, path) for source, own in places.items() for name, path in own]
    quants = _quants([path for _, _, path in found if os.path.isfile(path)])
    models = []
    for name, source, path in found:
        with suppress(*EXPECTED, Unsupported):
            if quant := quants.get(path):
                size_bytes = sum(part.stat().st_size for part in _parts(path))
                models.append(LocalModel(name, source, "gguf", quant, size_bytes, str(path)))
            elif path.is_dir():
                models.append(_checkpoint(name, source, path))
    return models


def cached_embedders() -> list[LocalModel]:
    """The repositories in the hub's cache that have ONNX weights."""
    from huggingface_hub import constants

    found = {}
    for weights in WEIGHTS:
        for path in sorted(Path(constants.HF_HUB_CACHE).glob(f"models--*/snapshots/*/{weights}")):
            name = _repository(path.relative_to(constants.HF_HUB_CACHE).parts[0])
            if path.is_file():
                found[name] = LocalModel(name, "hub", "onnx", "onnx", path.stat().st_size, str(path))
    return list(found.values())


def _repository(cache_folder: str) -> str:
    return cache_folder.removeprefix("models--").replace("--", "/")


def in_folder(top: Path) -> Iterator[Path]:
    """The checkpoints and GGUF models anywhere under a folder."""
    for folder, inner, names in os.walk(top):
        inner.sort()
        if "config.json" in names and any(name.endswith(".safetensors") for name in names):
            yield Path(folder)
        yield from (Path(folder, name) for name in model_files(names))


def _in_hub_cache(cache: Path) -> list[tuple[str, Path]]:
    """Of a file that several commits have, the copy that was fetched last."""
    found = {}
    for snapshot in sorted(cache.glob("models--*/snapshots/*"), key=lambda each: each.lstat().st_mtime):
        repo = _repository(snapshot.parents[1].name)
        for path in in_folder(snapshot):
            if path == snapshot:
                found[repo] = path
            elif not path.is_dir():
                found[f"{repo}:{path.relative_to(snapshot).as_posix()}"] = path
    return sorted(found.items())


def _in_llama_cache(cache: Path, hub_cache: Path) -> Iterator[tuple[str, Path]]:
    """Newer versions lay it out as the hub's cache, and older ones keep plain files in it."""
    if cache != hub_cache:
        yield from _in_hub_cache(cache)
    for name in model_files(path.name for path in cache.glob("*.gguf")):
        yield str(cache / name), cache / name


def _in_ollama() -> Iterator[tuple[str, Path]]:
    for source in ollama.manifests():
        with suppress(*EXPECTED):
            yield ollama.spelled(source), ollama.weights(source)


def _lm_studio_folder() -> Path:
    home, older = Path.home() / ".lmstudio", Path.home() / ".cache" / "lm-studio"
    if not home.exists():
        home = older
    with suppress(OSError, ValueError):
        home = Path((Path.home() / ".lmstudio-home-pointer").read_text("utf-8").strip())
    with suppress(OSError, ValueError, LookupError, TypeError):
        return Path(json.loads((home / "settings.json").read_bytes())["downloadsFolder"]).expanduser()
    return home / "models"


def _checkpoint(name: str, source: str, folder: Path) -> LocalModel:
    checkpoint = Checkpoint(name, os.listdir(folder), folder.joinpath)
    architecture_of(checkpoint)
    sizes = Counter[str]()
    for tensor in checkpoint.tensors().values():
        sizes[tensor.dtype.lower()] += tensor.data_range.size
    quant = max(sizes, key=sizes.__getitem__, default="")
    return LocalModel(name, source, "safetensors", quant, sizes.total(), str(folder))


def _quants(files: Sequence[Path]) -> dict[Path, str | None]:
    """The type of each GGUF model, or None if it is no sound text model. Each header is read once."""
    versions = {}
    for file in files:
        with suppress(OSError):
            versions[file] = repr([(str(part), stamp(part)) for part in _parts(file)])
    known = {file: each["quant"] for file in versions if (each := recall("quants", versions[file]))}
    if unread := [file for file in versions if file not in known]:
        for file, quant in _read_in_child(unread).items():
            known[file] = quant
            remember("quants", versions[file], {"quant": quant})
    return known


def _read_in_child(files: Sequence[Path]) -> dict[Path, str | None]:
    """ggml starts the GPU's driver, and may abort on a damaged header. Then each file is tried alone."""
    try:
        return dict(call_in_child(f"{__name__}:read_quants", files))
    except TrialError:
        if len(files) == 1:
            return {}
        return {file: quant for each in files for file, quant in _read_in_child([each]).items()}


def read_quants(files: Sequence[Path]) -> dict[Path, str | None]:
    quants: dict[Path, str | None] = dict.fromkeys(files)
    for file in files:
        with suppress(*EXPECTED):
            quants[file] = check_parts(_parts(file)) if generates_text(file) else None
    return quants


def _parts(path: Path) -> list[Path]:
    return [path.with_name(name) for name in part_names(path.name)]
