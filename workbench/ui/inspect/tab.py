"""The Inspector's actions."""

from functools import partial

from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.job import Job
from storage import trials
from workbench.ui.inspect import chooser, views
from workbench.ui.kit import jobs
from workbench.ui.kit.panel import Actions, Fields, Replies, Reply, controls, macros
from workbench.ui.kit.worker_call import worker_call
from workbench.ui.shell import Shell, link

_NO_TOKEN = (
    "Click a token to see its alternatives and what each stage did. The arrow keys move on from there."
)


def _open(shell: Shell, fields: Fields) -> Replies:
    yield Reply({"all": macros("inspect/tab").whole(fields)})
    if not fields["trial"]:
        return
    trial = StoredTrial(shell.db, fields["trial"])
    yield Reply({"text": views.trial_html(shell.db, trial, None)} | views.search_regions(shell.db, trial))
    pieces = yield from worker_call(shell.queue, trial.pieces, "Reading the tokens.")
    coloured = views.trial_html(shell.db, trial, pieces)
    yield Reply({"text": coloured, "status": "", "detail": controls.empty(_NO_TOKEN)})


def _token(shell: Shell, fields: Fields) -> Replies:
    trial = StoredTrial(shell.db, fields["trial"])
    task = partial(trial.detail, fields.whole("chosen") or 0)
    detail = yield from worker_call(shell.queue, task, "Replaying up to this token.")
    yield Reply({"status": "", "detail": views.detail_html(trial, detail)})


def _branch(shell: Shell, fields: Fields) -> Replies:
    db, position, token = shell.db, fields.whole("position") or 0, fields.whole("token") or 0
    job = Job.submit(db, StoredTrial(db, fields["trial"]).branch(position, token), "playground")
    for live in shell.queue.watch(shell.queue.add(job, stream=True)):
        record, text = store.find(db, job.id), "".join(text for _, text in live.texts.values())
        status = macros("kit/jobs").status(record, live)
        yield Reply({"status": status, "detail": macros("inspect/tab").branching(record, text)})
    for trial in trials.stream(db, job.id, trials.BULKY, status="ok"):
        yield Reply(go=link("inspect", trial=trial.id))


PANELS: dict[str, Actions] = {
    "inspect": {"open": _open, "token": _token, "branch": _branch, "stop": jobs.stop},
    "trial-chooser": chooser.ACTIONS,
}
