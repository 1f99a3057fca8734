"""Benchmark results, stored as experiments so that they are listed, tagged, bundled and exported alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from experiments.errors import InputError
from experiments.running import environment, locks
from experiments.running.listener import Control
from storage import experiments
from storage.database import Database
from storage.records import ExperimentRecord


@dataclass(frozen=True)
class BenchRun:
    benchmark: str
    rows: list[dict[str, Any]]
    environment: dict[str, Any]


def run_and_store(
    db: Database, benchmark: str, run: Callable[[], list[dict[str, Any]]], control: Control
) -> int:
    """Run with the machine to itself. Returns the id of the stored experiment."""
    with locks.machine(control):
        rows = run()
    record = ExperimentRecord(f"bench {benchmark}", "benchmark", status="finished")
    return experiments.create(db, record, vars(BenchRun(benchmark, rows, environment.describe())))


def load(db: Database, record: ExperimentRecord) -> BenchRun:
    if record.kind != "benchmark":
        raise InputError(f"experiment {record.id} is not a benchmark, and cannot be compared with one")
    definition = experiments.definition(db, record.id)
    return BenchRun(definition["benchmark"], definition["rows"], definition["environment"])
