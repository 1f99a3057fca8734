"""Opening the database, and its transactions."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil
from sqlalchemy import Connection, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from storage import versions
from storage.errors import StorageError

BUSY_TIMEOUT_S = 60

# Write-ahead logging needs shared memory, which these file systems cannot give.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "lustre", "gpfs", "beegfs", "ceph", "afs", "9p", "fuse.sshfs")

_DAMAGED = "is damaged, and was left as it is: restore a backup, or move it away to start afresh"
_UNWRITABLE = "cannot be written: make its folder writable, or set WORKBENCH_HOME to another"
_CAUSES = {
    "SQLITE_NOTADB": _DAMAGED,
    "SQLITE_CORRUPT": _DAMAGED,
    "SQLITE_READONLY": _UNWRITABLE,
    "SQLITE_CANTOPEN": _UNWRITABLE,
    "SQLITE_FULL": "cannot grow: the disk is full",
    "SQLITE_IOERR": "cannot be read or written: the disk is full or failing",
    "SQLITE_BUSY": f"stayed locked by another program for {BUSY_TIMEOUT_S} seconds",
}


class Database:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"the database {path} {_UNWRITABLE} ({error.strerror})") from None
        with self._explained():
            versions.bring_up_to_date(path, "DELETE" if _on_network(path) else "WAL", BUSY_TIMEOUT_S)
        self._engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            json_serializer=partial(json.dumps, separators=(",", ":"), allow_nan=False),
        )

    def _connect(self) -> sqlite3.Connection:
        # The driver's own transactions are off, so that `write` can begin an immediate one.
        connection = sqlite3.connect(self.path, BUSY_TIMEOUT_S, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA foreign_keys = ON")
        # SQLite's own lower() knows only ASCII.
        connection.create_function("casefold", 1, str.casefold, deterministic=True)
        return connection

    @contextmanager
    def read(self) -> Iterator[Connection]:
        """A consistent snapshot."""
        with self._explained(), self._engine.connect() as connection:
            connection.exec_driver_sql("BEGIN")
            yield connection

    @contextmanager
    def write(self) -> Iterator[Connection]:
        """All or nothing. It takes the write lock first, since upgrading a read would fail at once."""
        with self._explained(), self._engine.begin() as connection:
            connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, DBAPIError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            family = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
            raise StorageError(
                f"the database {self.path} {_CAUSES.get(family, 'refused a query')} ({cause})"
            ) from error

    def check(self) -> None:
        """Read every page, and raise StorageError if one is damaged."""
        with self.read() as connection:
            verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
        if verdict != "ok":
            raise StorageError(f"the database {self.path} {_DAMAGED} ({' '.join(str(verdict).split())})")

    def close(self) -> None:
        self._engine.dispose()


def _on_network(path: Path) -> bool:
    folder = os.path.realpath(path.parent)
    mounts = [
        mount for mount in psutil.disk_partitions(all=True) if Path(folder).is_relative_to(mount.mountpoint)
    ]
    deepest = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    return deepest is not None and deepest.fstype.startswith(_NETWORK_FILE_SYSTEMS)
