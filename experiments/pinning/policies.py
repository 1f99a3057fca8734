"""The order in which each policy hands out CPUs. A core is the tuple of its usable CPUs."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

from experiments.pinning.topology import Cpu

Core = tuple[Cpu, ...]
T = TypeVar("T")


def cores_of(allowed: Sequence[Cpu], offset: int) -> list[Core]:
    """The cores that are left after skipping `offset` CPUs, cluster by cluster, the best of each first."""
    usable = allowed[offset:]
    # The skipped CPUs are meant for someone else, so their siblings come last.
    shared = {cpu.core for cpu in allowed[:offset]} - {usable[0].core}
    cores = [tuple(group) for group in _grouped(usable, lambda cpu: cpu.core)]
    cores.sort(key=lambda core: (core[0].core in shared, core[0].efficient))
    ordered = []
    for group in _grouped(cores, lambda core: core[0].core in shared):
        for package in _grouped(group, lambda core: core[0].package):
            for cluster in _clusters(package):
                ordered += _flat(_grouped(cluster, lambda core: (core[0].efficient, core[0].node)))
    return ordered


def compact(cores: Sequence[Core]) -> list[int]:
    """One CPU of every core in order, and only then their SMT siblings."""
    return [cpu.id for cpu in _interleaved(cores)]


def spread(cores: Sequence[Core]) -> list[int]:
    """One core of every cluster in turn, alternating between packages, with efficiency cores last."""
    clusters = _interleaved(_grouped(_clusters(cores), lambda cluster: cluster[0][0].package))
    return compact(sorted(_interleaved(clusters), key=lambda core: core[0].efficient))


def partition(cores: Sequence[Core], workers: int, threads: int) -> list[list[Core]]:
    """Each worker's own cores: whole clusters if there are enough, else cores, else single CPUs."""
    clusters = _clusters(cores)
    if len(clusters) >= workers:
        return [_flat(share) for share in _split(clusters, workers)]
    if len(cores) >= workers:
        shares = _split_within_clusters(clusters, workers)
        fits = min(map(len, shares)) >= min(threads, len(cores) // workers)
        # Crossing a cluster's edge costs less than doubling up on a core while another is free.
        return shares if fits else _split_cores(cores, workers)
    cpus = _interleaved(cores)
    return [
        [tuple(core) for core in _grouped(cpus[worker % len(cpus) :: workers], lambda cpu: cpu.core)]
        for worker in range(workers)
    ]


def _split_within_clusters(clusters: list[list[Core]], workers: int) -> list[list[Core]]:
    tenants = [1] * len(clusters)
    for _ in range(workers - len(clusters)):
        roomiest = max(range(len(clusters)), key=lambda index: len(clusters[index]) / (tenants[index] + 1))
        tenants[roomiest] += 1
    return _flat(_split_cores(cluster, count) for cluster, count in zip(clusters, tenants, strict=True))


def _split_cores(cores: Sequence[Core], workers: int) -> list[list[Core]]:
    """Runs of neighbouring cores, with each kind of core shared out evenly."""
    shares: list[list[Core]] = [[] for _ in range(workers)]
    turns = itertools.cycle(range(workers))
    for kind in _grouped(cores, lambda core: core[0].efficient):
        for core, worker in zip(kind, sorted(itertools.islice(turns, len(kind))), strict=True):
            shares[worker].append(core)
    return shares


def _clusters(cores: Iterable[Core]) -> list[list[Core]]:
    return _grouped(cores, lambda core: core[0].cluster)


def _split(items: Sequence[T], count: int) -> list[Sequence[T]]:
    edges = [-(-len(items) * part // count) for part in range(count + 1)]
    return [items[start:end] for start, end in itertools.pairwise(edges)]


def _grouped(items: Iterable[T], key: Callable[[T], object]) -> list[list[T]]:
    """Groups in the order of their first members."""
    groups: dict[object, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _interleaved(groups: Iterable[Sequence[T]]) -> list[T]:
    return [item for rank in itertools.zip_longest(*groups) for item in rank if item is not None]


def _flat(groups: Iterable[Iterable[T]]) -> list[T]:
    return list(itertools.chain.from_iterable(groups))
