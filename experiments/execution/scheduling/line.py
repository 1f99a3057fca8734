"""Who waits for the machine: a folder beside its lock, with a ticket for each job of any process or user.

The lock keeps jobs apart. Tickets only settle their order and show a suspended holder, so a lost or garbled
one cannot let two jobs generate at once.
"""

import os
import secrets
import threading
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from time import time

import psutil
from pydantic import BaseModel, Field

SILENT_S = 3.0
"""A waiter that has not renewed its ticket for this long is dead or suspended, and is passed over."""

_TICKET_BYTES = 2048
SAFELY = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
"""For opening what another user may have put there."""


class Ticket(BaseModel, allow_inf_nan=False):
    """Its times are on the wall clock, which all processes share."""

    key: str = Field(default_factory=lambda: secrets.token_hex(8))
    pid: int = Field(default_factory=os.getpid)
    what: str = Field(max_length=200, pattern=r"^[^\p{Cc}]*$")
    name: str = Field("", exclude=True)
    """The experiment's. It has a file of its own, which other users cannot read."""
    short: bool
    holds: bool = False
    lock: int = 0
    """The number of the lock that it holds."""
    taken: float = 0
    resumes: bool = False
    """It stepped aside in the middle of its time slice, so no other study goes before it."""
    due: float = 0
    renewed: float = 0
    unit_ends: float | None = None
    """When a holder expects to let a short job in."""
    slice_ends: float | None = None
    """When it expects to let another study in."""
    slice_s: float = Field(0, ge=0, le=1e9)
    """How long a waiter expects to keep the machine."""

    def is_suspended(self) -> bool:
        with suppress(psutil.Error, ValueError, OverflowError):
            return psutil.Process(self.pid).status() == psutil.STATUS_STOPPED
        return False


def folder_of(lock: Path) -> Path:
    return lock.with_name(f"{lock.name}.line")


class Line:
    """One for each lock in a process. Its threads wake each other. Other processes poll."""

    def __init__(self, lock: Path) -> None:
        self._folder = folder_of(lock)
        self._changed = threading.Condition()
        self._own: dict[str, Ticket] = {}
        self.moves = 0

    def put(self, ticket: Ticket) -> None:
        """Raises OSError if other processes cannot be shown it."""
        ticket.renewed = time()
        self._own[ticket.key] = ticket
        with suppress(FileExistsError):
            self._folder.mkdir()
            self._folder.chmod(0o1777)
        if self._folder.is_symlink():
            raise OSError(f"{self._folder} is a link")
        if ticket.name:
            with suppress(FileExistsError):
                named = os.open(
                    self._path(ticket).with_suffix(".name"), os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600
                )
                with open(named, "wb") as file:
                    file.write(ticket.name.encode(errors="replace"))
        descriptor = os.open(self._path(ticket), os.O_WRONLY | os.O_CREAT | SAFELY)
        try:
            os.chmod(descriptor if os.chmod in os.supports_fd else self._path(ticket), 0o644)
            # Always the same size, so that a reader never finds it empty.
            os.write(descriptor, ticket.model_dump_json().encode().ljust(_TICKET_BYTES))
        finally:
            os.close(descriptor)

    def remove(self, ticket: Ticket) -> None:
        for suffix in (".ticket", ".name"):
            with suppress(OSError):
                self._path(ticket).with_suffix(suffix).unlink()
        self._own.pop(ticket.key, None)

    def tickets(self) -> list[Ticket]:
        own = dict(self._own)
        found = list(own.values())
        for path in self._folder.glob("*.ticket") if not self._folder.is_symlink() else ():
            if path.stem not in own:
                with suppress(OSError, ValueError):
                    found.append(_read(path))
        return found

    def sweep(self, holder: Ticket) -> None:
        """Remove what killed processes left. A suspended waiter writes its ticket again when it wakes."""
        for ticket in self.tickets():
            is_stale = not ticket.is_suspended() if ticket.holds else _is_silent(ticket)
            if ticket.key != holder.key and is_stale:
                self.remove(ticket)

    def moved(self) -> None:
        with self._changed:
            self.moves += 1
            self._changed.notify_all()

    def wait(self, moves: int, seconds: float) -> bool:
        """Until a job of this process has let go of the machine or left, since `moves` was read."""
        with self._changed:
            return self._changed.wait_for(lambda: self.moves != moves, seconds)

    def _path(self, ticket: Ticket) -> Path:
        return self._folder / f"{ticket.key}.ticket"


def _read(path: Path) -> Ticket:
    ticket, name = Ticket.model_validate_json(_start_of(path)), ""
    with suppress(OSError):
        name = _start_of(path.with_suffix(".name")).decode(errors="replace")
    return ticket.model_copy(update={"key": path.stem, "name": name})


def _start_of(path: Path) -> bytes:
    descriptor = os.open(path, os.O_RDONLY | SAFELY)
    try:
        return os.read(descriptor, _TICKET_BYTES)
    finally:
        os.close(descriptor)


def _is_silent(ticket: Ticket) -> bool:
    return abs(time() - ticket.renewed) > SILENT_S


def in_order(tickets: Iterable[Ticket]) -> list[Ticket]:
    """The waiters, in the order in which they will get the machine."""
    waiters = [ticket for ticket in tickets if not ticket.holds and not _is_silent(ticket)]
    paused = any(ticket.resumes for ticket in waiters)
    return sorted(waiters, key=lambda each: (paused and not (each.short or each.resumes), each.due, each.key))


def waiting_message(own: Ticket, holder: Ticket | None, ahead: list[Ticket]) -> str:
    """What `own` waits for, and about how long."""
    jobs = [holder, *ahead] if holder else ahead
    message = "Waiting for another job on this machine"
    if jobs and jobs[0].what:
        message += f": {jobs[0].what}"
        if name := "".join(filter(str.isprintable, jobs[0].name))[:60]:
            message += f' "{name}"'
    if len(jobs) > 1:
        message += f", and {len(jobs) - 1} more in line"
    seconds = sum(ticket.slice_s for ticket in ahead)
    if holder:
        ends = holder.unit_ends if (own.short or own.resumes) and not holder.short else holder.slice_ends
        if ends is None:
            return f"{message} (it has no estimate yet; running for {_about(time() - holder.renewed)})"
        if time() - ends > max(2, ends - holder.renewed):
            return f"{message} (slower than it expected; running for {_about(time() - holder.renewed)})"
        seconds += max(0, ends - time())
    return f"{message} (about {_about(seconds)})" if jobs else message


def _about(seconds: float) -> str:
    """Coarse, since each change of a message is a new line in a log."""
    if seconds >= 90:
        return f"{seconds / 60:.0f} min"
    return f"{max(1, round(seconds)) if seconds < 5 else 5 * round(seconds / 5)} s"
