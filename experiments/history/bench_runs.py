"""Benchmark runs, stored as experiments so that they are queued, listed, bundled and exported alike."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from experiments.errors import InputError
from experiments.execution import locks
from experiments.execution.host import Executor
from experiments.execution.listener import Control, Listener
from experiments.history import store
from experiments.jobs.job import Job
from storage import experiments
from storage.database import Database
from storage.records import ExperimentRecord, JobStatus


@dataclass(frozen=True)
class BenchRun:
    benchmark: str
    rows: list[dict[str, Any]]
    """None are stored until the run has finished."""
    environment: dict[str, Any]
    quick: bool = False
    options: dict[str, Any] = field(default_factory=dict)


class BenchJob(Job):
    """`race` makes the rows of `planned`, with the machine to itself and none of the executor's workers."""

    def __init__(
        self, db: Database, planned: BenchRun, race: Callable[[Control], list[dict[str, Any]]]
    ) -> None:
        record = ExperimentRecord(f"bench {planned.benchmark}", "benchmark")
        lock = store.take_ownership(db, record)
        try:
            super().__init__(db, experiments.create(db, record, vars(planned)), lock)
        except BaseException:
            locks.disown(lock)
            raise
        self._planned, self._race = planned, race

    def _run(self, executor: Executor, listener: Listener) -> None:
        control = Control(listener, self.cancelled)
        with locks.machine(control):
            experiments.change(self.db, self.id, status="running")
            rows = self._race(control)
        experiments.redefine(self.db, self.id, vars(replace(self._planned, rows=rows)))

    def abandon(self, status: JobStatus, error: str | None = None) -> None:
        # The usual advice is to resume, which a benchmark cannot.
        super().abandon(status, "it was stopped before it had any rows" if status == "interrupted" else error)


def load(db: Database, record: ExperimentRecord) -> BenchRun:
    if record.kind != "benchmark":
        raise InputError(f"experiment {record.id} is not a benchmark, and cannot be compared with one")
    stored = experiments.definition(db, record.id)
    return BenchRun(**{name: stored[name] for name in BenchRun.__dataclass_fields__ if name in stored})
