"""What the Python API returns."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from experiments.history import results, store
from experiments.jobs import replay
from storage.database import Database
from storage.records import ExperimentRecord

if TYPE_CHECKING:
    from collections.abc import Sequence

    from pandas import DataFrame
    from plotly.graph_objects import Figure

    from experiments.analysis.comparison import Comparison
    from experiments.analysis.study import Study


class Result:
    """A stored experiment. Its trials are read once: `workbench.load` gives a fresh view."""

    def __init__(self, db: Database, experiment_id: int) -> None:
        self._db = db
        self.record: ExperimentRecord = store.find(db, experiment_id)
        self.id, self.name, self.status = self.record.id, self.record.name, self.record.status

    def __repr__(self) -> str:
        return (
            f"<Result {self.id} {self.name!r}: {self.status}, {self.record.ok} of {self.record.total} trials>"
        )

    @cached_property
    def study(self) -> "Study":
        return results.study(self._db, [self.id])

    @property
    def trials(self) -> "DataFrame":
        """A row for each trial that has ended, with the columns of the JSONL export."""
        return self.study.trials.copy()

    @cached_property
    def verification(self) -> replay.ReplayReport:
        """For a replay: whether each trial gave the same tokens, and what changed around it."""
        return replay.report(self._db, self.id)

    def compare(
        self,
        metrics: "Sequence[str] | None" = None,
        *,
        baseline: str | None = None,
        margin: float | None = None,
    ) -> "Comparison":
        """Estimates, intervals and verdicts. Print it, or take `.frame()`."""
        from experiments.analysis.comparison import compare

        study = self.study if baseline is None else results.study(self._db, [self.id], baseline=baseline)
        return compare(study, metrics, margin or results.margin_of(self._db, [self.id]))

    def chart(self, name: str | None = None, **options: Any) -> "Figure":
        """A Plotly figure; by default, latency against quality."""
        from workbench.exporting import Selection

        return Selection(self._db, [self.id]).figure(name, **options)

    def export(self, path: str | os.PathLike[str], format: str | None = None, **options: Any) -> Path:
        """Write a table, report, chart or bundle. The format follows the suffix unless it is given."""
        from workbench.exporting import Selection, export_file

        return export_file(Selection(self._db, [self.id]), Path(path), format, **options)
