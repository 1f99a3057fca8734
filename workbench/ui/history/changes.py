"""What the buttons on an experiment's page do."""

from dataclasses import replace

from experiments.analysis.wording import count
from experiments.errors import InputError
from experiments.history import bundle, store
from experiments.jobs import deleting
from experiments.jobs.extend import ExtendJob, plan_addition
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob, judge_for
from experiments.spec.embedder import EmbedderSettings
from experiments.tuning import starting
from workbench.ui.history import about, extending
from workbench.ui.history.detail import open_history
from workbench.ui.kit import downloads, uploads
from workbench.ui.kit.panel import Fields, Reply, blame
from workbench.ui.shell import Shell


def save(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["id"])
    changed, conflicts = about.save(shell.db, record.id, fields)
    page = open_history(shell, fields)
    if not conflicts:
        return replace(
            page, notice="Saved." if changed else "Nothing was changed.", discard=f"about-{record.uuid}"
        )
    theirs = "\n".join(f"{name.capitalize()}: {text or '(empty)'}" for name, text in conflicts.items())
    rest = f" The rest is saved: {' and '.join(changed)}." if changed else ""
    return replace(
        page,
        # A second Save is then the user's decision.
        fields={f"was_{name}": text for name, text in conflicts.items()},
        cause="conflict",
        error=f"Not saved: the {' and '.join(conflicts)} changed elsewhere while you were typing, to this."
        f"\n\n{theirs}\n\nSave again to replace it with yours, or Discard to keep it.{rest}",
    )


def cancel(shell: Shell, fields: Fields) -> Reply:
    stopping = store.cancel(shell.db, _id(shell, fields))
    return replace(open_history(shell, fields), notice="" if stopping else "The job had ended already.")


def delete(shell: Shell, fields: Fields) -> Reply:
    number = _id(shell, fields)
    deleting.delete(shell.db, number)
    picked = ",".join(each for each in fields.many("picked") if each != str(number))
    return replace(
        open_history(shell, fields.but(id="", picked=picked)), notice=f"Experiment {number} is deleted."
    )


def export(shell: Shell, fields: Fields) -> Reply:
    return downloads.export(shell, Fields(ids=fields["id"], format=fields["format"]))


def import_bundle(shell: Shell, fields: Fields) -> Reply:
    imported = bundle.read(shell.db, fields.upload())
    state = "was imported" if imported.new else "was here already"
    told = f"Experiment {imported.experiment} {state}: {count(imported.trials_added, 'trials')} added."
    return replace(open_history(shell, Fields(id=str(imported.experiment))), notice=told)


def replay(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["id"])
    with blame("overrides"):
        overrides = extending.overrides(fields["overrides"])
    job = submit_replay(shell.db, record.id, fields.whole("trial"), overrides, bool(fields["run_code"]))
    page = open_history(shell, fields.but(id=shell.queue.add(job)))
    return replace(page, discard=f"replay-{record.uuid}" if fields["overrides"] else "")


def resume(shell: Shell, fields: Fields) -> Reply:
    sample, run_code = fields.whole("sample") or 0, bool(fields["run_code"])
    shell.queue.add(starting.resume(shell.db, _id(shell, fields), sample, run_code))
    return open_history(shell, fields)


def attach(shell: Shell, fields: Fields) -> Reply:
    """A file of prompts, for the form that extends."""
    return open_history(shell, fields.but(file=uploads.keep(fields.upload())))


def extend(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["id"])
    asked = extending.described(shell.db, record, store.experiment_of(shell.db, record), fields)
    asked = asked.model_copy(update={"run_code": asked.run_code or bool(fields["run_code"])})
    if not (added := len(plan_addition(shell.db, record, asked).trials)):
        raise InputError("Nothing is new: add prompts, seeds, values or a configuration.")
    shell.queue.add(ExtendJob(shell.db, record.id, asked))
    told = f"Added to the queue: {count(added, 'new trials')}."
    return replace(open_history(shell, fields.but(grow="", to="")), notice=told)


def score(shell: Shell, fields: Fields) -> Reply:
    name, criteria, prefer = (fields[key].strip() or None for key in ("judge", "criteria", "prefer"))
    with blame("criteria" if criteria else "judge"):
        judge = judge_for(shell.db, _id(shell, fields), name, criteria, prefer)
    with blame("embedder"):
        embedder = EmbedderSettings.given(fields["embedder"].strip() or None)
    shell.queue.add(ScoreJob(shell.db, _id(shell, fields), judge, bool(fields["run_code"]), embedder))
    told = "Scoring was added to the queue."
    return replace(open_history(shell, fields), notice=told)


def ended(shell: Shell, fields: Fields) -> Reply:
    """The notice takes the place of the one that said that the job was queued."""
    page = open_history(shell, fields)
    if page.error or fields["job"] != fields["id"]:
        return page
    return replace(page, notice=f"The job has ended: {store.find(shell.db, fields['id']).status}.")


def _id(shell: Shell, fields: Fields) -> int:
    return store.find(shell.db, fields["id"]).id
