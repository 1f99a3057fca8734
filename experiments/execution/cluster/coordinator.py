"""Spreading a job's units over a Dask cluster. Only the coordinator, which runs this, stores anything."""

import threading
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from experiments.children.control import Control
from experiments.engine.files.resolve import resolve_model
from experiments.errors import TrialError
from experiments.execution.cluster import remote
from experiments.execution.cluster.link import Link
from experiments.execution.cluster.roster import Roster
from experiments.execution.work import Commit, Work
from experiments.spec.settings import Settings
from experiments.worker.messages import Check, Preflight

ATTEMPTS = 3
"""A parcel that has taken this many workers down with it is probably the cause."""

Parcel = list[Work]


class Cluster:
    def __init__(self, address: str, admit: Callable[[Mapping[str, Any]], None]) -> None:
        self._address, self.admit = address, admit
        # Each job of a server has a thread, and its own roster.
        self._job = threading.local()
        # Fail now, before anything is stored.
        Link(address).close()

    @contextmanager
    def reserved(self, control: Control) -> Iterator[None]:
        """Each host takes its own machine's lock for each parcel, so the coordinator needs none."""
        link = Link(self._address)
        self._job.roster = Roster(link, control)
        try:
            self._job.roster.assemble()
            yield
        finally:
            link.tell_all(remote.stop, self._job.roster.job)
            link.close()

    def check(self, request: Check, control: Control) -> Preflight:
        settings = Settings.parse(request.settings)
        for loaded in settings.loads():
            self.admit(loaded)
        self._job.roster.send_plugins_of(settings)
        control.listener.progress(f"Loading {settings.model} on each worker")
        # The coordinator downloads and converts nothing, but a file that it has is the one that is meant.
        here = {
            role: resolve_model(model, control.listener.progress).sha256
            for role, model in settings.models().items()
            if Path(model.model).is_file()
        }
        return self._job.roster.check(request, here)

    def ask(self, settings: Settings, request: object, control: Control) -> Any:
        for loaded in settings.loads():
            self.admit(loaded)
        self._job.roster.send_plugins_of(settings)
        (reply,) = self._job.roster.on_each(
            self._job.roster.ready()[:1], remote.ask, settings.stored(), request
        )
        return reply.result()

    def execute(self, units: Iterable[Work], control: Control) -> Generator[Commit, None, None]:
        roster, fresh = self._job.roster, _parcels(units)
        waiting = deque(islice(fresh, 1))
        running: dict[str, Parcel] = {}
        losses: Counter[int] = Counter()
        while waiting or running:
            roster.greet_newcomers()
            for worker in roster.ready():
                if waiting and worker not in running:
                    running[worker] = waiting.popleft()
                    roster.start(worker, remote.execute, running[worker])
                    if not waiting:
                        waiting.extend(islice(fresh, 1))
            if (reply := roster.next_reply()) is None:
                continue
            parcel = running.pop(reply.worker)
            if not reply.lost:
                yield reply.result()
                continue
            control.listener.warning(f"worker {reply.worker} was lost; its trials will run again")
            first_trial = parcel[0].conversations[0].trials[0][0]
            losses[first_trial] += 1
            if losses[first_trial] == ATTEMPTS:
                raise TrialError(f"{ATTEMPTS} workers were lost while running trial {first_trial}")
            waiting.append(parcel)

    def close(self) -> None:
        """Nothing is held between jobs."""


def _parcels(units: Iterable[Work]) -> Iterator[Parcel]:
    """What one host runs in one go: a batched group, a round of every configuration, or a prompt and seed."""
    for (kind, _), grouped in groupby(units, lambda work: (work.kind, work.block)):
        block = list(grouped)
        # A block stays whole where it is there to spread the cost of changing models.
        if kind != "single" or len({tuple(work.preflight.hashes.values()) for work in block}) > 1:
            yield block
            continue
        by_pair = defaultdict(list)
        for work in block:
            key = work.conversations[0].trials[0][1]
            by_pair[key.prompt_index, key.seed].append(work)
        yield from by_pair.values()
