"""The machine's lock. It is the operating system's, so it ends with its process.

A suspended process (Ctrl-Z) keeps its lock. Other jobs then go on under a spare one: lock 0 is the machine's
own, and locks 1, 2 and so on are files beside the waiting line's tickets.
"""

import os
import tempfile
from collections.abc import Collection
from contextlib import suppress
from itertools import count, takewhile
from pathlib import Path

from filelock import lock_descriptor, unlock_descriptor

from experiments.errors import InputError
from experiments.execution.scheduling.line import SAFELY, folder_of


def machine_lock_path() -> Path:
    # Not the user's temporary folder: it differs between users and batch jobs who share the same cores.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    return Path(os.environ.get("WORKBENCH_MACHINE_LOCK") or shared / "decoding-workbench.lock").absolute()


class MachineLock:
    def __init__(self, path: Path) -> None:
        self._folder = folder_of(path)
        self._descriptors = {0: _open_shared(path)}
        self.number = 0
        """Of the lock that it holds, or last tried."""

    def try_acquire(self, suspended: Collection[int]) -> bool:
        """Succeeds if no running job holds a lock. `suspended` are the locks that suspended jobs hold."""
        self.number = next(number for number in count() if number not in suspended)
        if not lock_descriptor(self._descriptor(self.number), blocking=False):
            return False
        # A job may still be running under a spare lock, after the suspended one has woken or been killed.
        later = takewhile(lambda number: self._spare(number).exists(), count(self.number + 1))
        if all(number in suspended or self.is_free(number) for number in later):
            return True
        self.release()
        return False

    def is_free(self, number: int) -> bool:
        if is_free := lock_descriptor(self._descriptor(number), blocking=False):
            unlock_descriptor(self._descriptor(number))
        return is_free

    def release(self) -> None:
        unlock_descriptor(self._descriptor(self.number))

    def close(self) -> None:
        for descriptor in self._descriptors.values():
            os.close(descriptor)

    def _spare(self, number: int) -> Path:
        return self._folder / f"{number}.lock"

    def _descriptor(self, number: int) -> int:
        if number not in self._descriptors:
            self._descriptors[number] = _open_shared(self._spare(number))
        return self._descriptors[number]


def _open_shared(path: Path) -> int:
    """FileLock refuses another user's file in /tmp, and so may O_CREAT. Reading is enough for a lock."""
    try:
        with suppress(FileExistsError):
            created = os.open(path, os.O_CREAT | os.O_EXCL)
            os.chmod(created if os.chmod in os.supports_fd else path, 0o644)
            os.close(created)
        return os.open(path, os.O_RDONLY | SAFELY)
    except OSError as error:
        raise InputError(
            f"cannot open the lock {path} ({error.strerror}): set WORKBENCH_MACHINE_LOCK to another file"
        ) from None
