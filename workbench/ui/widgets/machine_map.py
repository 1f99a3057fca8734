"""A map of the machine, with the worker and thread that take each CPU."""

from collections.abc import Sequence

from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.layout import ClusterMap, CoreMap, CpuMap, PackageMap, describe, machine_map
from experiments.pinning.topology import Topology
from workbench.charts.theme import HUES
from workbench.ui.markup import escape

ThreadCpus = Sequence[Sequence[Sequence[int]] | None]
"""For each worker and each of its threads, the CPUs that it may run on. A worker may be None: unknown."""

_MOST_ROOMY_CPUS = 16


def machine_map_html(topology: Topology, thread_cpus: ThreadCpus) -> str:
    machine = machine_map(topology, thread_cpus)
    offline = "".join(
        f'<div class="cpu offline" title="CPU {n} is offline"><b>{n}</b></div>' for n in machine.offline
    )
    size = "roomy" if len(topology.cpus) <= _MOST_ROOMY_CPUS else "dense"
    return (
        f'<div class="machine-map {size}"><p class="quiet">{escape(describe(topology))}</p>'
        + '<div class="groups">'
        + "".join(map(_package, machine.packages))
        + (_group("cluster", "Offline", offline) if offline else "")
        + f"</div>{_legend(topology, thread_cpus)}</div>"
    )


def _group(kind: str, title: str, members: str) -> str:
    return f'<div class="{kind}"><small>{title}</small><div class="groups">{members}</div></div>'


def _package(package: PackageMap) -> str:
    nodes = [(node.id, "".join(map(_cluster, node.clusters))) for node in package.nodes]
    if len(nodes) == 1:
        return _group("package", f"Package {package.id}, NUMA node {nodes[0][0]}", nodes[0][1])
    members = "".join(_group("node", f"NUMA node {number}", clusters) for number, clusters in nodes)
    return _group("package", f"Package {package.id}", members)


def _cluster(cluster: ClusterMap) -> str:
    return _group("cluster", f"L3 cluster {cluster.number}", "".join(map(_core, cluster.cores)))


def _core(core: CoreMap) -> str:
    cpus = "".join(_cpu(cpu, core.efficient) for cpu in core.cpus)
    return f'<div class="core{" efficient" if core.efficient else ""}">{cpus}</div>'


def _cpu(cpu: CpuMap, efficient: bool) -> str:
    uses = [f"worker {worker}, thread {thread}" for worker, thread in cpu.pinned]
    uses += [f"worker {worker}, unpinned" for worker in cpu.roaming]
    worker: int | None
    if cpu.pinned:
        state, worker = "contended" if cpu.contended else "pinned", cpu.pinned[0].worker
    elif cpu.roaming:
        state, worker = "roaming", cpu.roaming[0] if len(cpu.roaming) == 1 else None
    else:
        state, worker = "free" if cpu.allowed else "barred", None
    title = f"CPU {cpu.id}{' (efficiency core)' if efficient else ''}: "
    title += "; ".join(uses) or ("free" if cpu.allowed else "not allowed")
    label = cpu.label if len(uses) <= 2 else f"{len(cpu.pinned)} pins" if cpu.pinned else "~any"
    return (
        f'<div class="cpu {state}" data-cpu="{cpu.id}" title="{title}"{_hue(worker)}>'
        f"<b>{cpu.id}</b><span>{label}</span></div>"
    )


def _hue(worker: int | None) -> str:
    return "" if worker is None else f' style="--hue: {HUES[worker % len(HUES)]}"'


def _legend(topology: Topology, thread_cpus: ThreadCpus) -> str:
    pins = [cpus[0] for threads in thread_cpus for cpus in threads or () if len(cpus) == 1]
    barred = {cpu.id for cpu in topology.cpus} - set(topology.allowed)
    keys = [
        (pins, "pinned", "w0.t1: worker 0's thread 1 is pinned here"),
        (len(set(pins)) < len(pins), "contended", "several threads are pinned here"),
        (
            any(len(cpus) > 1 for threads in thread_cpus for cpus in threads or ()),
            "roaming",
            "~w0: worker 0 is unpinned, and may run here",
        ),
        (barred, "barred", f"not allowed: {format_cpus(barred)}"),
        (any(cpu.efficient for cpu in topology.cpus), "efficient", "an efficiency core"),
        (
            any(cpu.core != cpu.id for cpu in topology.cpus),
            "siblings",
            "SMT siblings: two or more CPUs of one core",
        ),
    ]
    items = (
        f'<span><i class="{kind}"{_hue(0)}></i>{escape(text)}</span>' for shown, kind, text in keys if shown
    )
    return f'<div class="legend">{"".join(items)}</div>'
