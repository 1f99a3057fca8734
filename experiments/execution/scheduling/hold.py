"""One job's hold on the machine: waiting for it, and giving way to other jobs."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from time import monotonic, time

from experiments.children.control import Control
from experiments.errors import Cancelled, one_line
from experiments.execution.scheduling.claims import current_claim
from experiments.execution.scheduling.line import Line, Ticket, in_order, waiting_message
from experiments.execution.scheduling.lock import MachineLock, machine_lock_path

RETRY_S = 0.1

SHORT_S = 5.0
"""A short job counts as a study once it has generated for this long."""

SLICE_S = 2.0
"""The shortest time slice: what a study runs before it gives way to another."""

RELOAD_FRACTION = 0.1
"""Reloading and warming up may take this much of a slice. A job that is slow to reload gets a longer one."""

LONGEST_MATCH_S = 120.0
"""A study's slice is as long as a waiting study's, up to this."""

DEFER_S = 3.0
"""Short jobs that come this much later than a study still go first. Later ones do not, or it would starve."""

UNNOTICED_S = 0.3
"""A short job waits this long, if that lets the configurations of one prompt finish together."""

_hold: ContextVar["Hold | None"] = ContextVar("hold", default=None)
_line_at = functools.cache(Line)


@contextmanager
def machine(control: Control, make_room: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Wait until no other job is generating on this machine. It stays so, except during `give_way`.

    `make_room` is called before another process is let in. A thread that has the machine simply keeps it.
    """
    if _hold.get() is not None:
        yield
        return
    hold = Hold(control, make_room)
    token = _hold.set(hold)
    try:
        hold.take()
        yield
    finally:
        _hold.reset(token)
        hold.end()


def current_hold() -> "Hold | None":
    """This thread's."""
    return _hold.get()


def give_way() -> None:
    """Between two steps of untimed work, such as judging, let the jobs that wait have their time slices."""
    if hold := _hold.get():
        hold.between_steps()


class Hold:
    """It lasts from a job's first wait to its end."""

    def __init__(self, control: Control, make_room: Callable[[], None]) -> None:
        path, claim = machine_lock_path(), current_claim()
        self._lock, self._line, self._claim = MachineLock(path), _line_at(path), claim
        self._control, self._make_room = control, make_room
        self._ticket = Ticket(
            what=claim.what, name=claim.name, short=claim.short, slice_s=1 if claim.short else SLICE_S
        )
        self._is_guest = claim.short
        self._slice_s = SHORT_S if claim.short else SLICE_S
        self._used_s = self._counted_from = self._step_s = self._waited_s = 0.0
        self._warned = self._is_reloading = False
        self.returns = 0
        """How often it has had the machine back."""
        self.ended = False

    def clock_s(self) -> float:
        """A clock that stands still while the job waits."""
        return monotonic() - self._waited_s

    def begin(self, unit_s: float | None, pair_s: float | None) -> None:
        """Before the first unit, in place of `give_way`, so that loading a model does not use up a slice."""
        self._used_s = 0
        self._expect(unit_s, pair_s)

    def reloaded_in(self, seconds: float) -> None:
        self._slice_s = max(SLICE_S, seconds / RELOAD_FRACTION)

    def between_steps(self) -> None:
        """What the first step after a return takes beyond the usual is the cost of reloading."""
        if time() - self._ticket.taken < UNNOTICED_S:
            return
        step_s, returns = monotonic() - self._counted_from, self.returns
        if self._is_reloading:
            self.reloaded_in(step_s - self._step_s)
        else:
            self._step_s = step_s
        self.give_way(self._step_s, self._step_s)
        self._is_reloading = self.returns != returns

    def give_way(self, unit_s: float | None, pair_s: float | None, paired: bool = False) -> None:
        """Call it before each unit. It returns with the machine, which others may have had meanwhile.

        `unit_s` is how long the unit may take, and `pair_s` how long until the configurations that are
        compared with it have all run. `paired`: some of those have run already.
        """
        if self.is_overtaken():
            self.rejoin()
        if not self._claim.gives_way:
            return
        ticket = self._ticket
        self._used_s += monotonic() - self._counted_from
        ticket.short &= self._used_s < self._slice_s
        waiters = [] if ticket.short else in_order(self._line.tickets())
        urgent = [each for each in waiters if each.short or (each.resumes and self._is_guest)]
        if paired and urgent and pair_s is not None and time() - urgent[0].due + pair_s < UNNOTICED_S:
            urgent = []
        # A study whose units take a minute would otherwise leave the others 2 s in each minute.
        theirs_s = max((each.slice_s for each in waiters if not each.short), default=0)
        slice_s = max(self._slice_s, min(theirs_s, LONGEST_MATCH_S))
        over = self._used_s >= slice_s and not paired
        if urgent or (waiters and over):
            if any(each.pid != ticket.pid for each in (waiters if over else urgent)):
                self._make_room()
            ticket.resumes = not over and not self._is_guest
            ticket.slice_s = max(pair_s or 0, self._slice_s)
            self._is_guest, self._used_s = False, self._used_s if ticket.resumes else 0
            self.rejoin()
        self._expect(unit_s, pair_s, slice_s)

    def step_aside(self, paused: Callable[[], AbstractContextManager[bool]]) -> None:
        """Within an untimed unit, let short jobs in. `paused` stops the work, or says that it cannot."""
        ticket = self._ticket
        if self._claim.gives_way and any(each.short for each in in_order(self._line.tickets())):
            with paused() as is_paused:
                if is_paused:
                    ends = ticket.slice_ends
                    self.give_way(0, None, paired=True)
                    ticket.slice_ends = ends

    def _expect(self, unit_s: float | None, pair_s: float | None, slice_s: float = 0) -> None:
        ticket, self._counted_from = self._ticket, monotonic()
        ticket.unit_ends = None if unit_s is None else time() + unit_s
        rest_s = 0 if ticket.short else max(slice_s, self._slice_s) - self._used_s
        ticket.slice_ends = None if pair_s is None else time() + max(pair_s, rest_s)
        self._show()

    def is_overtaken(self) -> bool:
        """Whether another job took the machine while this one was suspended, and still has it."""
        return any(each.holds and self._ticket.taken < each.taken <= time() for each in self._line.tickets())

    def rejoin(self) -> None:
        """Let go of the machine, and wait for it at the end of the line."""
        self.take(quiet_s=1)
        self.returns += 1

    def take(self, quiet_s: float = 0) -> None:
        """Go to the end of the line, and wait. A wait shorter than `quiet_s` is not worth a message."""
        ticket, line, control, started = self._ticket, self._line, self._control, monotonic()
        held, ticket.holds, ticket.due = ticket.holds, False, time() + (0 if ticket.short else DEFER_S)
        if held:
            self._show()
            self._lock.release()
            line.moved()
        told, tell_at = "", started + quiet_s
        while True:
            self._show()
            moves, tickets = line.moves, line.tickets()
            order = in_order(tickets)
            ahead = order[: order.index(ticket)] if ticket in order else order
            suspended = [each for each in tickets if each.holds and each.is_suspended()]
            if not ahead and self._lock.try_acquire({each.lock for each in suspended}):
                break
            if control.cancelled() or self._claim.withdrawn():
                raise Cancelled
            if monotonic() >= tell_at:
                holders = (each for each in tickets if each.holds and each not in suspended)
                holder = max(holders, key=lambda each: each.renewed, default=None)
                if told != (told := waiting_message(ticket, holder, ahead)):
                    control.listener.progress(told)
                tell_at = monotonic() + 1
            self._rest(moves, len(ahead))
        ticket.holds, ticket.lock, ticket.taken = True, self._lock.number, time()
        ticket.resumes, ticket.unit_ends, ticket.slice_ends = False, None, None
        self._show()
        self._counted_from = monotonic()
        self._waited_s += self._counted_from - started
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
            if self._line.wait(moves, RETRY_S / 10) or self._lock.is_free(self._lock.number):
                return

    def _show(self) -> None:
        try:
            self._line.put(self._ticket)
        except OSError as error:
            if not self._warned:
                self._warned = True
                self._control.listener.warning(f"this job cannot give way to others: {one_line(error)}")

    def end(self) -> None:
        self.ended = True
        self._lock.close()
        self._line.remove(self._ticket)
        self._line.moved()
