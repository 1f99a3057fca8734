"""Real jobs for benchmarks, logged in full to a database that is thrown away."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path
from typing import Any

from experiments.children.control import Control, Listener
from experiments.errors import TrialError
from experiments.execution.host import Host
from experiments.history import results
from experiments.jobs.job import Job
from experiments.spec import files
from storage.database import Database


class _ReservedHost(Host):
    def reserved(self, control: Control) -> AbstractContextManager[None]:
        """The benchmark as a whole holds the machine's lock."""
        return nullcontext()


class Scratch:
    def __init__(self, db: Database, host: Host) -> None:
        self._db, self._host = db, host

    def run(self, experiment: Mapping[str, Any]) -> list[results.Row]:
        record = Job.submit(self._db, files.load(experiment)).run(self._host, Listener())
        if record.status != "finished":
            raise TrialError(f"a trial of the benchmark failed: {record.error}")
        return list(results.rows(self._db, record.id))


@contextmanager
def scratch() -> Iterator[Scratch]:
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(Database(Path(folder) / "bench.db")) as db,
        closing(_ReservedHost()) as host,
    ):
        yield Scratch(db, host)
