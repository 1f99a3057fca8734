"""Puts a worker's threads where its plan says, and reads back where they were."""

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


class Pinner:
    """One for the worker's life, made before anything is pinned and used from the thread that decodes."""

    def __init__(self) -> None:
        self._allowed = affinity.cpus_of(0)
        self._pool: ThreadPool | None = None
        self._compute_threads: list[int] = []
        self._runtime_threads: list[int] = []
        self._before = affinity.Counters(None, None)

    def confine(self, placement: Placement) -> None:
        """Keep the process on the placement's CPUs, so that memory it touches first is on their node."""
        self._place(placement, {})

    def apply(self, context: Context, placement: Placement, runtime_threads: Iterable[int] = ()) -> None:
        """Set the context's thread count and each thread's CPUs, whatever an earlier trial left behind."""
        pool = thread_pool(placement.threads, _POLL[placement.waiting])
        if pool is not self._pool:
            # New threads inherit the caller's pin, and would start by crowding onto its one CPU.
            self.release()
            self._pool = pool
        pool.attach(context.pointer)
        context.set_threads(placement.threads)
        self._compute_threads = pool.roll_call()
        self._runtime_threads = sorted(runtime_threads)
        if len(self._compute_threads) != placement.threads:
            raise InputError(
                f"threads: asked for {placement.threads}, and OpenMP runs only {len(self._compute_threads)}"
            )
        self._place(placement, dict(zip(self._compute_threads, placement.thread_cpus, strict=True)))
        # A sleeping thread moves only when it wakes, which should not happen on the clock.
        pool.roll_call()

    def start(self) -> None:
        """Begin counting context switches and migrations."""
        self._before = self._counters()

    def observe(self) -> Observed:
        """Ask ggml again which threads compute, and the kernel where each may run."""
        switches, migrations = (
            None if before is None or after is None else after - before
            for before, after in zip(self._before, self._counters(), strict=True)
        )
        compute_threads = self._pool.roll_call() if self._pool else []
        return Observed(_read_back(compute_threads), _read_back(self._runtime_threads), switches, migrations)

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
