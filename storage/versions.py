"""Which version a database file has, and its migration to the present one."""

import re
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from sqlalchemy import StaticPool, create_engine

from storage import privacy
from storage.errors import DAMAGED, StorageError
from storage.files import remove_drafts, replacing

MIGRATIONS = Path(__file__).parent / "migrations"

LAST_PUBLIC = "0006"
"""Releases up to this format left their files readable by every user."""


def known_revisions() -> list[str]:
    """Oldest first. Read from the file names, since importing Alembic would slow every command."""
    return sorted(file.name.split("_")[0] for file in (MIGRATIONS / "versions").glob("[0-9]*.py"))


def bring_up_to_date(path: Path, journal_mode: str, timeout_s: float) -> None:
    """Create or migrate the database. One that is not ours, or is newer, is refused before any write."""
    head = known_revisions()[-1]
    if path.with_name(f"{path.name}-wal").exists() and path.exists():
        # Closing a connection that may write would fold this log into the file, even after a refusal.
        with closing(
            sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", timeout_s, uri=True)
        ) as connection:
            _revision(connection, path)
    with closing(sqlite3.connect(path, timeout_s, isolation_level=None)) as connection:
        current = _revision(connection, path) == head
        if current and connection.execute("PRAGMA journal_mode").fetchone()[0].upper() == journal_mode:
            return
        with FileLock(path.with_name(f"{path.name}.lock")):
            revision = _revision(connection, path)
            remove_drafts(path.parent, f"{path.name}.before-")
            if revision is None or revision <= LAST_PUBLIC:
                others = [f"{path.name}*", "derived", "locks", "plugins", "uploads"]
                privacy.close_to_others(path.parent, path.name, others)
            if revision not in (None, head):
                check_pages(connection, path)
                _back_up(connection, path, path.with_name(f"{path.name}.before-{head}.bak"))
            connection.execute(f"PRAGMA journal_mode = {journal_mode}")
            if revision != head:
                _migrate(connection)


def _revision(connection: sqlite3.Connection, path: Path) -> str | None:
    tables = {name for (name,) in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    if not tables:
        return None
    found = "alembic_version" in tables and connection.execute("SELECT * FROM alembic_version").fetchone()
    # Other programs use Alembic too, with hashes for revisions.
    if not found or not re.fullmatch(r"[0-9]{4}", str(found[0])):
        raise StorageError(f"{path} is not a Decoding Workbench database, and was left as it is")
    if found[0] not in known_revisions():
        raise StorageError(
            f"the database {path} is from a newer version (format {found[0]}), and was left as it is: "
            "upgrade Decoding Workbench to open it"
        )
    return str(found[0])


def check_pages(connection: sqlite3.Connection, path: Path) -> None:
    """Read every page, and raise StorageError if one is damaged."""
    (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
    if verdict != "ok":
        raise StorageError(f"the database {path} {DAMAGED} ({' '.join(str(verdict).split())})")


def _back_up(connection: sqlite3.Connection, source: Path, target: Path) -> None:
    with replacing(target) as draft, closing(sqlite3.connect(draft)) as copy:
        shutil.copymode(source, draft)
        connection.backup(copy)


def _migrate(connection: sqlite3.Connection) -> None:
    """In one transaction. Foreign keys stay off here: rebuilding a table would delete its children."""
    from alembic import command
    from alembic.config import Config

    config = Config()
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    with create_engine("sqlite://", creator=lambda: connection, poolclass=StaticPool).begin() as transaction:
        transaction.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes["connection"] = transaction
        command.upgrade(config, "head")
        if orphan := transaction.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise StorageError(
                f"upgrading the database would orphan rows of {orphan[0]}, so it was left as it is"
            )
