"""Real jobs for benchmarks, logged in full to a database that is thrown away."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from time import perf_counter
from typing import Any

from experiments.children.control import Control, Listener
from experiments.errors import TrialError
from experiments.execution.host import Host
from experiments.history import results, store
from experiments.jobs import judging
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.spec.judge import JudgeSettings
from experiments.spec.settings import Settings
from storage import trials
from storage.database import Database
from storage.records import Shared


class _ReservedHost(Host):
    def __init__(self) -> None:
        super().__init__()
        self.requests: list[Any] = []

    def ask(self, settings: Settings, request: object, control: Control) -> Any:
        self.requests.append(request)
        return super().ask(settings, request, control)

    def reserved(self, control: Control) -> AbstractContextManager[None]:
        """The benchmark as a whole holds the machine's lock."""
        return nullcontext()


class Scratch:
    def __init__(self, db: Database, host: _ReservedHost) -> None:
        self._db, self._host = db, host

    def time(self, experiment: Mapping[str, Any]) -> float:
        """Seconds for the whole job: planning, checking, decoding, scoring and storing."""
        started = perf_counter()
        record = Job.submit(self._db, files.load(experiment)).run(self._host, Listener())
        if record.status != "finished":
            raise TrialError(f"a trial of the benchmark failed: {record.error}")
        self._last = record.id
        return perf_counter() - started

    def run(self, experiment: Mapping[str, Any]) -> list[results.Row]:
        self.time(experiment)
        return list(results.rows(self._db, self._last))

    def judge(self, judge: JudgeSettings) -> tuple[float, list[Any]]:
        """Judge the last job's outputs afresh. Returns the seconds, and what the worker was asked."""
        unrated = {
            trial.id: {"metrics": trial.outcome.metrics, "evidence": trial.outcome.evidence}
            for trial in trials.stream(self._db, self._last)
        }
        self._host.requests, started = [], perf_counter()
        judging.judge(self._db, store.find(self._db, self._last), judge, self._host, Control())
        seconds = perf_counter() - started
        trials.revise(self._db, unrated)
        return seconds, self._host.requests

    def shared_work(self) -> Shared:
        """Of the last job."""
        work = trials.shared_work(self._db, self._last)
        assert work is not None
        return work


@contextmanager
def scratch() -> Iterator[Scratch]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder) / "bench.db")) as db,
        closing(_ReservedHost()) as host,
    ):
        yield Scratch(db, host)
