"""From an embedder's name to its files, in a folder or on the hub."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from experiments.engine.files.hub import Repository
from experiments.engine.files.source import HubSource, locate
from experiments.engine.files.store import Progress, file_sha256
from experiments.errors import InputError

WEIGHTS = ("onnx/model.onnx", "model.onnx")
_OTHERS = (
    "tokenizer.json", "tokenizer_config.json", "config.json", "modules.json", "sentence_bert_config.json",
    "config_sentence_transformers.json", "1_Pooling/config.json",
)  # fmt: skip
FILES = (*(name + end for name in WEIGHTS for end in ("", "_data", ".data")), *_OTHERS)
"""All that is ever read. Weights of more than 2 GB lie in a second file."""


class EmbedderFiles(NamedTuple):
    weights: Path
    files: dict[str, Path]
    sha256: str
    """Of all the files' hashes, since the tokenizer and the pooling shape an embedding too."""


def resolve_embedder(model: str, revision: str | None, progress: Progress) -> EmbedderFiles:
    source = locate(model)
    fetch: Callable[[str], Path]
    if isinstance(source, Path) and source.is_dir():
        if revision:
            raise InputError("revision is for models on the hub, and this one is on this machine")
        present, fetch = [name for name in FILES if (source / name).is_file()], source.joinpath
    elif isinstance(source, HubSource) and not (source.file or source.tag):
        hub = Repository(source.repo, revision, progress)
        present, fetch = [name for name in FILES if name in hub.files], hub.fetch
    else:
        raise InputError("it should be a repository on the hub or a folder, with ONNX weights")
    weights = next((name for name in WEIGHTS if name in present), None)
    if weights is None or "tokenizer.json" not in present:
        raise InputError(
            f"it has no {'tokenizer.json' if weights else WEIGHTS[0]}. Name a repository that has, or export "
            "the model with SentenceTransformer(NAME, backend='onnx').save_pretrained(FOLDER)"
        )
    files = {name: fetch(name) for name in present if name.startswith(weights) or name in _OTHERS}
    hashes = "".join(file_sha256(path, progress) for path in files.values())
    return EmbedderFiles(files[weights], files, hashlib.sha256(hashes.encode()).hexdigest())
