"""A map of the machine, with the worker and thread that take each CPU."""

from collections.abc import Sequence

from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.layout import CpuMap, describe, machine_map
from experiments.pinning.topology import Topology
from workbench.charts.theme import HUES
from workbench.ui.kit.panel import macros

ThreadCpus = Sequence[Sequence[Sequence[int]] | None]
"""For each worker and each of its threads, the CPUs that it may run on. A worker may be None: unknown."""

_MOST_ROOMY_CPUS = 16


def machine_map_html(topology: Topology, thread_cpus: ThreadCpus) -> str:
    machine, roomy = machine_map(topology, thread_cpus), len(topology.cpus) <= _MOST_ROOMY_CPUS
    legend = _legend(topology, [cpus for threads in thread_cpus for cpus in threads or ()])
    return macros("kit/machine_map").draw(machine, describe(topology), roomy, _cell, legend, HUES[0])


def _cell(cpu: CpuMap) -> tuple[str, str, str, str]:
    """A CPU's state, its worker's hue, its label and its uses."""
    uses = [f"worker {worker}, thread {thread}" for worker, thread in cpu.pinned]
    uses += [f"worker {worker}, unpinned" for worker in cpu.roaming]
    worker: int | None
    if cpu.pinned:
        state, worker = "contended" if cpu.contended else "pinned", cpu.pinned[0].worker
    elif cpu.roaming:
        state, worker = "roaming", cpu.roaming[0] if len(cpu.roaming) == 1 else None
    else:
        state, worker = "free" if cpu.allowed else "barred", None
    label = cpu.label if len(uses) <= 2 else f"{len(cpu.pinned)} pins" if cpu.pinned else "~any"
    hue = "" if worker is None else HUES[worker % len(HUES)]
    return state, hue, label, "; ".join(uses) or ("free" if cpu.allowed else "not allowed")


def _legend(topology: Topology, threads: Sequence[Sequence[int]]) -> dict[str, str]:
    pins = [cpus[0] for cpus in threads if len(cpus) == 1]
    barred = {cpu.id for cpu in topology.cpus} - set(topology.allowed)
    has_siblings = any(cpu.core != cpu.id for cpu in topology.cpus)
    keys = [
        (pins, "pinned", "w0.t1: worker 0's thread 1 is pinned here"),
        (len(set(pins)) < len(pins), "contended", "several threads are pinned here"),
        (any(len(cpus) > 1 for cpus in threads), "roaming", "~w0: worker 0 is unpinned, and may run here"),
        (barred, "barred", f"not allowed: {format_cpus(barred)}"),
        (any(cpu.efficient for cpu in topology.cpus), "efficient", "an efficiency core"),
        (has_siblings, "siblings", "SMT siblings: two or more CPUs of one core"),
    ]
    return {kind: text for shown, kind, text in keys if shown}
