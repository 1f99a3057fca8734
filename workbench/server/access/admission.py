"""Which models and kernels a browser or an API client may name, and whether it may have code run."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from experiments.engine.files import embedder_files, inventory, ollama
from experiments.engine.files.gguf_parts import part_names
from experiments.engine.files.source import HubSource, OllamaSource, locate
from experiments.errors import EXPECTED, InputError
from experiments.rope.source import read_source
from storage import environments, experiments
from storage.database import Database

NO_KERNEL = "rope_kernel: a kernel is code, and cannot be named from a browser or the API"


class Admission:
    """With `folders`, local models come from those alone. With None, the server is its owner's own.

    A refusal reads the same whether or not the path exists.
    """

    def __init__(
        self, db: Database, folders: Sequence[Path] | None, uploads: Path, allow_code: bool = False
    ) -> None:
        for folder in folders or ():
            if not folder.is_dir():
                raise InputError(f"--models: {folder} is not a folder")
        self._db = db
        self.shared = folders is not None
        self._runs_code = allow_code or not self.shared
        self._named = [Path(os.path.abspath(folder)) for folder in folders or ()]
        self._real = [folder.resolve() for folder in folders or ()]
        self._uploads = uploads.resolve()
        self._known_kernels: set[str] = set()

    def admit(self, settings: Mapping[str, Any]) -> None:
        """Raise InputError if these settings name anything that is not allowed."""
        if kernel := settings.get("rope_kernel"):
            self._admit_kernel(kernel)
        # The hub's client makes a path in its cache out of the revision.
        revision = settings.get("revision")
        if revision and ("\\" in revision or {"", ".", ".."} & set(revision.split("/"))):
            raise InputError(f"revision: {revision!r:.80} is not a branch, a tag or a commit")
        if (model := settings.get("model")) and not self._allows(model):
            raise InputError(f"model {model!r:.200} {self._rule()}")

    def admit_code(self, run_code: bool) -> None:
        if run_code and not self._runs_code:
            raise InputError(
                "run_code: a shared server runs generated code only if started with --allow-code"
            )

    def local_models(self) -> list[str]:
        """The GGUF files and checkpoints in the allowed folders."""
        found = {str(path) for top in self._named for path in inventory.in_folder(top)}
        return sorted(filter(self._allows, found))

    def menu(self) -> list[inventory.LocalModel]:
        """The models on this machine that would be admitted."""
        return [model for model in inventory.list_models(self._named) if self._allows(model.name)]

    def _rule(self) -> str:
        if not self.shared:
            return "was not found as a GGUF file or a checkpoint's folder, or is an upload"
        if not self._named:
            return "is not allowed: this server loads models from the hub only"
        folders = ", ".join(map(str, self._named))
        return f"is not allowed: this server loads models from the hub, and by full path from {folders}"

    def _allows(self, model: str) -> bool:
        path = Path(os.path.expanduser(model))
        try:
            source = locate(model)
            if isinstance(source, HubSource) or (isinstance(source, OllamaSource) and not self.shared):
                return True
            if isinstance(source, OllamaSource):
                path = ollama.weights(source)
        except EXPECTED:
            pass  # It is missing, which only those who may look there will be told.
        # Before any link is followed: a way out and back in would show which folders exist outside.
        if self.shared and (".." in path.parts or not _within(path, [*self._named, *self._real])):
            return False
        try:
            real = [Path(os.path.realpath(file)) for file in _files_of(path)]
            if any(file.is_relative_to(self._uploads) for file in real):
                return False
            return all(_within(file, self._real) for file in real) if self.shared else _is_a_model(path)
        except (OSError, ValueError):
            return False

    def _admit_kernel(self, kernel: str) -> None:
        if self.shared:
            raise InputError(NO_KERNEL)
        if not self._has_run(Path(os.path.realpath(os.path.expanduser(kernel.replace("\0", ""))))):
            raise InputError(f"{NO_KERNEL} until this very file has run from the command line")

    def _has_run(self, kernel: Path) -> bool:
        """A bundle can claim any hash, so the file must also be the owner's, and no upload."""
        try:
            foreign = hasattr(os, "getuid") and kernel.stat().st_uid != os.getuid()
            if foreign or kernel.suffix != ".cl" or kernel.is_relative_to(self._uploads):
                return False
            sha256 = read_source(kernel).sha256
        except (OSError, InputError):
            return False
        if sha256 in self._known_kernels or any(
            described.get("rope", {}).get("kernel_sha256") == sha256
            for record in experiments.search(self._db)
            for described in environments.of_experiment(self._db, record.id).values()
        ):
            self._known_kernels.add(sha256)
        return sha256 in self._known_kernels


def _within(path: Path, folders: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder) for folder in folders)


def _files_of(model: Path) -> list[Path]:
    """All that loading it may open. Any of them may be a link."""
    if model.is_dir():
        own = [entry for entry in model.iterdir() if not entry.is_dir()]
        return [model, *own, *(model / name for name in embedder_files.FILES)]
    return [model, *(model.with_name(name) for name in part_names(model.name))]


def _is_a_model(path: Path) -> bool:
    if path.suffix.lower() == ".gguf" or (path / "config.json").is_file():
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"GGUF"
