"""What the `model` setting names. Nothing here reads a model or the network."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from experiments.errors import InputError

_NAME = r"\w[\w.-]*"
_HUB_GGUF = re.compile(rf"((?:{_NAME}/)?{_NAME}\w):(.+)", re.ASCII)
_HUB_ID = re.compile(rf"(?:{_NAME}/)?{_NAME}", re.ASCII)
_OTHER_FORMATS = (".safetensors", ".bin", ".pt", ".pth", ".onnx", ".ckpt")


@dataclass(frozen=True)
class HubSource:
    repo: str
    file: str | None
    """A GGUF file in the repository, or None for its checkpoint."""


def locate(model: str) -> Path | HubSource:
    """The local file or folder, or the hub repository, that `model` names. A path that exists wins."""
    if not model.isprintable():
        raise InputError(f"model {model!r} holds a character that cannot be printed")
    local = os.path.expanduser(model)
    if os.path.exists(local):
        # Links stay unresolved, because the parts of a split model are found by name.
        return Path(local).absolute()
    if match := _HUB_GGUF.fullmatch(model):
        repo, file = match.groups()
        if not file.lower().endswith(".gguf") or "\\" in file or {"", ".", ".."} & set(file.split("/")):
            raise InputError(f"model {model!r}: a file on the hub is written owner/repo:file.gguf")
        return HubSource(repo, file)
    if _HUB_ID.fullmatch(model) and not model.lower().endswith((".gguf", *_OTHER_FORMATS)):
        return HubSource(model, None)
    raise InputError(f"model {model!r} was not found: no such file or folder, and it is not a hub id")
