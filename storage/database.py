"""Opening the database, and its transactions."""

import json
import os
import signal
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil
from sqlalchemy import Connection, QueuePool, create_engine
from sqlalchemy.exc import DBAPIError

from storage import privacy, versions
from storage.errors import DAMAGED, StorageError

BUSY_TIMEOUT_S = 60

CHECKED_BYTES = 256 << 20
"""A database up to this size is read whole before the first write. A larger one would delay every job."""

# Write-ahead logging needs shared memory, which a file system shared between hosts cannot give. There are too
# many of those to list, and a rollback journal is safe on any, so the local ones are listed.
_LOCAL_FILE_SYSTEMS = frozenset({
    "apfs", "aufs", "bcachefs", "btrfs", "ecryptfs", "exfat", "ext2", "ext3", "ext4", "f2fs", "fat32", "ffs",
    "fuse.fuse-overlayfs", "fuseblk", "hfs", "jfs", "nilfs2", "ntfs", "ntfs3", "overlay", "ramfs", "refs",
    "reiserfs", "rootfs", "tmpfs", "ufs", "vfat", "xfs", "zfs",
})  # fmt: skip

_UNWRITABLE = "cannot be written: make its folder writable, or set WORKBENCH_HOME to another"
_CAUSES = {
    "SQLITE_NOTADB": DAMAGED,
    "SQLITE_CORRUPT": DAMAGED,
    "SQLITE_READONLY": _UNWRITABLE,
    "SQLITE_CANTOPEN": _UNWRITABLE,
    "SQLITE_FULL": "cannot grow: the disk is full",
    "SQLITE_IOERR": "cannot be read or written: the disk is full or failing",
    "SQLITE_CONSTRAINT": "already holds a record that is being added, and was left as it is",
    "SQLITE_BUSY": f"stayed locked by another program for {BUSY_TIMEOUT_S} seconds",
}


class Database:
    """Safe to share between threads, and to open from several processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._checked = False
        try:
            privacy.create_database(path)
            with self._explained():
                versions.bring_up_to_date(path, "WAL" if _is_local(path) else "DELETE", BUSY_TIMEOUT_S)
        except OSError as error:
            raise StorageError(f"the database {path} {_UNWRITABLE} ({error.strerror})") from None
        self._engine = create_engine(
            "sqlite://",
            creator=self._connect,
            poolclass=QueuePool,
            max_overflow=-1,
            json_serializer=partial(json.dumps, separators=(",", ":"), allow_nan=False),
            json_deserializer=self._from_json,
        )

    def _from_json(self, text: str) -> Any:
        # SQLite keeps no checksum, so this is where damage inside a long value shows.
        try:
            return json.loads(text)
        except ValueError as error:
            raise StorageError(f"the database {self.path} {DAMAGED} ({error})") from None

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
        if not self._checked and self.path.stat().st_size <= CHECKED_BYTES:
            self.check()
        self._checked = True
        with _ctrl_z_deferred(), self._explained(), self._engine.begin() as connection:
            self._take_write_lock(connection)
            yield connection

    def _take_write_lock(self, connection: Connection) -> None:
        """Wait as long as its holder goes on writing: a huge plan or import outlasts any fixed timeout."""
        while True:
            before = self._written_at_ns()
            try:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                return
            except DBAPIError as error:
                busy = getattr(error.orig, "sqlite_errorname", "") == "SQLITE_BUSY"
                if not busy or self._written_at_ns() == before:
                    raise

    def _written_at_ns(self) -> int:
        try:
            return os.stat(f"{self.path}-wal").st_mtime_ns
        except FileNotFoundError:
            return self.path.stat().st_mtime_ns

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, DBAPIError) as error:
            cause = error.orig if isinstance(error, DBAPIError) else error
            family = "_".join(getattr(cause, "sqlite_errorname", "").split("_")[:2])
            if str(cause).startswith(("Could not decode to UTF-8", "malformed JSON")):
                cause, family = sqlite3.DatabaseError("a stored value is garbled"), "SQLITE_CORRUPT"
            raise StorageError(
                f"the database {self.path} {_CAUSES.get(family, 'refused a query')} ({cause})"
            ) from error
        except UnicodeEncodeError as error:
            raise StorageError(f"{error.object[:60]!a} is not valid Unicode text") from None

    def check(self) -> None:
        """Read every page, and raise StorageError if one is damaged."""
        with self._explained(), closing(self._connect()) as connection:
            versions.check_pages(connection, self.path)

    def close(self) -> None:
        self._engine.dispose()


@contextmanager
def _ctrl_z_deferred() -> Iterator[None]:
    """A process that is suspended in the middle of a write would keep every other from writing."""
    stop = getattr(signal, "SIGTSTP", None)
    is_main = threading.current_thread() is threading.main_thread()
    if stop is None or not is_main or signal.getsignal(stop) != signal.SIG_DFL:
        yield
        return
    pressed = []
    signal.signal(stop, lambda *_: pressed.append(stop))
    try:
        yield
    finally:
        signal.signal(stop, signal.SIG_DFL)
        if pressed:
            signal.raise_signal(stop)


def _is_local(path: Path) -> bool:
    real = Path(os.path.realpath(path))
    mounts = [mount for mount in psutil.disk_partitions(all=True) if real.is_relative_to(mount.mountpoint)]
    # Of two mounts on one folder, as an automounter leaves them, the later hides the earlier.
    deepest = max(reversed(mounts), key=lambda mount: len(mount.mountpoint), default=None)
    # Windows reports a network drive as NTFS, with the option "remote".
    return (
        deepest is not None
        and deepest.fstype.lower() in _LOCAL_FILE_SYSTEMS
        and "remote" not in deepest.opts.split(",")
    )
