"""The lock of the process that runs an experiment. It ends with the process: if it is free, nobody does."""

import functools
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from filelock import FileLock, Timeout

from experiments.errors import InputError, one_line
from storage import jobs
from storage.database import Database
from storage.errors import StorageError
from storage.records import ExperimentRecord

INTERRUPTED = "the program that ran it was closed or crashed: resume it to run the missing trials"


@contextmanager
def owned(db: Database, record: ExperimentRecord, wait_s: float = 1) -> Iterator[None]:
    """It waits a moment, since someone may only be testing the lock."""
    lock = FileLock(db.path.parent / "locks" / f"{record.uuid}.lock", thread_local=False)
    try:
        lock.acquire(timeout=wait_s)
    except Timeout:
        raise InputError(f"experiment {record.id} is queued or running: wait for it, or cancel it") from None
    try:
        if record.id:
            jobs.change(db, record.id, status="interrupted", error=INTERRUPTED, seconds_left=None)
        yield
    finally:
        # Whoever locks the unlinked file notices that, and tries again.
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()


@contextmanager
def taking(db: Database, record: ExperimentRecord) -> Iterator[ExitStack]:
    """The lock, for a job to close when it ends. It is let go of here only if the block fails."""
    lock = ExitStack()
    with ExitStack() as on_failure:
        on_failure.enter_context(lock).enter_context(owned(db, record))
        yield lock
        on_failure.pop_all()


def mark_if_interrupted(db: Database, record: ExperimentRecord) -> None:
    try:
        with suppress(InputError), owned(db, record, 0):
            pass
    except (StorageError, OSError) as error:
        # A full or read-only disk must not keep anyone from exporting what is there.
        _warn_once(f"Experiment {record.id} may have ended, but cannot be marked so: {one_line(error)}")


@functools.lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    logging.getLogger(__name__).warning(message)
