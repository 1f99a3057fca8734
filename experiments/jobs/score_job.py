"""Scoring stored trials again as a job, so that it queues, shows its progress and can be cancelled."""

from experiments.engine.settings import ModelSettings
from experiments.execution import locks
from experiments.execution.host import Executor
from experiments.execution.listener import Control, Listener
from experiments.history import store
from experiments.jobs import rescoring
from experiments.jobs.job import Job
from storage import experiments
from storage.database import Database
from storage.records import JobStatus

_STOPPED = "Scoring did not finish, so some outputs may keep their earlier scores: "


class ScoreJob(Job):
    """However it ends, the experiment gets back the status that its generation left."""

    def __init__(self, db: Database, experiment: int | str, judge: ModelSettings | None) -> None:
        record = store.find(db, experiment)
        self._stall_timeout_s = store.experiment_of(db, record).stall_timeout_s
        self.judge, self._done = judge, False
        super().__init__(db, record.id, store.take_ownership(db, record))
        try:
            # Its last job may have ended while we waited for the lock.
            self._before = store.find(db, record.id)
            experiments.change(db, record.id, status="queued", error=None, cancel_requested=False)
        except BaseException:
            locks.disown(self._lock)
            raise

    def _run(self, executor: Executor, listener: Listener) -> None:
        control = Control(listener, self.cancelled, self._stall_timeout_s)
        # Even without a judge, since scoring beside a running job would disturb its clock.
        with executor.reserved(control):
            experiments.change(self.db, self.id, status="running")
            rescoring.rescore(self.db, self._before, control)
            if self.judge is not None:
                rescoring.judge(self.db, self._before, self.judge, executor, control)
        self._done = True

    def abandon(self, status: JobStatus, error: str | None = None) -> None:
        lines = [(self._before.error or "").partition(_STOPPED)[0].strip()]
        if not self._done:
            lines.append(_STOPPED + (error if status == "failed" and error else f"it was {status}"))
        super().abandon(self._before.status, "\n".join(filter(None, lines)) or None)
