"""The machine's lock, and taking turns at it. It is the operating system's, so it ends with its process."""

import functools
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from time import monotonic, time

from filelock import lock_descriptor, unlock_descriptor

from experiments.children.control import Control
from experiments.errors import Cancelled, InputError, one_line
from experiments.execution.line import SAFELY, Line, Ticket, in_order, waiting_message
from storage.records import ExperimentRecord

RETRY_S = 0.1

SHORT_TRIALS = 16
SHORT_S = 5.0
"""A job of so few trials goes before studies, until it has generated for this long."""

TURN_S = 2.0
"""The least that a study runs before another gets its turn."""

DEFER_S = 3.0
"""Short jobs that come this much later than a study still go first. Later ones do not, or it would starve."""

UNNOTICED_S = 0.3
"""A short job waits this long, if that lets the configurations of one prompt finish together."""


@dataclass(frozen=True)
class Claim:
    """Who asks for the machine."""

    what: str = ""
    short: bool = True
    gives_way: bool = True
    withdrawn: Callable[[], bool] = lambda: False

    @classmethod
    def of(cls, record: ExperimentRecord) -> "Claim":
        # Every user of the machine can read it, and the name of a call or a Playground run quotes its prompt.
        name = "".join(filter(str.isprintable, record.name))[:60]
        private = {"api": "API call", "playground": "Playground run"}.get(record.kind)
        what = f"{private} #{record.id}" if private else f'#{record.id} "{name}"'
        if record.kind == "benchmark":
            return cls(what, short=False, gives_way=False)
        # A search knows only its first batch of trials.
        is_small = record.total <= SHORT_TRIALS and record.kind != "search"
        return cls(what, is_small or record.kind == "playground")


_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)
_turn: ContextVar["Turn | None"] = ContextVar("turn", default=None)
_line_at = functools.cache(Line)


def machine_lock_path() -> Path:
    # Not the user's temporary folder: it differs between users and batch jobs who share the same cores.
    shared = Path("/tmp") if os.access("/tmp", os.W_OK) else Path(tempfile.gettempdir())
    return Path(os.environ.get("WORKBENCH_MACHINE_LOCK") or shared / "decoding-workbench.lock")


@contextmanager
def claiming(claim: Claim) -> Iterator[None]:
    """Whenever this thread asks for the machine within the block, it does so as `claim`."""
    token = _claim.set(claim)
    try:
        yield
    finally:
        _claim.reset(token)


@contextmanager
def machine(control: Control, make_room: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other job is generating on this machine. It stays so, except during `give_way`.

    `make_room` is called before another process is let in. A thread that has the machine simply keeps it.
    """
    if _turn.get() is not None:
        yield
        return
    path = machine_lock_path().absolute()
    turn = Turn(_open_shared(path), _line_at(path), _claim.get() or Claim(), control, make_room)
    token = _turn.set(turn)
    try:
        turn.take()
        yield
    finally:
        _turn.reset(token)
        turn.end()


def current_turn() -> "Turn | None":
    """This thread's."""
    return _turn.get()


def give_way() -> None:
    """Between two steps of untimed work, let those who wait have their turn."""
    if (turn := _turn.get()) and monotonic() - turn.taken_at > UNNOTICED_S:
        turn.give_way()


class Turn:
    """One job's hold on the machine, from its first wait to its end."""

    def __init__(
        self, descriptor: int, line: Line, claim: Claim, control: Control, make_room: Callable[[], None]
    ) -> None:
        self._descriptor, self._line, self._claim = descriptor, line, claim
        self._control, self._make_room = control, make_room
        self._ticket = Ticket(what=claim.what, short=claim.short, turn_s=1 if claim.short else TURN_S)
        self._is_guest = claim.short
        self._used_s = self._counted_from = self.taken_at = 0.0
        self._warned = False
        self.length_s = SHORT_S if claim.short else TURN_S
        """How long it keeps other studies waiting."""
        self.returns = 0
        """How often it has had the machine back."""
        self.ended = False

    def begin(self, unit_s: float | None, pair_s: float | None) -> None:
        """Before the first unit, in place of `give_way`, so that loading a model does not use up a turn."""
        self._used_s = 0
        self._expect(unit_s, pair_s)

    def give_way(self, unit_s: float | None = None, pair_s: float | None = 0, paired: bool = False) -> None:
        """Call it before each unit. It returns with the machine, which others may have had meanwhile.

        `unit_s` is how long the unit may take, and `pair_s` how long until the configurations that are
        compared with it have all run. `paired`: some of those have run already.
        """
        if not self._claim.gives_way:
            return
        ticket = self._ticket
        self._used_s += monotonic() - self._counted_from
        spent = self._used_s >= self.length_s
        ticket.short &= not spent
        waiters = [] if ticket.short else in_order(self._line.tickets())
        urgent = [each for each in waiters if each.short or (each.resumes and self._is_guest)]
        if paired and urgent and pair_s is not None and time() - urgent[0].due + pair_s < UNNOTICED_S:
            urgent = []
        over = spent and not paired
        if urgent or (waiters and over):
            if any(each.pid != ticket.pid for each in (waiters if over else urgent)):
                self._make_room()
            ticket.resumes = not over and not self._is_guest
            ticket.turn_s = max(pair_s or 0, self.length_s)
            self._is_guest, self._used_s = False, self._used_s if ticket.resumes else 0
            self.take(quiet_s=1)
            self.returns += 1
        self._expect(unit_s, pair_s)

    def step_aside(self, paused: Callable[[], AbstractContextManager[bool]]) -> None:
        """Within an untimed unit, let short jobs in. `paused` stops the work, or says that it cannot."""
        ticket = self._ticket
        if self._claim.gives_way and any(each.short for each in in_order(self._line.tickets())):
            with paused() as is_paused:
                if is_paused:
                    ends = ticket.turn_ends
                    self.give_way(0, None, paired=True)
                    ticket.turn_ends = ends

    def _expect(self, unit_s: float | None, pair_s: float | None) -> None:
        ticket, self._counted_from = self._ticket, monotonic()
        ticket.unit_ends = None if unit_s is None else time() + unit_s
        rest_s = 0 if ticket.short else self.length_s - self._used_s
        ticket.turn_ends = None if pair_s is None else time() + max(pair_s, rest_s)
        self._show()

    def take(self, quiet_s: float = 0) -> None:
        """Go to the end of the line, and wait. A wait shorter than `quiet_s` is not worth a message."""
        ticket, line, control = self._ticket, self._line, self._control
        held, ticket.holds, ticket.due = ticket.holds, False, time() + (0 if ticket.short else DEFER_S)
        self._show()
        if held:
            unlock_descriptor(self._descriptor)
            line.moved()
        told, tell_at = "", monotonic() + quiet_s
        while True:
            moves, tickets = line.moves, line.tickets()
            order = in_order(tickets)
            ahead = order[: order.index(ticket)] if ticket in order else order
            if not ahead and lock_descriptor(self._descriptor, blocking=False):
                break
            if control.cancelled() or self._claim.withdrawn():
                raise Cancelled
            if monotonic() >= tell_at:
                holder = max((each for each in tickets if each.holds), key=lambda t: t.renewed, default=None)
                if told != (told := waiting_message(ticket, holder, ahead)):
                    control.listener.progress(told)
                tell_at = monotonic() + 1
            self._rest(moves, len(ahead))
            self._show()
        self.taken_at = self._counted_from = monotonic()
        ticket.holds, ticket.resumes, ticket.unit_ends, ticket.turn_ends = True, False, None, None
        self._show()
        if len(tickets) > 1:
            line.sweep(ticket)
        if told:
            control.listener.progress("Running")

    def _rest(self, moves: int, ahead: int) -> None:
        """Each look at the line runs beside someone's clock, so those far back look seldom."""
        if ahead or not self._ticket.short:
            self._line.wait(moves, min(1, RETRY_S * (1 + ahead)))
            return
        for _ in range(10):
            if self._line.wait(moves, RETRY_S / 10):
                return
            if lock_descriptor(self._descriptor, blocking=False):
                unlock_descriptor(self._descriptor)
                return

    def _show(self) -> None:
        try:
            self._line.put(self._ticket)
        except OSError as error:
            if not self._warned:
                self._warned = True
                self._control.listener.warning(f"this job cannot take turns with others: {one_line(error)}")

    def end(self) -> None:
        self.ended = True
        self._line.remove(self._ticket)
        os.close(self._descriptor)
        self._line.moved()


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
