"""The files of a Transformers checkpoint, in a folder or on the hub."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from gguf.utility import LocalTensor
from pydantic import BaseModel, ValidationError

from experiments.engine.files.safetensors import list_tensors
from experiments.errors import InputError

_WEIGHTS = "model.safetensors"
_INDEX = "model.safetensors.index.json"

Document = TypeVar("Document", bound=BaseModel)


class Unsupported(Exception):
    """The checkpoint may be sound, but it cannot be converted faithfully. The message names the feature."""


class _Index(BaseModel):
    weight_map: dict[str, str]


@dataclass(frozen=True)
class Checkpoint:
    name: str
    files: Collection[str]
    fetch: Callable[[str], Path]

    def read(self, file: str, document: type[Document], *, required: bool = True) -> Document:
        """A JSON file, held to what `document` allows. If it is optional and absent, the defaults."""
        if file not in self.files:
            if required:
                raise Unsupported(f"it has no {file}")
            return document()
        path = self.fetch(file)
        try:
            return document.model_validate_json(path.read_bytes())
        except ValidationError as error:
            first = error.errors()[0]
        if not first["loc"]:
            raise InputError(
                f"{file} is damaged ({first['msg']}): delete {path.resolve()} and fetch it again"
            )
        key = ".".join(str(part) for part in first["loc"] if "[" not in str(part))
        if first["type"] == "missing":
            raise Unsupported(f"its {file} lacks {key}")
        raise Unsupported(f"{key} = {first['input']!r:.80} in {file} is not supported")

    def weight_files(self) -> list[str]:
        if _WEIGHTS in self.files:
            return [_WEIGHTS]
        if _INDEX not in self.files:
            raise Unsupported(f"it has no {_WEIGHTS}, and weights in other formats are not read")
        shards = sorted(set(self.read(_INDEX, _Index).weight_map.values()))
        for shard in shards:
            if shard not in self.files:
                raise InputError(f"{self.name} lacks {shard!r}, which its {_INDEX} lists")
        return shards

    def tensors(self) -> dict[str, LocalTensor]:
        tensors: dict[str, LocalTensor] = {}
        for file in self.weight_files():
            shard = list_tensors(self.fetch(file))
            if twice := shard.keys() & tensors.keys():
                raise Unsupported(f"two of its shards hold the tensor {min(twice)!r}")
            tensors |= shard
        return tensors
