"""What the buttons on an experiment's page do."""

from dataclasses import replace
from typing import Any

from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.running import rescoring, store
from experiments.running.host import Executor
from experiments.running.job import Job
from experiments.running.listener import Control, Listener
from experiments.running.replay import submit_replay
from experiments.running.server_queue import Queue
from experiments.spec import documents
from workbench.ui.history.detail import open_history
from workbench.ui.widgets import downloads
from workbench.ui.widgets.panel import Fields, Reply


class _Warnings(Listener):
    def __init__(self) -> None:
        self.lines: dict[str, None] = {}

    def warning(self, message: str) -> None:
        self.lines[message] = None


def save(fields: Fields) -> Reply:
    store.annotate(store.database(), _id(fields), fields["name"], fields["notes"], fields.many("tags"))
    return replace(open_history(fields), notice="Saved.")


def cancel(fields: Fields) -> Reply:
    stopping = store.cancel(store.database(), _id(fields))
    return replace(open_history(fields), notice="" if stopping else "The job had ended already.")


def delete(fields: Fields) -> Reply:
    number = _id(fields)
    store.delete(store.database(), number)
    picked = ",".join(each for each in fields.many("picked") if each != str(number))
    return replace(open_history(fields.but(id="", picked=picked)), notice=f"Experiment {number} is deleted.")


def export(fields: Fields) -> Reply:
    return downloads.export(Fields(ids=fields["id"], format=fields["format"]))


def replay(queue: Queue, fields: Fields) -> Reply:
    job = submit_replay(store.database(), _id(fields), fields.whole("trial"), _overrides(fields["overrides"]))
    return open_history(fields.but(id=queue.add(job)))


def resume(queue: Queue, fields: Fields) -> Reply:
    queue.add(Job.resume(store.database(), _id(fields), fields.whole("sample") or 0))
    return open_history(fields)


def score(queue: Queue, fields: Fields) -> Reply:
    """It waits its turn even without a judge, since scoring beside a running job would disturb its clock."""
    db, warnings = store.database(), _Warnings()
    record, name = store.find(db, fields["id"]), fields["judge"].strip()
    judge = ModelSettings.parse({"model": name}, "judge") if name else None

    def task(executor: Executor) -> None:
        control = Control(warnings)
        with store.owned(db, record), executor.reserved(control):
            rescoring.rescore(db, record, control)
            if judge is not None:
                rescoring.judge(db, record, judge, executor, control)

    queue.call(task).result()
    told = f"Scored {record.ok:,} outputs again" + (f", and with the judge {name}." if name else ".")
    return Reply(notice=told, error="\n".join(warnings.lines))


def _id(fields: Fields) -> int:
    return store.find(store.database(), fields["id"]).id


def _overrides(text: str) -> dict[str, Any]:
    found = documents.parse(text) or {}
    if not isinstance(found, dict):
        raise InputError("write each override as NAME: VALUE on a line of its own, as in rope: numpy")
    return {str(name): value for name, value in found.items()}
