"""What runs inside a Dask worker: the same Host as on one machine, one request at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from experiments.children.control import Control, Listener
from experiments.execution.host import Host
from experiments.execution.work import Commit, Work
from experiments.plugin_transfer import Packed, unpack_all
from experiments.registry import holding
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


class Caller(NamedTuple):
    job: str
    stall_timeout_s: float
    plugins: tuple[Packed, ...]
    """The coordinator's, which run in place of any that this host has."""


@contextmanager
def _reserved(caller: Caller, listener: Listener | None = None) -> Iterator[Control]:
    control = Control(listener or Listener(), lambda: caller.job in _stopped, caller.stall_timeout_s)
    with holding(unpack_all(caller.plugins)), _in_use, _host.reserved(control):
        yield control


def load_plugins(plugins: tuple[Packed, ...]) -> None:
    unpack_all(plugins)


def check(caller: Caller, request: Check) -> tuple[Preflight, list[str]]:
    warnings = _Warnings()
    with _reserved(caller, warnings) as control:
        return _host.check(request, control), warnings.messages


def ask(caller: Caller, settings: dict[str, Any], request: object) -> Any:
    with _reserved(caller) as control:
        return _host.ask(Settings.parse(settings), request, control)


def execute(caller: Caller, parcel: list[Work]) -> Commit:
    """One commit for the whole parcel, so that a lost host never leaves half of a pair behind."""
    whole = Commit()
    with _reserved(caller) as control:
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
