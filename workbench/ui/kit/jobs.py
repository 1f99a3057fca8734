"""Queued and running jobs, of this server and of any other process, each with its progress and a cancel."""

from collections.abc import Iterator
from contextlib import closing

from experiments.history import store
from storage import experiments
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord
from workbench.ui.kit.panel import Actions, Call, Fields, Replies, Reply, macros
from workbench.ui.shell import Shell

_ENDED = ("finished", "failed", "cancelled", "interrupted")
_LISTED = ("experiment", "replay", "search")


def awaiting(job_list: str, experiment_id: int) -> Call:
    """Has a list look again, and report this job's end even if that comes before its first look."""
    return Call(job_list, "open", {"awaited": str(experiment_id)})


def follow(shell: Shell, fields: Fields) -> Replies:
    """`awaited` are the jobs that were last active. The next follower reports their end, if this does not."""
    db, recent = shell.db, fields.whole("recent") or 0
    awaited = [int(each) for each in fields.many("awaited") if each.isdecimal()]
    for _ in _news(shell):
        active = _active(db)
        lives = {record.id: shell.queue.live(record.id) for record in active}
        records = active + store.search(db, statuses=_ENDED, kinds=_LISTED, limit=recent)
        html = macros("kit/jobs").listing(records, lives, idle=recent > 0).strip()
        ended = [number for number in awaited if number not in lives and experiments.find(db, number)]
        awaited = list(lives)
        for call in [Call(fields["owner"], "ended", {"job": str(number)}) for number in ended] or (None,):
            yield Reply({"all": html}, {"awaited": ",".join(map(str, awaited))}, then=call)


def stop(shell: Shell, fields: Fields) -> Reply:
    """An action that cancels the job `id`. Whoever follows that job tells of it."""
    store.cancel(shell.db, fields.whole("id") or 0)
    return Reply()


def _cancel(shell: Shell, fields: Fields) -> Replies:
    stop(shell, fields)
    return follow(shell, fields)


def _news(shell: Shell) -> Iterator[None]:
    """It watches one job, which also tells of it when it gives way to another."""
    yield
    while active := _active(shell.db):
        number = active[0].id
        with closing(shell.queue.watch(number)) as news:  # type: ignore[type-var]
            for _ in news:
                # A job of another process may get the machine first.
                if [record.id for record in _active(shell.db)[:1]] != [number]:
                    break
                yield
    # Also when none was active: an awaited job may have ended since the first look.
    yield


def _active(db: Database) -> list[ExperimentRecord]:
    records = store.search(db, statuses=ACTIVE)
    return sorted(records, key=lambda record: (record.status != "running", record.id))


ACTIONS: Actions = {"open": follow, "cancel": _cancel}
