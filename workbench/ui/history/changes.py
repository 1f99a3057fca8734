"""What the buttons on an experiment's page do."""

from dataclasses import replace
from typing import Any

from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.history import bundle, store
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob
from experiments.spec import documents
from workbench.ui.history.detail import open_history
from workbench.ui.kit import downloads
from workbench.ui.kit.panel import Fields, Reply
from workbench.ui.shell import Shell


def save(shell: Shell, fields: Fields) -> Reply:
    store.annotate(shell.db, _id(shell, fields), fields["name"], fields["notes"], fields.many("tags"))
    return replace(open_history(shell, fields), notice="Saved.")


def cancel(shell: Shell, fields: Fields) -> Reply:
    stopping = store.cancel(shell.db, _id(shell, fields))
    return replace(open_history(shell, fields), notice="" if stopping else "The job had ended already.")


def delete(shell: Shell, fields: Fields) -> Reply:
    number = _id(shell, fields)
    store.delete(shell.db, number)
    picked = ",".join(each for each in fields.many("picked") if each != str(number))
    return replace(
        open_history(shell, fields.but(id="", picked=picked)), notice=f"Experiment {number} is deleted."
    )


def export(shell: Shell, fields: Fields) -> Reply:
    return downloads.export(shell, Fields(ids=fields["id"], format=fields["format"]))


def import_bundle(shell: Shell, fields: Fields) -> Reply:
    imported = bundle.read(shell.db, fields.upload())
    state = "was imported" if imported.new else "was here already"
    told = f"Experiment {imported.experiment} {state}: {imported.trials_added:,} trials added."
    return replace(open_history(shell, Fields(id=str(imported.experiment))), notice=told)


def replay(shell: Shell, fields: Fields) -> Reply:
    job = submit_replay(shell.db, _id(shell, fields), fields.whole("trial"), _overrides(fields["overrides"]))
    return open_history(shell, fields.but(id=shell.queue.add(job)))


def resume(shell: Shell, fields: Fields) -> Reply:
    shell.queue.add(Job.resume(shell.db, _id(shell, fields), fields.whole("sample") or 0))
    return open_history(shell, fields)


def score(shell: Shell, fields: Fields) -> Reply:
    name = fields["judge"].strip()
    judge = ModelSettings.parse({"model": name}, "judge") if name else None
    shell.queue.add(ScoreJob(shell.db, _id(shell, fields), judge))
    told = "Scoring was added to the queue. Compare has the new scores when no job is shown here."
    return replace(open_history(shell, fields), notice=told)


def _id(shell: Shell, fields: Fields) -> int:
    return store.find(shell.db, fields["id"]).id


def _overrides(text: str) -> dict[str, Any]:
    found = documents.parse(text) or {}
    if not isinstance(found, dict):
        raise InputError("write each override as NAME: VALUE on a line of its own, as in rope: numpy")
    return {str(name): value for name, value in found.items()}
