"""The queue of a server. Its jobs belong to the process, so they outlive the page that started them."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from time import monotonic, sleep
from typing import Any, TypeVar

from experiments.children.control import Listener
from experiments.errors import EXPECTED
from experiments.execution.host import Executor
from experiments.execution.scheduling.claims import Claim, claiming
from experiments.history import ownership, store, users
from experiments.jobs.job import Job
from storage import trials
from storage.database import Database
from storage.errors import StorageError
from storage.records import ACTIVE, TrialKey

T = TypeVar("T")

IDLE_S = 900
"""After this long without work, the workers end and give their memory back."""

DRAW_S = 0.15
"""How long a job rests after an update to a watching page, which may be drawn by the very same cores."""

UPDATE_EVERY_S = 1.0

PAGE_READY_S = 1.0
"""The longest that a streaming job waits for its watcher, whose page is clearing the last results."""

HEAD_START_S = 0.25
"""The longest that a job waits for the one before it to join the machine's line."""

STOP_S = 5.0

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
        self.watched, self.under_way = threading.Event(), threading.Event()
        self.changed = threading.Condition()
        self._told_at, self._awaited = 0.0, False
        self._first_trials: dict[int, TrialKey] = {}

    def _tell(self, urgent: bool, **changes: Any) -> None:
        self.under_way.set()
        with self.changed:
            self.live = replace(self.live, **changes)
            if not urgent and monotonic() - self._told_at < UPDATE_EVERY_S:
                return
            self.changed.notify_all()
        if self.pages:
            sleep(DRAW_S)
        self._told_at = monotonic()

    def progress(self, message: str, fraction: float | None = None) -> None:
        self._tell(fraction is None and message != self.live.message, message=message, fraction=fraction)

    def warning(self, message: str) -> None:
        self._tell(False, warnings=tuple(dict.fromkeys((*self.live.warnings, message))))

    def text(self, key: TrialKey, text: str) -> None:
        # Once a configuration has shown one text, its further seeds and repeats are not worth many rests.
        is_first = self._first_trials.setdefault(key.config, key) == key
        self._tell(is_first, message="", texts=self.live.texts | {key.config: (key, text)})

    def stored(self, done: int, total: int, seconds_left: int | None) -> None:
        if self.streams and not self._awaited:
            self._awaited = True
            self.watched.wait(PAGE_READY_S)
        self._tell(self.streams, message="", fraction=None)

    def end(self) -> None:
        self.under_way.set()
        with self.changed:
            self.ended = True
            self.changed.notify_all()


class Queue:
    """Each job, and each other use of the workers, has a thread. They share the machine in time slices."""

    def __init__(self, db: Database, executor: Executor) -> None:
        self.db, self._executor = db, executor
        self._threads: dict[threading.Thread, Job | None] = {}
        self._feeds: dict[int, _Feed] = {}
        self._newest: _Feed | None = None
        self._changed = threading.Condition()
        self._closed = threading.Event()
        threading.Thread(target=self._close_idle_workers, name="queue", daemon=True).start()

    def add(self, job: Job, stream: bool = False) -> int:
        """Returns the experiment's id. With `stream`, `watch` also sees the text as it grows."""
        with self._changed:
            if not self._closed.is_set():
                before, feed = self._newest, _Feed(stream)
                self._feeds[job.id] = self._newest = feed
                self._start(lambda: self._run(job, feed, before), job)
                return job.id
        job.abandon("interrupted", ownership.INTERRUPTED)
        return job.id

    def call(self, task: Callable[[Executor], T]) -> "Future[T]":
        """`task` reserves the executor as a short job does."""
        future: Future[T] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    with claiming(Claim("a page's request", withdrawn=self._closed.is_set)):
                        future.set_result(task(self._executor))
                except Exception as error:
                    future.set_exception(error)

        with self._changed:
            if self._closed.is_set():
                future.cancel()
            else:
                self._start(run, None)
        return future

    def live(self, experiment_id: int) -> Live:
        """Empty for a job that has ended, or is another process's."""
        feed = self._feeds.get(experiment_id)
        return feed.live if feed else Live()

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

    def _start(self, work: Callable[[], None], job: Job | None) -> None:
        user = users.logged_in()

        def run() -> None:
            try:
                with users.acting_as(user):
                    work()
            finally:
                with self._changed:
                    del self._threads[thread]
                    self._changed.notify()

        thread = threading.Thread(target=run, name="job", daemon=True)
        self._threads[thread] = job
        thread.start()

    def _run(self, job: Job, feed: _Feed, before: _Feed | None) -> None:
        if before is not None:
            before.under_way.wait(HEAD_START_S)
        try:
            job.run(self._executor, feed)
            for key, text in feed.live.texts.values():
                trials.keep_stopped_text(self.db, job.id, key, text)
        except StorageError as error:
            # The one cause that the job may have been unable to store.
            _log.error("Experiment %d stopped: %s", job.id, error)
            feed.warning(str(error))
        except EXPECTED:
            pass  # The job has stored the cause.
        except Exception:
            _log.exception("Experiment %d failed", job.id)
        with self._changed:
            # A resume may have put a new feed in its place already.
            if self._feeds.get(job.id) is feed:
                del self._feeds[job.id]
        feed.end()

    def _close_idle_workers(self) -> None:
        with self._changed:
            while not self._closed.is_set():
                if not self._changed.wait(IDLE_S) and not self._threads:
                    self._executor.close()

    def close(self) -> None:
        """Stop. Unfinished jobs are marked as interrupted, and can be resumed."""
        with self._changed:
            self._closed.set()
            self._changed.notify()
            running = dict(self._threads)
        for job in filter(None, running.values()):
            job.interrupt()
        give_up = monotonic() + STOP_S
        for thread in running:
            thread.join(max(0, give_up - monotonic()))
        self._executor.close()
