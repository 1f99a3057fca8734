"""Who may log in."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from experiments.errors import InputError
from experiments.spec.text_files import read_text

VARIABLE = "WORKBENCH_LOGIN"
SHORTEST_PASSWORD = 8


def read_logins(file: Path | None) -> list[str]:
    """Each as `name:password`, from the file and the environment. Messages never quote one."""
    # Taken out of the environment, which workers, plug-ins and browsers would inherit.
    given = {VARIABLE: os.environ.pop(VARIABLE)} if VARIABLE in os.environ else {}
    if file is not None:
        lines = {
            f"{file}, line {number}": line.strip()
            for number, line in enumerate(read_text(file).splitlines(), 1)
            if line.strip() and not line.lstrip().startswith("#")
        }
        if not lines:
            raise InputError(f"{file} holds no login: write one name:password on each line")
        if os.name == "posix" and file.stat().st_mode & 0o007:
            raise InputError(f"{file} is open to every user of this machine: run chmod 600 on it")
        given |= lines
    for where, login in given.items():
        name, _, password = login.partition(":")
        if not name or not password or not (login.isascii() and login.isprintable()):
            raise InputError(f"{where}: a login is written name:password, in ASCII")
        if len(password) < SHORTEST_PASSWORD:
            raise InputError(f"{where}: a password needs at least {SHORTEST_PASSWORD} characters")
    return list(given.values())


def matches(offered: str, logins: Iterable[str]) -> bool:
    """In a time that tells nothing of how near it came."""
    return sum(secrets.compare_digest(offered.encode(errors="replace"), own.encode()) for own in logins) > 0
