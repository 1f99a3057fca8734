"""Queued and running jobs, of this server and of any other process, each with its progress and a cancel."""

from collections.abc import Iterator
from contextlib import closing

from experiments.history import store
from experiments.jobs.queue import Live
from storage import experiments
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord
from workbench.ui.kit.panel import Actions, Call, Fields, Replies, Reply, macros
from workbench.ui.shell import Shell

_ENDED = ("finished", "failed", "cancelled", "interrupted")


def awaiting(job_list: str, experiment_id: int) -> Call:
    """Has a list look again, and report this job's end even if that comes before its first look."""
    return Call(job_list, "open", {"awaited": str(experiment_id)})


def follow(shell: Shell, fields: Fields) -> Replies:
    """`awaited` is the job that was last followed. The next follower reports its end, if this does not."""
    db, awaited, recent = shell.db, fields.whole("awaited"), fields.whole("recent") or 0
    for lives in _news(shell):
        records = _active(db) + store.search(
            db, statuses=_ENDED, kinds=("experiment", "replay"), limit=recent
        )
        ended = None
        if awaited and not ((record := experiments.find(db, awaited)) and record.status in ACTIVE):
            ended = Call(fields["owner"], "ended", {"job": str(awaited)}) if record else None
            awaited = None
        awaited = next(iter(lives), awaited)
        html = macros("kit/jobs").listing(records, lives, idle=recent > 0).strip()
        yield Reply({"all": html}, {"awaited": str(awaited or "")}, then=ended)


def stop(shell: Shell, fields: Fields) -> Reply:
    """An action that cancels the job `id`. Whoever follows that job tells of it."""
    store.cancel(shell.db, fields.whole("id") or 0)
    return Reply()


def _cancel(shell: Shell, fields: Fields) -> Replies:
    stop(shell, fields)
    return follow(shell, fields)


def _news(shell: Shell) -> Iterator[dict[int, Live]]:
    yield {}
    while active := _active(shell.db):
        number = active[0].id
        with closing(shell.queue.watch(number)) as news:  # type: ignore[type-var]
            for live in news:
                # A job of another process may get the machine first.
                if [record.id for record in _active(shell.db)[:1]] != [number]:
                    break
                yield {number: live}
    # Also when none was active: the awaited job may have ended since the first look.
    yield {}


def _active(db: Database) -> list[ExperimentRecord]:
    records = store.search(db, statuses=ACTIVE)
    return sorted(records, key=lambda record: (record.status != "running", record.id))


ACTIONS: Actions = {"open": follow, "cancel": _cancel}
