"""What the buttons on an experiment's page do."""

from dataclasses import replace
from typing import Any

from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.jobs.queue import Queue
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob
from experiments.spec import documents
from workbench.ui.history.detail import open_history
from workbench.ui.widgets import downloads
from workbench.ui.widgets.panel import Fields, Reply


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
    name = fields["judge"].strip()
    judge = ModelSettings.parse({"model": name}, "judge") if name else None
    queue.add(ScoreJob(store.database(), _id(fields), judge))
    told = "Scoring was added to the queue. Compare has the new scores when no job is shown here."
    return replace(open_history(fields), notice=told)


def _id(fields: Fields) -> int:
    return store.find(store.database(), fields["id"]).id


def _overrides(text: str) -> dict[str, Any]:
    found = documents.parse(text) or {}
    if not isinstance(found, dict):
        raise InputError("write each override as NAME: VALUE on a line of its own, as in rope: numpy")
    return {str(name): value for name, value in found.items()}
