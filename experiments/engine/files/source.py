"""What the `model` setting names. Nothing here reads a model or the network."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from experiments.errors import InputError

OLLAMA = "ollama:"

_NAME = r"\w[\w.-]*"
_HUB_HOST = re.compile(r"(?:https://)?(?:hf|huggingface)\.co/")
_HUB_GGUF = re.compile(rf"((?:{_NAME}/)?{_NAME}\w):(.+)", re.ASCII)
_HUB_ID = re.compile(rf"(?:{_NAME}/)?{_NAME}", re.ASCII)
_OLLAMA_NAME = re.compile(rf"((?:{_NAME}/){{0,2}}{_NAME})(?::({_NAME}))?", re.ASCII)
_OTHER_FORMATS = (".safetensors", ".bin", ".pt", ".pth", ".onnx", ".ckpt")


@dataclass(frozen=True)
class HubSource:
    """With neither a file nor a tag: the repository's checkpoint, or else its usual GGUF file."""

    repo: str
    file: str | None = None
    """A GGUF file in the repository."""
    tag: str | None = None
    """A part of a GGUF file's name, such as Q4_K_M."""


@dataclass(frozen=True)
class OllamaSource:
    name: str
    tag: str


def locate(model: str) -> Path | HubSource | OllamaSource:
    """The local path, hub repository or model of Ollama's that `model` names. A path that exists wins."""
    if not model.isprintable():
        raise InputError(f"model {model!r} holds a character that cannot be printed")
    local = os.path.expanduser(model)
    if os.path.exists(local):
        # Links stay unresolved, because the parts of a split model are found by name.
        return Path(local).absolute()
    if model.startswith(OLLAMA):
        if match := _OLLAMA_NAME.fullmatch(model.removeprefix(OLLAMA)):
            return OllamaSource(match[1], match[2] or "latest")
        raise InputError(f"model {model!r}: a model of Ollama's is written ollama:NAME or ollama:NAME:TAG")
    name = model[host.end() :] if (host := _HUB_HOST.match(model)) else model
    if match := _HUB_GGUF.fullmatch(name):
        repo, part = match.groups()
        if part.lower().endswith(".gguf"):
            if "\\" not in part and not {"", ".", ".."} & set(part.split("/")):
                return HubSource(repo, file=part)
        elif "/" in repo and re.fullmatch(_NAME, part) and not part.lower().endswith(_OTHER_FORMATS):
            return HubSource(repo, tag=part)
        raise InputError(
            f"model {model!r}: a file on the hub is written owner/repo:file.gguf or owner/repo:Q4_K_M, "
            "and a model of Ollama's ollama:NAME:TAG"
        )
    if _HUB_ID.fullmatch(name) and not name.lower().endswith((".gguf", *_OTHER_FORMATS)):
        return HubSource(name)
    raise InputError(f"model {model!r} was not found: no such file or folder, and it is not a hub id")
