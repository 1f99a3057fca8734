"""A model that a worker holds, and whether its file is still the one that was loaded."""

import os
from time import perf_counter

from experiments.engine import memory
from experiments.engine.adapter import free_adapter, load_adapter
from experiments.engine.files.resolve import ModelFile, resolve_model
from experiments.engine.files.store import Progress
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.engine.weights_read import adapted_weights
from experiments.errors import InputError
from experiments.schema import Scope


class LoadedModel:
    def __init__(self, settings: ModelSettings, file: ModelFile, cpus: tuple[int, ...] | None) -> None:
        started = perf_counter()
        self.model = self._load(settings, file)
        self.load_ms = (perf_counter() - started) * 1e3
        self.file, self.cpus, self._settings = file, cpus, settings
        self._stamp = self._stamp_now()

    def _load(self, settings: ModelSettings, file: ModelFile) -> Model:
        return Model(file.path, settings)

    def _stamp_now(self) -> tuple[int, ...] | None:
        try:
            status = os.stat(self.file.path)
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def serves(self, settings: ModelSettings) -> bool:
        """But for the revision: a stored trial names the commit that its run had named as a branch."""
        wanted, own = (each.in_scope(Scope.MODEL) | {"revision": None} for each in (settings, self._settings))
        return wanted == own and self._stamp == self._stamp_now()

    def is_at(self, revision: str | None) -> bool:
        return revision in (self._settings.revision, self.file.revision)

    def refuse_if_rewritten(self) -> None:
        """Writing into a mapped file changes the weights under a running trial. Replacing it does not."""
        now, then = self._stamp_now(), self._stamp
        if self._settings.mmap and now and then and now[0] == then[0] and now != then:
            raise InputError(
                f"the model {self._settings.model} has changed: it was written to while the trial ran"
            )

    def describe(self) -> dict[str, str | None]:
        file = self.file
        return {
            "name": self._settings.model,
            "sha256": file.sha256,
            "revision": file.revision,
            "quant": file.quant,
        }

    def close(self) -> None:
        self.model.close()
        memory.give_back()


class LoadedAdapter(LoadedModel):
    """A LoRA adapter. Its `model` is the one that it changes."""

    def __init__(self, settings: ModelSettings, file: ModelFile, base: Model) -> None:
        self.model = base
        super().__init__(settings, file, None)
        try:
            self.weights = adapted_weights(base, settings.model)
        except InputError:
            self.close()
            raise

    def _load(self, settings: ModelSettings, file: ModelFile) -> Model:
        load_adapter(self.model, settings.model, file.path)
        return self.model

    def close(self) -> None:
        free_adapter(self.model, self._settings.model)


def find_adapter(
    settings: ModelSettings, sha256: str | None, held: LoadedModel | None, progress: Progress
) -> ModelFile:
    try:
        return find_file(settings, sha256, held, progress)
    except InputError as error:
        if str(error).startswith("cannot convert"):
            raise InputError(
                f"lora: {settings.model} is not a GGUF file. "
                "llama.cpp's convert_lora_to_gguf.py makes one from a PEFT adapter"
            ) from None
        raise InputError(f"lora: {error}") from None


def find_file(
    settings: ModelSettings, sha256: str | None, held: LoadedModel | None, progress: Progress
) -> ModelFile:
    if held and held.serves(settings) and held.is_at(settings.revision) and held.file.sha256 == sha256:
        return held.file
    file = resolve_model(settings, progress)
    if sha256 not in (None, file.sha256):
        raise InputError(
            f"the model {settings.model} has changed: its hash was {sha256:.12}, now {file.sha256:.12}"
        )
    return file
