"""The four endpoints that gradio_client may call."""

import functools
from collections.abc import Callable
from dataclasses import asdict
from itertools import islice
from typing import Any

import gradio as gr

from experiments.errors import EXPECTED, InputError, one_line
from experiments.history import store, users
from experiments.jobs.job import Job
from experiments.presets import catalog
from experiments.spec import documents, files
from experiments.spec.overruled import refuse_overruled
from storage.database import Database
from workbench.exporting import Selection
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.ui.kit import downloads

NAMES = ("run", "status", "results", "export")

MOST_ROWS = 10_000
"""One answer is held in memory whole. An export is not."""


class Endpoints:
    """Gradio shows the type hints and docstrings to clients, and checks none of the arguments."""

    def __init__(self, queue: AdmittingQueue) -> None:
        self._queue = queue

    def add_to(self, page: gr.Blocks) -> None:
        with page:
            for name in NAMES:
                gr.api(_reporting(getattr(self, name)), api_name=name, concurrency_limit=None)

    def run(self, request: gr.Request, experiment: dict | str, wait: bool = False) -> dict:
        """Queue an experiment: a mapping, YAML or JSON text, or a preset's name. Returns its status."""
        if isinstance(experiment, str) and experiment in catalog.presets():
            described = files.load(catalog.preset_file(experiment))
        else:
            data = documents.parse(experiment) if isinstance(experiment, str) else experiment
            described = files.from_data(data, None)
        self._queue.admit_call(described)
        refuse_overruled(described)
        # Gradio calls this from its own queue, outside the request that the login saw.
        with users.acting_as(request.request.scope.get("user", "") if request.request else ""):
            number = self._queue.add_admitted(Job.submit(self._queue.db, described, "api"))
        return self.status(number, wait)

    def status(self, experiment: int | str, wait: bool = False) -> dict:
        """An experiment's status and its counts of trials; with wait, once it has ended."""
        db = self._queue.db
        number = store.find(db, experiment).id
        if wait:
            for _ in self._queue.watch(number, draws=False):
                pass
        return {"experiment": number, "message": self._queue.live(number).message} | asdict(
            store.find(db, number)
        )

    def results(self, experiment: int | str, offset: int = 0, limit: int | None = None) -> list[dict]:
        """The trials that have ended, each as a line of the jsonl export."""
        offset, limit = _whole("offset", offset) or 0, _whole("limit", limit)
        most = MOST_ROWS + 1 if limit is None else min(limit, MOST_ROWS + 1)
        rows = list(islice(_selection(self._queue.db, experiment).table()[0], offset, offset + most))
        if len(rows) > MOST_ROWS:
            raise InputError(f"there are over {MOST_ROWS:,} rows: give offset and limit, or export them")
        return rows

    def export(
        self,
        experiment: int | str | list[int],
        format: str = "jsonl",
        chart: str | None = None,
        width: int | None = None,
        height: int | None = None,
    ) -> gr.FileData:
        """One experiment or several as a file, in any format of `workbench export`."""
        size = {"width": _whole("width", width), "height": _whole("height", height)}
        named = None if chart is None else str(chart)
        path = downloads.write(_selection(self._queue.db, experiment), str(format), chart=named, **size)
        return gr.FileData(path=str(path), orig_name=path.name, size=path.stat().st_size).model_dump()


def _selection(db: Database, experiments: int | str | list[int]) -> Selection:
    chosen = experiments if isinstance(experiments, list) else [experiments]
    if not chosen:
        raise InputError("choose at least one experiment")
    return Selection(db, list(dict.fromkeys(store.find(db, str(each)).id for each in chosen)))


def _whole(name: str, value: object) -> int | None:
    if value is None or (type(value) is int and 0 <= value < 2**31):
        return value
    raise InputError(f"{name} must be a whole number, got {value!r:.40}")


def _reporting(endpoint: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(endpoint)
    def call(*arguments: Any) -> Any:
        try:
            return endpoint(*arguments)
        except EXPECTED as error:
            raise gr.Error(one_line(error), print_exception=False) from None

    return call
