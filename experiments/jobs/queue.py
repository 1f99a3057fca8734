"""The queue of a server. Its jobs belong to the process, so they outlive the page that started them."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from time import monotonic, sleep
from typing import Any, TypeVar

from experiments.children.control import Listener
from experiments.errors import EXPECTED
from experiments.execution.host import Executor
from experiments.history import ownership, store
from experiments.jobs.job import Job
from storage import experiments
from storage.database import Database
from storage.errors import StorageError
from storage.records import ACTIVE, JobStatus, TrialKey

T = TypeVar("T")

IDLE_S = 900
"""After this long without work, the workers end and give their memory back."""

DRAW_S = 0.15
"""How long a job rests after an update to a watching page, which may be drawn by the very same cores."""

UPDATE_EVERY_S = 1.0

PAGE_READY_S = 1.0
"""The longest that a streaming job waits for its watcher, whose page is clearing the last results."""

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Live:
    """What the database does not know of a running job."""

    message: str = ""
    fraction: float | None = None
    warnings: tuple[str, ...] = ()
    texts: dict[int, tuple[TrialKey, str]] = field(default_factory=dict)
    """For each configuration's position, its newest trial and that trial's text so far."""


class _Feed(Listener):
    def __init__(self, streams: bool) -> None:
        self.streams = streams
        self.live, self.ended = Live(), False
        self.pages = 0
        self.watched = threading.Event()
        self.changed = threading.Condition()
        self._told_at = 0.0
        self._first_trials: dict[int, TrialKey] = {}

    def _tell(self, urgent: bool, **changes: Any) -> None:
        with self.changed:
            self.live = replace(self.live, **changes)
            if not urgent and monotonic() - self._told_at < UPDATE_EVERY_S:
                return
            self.changed.notify_all()
        if self.pages:
            sleep(DRAW_S)
        self._told_at = monotonic()

    def progress(self, message: str, fraction: float | None = None) -> None:
        self._tell(False, message=message, fraction=fraction)

    def warning(self, message: str) -> None:
        self._tell(False, warnings=tuple(dict.fromkeys((*self.live.warnings, message))))

    def text(self, key: TrialKey, text: str) -> None:
        # Once a configuration has shown one text, its further seeds and repeats are not worth many rests.
        is_first = self._first_trials.setdefault(key.config, key) == key
        self._tell(is_first, message="", texts=self.live.texts | {key.config: (key, text)})

    def stored(self, done: int, total: int, seconds_left: int | None) -> None:
        self._tell(self.streams, message="", fraction=None)

    def end(self) -> None:
        with self.changed:
            self.ended = True
            self.changed.notify_all()


class Queue:
    """Jobs and other uses of the workers take turns, in the order in which they came."""

    def __init__(self, db: Database, executor: Executor) -> None:
        self.db, self._executor = db, executor
        self._waiting: deque[Job | tuple[Callable[[Executor], Any], Future[Any]]] = deque()
        self._feeds: dict[int, _Feed] = {}
        self._changed = threading.Condition()
        self._closed = threading.Event()
        self._running: Job | None = None
        self._thread = threading.Thread(target=self._serve, name="queue", daemon=True)
        self._thread.start()
        threading.Thread(target=self._drop_cancelled, name="queue-cancel", daemon=True).start()

    def add(self, job: Job, stream: bool = False) -> int:
        """Returns the experiment's id. With `stream`, `watch` also sees the text as it grows."""
        with self._changed:
            self._feeds[job.id] = _Feed(stream)
            self._waiting.append(job)
            self._changed.notify()
        if self._closed.is_set():
            self._withdraw(job, "interrupted")
        return job.id

    def call(self, task: Callable[[Executor], T]) -> "Future[T]":
        future: Future[T] = Future()
        with self._changed:
            if self._closed.is_set():
                future.cancel()
            else:
                self._waiting.append((task, future))
                self._changed.notify()
        return future

    def watch(self, experiment_id: int, draws: bool = True) -> Iterator[Live]:
        """Yields when there is news, and a last time when the job has ended. Its record is in the database.

        A watcher that `draws` is given time to do so while no clock runs. A job of another process is polled.
        """
        feed = self._feeds.get(experiment_id)
        if feed is None:
            while store.find(self.db, experiment_id).status in ACTIVE:
                yield Live()
                sleep(2 * UPDATE_EVERY_S)
            yield Live()
            return
        with feed.changed:
            feed.pages += draws
        feed.watched.set()
        try:
            while not feed.ended:
                yield (seen := feed.live)
                with feed.changed:
                    if feed.live is seen and not feed.ended:
                        feed.changed.wait(10)
            yield feed.live
        finally:
            with feed.changed:
                feed.pages -= draws

    def _serve(self) -> None:
        while not self._closed.is_set():
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed.is_set(), IDLE_S)
                item = self._waiting.popleft() if self._waiting else None
                self._running = item if isinstance(item, Job) else None
            if item is None:
                self._executor.close()
            elif isinstance(item, Job):
                self._run(item)
            elif item[1].set_running_or_notify_cancel():
                try:
                    item[1].set_result(item[0](self._executor))
                except Exception as error:
                    item[1].set_exception(error)
        self._executor.close()

    def _run(self, job: Job) -> None:
        feed = self._feeds[job.id]
        if feed.streams:
            feed.watched.wait(PAGE_READY_S)
        try:
            job.run(self._executor, feed)
        except StorageError as error:
            # The one cause that the job may have been unable to store.
            _log.error("Experiment %d stopped: %s", job.id, error)
            feed.warning(str(error))
        except EXPECTED:
            pass  # The job has stored the cause.
        except Exception:
            _log.exception("Experiment %d failed", job.id)
        self._end(job.id, feed)

    def _end(self, experiment_id: int, feed: _Feed) -> None:
        with self._changed:
            # A resume may have put a new feed in its place already.
            if self._feeds.get(experiment_id) is feed:
                del self._feeds[experiment_id]
        feed.end()

    def _drop_cancelled(self) -> None:
        """A job that is cancelled while it waits ends at once, not when its turn comes."""
        while not self._closed.wait(0.5):
            jobs = [item for item in list(self._waiting) if isinstance(item, Job)]
            with suppress(*EXPECTED):
                queued = experiments.search(self.db, statuses=["queued"]) if jobs else []
                cancelled = {record.id for record in queued if record.cancel_requested}
                for job in jobs:
                    if job.id in cancelled:
                        self._withdraw(job, "cancelled")

    def _withdraw(self, job: Job, status: JobStatus) -> None:
        with self._changed:
            if job not in self._waiting:
                return
            self._waiting.remove(job)
            feed = self._feeds[job.id]
        try:
            job.abandon(status, ownership.INTERRUPTED if status == "interrupted" else None)
        finally:
            self._end(job.id, feed)

    def close(self) -> None:
        """Stop. Unfinished jobs are marked as interrupted, and can be resumed."""
        with self._changed:
            self._closed.set()
        for item in list(self._waiting):
            if isinstance(item, Job):
                # If the disk is full, the free lock marks the job later.
                with suppress(StorageError):
                    self._withdraw(item, "interrupted")
            else:
                item[1].cancel()
        with self._changed:
            if self._running is not None:
                self._running.interrupt()
            self._changed.notify()
        self._thread.join(5)
