"""A benchmark as a job."""

from collections.abc import Callable
from typing import Any

from experiments.children.control import Control, Listener
from experiments.execution.host import Executor
from experiments.execution.scheduling.hold import machine
from experiments.execution.scheduling.suspension import uninterrupted
from experiments.history import ownership, users
from experiments.history.bench_runs import BenchRun
from experiments.jobs.job import Job
from storage import experiments, jobs
from storage.database import Database
from storage.records import ExperimentRecord, JobStatus


class BenchJob(Job):
    """`race` makes the rows of `planned`, with the machine to itself and none of the executor's workers."""

    def __init__(
        self, db: Database, planned: BenchRun, race: Callable[[Control], list[dict[str, Any]]]
    ) -> None:
        record = ExperimentRecord(f"bench {planned.benchmark}", "benchmark", user=users.current())
        definition = {name: value for name, value in vars(planned).items() if name != "rows"}
        with ownership.taking(db, record) as lock:
            super().__init__(db, experiments.create(db, record, definition, bench_rows=planned.rows), lock)
        self._options, self._race = planned.options, race

    def loads(self) -> list[dict[str, Any]]:
        model = self._options.get("model") or {}
        return [
            {"rope_kernel": self._options.get("kernel")}
            | (model if isinstance(model, dict) else {"model": model})
        ]

    def _run(self, executor: Executor, listener: Listener) -> None:
        control = Control(listener, self.cancelled)
        with machine(control):
            jobs.change(self.db, self.id, status="running")
            experiments.store_bench_rows(self.db, self.id, uninterrupted(self._race, control))

    def abandon(self, status: JobStatus, error: str | None = None) -> None:
        # The usual advice is to resume, which a benchmark cannot.
        super().abandon(status, "it was stopped before it had any rows" if status == "interrupted" else error)
