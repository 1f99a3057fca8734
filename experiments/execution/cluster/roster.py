"""Which workers of a cluster may run trials: those with the coordinator's versions and models."""

import uuid
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any

from experiments import release
from experiments.children.control import Control
from experiments.children.process import POLL_S
from experiments.errors import Cancelled, InputError, TrialError, one_line
from experiments.execution.cluster import remote
from experiments.execution.cluster.link import Link, Reply
from experiments.metrics.metric import METRICS
from experiments.plugin_transfer import Packed, pack_all
from experiments.spec.settings import Settings
from experiments.worker.messages import Check, Preflight

SAME_EVERYWHERE = ("decoding-workbench", "llama-cpp-python", "numpy")
"""These decide the tokens."""


class Roster:
    """For one job. A worker that differs at the start is an error; one that joins later is left out."""

    def __init__(self, link: Link, control: Control) -> None:
        self.job = uuid.uuid4().hex
        self._link, self._control = link, control
        self._checks: list[tuple[Check, Preflight]] = []
        self._plugins: tuple[Packed, ...] = ()
        self._vetted: list[str] = []
        self._seen: set[str] = set()
        self._checks_passed: dict[str, int] = {}
        """Of each newcomer that is still being checked."""

    def assemble(self) -> None:
        self._plugins = pack_all(METRICS.all().values())
        while not self.ready():
            self._vetted = list(self._link.workers())
            self._seen.update(self._vetted)
            if self._vetted:
                self._refuse_other_versions(self._vetted)
            else:
                self.next_reply()

    def ready(self) -> list[str]:
        present = set(self._link.workers())
        if not present:
            self._control.listener.progress(f"Waiting for a worker to join {self._link.address}")
        return [worker for worker in self._vetted if worker in present]

    def start(self, worker: str, function: Callable[..., Any], *arguments: Any) -> None:
        caller = remote.Caller(self.job, self._control.stall_timeout_s, self._plugins)
        self._link.start(worker, function, caller, *arguments)

    def send_plugins_of(self, settings: Settings) -> None:
        """With every later call, as the metrics are."""
        self._plugins = tuple(dict.fromkeys(self._plugins + pack_all(settings.plugin_classes.values())))

    def next_reply(self) -> Reply | None:
        """From a vetted worker, if one comes within a moment."""
        if self._control.cancelled():
            raise Cancelled
        reply = self._link.reply(POLL_S)
        if reply is None or reply.worker not in self._checks_passed:
            return reply
        passed = self._checks_passed.pop(reply.worker)
        if not reply.lost:
            request, preflight = self._checks[passed]
            self._go_on(
                reply.worker, passed + 1, lambda: _refuse_other_model(reply, request, preflight.hashes)
            )
        return None

    def on_each(self, workers: list[str], function: Callable[..., Any], *arguments: Any) -> list[Reply]:
        """The replies of those that are not lost meanwhile."""
        for worker in workers:
            self.start(worker, function, *arguments)
        replies: list[Reply] = []
        while len(replies) < len(workers):
            replies += filter(None, [self.next_reply()])
        if all(reply.lost for reply in replies):
            raise TrialError("the cluster's workers were lost; resume runs what is missing")
        return [reply for reply in replies if not reply.lost]

    def check(self, request: Check, hashes: dict[str, str]) -> Preflight:
        """Every worker must find the models with these hashes; any other, with the same as the others."""
        replies = self.on_each(self.ready(), remote.check, request)
        preflight: Preflight = replies[0].result()[0]
        for reply in replies:
            _refuse_other_model(reply, request, preflight.hashes | hashes)
            for warning in reply.value[1]:
                self._control.listener.warning(warning)
        self._checks.append((request, preflight))
        return preflight

    def greet_newcomers(self) -> None:
        for worker in set(self._link.workers()) - self._seen:
            self._seen.add(worker)
            self._go_on(worker, 0, partial(self._refuse_other_versions, [worker]))

    def _go_on(self, newcomer: str, passed: int, vet: Callable[[], None]) -> None:
        try:
            vet()
        except InputError as error:
            self._control.listener.warning(f"{error}, so it is left out")
            return
        if passed == len(self._checks):
            self._vetted.append(newcomer)
        else:
            self._checks_passed[newcomer] = passed
            self.start(newcomer, remote.check, self._checks[passed][0])

    def _refuse_other_versions(self, workers: list[str]) -> None:
        # The standard library answers this, since a worker without our package can run nothing of ours.
        for name in SAME_EVERYWHERE:
            for worker, found in self._link.everywhere(metadata.version, name, workers=workers).items():
                if found != metadata.version(name):
                    has = f"{name} {found}" if isinstance(found, str) else f"no {name}"
                    raise InputError(
                        f"worker {worker} has {has}, and the coordinator {metadata.version(name)}"
                    )
        for worker, theirs in self._link.everywhere(release.source_hash, workers=workers).items():
            if isinstance(theirs, Exception):
                raise InputError(f"worker {worker} cannot load this release: {one_line(theirs)}")
            if theirs != release.source_hash():
                raise InputError(
                    f"worker {worker} runs another checkout of the workbench: the hash of its source is "
                    f"{theirs}, and the coordinator's {release.source_hash()}"
                )
        for worker, error in self._link.everywhere(
            remote.load_plugins, self._plugins, workers=workers
        ).items():
            if isinstance(error, Exception):
                raise InputError(f"worker {worker} cannot load the workbench or a plug-in: {one_line(error)}")


def _refuse_other_model(reply: Reply, request: Check, hashes: dict[str, str]) -> None:
    for role, sha256 in hashes.items():
        if (theirs := reply.result()[0].hashes[role]) != sha256:
            name = Settings.parse(request.settings).models()[role].model
            raise InputError(
                f"worker {reply.worker} has another {name}: its hash is {theirs:.12}, not {sha256:.12}"
            )
