"""The two locks. Both are the operating system's, so a killed process leaves none behind."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from experiments.decoding.records import Cancelled
from experiments.running.listener import Control
from storage.database import Database


def ownership(db: Database, experiment_uuid: str) -> BaseFileLock:
    """Held by the process that runs an experiment. If it is free, nobody does."""
    return FileLock(db.path.parent / "locks" / f"{experiment_uuid}.lock", thread_local=False)


def machine_lock_path() -> Path:
    # Not the user's temporary folder: it differs between users and batch jobs who share the same cores.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    return Path(os.environ.get("WORKBENCH_MACHINE_LOCK") or shared / "decoding-workbench.lock")


@contextmanager
def machine(control: Control) -> Iterator[None]:
    """Wait until no other job is generating on this machine, and keep it so."""
    lock = FileLock(machine_lock_path(), mode=0o666, thread_local=False)
    waited = False
    while True:
        try:
            lock.acquire(timeout=0.25, poll_interval=0.25)
            break
        except Timeout:
            if control.cancelled():
                raise Cancelled from None
            if not waited:
                control.listener.progress("Waiting for another job on this machine")
            waited = True
    try:
        yield
    finally:
        lock.release()
