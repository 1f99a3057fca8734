"""The Inspector's actions. The address holds the trial, the chosen token and a continuation's job."""

from functools import partial

from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.job import Job
from storage import experiments, trials
from storage.records import ACTIVE
from workbench.ui.inspect import chooser, views
from workbench.ui.kit import jobs
from workbench.ui.kit.panel import Actions, Call, Fields, Replies, Reply, controls, macros
from workbench.ui.kit.worker_call import worker_call
from workbench.ui.shell import Shell

_NO_TOKEN = (
    "Click a token, or use the arrow keys in the text, to see its alternatives and what each stage did."
)


def _open(shell: Shell, fields: Fields) -> Replies:
    yield Reply({"all": macros("inspect/tab").whole(fields)})
    if not fields["trial"]:
        return
    trial, chosen = StoredTrial(shell.db, fields["trial"]), fields.whole("chosen")
    yield Reply({"text": views.trial_html(shell.db, trial)} | views.search_regions(shell.db, trial))
    pieces = yield from worker_call(shell.queue, partial(views.pieces, trial), "Reading the tokens.")
    coloured = views.trial_html(shell.db, trial, pieces, chosen)
    then = None if chosen is None else Call("inspect", "token", {})
    yield Reply({"text": coloured, "status": "", "detail": controls.empty(_NO_TOKEN)}, then=then)


def _token(shell: Shell, fields: Fields) -> Replies:
    trial = StoredTrial(shell.db, fields["trial"])
    task = partial(trial.detail, fields.whole("chosen") or 0)
    detail = yield from worker_call(shell.queue, task, "Replaying up to this token.")
    yield Reply(
        {"status": "", "detail": views.detail_html(trial, detail)}, address={"chosen": fields["chosen"]}
    )


def _branch(shell: Shell, fields: Fields) -> Reply:
    db, position, token = shell.db, fields.whole("position") or 0, fields.whole("token") or 0
    job = Job.submit(db, StoredTrial(db, fields["trial"]).branch(position, token), "playground")
    number = str(shell.queue.add(job, stream=True))
    return Reply(
        {"branch": macros("inspect/tab").continuation(number)}, address={"branch": number}, show="branch"
    )


def _follow(shell: Shell, fields: Fields) -> Replies:
    """It ends in a link, since the user may have gone on to something else."""
    if (record := experiments.find(shell.db, fields.whole("job") or 0)) is None:
        return
    for live in shell.queue.watch(record.id):
        record, text = store.find(shell.db, record.id), "".join(text for _, text in live.texts.values())
        trial = next(trials.stream(shell.db, record.id))
        made = trial if record.status not in ACTIVE and trial.outcome.status == "ok" else None
        text = text or trial.outcome.text or ""
        status = macros("kit/jobs").status(record, live)
        yield Reply({"all": macros("inspect/tab").branch(record, status, text, made)})


PANELS: dict[str, Actions] = {
    "inspect": {"open": _open, "token": _token, "branch": _branch},
    "continuation": {"open": _follow, "stop": jobs.stop},
    "trial-chooser": chooser.ACTIONS,
}
