"""Keeping the workbench's files private to their owner, unless the owner has opened them on purpose."""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

OTHERS = 0o077


def create_database(path: Path) -> None:
    """An empty file, if there is none. SQLite gives its logs the same mode."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    with suppress(FileExistsError):
        path.touch(0o600, exist_ok=False)


def folder_beside(database: Path, name: str) -> Path:
    """Create it if it is missing, open to those who may read the database."""
    mode = stat.S_IMODE(database.stat().st_mode)
    folder = database.with_name(name)
    folder.mkdir(0o700 | mode | (mode & 0o044) >> 2, exist_ok=True)
    return folder


def close_to_others(folder: Path, main: str, patterns: Iterable[str]) -> None:
    """Make our entries of `folder` private, and the folder too unless it also holds something else.

    Nothing changes if the folder or its `main` entry has been opened on purpose.
    """
    ours = {entry for pattern in (main, *patterns) for entry in folder.glob(pattern)}
    # A folder such as /tmp is open to all, but not for the sake of our files.
    is_public = folder.stat().st_mode & stat.S_ISVTX
    if _is_opened_on_purpose(folder / main) or (not is_public and _is_opened_on_purpose(folder)):
        return
    if not is_public and ours.issuperset(folder.iterdir()):
        ours.add(folder)
    for path in ours:
        if path != folder and path.is_symlink() and path.is_dir():
            continue  # Such as plug-ins that lie in a repository.
        # It may be another user's, or on a file system that has no modes.
        with suppress(OSError):
            path.chmod(stat.S_IMODE(path.stat().st_mode) & ~OTHERS)


def _is_opened_on_purpose(path: Path) -> bool:
    """Whether others have rights that a newly created file would not give them."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return False
    with suppress(OSError, AttributeError):
        if "system.posix_acl_access" in os.listxattr(path):
            return True
    os.umask(umask := os.umask(OTHERS))
    full = 0o077 if path.is_dir() else 0o066
    by_default = {0, full & ~0o022}
    # With a umask such as 002, a shared group is what makes a folder a team's.
    if os.name != "posix" or status.st_gid == os.getegid():
        by_default.add(full & ~umask)
    return status.st_mode & OTHERS not in by_default
