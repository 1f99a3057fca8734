"""Puts a worker's threads where its plan says, and reads back where they were."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

from experiments.engine.context import Context
from experiments.engine.threadpool import ThreadPool, thread_pool
from experiments.errors import InputError
from experiments.pinning import affinity
from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.plan import Placement
from experiments.pinning.settings import Waiting

_POLL: dict[Waiting, int] = {"sleep": 0, "brief": 1, "spin": 100}


@dataclass(frozen=True)
class Observed:
    """What the operating system reports of one trial. None where it does not say."""

    thread_cpus: list[list[int]] | None
    runtime_cpus: list[list[int]] | None
    """For each thread of the OpenCL runtime. None if it has none."""
    context_switches: int | None
    migrations: int | None
    prefill_cpus: list[list[int]] | None = None


class Pinner:
    """One for the worker's life, made before anything is pinned and used from the thread that decodes."""

    def __init__(self) -> None:
        self._allowed = affinity.cpus_of(0)
        self._pool: ThreadPool | None = None
        self._placement: Placement | None = None
        self._compute_threads: list[int] = []
        self._runtime_threads: list[int] = []
        self._before = affinity.Counters(None, None)

    def confine(self, placement: Placement) -> None:
        """Keep the process on the placement's CPUs, so that memory it touches first is on their node."""
        self._place(placement, {})

    def apply(self, context: Context, placement: Placement, runtime_threads: Iterable[int] = ()) -> None:
        """Set the context's thread count and each thread's CPUs, whatever an earlier trial left behind."""
        self._placement, self._runtime_threads = placement, sorted(runtime_threads)
        pool = thread_pool(placement.threads, _POLL[placement.waiting])
        if pool is not self._pool:
            self.release()
        self._seat(placement, placement.thread_cpus)
        pool.attach(context.pointer)
        context.set_threads(placement.threads)
        context.before_pass = None
        if placement.prefill_cpus not in ((), placement.thread_cpus):
            context.before_pass = functools.partial(self._choose_team, context, placement)

    def _choose_team(self, context: Context, placement: Placement, tokens: int) -> None:
        """llama.cpp could change teams by itself, but OpenMP would start the new threads on one CPU."""
        team = placement.prefill_cpus if tokens > 1 else placement.thread_cpus
        pool = thread_pool(len(team), _POLL[placement.waiting])
        if pool is not self._pool:
            self._seat(placement, team)
        pool.attach(context.pointer)
        context.set_threads(len(team))

    def _seat(self, placement: Placement, team: tuple[tuple[int, ...], ...]) -> None:
        """Start a team of compute threads, and give each its CPUs."""
        pool = thread_pool(len(team), _POLL[placement.waiting])
        if self._pool not in (None, pool):
            # New threads inherit the caller's pin, and would start by crowding onto its one CPU.
            self.confine(placement)
        self._pool, self._compute_threads = pool, pool.roll_call()
        if len(self._compute_threads) != len(team):
            raise InputError(
                f"threads: asked for {len(team)}, and OpenMP runs only {len(self._compute_threads)}"
            )
        self._place(placement, dict(zip(self._compute_threads, team, strict=True)))
        # A sleeping thread moves only when it wakes, which should not happen on the clock.
        pool.roll_call()

    def start(self) -> None:
        """Begin counting context switches and migrations."""
        self._before = self._counters()

    def observe(self) -> Observed:
        """Ask ggml again which threads compute, and the kernel where each may run."""
        placement, runtime_cpus = self._placement, _read_back(self._runtime_threads)
        if placement and placement.prefill_cpus not in ((), placement.thread_cpus):
            self._seat(placement, placement.prefill_cpus)
            prefill_cpus = _read_back(self._compute_threads)
            self._seat(placement, placement.thread_cpus)
            # OpenMP ends the threads that a smaller team leaves over, and their counts go with them.
            return Observed(_read_back(self._compute_threads), runtime_cpus, None, None, prefill_cpus)
        switches, migrations = (
            None if before is None or after is None else after - before
            for before, after in zip(self._before, self._counters(), strict=True)
        )
        thread_cpus = _read_back(self._pool.roll_call() if self._pool else [])
        prefill_cpus = thread_cpus if placement and placement.prefill_cpus else None
        return Observed(thread_cpus, runtime_cpus, switches, migrations, prefill_cpus)

    def release(self) -> None:
        """Unpin every thread and let none spin: before closing a context, other work, or a long wait."""
        if self._pool is not None:
            self._pool.rest()
        self._pool = None
        if self._allowed is not None:
            affinity.place({}, self._allowed)

    def _place(self, placement: Placement, own: dict[int, tuple[int, ...]]) -> None:
        if self._allowed is None:
            return
        if outside := set(placement.cpus) - set(self._allowed):
            raise InputError(
                f"CPU {format_cpus(outside)} is outside the allowed set, {format_cpus(self._allowed)}"
            )
        affinity.place(own, placement.cpus)

    def _counters(self) -> affinity.Counters:
        return affinity.read_counters({*self._compute_threads, *self._runtime_threads})


def _read_back(threads: list[int]) -> list[list[int]] | None:
    return [cpus for thread in threads if (cpus := affinity.cpus_of(thread)) is not None] or None
