"""What runs inside a Dask worker: the same Host as on one machine, one request at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from experiments.children.control import Control, Listener
from experiments.execution.host import Host
from experiments.execution.work import Commit, Work
from experiments.metrics.metric import METRICS
from experiments.plugins import source_hash
from experiments.sampling.base import SAMPLERS, TOP_KS
from experiments.spec.settings import Settings
from experiments.worker.messages import Check, Preflight

_host = Host()
_in_use = threading.Lock()
_stopped: set[str] = set()


class _Warnings(Listener):
    def __init__(self) -> None:
        self.messages: list[str] = []

    def warning(self, message: str) -> None:
        self.messages.append(message)


@contextmanager
def _reserved(job: str, stall_timeout_s: float, listener: Listener | None = None) -> Iterator[Control]:
    control = Control(listener or Listener(), lambda: job in _stopped, stall_timeout_s)
    with _in_use, _host.reserved(control):
        yield control


def plugin_hashes() -> dict[str, str]:
    return {
        f"the {registry.noun} {name}": digest[:12]
        for registry in (SAMPLERS, TOP_KS, METRICS)
        for name, cls in registry.all().items()
        if (digest := source_hash(cls))
    }


def check(job: str, stall_timeout_s: float, request: Check) -> tuple[Preflight, list[str]]:
    warnings = _Warnings()
    with _reserved(job, stall_timeout_s, warnings) as control:
        return _host.check(request, control), warnings.messages


def ask(job: str, stall_timeout_s: float, settings: dict[str, Any], request: object) -> Any:
    with _reserved(job, stall_timeout_s) as control:
        return _host.ask(Settings.parse(settings), request, control)


def execute(job: str, stall_timeout_s: float, parcel: list[Work]) -> Commit:
    """One commit for the whole parcel, so that a lost host never leaves half of a pair behind."""
    whole = Commit()
    with _reserved(job, stall_timeout_s) as control:
        for commit in _host.execute(parcel, control):
            whole.outcomes |= commit.outcomes
            whole.environments |= commit.environments
    return whole


def stop(job: str) -> None:
    """Cancel what this job has running here, and free the model unless another job is using it."""
    _stopped.add(job)
    if _in_use.acquire(blocking=False):
        try:
            _host.close()
        finally:
            _in_use.release()
