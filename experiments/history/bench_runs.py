"""Benchmark runs, stored as experiments so that they are queued, listed, bundled and exported alike."""

from dataclasses import dataclass, field
from typing import Any

from experiments.errors import InputError
from storage import experiments
from storage.database import Database
from storage.records import ExperimentRecord


@dataclass(frozen=True)
class BenchRun:
    benchmark: str
    rows: list[dict[str, Any]]
    """None are stored until the run has finished."""
    environment: dict[str, Any]
    quick: bool = False
    options: dict[str, Any] = field(default_factory=dict)


def load(db: Database, record: ExperimentRecord) -> BenchRun:
    if record.kind != "benchmark":
        raise InputError(f"experiment {record.id} is not a benchmark, and cannot be compared with one")
    stored: dict[str, Any] = experiments.definition(db, record.id) | {
        "rows": experiments.bench_rows(db, record.id)
    }
    return BenchRun(**{name: stored[name] for name in BenchRun.__dataclass_fields__ if name in stored})
