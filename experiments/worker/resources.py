"""What a worker keeps between requests. Each thing is rebuilt only when a setting of its scope changes."""

import gc
import json
import os
from time import perf_counter
from typing import Any

from experiments.engine import memory
from experiments.engine.context import Context
from experiments.engine.files.resolve import ModelFile, resolve_model
from experiments.engine.model import Model
from experiments.errors import InputError
from experiments.pinning.plan import Placement
from experiments.schema import Scope
from experiments.spec.settings import Settings
from experiments.worker.channel import Channel
from experiments.worker.placement import Pinner
from experiments.worker.rope_link import RopeLink, open_rope

KEPT_ROPE_LINKS = 4


def _stamp(file: ModelFile) -> tuple[int, ...] | None:
    try:
        status = os.stat(file.path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


class Resources:
    file: ModelFile
    load_ms: float

    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.pinner = Pinner()
        self.warmed: set[str] = set()
        """What has run in the present context."""
        self._model: Model | None = None
        self._model_key: Any = None
        self._stamp: tuple[int, ...] | None = None
        self._loaded_on: tuple[int, ...] | None = None
        self._links: dict[str, RopeLink | None] = {}
        self._context: Context | None = None
        self._context_key: Any = None

    def model(self, settings: Settings, sha256: str | None, placement: Placement | None = None) -> Model:
        """The model, which must have this hash. With None it is looked up afresh."""
        key = settings.in_scope(Scope.MODEL)
        same = self._model is not None and key == self._model_key and self._stamp == _stamp(self.file)
        known = same and sha256 == self.file.sha256
        file = self.file if known else resolve_model(settings, self.channel.progress)
        if sha256 not in (None, file.sha256):
            raise InputError(
                f"the model {settings.model} has changed: its hash was {sha256:.12}, now {file.sha256:.12}"
            )
        # Without a mapping, the weights lie on the NUMA node of the CPUs that read them in.
        loaded_on = placement.cpus if placement and not settings.mmap else self._loaded_on
        if self._model is None or not same or file != self.file or loaded_on != self._loaded_on:
            self._close_model()
            self.channel.progress(f"Loading {settings.model}")
            if placement and not settings.mmap:
                self.pinner.confine(placement)
            started = perf_counter()
            self._model = Model(file.path, settings)
            self.load_ms = (perf_counter() - started) * 1e3
            self.file, self._model_key, self._stamp, self._loaded_on = file, key, _stamp(file), loaded_on
        return self._model

    def refuse_if_model_rewritten(self, settings: Settings) -> None:
        """Writing into a mapped file changes the weights under a running trial. Replacing it does not."""
        now = _stamp(self.file)
        if settings.mmap and now and self._stamp and now[0] == self._stamp[0] and now != self._stamp:
            raise InputError(f"the model {settings.model} has changed: it was written to while the trial ran")

    def rope(self, settings: Settings) -> RopeLink | None:
        """The backend for the loaded model. A few are kept, since configurations take turns."""
        assert self._model is not None
        key = json.dumps(settings.in_scope(Scope.CONTEXT))
        if key not in self._links:
            if len(self._links) >= KEPT_ROPE_LINKS:
                self._close_rope(next(iter(self._links)))
            self._links[key] = open_rope(settings, self._model)
        return self._links[key]

    def reread_kernel(self, settings: Settings) -> None:
        """A user's kernel may have been edited since the last job."""
        if settings.rope_kernel:
            self._close_rope(json.dumps(settings.in_scope(Scope.CONTEXT)))

    def context(self, settings: Settings, cells: int, sequences: int) -> Context:
        assert self._model is not None
        link = self.rope(settings)
        key = settings.in_scope(Scope.CONTEXT), cells, sequences
        if self._context is None or key != self._context_key:
            self.close_context()
            hook = link.hook if link else None
            self._context = Context(self._model, settings, cells=cells, sequences=sequences, hook=hook)
            self._context.between_batches = self.channel.beat
            self._context_key = key
        return self._context

    def place(self, context: Context, settings: Settings, placement: Placement) -> None:
        link = self.rope(settings)
        self.pinner.apply(context, placement, link.runtime_threads if link else ())

    def close_context(self) -> None:
        self.pinner.release()
        if self._context is not None:
            self._context.close()
        self._context = None
        self.warmed.clear()

    def _close_rope(self, key: str) -> None:
        if link := self._links.pop(key, None):
            self.close_context()
            link.close()
            # Its hook is a reference cycle that holds the angle tables, and full collections are rare here.
            del link
            gc.collect()

    def _close_model(self) -> None:
        self.close_context()
        for key in list(self._links):
            self._close_rope(key)
        if self._model is not None:
            self._model.close()
            memory.give_back()
        self._model = None
