"""From a topology and settings to the CPUs of every compute thread of every worker. Pure."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from experiments.errors import InputError
from experiments.pinning import policies
from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.policies import Core
from experiments.pinning.settings import MAX_THREADS, PinningSettings, Policy, Waiting
from experiments.pinning.topology import Topology


@dataclass(frozen=True)
class Placement:
    """One worker's part of a plan."""

    thread_cpus: tuple[tuple[int, ...], ...]
    """For each compute thread, the CPUs it may run on: one if pinned, else the whole allowed set."""
    waiting: Waiting
    prefill_cpus: tuple[tuple[int, ...], ...] = ()
    """The same for passes over several tokens, if `prefill_threads` is set."""

    @property
    def threads(self) -> int:
        return len(self.thread_cpus)

    @property
    def cpus(self) -> tuple[int, ...]:
        """The worker's CPUs, in the order of the threads that take them."""
        every = dict.fromkeys(self.thread_cpus + self.prefill_cpus)
        return tuple(dict.fromkeys(itertools.chain.from_iterable(every)))


@dataclass(frozen=True)
class Plan:
    policy: Policy
    """Never auto: the policy that auto chose."""
    threads: int
    placements: tuple[Placement, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def make_plan(topology: Topology, settings: PinningSettings) -> Plan:
    """Raises InputError if the request cannot be met. A plan that is merely unwise gets warnings."""
    _refuse_impossible(topology, settings)
    cores = policies.cores_of(topology.allowed_cpus, settings.pin_offset)
    notes = list(topology.notes)
    policy = settings.pinning
    if policy == "auto":
        policy, reason = _choose(topology, settings, cores)
        notes.append(f"auto chose {policy}: {reason}.")
    elif policy == "performance" and not any(cpu.efficient for cpu in topology.cpus):
        notes.append("No efficiency cores were found, so every core counts as a performance core.")
    threads = settings.threads or _default_threads(topology, settings, policy, cores)
    # The larger team is planned, and the smaller takes its first CPUs.
    most = max(threads, settings.prefill_threads or 0)
    if policy == "none":
        placements = [Placement((topology.allowed,) * most, settings.waiting)] * settings.workers
    else:
        placements = [
            Placement(tuple((cpu,) for cpu in cpus), settings.waiting)
            for cpus in _assign(settings, policy, cores, most)
        ]
    warnings = tuple(_warnings(topology, settings, policy, placements))
    placements = [
        Placement(each.thread_cpus[:threads], each.waiting, each.thread_cpus[: settings.prefill_threads or 0])
        for each in placements
    ]
    return Plan(policy, threads, tuple(placements), tuple(notes), warnings)


def _refuse_impossible(topology: Topology, settings: PinningSettings) -> None:
    allowed = f"the allowed CPUs are {format_cpus(topology.allowed)}"
    if not topology.can_pin and (settings.pin_offset or settings.pinning not in ("auto", "none")):
        asked = "pin_offset" if settings.pinning == "auto" else f"pinning: {settings.pinning}"
        raise InputError(f"{asked} cannot be met: this operating system cannot pin threads; use auto or none")
    if settings.pin_offset >= len(topology.allowed):
        raise InputError(f"pin_offset {settings.pin_offset} leaves no CPU: it counts from 0, and {allowed}")
    if outside := set(settings.cpus or ()) - set(topology.allowed):
        state = "offline" if outside <= set(topology.offline) else "outside the allowed set"
        raise InputError(f"cpus: {format_cpus(outside)} is {state}; {allowed}")


def _choose(topology: Topology, settings: PinningSettings, cores: Sequence[Core]) -> tuple[Policy, str]:
    if not topology.can_pin:
        return "none", "this operating system cannot pin threads"
    if settings.pin_offset:
        return "compact" if settings.workers == 1 else "partition", "pin_offset asks for particular CPUs"
    if not topology.detected:
        return "none", "the topology is unknown"
    if topology.quota_cpus is not None and topology.quota_cpus < len(topology.allowed):
        return "none", "under a CPU quota, other jobs probably share these CPUs"
    threads = max(settings.threads or 1, settings.prefill_threads or 1)
    if threads * settings.workers > len(topology.allowed):
        return "none", "there are more threads than CPUs"
    if settings.workers > 1:
        shares = policies.partition(cores, settings.workers, threads)
        if all(len(policies.compact(share)) >= threads for share in shares):
            return "partition", "several workers should keep out of each other's way"
        return "compact", "the threads do not fit into each worker's own clusters or cores"
    if threads <= len(_performance(cores)) < len(cores):
        return "performance", "an efficiency core would hold the other threads back"
    if len({core[0].cluster for core in cores}) > 1:
        return "compact", "threads that share an L3 cache exchange data faster"
    return "none", "one worker within one cluster has little to gain from pins"


def _performance(cores: Sequence[Core]) -> list[Core]:
    return [core for core in cores if not core[0].efficient]


def _default_threads(topology: Topology, settings: PinningSettings, policy: Policy, cores: list[Core]) -> int:
    # Threads meet after every operation, so siblings and efficiency cores slow a run more than they help.
    room = len(settings.cpus or _performance(cores) or cores)
    if topology.quota_cpus is not None:
        room = min(room, int(topology.quota_cpus))
    threads = max(1, min(room // settings.workers, MAX_THREADS))
    if policy == "partition":
        return min(threads, *map(len, policies.partition(cores, settings.workers, threads)))
    return threads


def _assign(settings: PinningSettings, policy: Policy, cores: list[Core], threads: int) -> list[list[int]]:
    if policy == "partition":
        shares = policies.partition(cores, settings.workers, threads)
        return [list(itertools.islice(itertools.cycle(policies.compact(share)), threads)) for share in shares]
    if policy == "performance" and not (cores := _performance(cores)):
        raise InputError("pinning: performance cannot be met: only efficiency cores are allowed")
    order = itertools.cycle(
        settings.cpus or (policies.spread if policy == "spread" else policies.compact)(cores)
    )
    return [list(itertools.islice(order, threads)) for _ in range(settings.workers)]


def _warnings(
    topology: Topology, settings: PinningSettings, policy: Policy, placements: Sequence[Placement]
) -> Iterator[str]:
    total = sum(placement.threads for placement in placements)
    if topology.quota_cpus is not None and total > topology.quota_cpus:
        yield f"Oversubscribed: the CPU quota is {topology.quota_cpus:g}, and the thread count is {total}."
    if policy == "none":
        if total > len(topology.allowed):
            yield f"Oversubscribed: {total} threads share CPU {format_cpus(topology.allowed)}."
        return
    workers_on = Counter(cpu for placement in placements for cpu in placement.cpus)
    if shared := [cpu for cpu, count in workers_on.items() if count > 1]:
        yield f"Workers overlap: more than one is pinned to CPU {format_cpus(shared)}."
    if crowded := [
        cpu
        for placement in placements
        for (cpu,), count in Counter(placement.thread_cpus).items()
        if count > 1
    ]:
        yield f"Oversubscribed: a worker has more than one thread on CPU {format_cpus(crowded)}."
    core_of = {cpu.id: cpu.core for cpu in topology.cpus}
    tenants = Counter(core for placement in placements for core in {core_of[cpu] for cpu in placement.cpus})
    if siblings := [cpu for cpu, count in workers_on.items() if tenants[core_of[cpu]] > count]:
        yield f"Workers share physical cores, as SMT siblings on CPU {format_cpus(siblings)}."
    if unused := set(settings.cpus or ()) - set(workers_on):
        yield f"cpus names more CPUs than there are threads, so CPU {format_cpus(unused)} stays unused."
