"""A map of the machine with the threads that take each CPU, for the terminal and the page to draw."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from experiments.pinning.topology import Cpu, Topology


class Seat(NamedTuple):
    worker: int
    thread: int


@dataclass(frozen=True)
class CpuMap:
    id: int
    allowed: bool
    pinned: tuple[Seat, ...]
    """Threads that run here and nowhere else."""
    roaming: tuple[int, ...]
    """Workers with a thread that may run here, among other CPUs."""

    @property
    def contended(self) -> bool:
        return len(self.pinned) > 1

    @property
    def label(self) -> str:
        """w0.t1 is worker 0's thread 1, and ~w0 is worker 0 unpinned."""
        seats = [f"w{worker}.t{thread}" for worker, thread in self.pinned]
        return " ".join(seats + [f"~w{worker}" for worker in self.roaming])


@dataclass(frozen=True)
class CoreMap:
    efficient: bool
    cpus: tuple[CpuMap, ...]


@dataclass(frozen=True)
class ClusterMap:
    number: int
    """Counted from 0 over the machine. An L3 cache that spans NUMA nodes appears under each of them."""
    cores: tuple[CoreMap, ...]


@dataclass(frozen=True)
class NodeMap:
    id: int
    clusters: tuple[ClusterMap, ...]


@dataclass(frozen=True)
class PackageMap:
    id: int
    nodes: tuple[NodeMap, ...]


@dataclass(frozen=True)
class MachineMap:
    packages: tuple[PackageMap, ...]
    offline: tuple[int, ...]


def machine_map(topology: Topology, thread_cpus: Sequence[Sequence[Sequence[int]] | None]) -> MachineMap:
    """`thread_cpus[worker][thread]` lists CPUs, as planned or as observed. A worker may be None: unknown."""
    pinned: dict[int, list[Seat]] = defaultdict(list)
    roaming: dict[int, list[int]] = defaultdict(list)
    for worker, threads in enumerate(thread_cpus):
        for thread, cpus in enumerate(threads or ()):
            if len(cpus) == 1:
                pinned[cpus[0]].append(Seat(worker, thread))
        for cpu in set().union(*(cpus for cpus in threads or () if len(cpus) > 1)):
            roaming[cpu].append(worker)
    allowed = set(topology.allowed)
    numbers = {cluster: number for number, (cluster, _) in enumerate(_by("cluster", topology.cpus))}

    def core(cpus: list[Cpu]) -> CoreMap:
        maps = (CpuMap(c.id, c.id in allowed, tuple(pinned[c.id]), tuple(roaming[c.id])) for c in cpus)
        return CoreMap(cpus[0].efficient, tuple(maps))

    def cluster(name: int, cpus: list[Cpu]) -> ClusterMap:
        return ClusterMap(numbers[name], tuple(core(members) for _, members in _by("core", cpus)))

    def node(name: int, cpus: list[Cpu]) -> NodeMap:
        return NodeMap(name, tuple(itertools.starmap(cluster, _by("cluster", cpus))))

    def package(name: int, cpus: list[Cpu]) -> PackageMap:
        return PackageMap(name, tuple(itertools.starmap(node, _by("node", cpus))))

    return MachineMap(tuple(itertools.starmap(package, _by("package", topology.cpus))), topology.offline)


def describe(topology: Topology) -> str:
    """The machine's size in one line."""
    counts = [
        _count(len({getattr(cpu, field) for cpu in topology.cpus}), noun)
        for field, noun in (
            ("package", "package"),
            ("node", "NUMA node"),
            ("cluster", "cluster"),
            ("core", "core"),
            ("id", "CPU"),
        )
    ]
    quota = "" if topology.quota_cpus is None else f", with a quota of {_count(topology.quota_cpus, 'CPU')}"
    return f"{', '.join(counts)}; {len(topology.allowed)} allowed{quota}"


def _count(amount: float, noun: str) -> str:
    return f"{amount:g} {noun}{'' if amount == 1 else 's'}"


def _by(field: str, cpus: Iterable[Cpu]) -> Iterator[tuple[int, list[Cpu]]]:
    groups = itertools.groupby(sorted(cpus, key=attrgetter(field, "id")), key=attrgetter(field))
    return ((name, list(members)) for name, members in groups)
