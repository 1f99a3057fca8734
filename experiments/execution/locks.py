"""The machine's lock. It is the operating system's, so a killed process does not leave it behind."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from time import sleep

from filelock import lock_descriptor

from experiments.children.control import Control
from experiments.errors import Cancelled, InputError

RETRY_S = 0.1


def machine_lock_path() -> Path:
    # Not the user's temporary folder: it differs between users and batch jobs who share the same cores.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    return Path(os.environ.get("WORKBENCH_MACHINE_LOCK") or shared / "decoding-workbench.lock")


@contextmanager
def machine(control: Control) -> Iterator[None]:
    """Wait until no other job is generating on this machine, and keep it so."""
    descriptor = _open_shared(machine_lock_path())
    try:
        waited = False
        while not lock_descriptor(descriptor, blocking=False):
            if control.cancelled():
                raise Cancelled
            if not waited:
                control.listener.progress("Waiting for another job on this machine")
            waited = True
            sleep(RETRY_S)
        yield
    finally:
        os.close(descriptor)


def _open_shared(path: Path) -> int:
    """FileLock refuses another user's file in /tmp, and so may O_CREAT. Reading is enough for a lock."""
    flags = os.O_RDONLY | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
    try:
        with suppress(FileExistsError):
            created = os.open(path, os.O_CREAT | os.O_EXCL)
            os.chmod(created if os.chmod in os.supports_fd else path, 0o644)
            os.close(created)
        return os.open(path, flags)
    except OSError as error:
        raise InputError(
            f"cannot open the lock {path} ({error.strerror}): set WORKBENCH_MACHINE_LOCK to another file"
        ) from None
