"""The worker processes of a host, which its jobs share."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from time import monotonic
from typing import Any

import psutil

from experiments.children.control import Control
from experiments.children.process import Child
from experiments.engine import memory
from experiments.execution.scheduling.hold import Hold, current_hold
from experiments.execution.scheduling.slices import PAUSE_AFTER_S
from experiments.plugin_transfer import Packed, pack_all
from experiments.schema import Scope
from experiments.spec.settings import Settings
from experiments.worker.messages import UsePlugins

MOST_WAITING = 3
WAITING_SHARE = 0.25
"""Workers whose jobs wait stay loaded while they are this few, and hold no more than this share of memory."""


class _WorkerProcess(Child):
    """It gets the users' classes that a request needs just before that request."""

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__("experiments.worker", "the worker", environment)
        self.needed: tuple[Packed, ...] = ()
        self._sent: tuple[Packed, ...] = ()

    def ask(self, request: object, control: Control, show: Callable[[str], None] | None = None) -> Any:
        if self.needed != self._sent:
            super().ask(UsePlugins(self.needed), control)
            self._sent = self.needed
        return super().ask(request, control, show)


@dataclass(eq=False)
class _Worker:
    child: _WorkerProcess
    index: int
    model: dict[str, Any]
    on_gpu: bool
    user: Hold | None

    def resident_bytes(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.child.pid).memory_info().rss)
        return 0


class Workers:
    """Jobs on one model share a worker. A job on another gets its own, so that neither has to reload."""

    def __init__(self) -> None:
        self._user: Hold | None = None
        self._all: list[_Worker] = []
        """The most recently used is last."""
        self._changing = threading.RLock()

    def get(self, settings: Settings, index: int = 0) -> Child:
        """`index` tells the workers of one round apart."""
        # NumPy's BLAS threads would sit beside ggml's, and nothing here needs them.
        environment = settings.worker_environment() | {"OPENBLAS_NUM_THREADS": "1"}
        # A stored trial names the commit that its run had named as a branch.
        model = settings.in_scope(Scope.MODEL) | {"revision": None}
        needed = pack_all(settings.plugin_classes.values())
        with self._changing:
            # A round asks from threads of its own, which have no hold on the machine.
            self._user = current_hold() or self._user
            self._close([each for each in self._all if not each.child.alive])
            peers = [each for each in reversed(self._all) if each.index == index]
            suited = [each for each in peers if (each.child.environment, each.model) == (environment, model)]
            own = [each for each in peers if each.user is self._user]
            idle = [each for each in peers if each.user is None or each.user.ended]
            worker = next(iter(suited + own + idle[::-1]), None)
            if worker and worker.child.environment != environment:
                self._close([worker])
                worker = None
            if not suited:
                self.make_room([each for each in peers if each is not worker and each in self._all])
            if worker:
                self._all.remove(worker)
            child = worker.child if worker else _WorkerProcess(environment)
            child.needed = needed
            on_gpu = any(each.gpu_layers for each in settings.models().values())
            self._all.append(_Worker(child, index, model, on_gpu, self._user))
            return child

    def make_room(self, waiting: list[_Worker] | None = None) -> None:
        """Before another model is loaded, here or by another process, end the workers that may be in its way.

        Its size is not known yet, and a GPU's free memory is not known at all.
        """
        with self._changing:
            newest_first = self._all[::-1] if waiting is None else waiting
            sizes = [each.resident_bytes() for each in newest_first]
            room = WAITING_SHARE * (memory.free_bytes() + sum(sizes)) if sizes else 0
            for place, (worker, size) in enumerate(zip(newest_first, sizes, strict=True)):
                if worker.on_gpu or size > room or place >= MOST_WAITING:
                    self._close([worker])
                else:
                    room -= size

    def pausable(self, control: Control) -> Control:
        """For an untimed request, which may take minutes. Short jobs need not wait for its end."""
        hold, started = current_hold(), monotonic()

        def cancelled() -> bool:
            if hold and monotonic() - started > PAUSE_AFTER_S:
                if hold.is_overtaken():
                    with self._paused(whatever_its_size=True):
                        hold.rejoin()
                hold.step_aside(self._paused)
            return control.cancelled()

        return replace(control, cancelled=cancelled)

    @contextmanager
    def _paused(self, whatever_its_size: bool = False) -> Iterator[bool]:
        """The worker at work is stopped where it is, if memory has room for another beside it."""
        worker = self._all[-1]
        size = worker.resident_bytes()
        is_in_the_way = worker.on_gpu or not size or size > WAITING_SHARE * (memory.free_bytes() + size)
        if is_in_the_way and not whatever_its_size:
            yield False
            return
        with self._changing:
            self._all.remove(worker)
        try:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(worker.child.pid).suspend()
            yield True
        finally:
            with suppress(psutil.NoSuchProcess):
                psutil.Process(worker.child.pid).resume()
            with self._changing:
                self._all.append(worker)

    def close(self, from_index: int = 0) -> None:
        with self._changing:
            self._close([each for each in self._all if each.index >= from_index])

    def _close(self, workers: list[_Worker]) -> None:
        for worker in workers:
            self._all.remove(worker)
            worker.child.close()
