"""What the Python API returns."""

import os
from collections import Counter
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from experiments.children.control import Control
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import results, searches, store, token_table
from experiments.history.stored_trial import StoredTrial
from experiments.jobs import replay
from storage import trials as trial_queries
from storage.database import Database
from storage.records import ExperimentRecord

if TYPE_CHECKING:
    from pandas import DataFrame
    from plotly.graph_objects import Figure

    from experiments.analysis.comparison import Names
    from experiments.analysis.slices import Slices
    from experiments.analysis.study import Study
    from workbench.exporting import Selection
    from workbench.notebook import Comparison


class Result:
    """A stored experiment, or several. Its trials are read once: `workbench.load` gives a fresh view."""

    def __init__(self, db: Database, experiment_id: int, *more: int) -> None:
        self._db = db
        self.records = [store.find(db, number) for number in dict.fromkeys([experiment_id, *more])]
        self.record: ExperimentRecord = self.records[0]
        self.id, self.ids = self.record.id, [record.id for record in self.records]
        self.name = ", ".join(dict.fromkeys(record.name for record in self.records))
        self.status = next((r.status for r in self.records if r.status != "finished"), self.record.status)

    def __repr__(self) -> str:
        ok, total = (sum(getattr(record, name) for record in self.records) for name in ("ok", "total"))
        return (
            f"<Result {', '.join(map(str, self.ids))} {self.name!r}: {self.status}, {ok} of {total} trials>"
        )

    def _ipython_display_(self) -> None:
        print(repr(self))
        if not self._selection.is_benchmark:
            self.compare()._ipython_display_()

    def _repr_html_(self) -> str | None:
        return None if self._selection.is_benchmark else self.compare()._repr_html_()

    @cached_property
    def _selection(self) -> "Selection":
        from workbench.exporting import Selection

        return Selection(self._db, self.ids)

    @property
    def study(self) -> "Study":
        return self._selection.study

    @cached_property
    def _trials(self) -> "DataFrame":
        import pandas as pd

        from experiments.analysis.primary import primary_metrics

        rows = results.chosen_rows(self._db, self.ids)
        frame = pd.DataFrame(list(rows), columns=results.columns(self._db, self.ids))
        leading = ["config", "prompt", "text", *primary_metrics(self.study)[0]]
        if "correct" in leading:
            leading += ["extracted", "expected", "cut_off"]
        leading = [name for name in (*leading, "seed", "status") if name in frame]
        return frame[list(dict.fromkeys([*leading, *frame.columns]))]

    @property
    def trials(self) -> "DataFrame":
        """A row for each trial that has ended, with the columns of the JSONL export.

        The configuration, prompt, output and primary metrics come first.
        """
        return self._trials.copy()

    def tokens(self, trial: int | str | None = None) -> "DataFrame":
        """A row for each token of every trial, or of one: its text, log-probability, entropy and rank."""
        import pandas as pd

        with closing(Host()) as host:
            rows = token_table.token_rows(
                self._db,
                self.ids,
                trial,
                lambda own: StoredTrial(self._db, own).token_details(host, Control()),
            )
            return pd.DataFrame(rows, columns=token_table.COLUMNS)

    @cached_property
    def verification(self) -> replay.ReplayReport:
        """For a replay: whether each trial gave the same tokens, and what changed around it."""
        if len(self.ids) > 1:
            raise InputError("a verification is that of one replay: load it alone")
        return replay.report(self._db, self.id)

    @property
    def shared(self) -> dict[str, int] | None:
        """In throughput mode: the prompt tokens and steps that the trials have, and those evaluated."""
        total: Counter[str] = Counter()
        for number in self.ids:
            total.update(trial_queries.shared_work(self._db, number))
        return dict(total) or None

    @cached_property
    def search(self) -> "Result | None":
        """With `tune`: the search that chose this result's settings. Its trials are the candidates'."""
        found = searches.search_of(self._db, self.record)
        return Result(self._db, found.id) if found else None

    @overload
    def compare(
        self,
        metrics: "Names" = ...,
        *,
        baseline: str | None = ...,
        margin: float | None = ...,
        by: None = ...,
    ) -> "Comparison": ...

    @overload
    def compare(
        self, metrics: "Names" = ..., *, baseline: str | None = ..., margin: float | None = ..., by: str
    ) -> "Slices": ...

    def compare(
        self,
        metrics: "Names" = None,
        *,
        baseline: str | None = None,
        margin: float | None = None,
        by: str | None = None,
    ) -> "Comparison | Slices":
        """Estimates, intervals and verdicts. Print it for the scoreboard, or take `.frame()` for every row.

        `metrics` is a list, or names with commas. `by` names a prompt's column, and gives a mapping from each
        of its values to a comparison, which prints and has a `.frame()` too.
        """
        from workbench.notebook import Comparison

        chosen = self._selection.but(baseline=baseline, margin=margin)
        if by is not None:
            return chosen.slices(by, metrics)
        found = chosen.comparison(metrics)
        return Comparison(**vars(found), asked=found.primary if metrics else ())

    def differences(
        self, config: str, metric: str | None = None, *, baseline: str | None = None, most: int = 10
    ) -> "DataFrame":
        """The prompts on which a configuration and its baseline differ most, with an output of each."""
        import pandas as pd

        from workbench.charts.outputs import difference_records

        chosen = self._selection.but(baseline=baseline)
        return pd.DataFrame(difference_records(chosen.study, chosen.differences(config, metric, most)))

    def chart(self, name: str | None = None, **options: Any) -> "Figure":
        """A Plotly figure; by default, the one that suits the study's design."""
        return self._chosen(options).figure(name, **options)

    def export(self, path: str | os.PathLike[str], format: str | None = None, **options: Any) -> Path:
        """Write a table, report, chart or bundle. The format follows the suffix unless it is given."""
        from workbench.exporting import export_file

        return export_file(self._chosen(options), Path(path), format, **options)

    def _chosen(self, options: dict[str, Any]) -> "Selection":
        return self._selection.but(baseline=options.pop("baseline", None), margin=options.pop("margin", None))
