"""What a worker keeps between requests. Each thing is rebuilt only when a setting of its scope changes."""

import gc
import json
from collections.abc import Mapping
from typing import Any

from experiments.children.channel import Channel
from experiments.decoding.method import MAIN
from experiments.decoding.stepper import Contexts
from experiments.engine.context import Context
from experiments.engine.context_params import refuse_beyond_memory
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.pinning.plan import Placement
from experiments.schema import Scope
from experiments.spec.settings import ADAPTER, Settings
from experiments.worker.loaded_model import LoadedAdapter, LoadedModel, find_adapter, find_file
from experiments.worker.messages import Size
from experiments.worker.placement import Pinner
from experiments.worker.rope_link import RopeLink, open_rope

KEPT_ROPE_LINKS = 4


class Resources:
    def __init__(self, channel: Channel, pinner: Pinner | None = None) -> None:
        """A second one in a process takes the first one's `pinner`."""
        self.channel = channel
        self.pinner = pinner or Pinner()
        self.loaded: dict[str, LoadedModel] = {}
        """By role. A second model stays while the main one does, since configurations take turns."""
        self.warmed: set[str] = set()
        """What has run in the present contexts."""
        self.evaluated: list[int] = []
        """The tokens that a judge has left in the main context. Any other use of it forgets them."""
        self._links: dict[str, RopeLink | None] = {}
        self._contexts: dict[str, Context] = {}
        self._contexts_key: Any = None

    def model(
        self, settings: Settings, hashes: Mapping[str, str], placement: Placement | None = None
    ) -> Model:
        """Load all their models, and return the main one. One with no hash is looked up afresh."""
        for role, wanted in settings.models().items():
            held = self.loaded.get(role)
            find = find_adapter if role == ADAPTER else find_file
            file = find(wanted, hashes.get(role), held, self.channel.progress)
            # Without a mapping, the weights lie on the NUMA node of the CPUs that read them in.
            cpus = placement.cpus if placement and not wanted.mmap else None
            if held is None or not held.serves(wanted) or file != held.file or cpus not in (None, held.cpus):
                self._unload(list(self.loaded) if role == MAIN else [role])
                self.channel.progress(f"Loading {wanted.model}")
                if placement and cpus:
                    self.pinner.confine(placement)
                if role == ADAPTER:
                    self.loaded[role] = LoadedAdapter(wanted, file, self.loaded[MAIN].model)
                else:
                    self.loaded[role] = LoadedModel(wanted, file, cpus)
        return self.loaded[MAIN].model

    def in_use(self, settings: Settings) -> dict[str, LoadedModel]:
        return {role: self.loaded[role] for role in settings.models()}

    def rope(self, settings: Settings) -> RopeLink | None:
        """The backend for the main model. A few are kept, since configurations take turns."""
        key = json.dumps(settings.in_scope(Scope.CONTEXT))
        if key not in self._links:
            if len(self._links) >= KEPT_ROPE_LINKS:
                self._close_rope(next(iter(self._links)))
            self._links[key] = open_rope(settings, self.loaded[MAIN].model)
        return self._links[key]

    def reread_kernel(self, settings: Settings) -> None:
        """A user's kernel may have been edited since the last job."""
        if settings.rope_kernel:
            self._close_rope(json.dumps(settings.in_scope(Scope.CONTEXT)))

    def contexts(self, settings: Settings, size: Size, length: int, workers: int = 1) -> Contexts:
        """For sequences that may reach `length`.

        The context settings and the RoPE backend are the main model's. Others keep their defaults.
        """
        self.evaluated = []
        link, models = self.rope(settings), self.in_use(settings)
        rollback = settings.decoder.rollback
        rollback = rollback if rollback and models[MAIN].model.can_roll_back else 0
        key = (
            settings.in_scope(Scope.CONTEXT),
            size,
            rollback,
            {role: held.model.rope_regime(length) for role, held in models.items()},
        )
        if key != self._contexts_key or workers > 1:
            self._close_contexts()
            wanted = {
                role: (held.model, settings if role == MAIN else ContextSettings())
                for role, held in models.items()
                if role != ADAPTER
            }
            refuse_beyond_memory(wanted.values(), *size, workers)
            for role, (model, own) in wanted.items():
                is_main = role == MAIN
                self._contexts[role] = Context(
                    model,
                    own,
                    cells=size.cells,
                    # A recurrent draft guesses in a second sequence.
                    sequences=max(size.sequences, 2)
                    if model.is_recurrent and not is_main
                    else size.sequences,
                    length=length,
                    rollback=rollback if is_main else 0,
                    hook=link.hook if link and is_main else None,
                )
                self._contexts[role].between_batches = self.channel.beat
            self._contexts_key = key
        return self._contexts

    def ubatch(self) -> int:
        """As llama.cpp reports it of the main model's context."""
        return self._contexts[MAIN].ubatch

    def main_context(self) -> Context | None:
        return self._contexts.get(MAIN)

    def place(self, settings: Settings, placement: Placement) -> None:
        link = self.rope(settings)
        for context in self._contexts.values():
            self.pinner.apply(context, placement, link.runtime_threads if link else ())

    def close(self) -> None:
        self._unload([MAIN, *self.loaded])

    def _close_contexts(self) -> None:
        self.pinner.release()
        while self._contexts:
            self._contexts.popitem()[1].close()
        self._contexts_key = None
        self.warmed.clear()

    def _close_rope(self, key: str) -> None:
        if link := self._links.pop(key, None):
            self._close_contexts()
            link.close()
            # Its hook is a reference cycle that holds the angle tables, and full collections are rare here.
            del link
            gc.collect()

    def _unload(self, roles: list[str]) -> None:
        self._close_contexts()
        for key in list(self._links) if MAIN in roles else ():
            self._close_rope(key)
        for role in self.loaded.keys() & roles:
            self.loaded.pop(role).close()
