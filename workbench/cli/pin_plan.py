"""`workbench pin-plan`: the CPUs that a policy would take, as a map of the machine."""

import json
import re
from pathlib import Path
from typing import Annotated

import typer
from rich.columns import Columns
from rich.console import Console
from rich.text import Text
from rich.tree import Tree

from experiments.errors import InputError
from experiments.pinning.cpu_lists import format_cpus
from experiments.pinning.layout import CoreMap, CpuMap, MachineMap, describe, machine_map
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import POLICIES, PinningSettings
from experiments.pinning.topology import read_topology

_COLOURS = ("cyan", "green", "yellow", "magenta", "blue")
_LEGEND = (
    "[ ] a core, E an efficiency core, - a free CPU, x one that is not allowed\n"
    "w0.t1 worker 0's thread 1, ~w0 worker 0 unpinned"
)


def pin_plan(
    policy: Annotated[str, typer.Option(help=f"One of {', '.join(POLICIES)}.")] = "auto",
    threads: Annotated[
        int | None, typer.Option(help="Compute threads in each worker. Default: from the allowed cores.")
    ] = None,
    process: Annotated[
        str, typer.Option(metavar="I/N", help="Plan for N workers and report worker I, counting from 0.")
    ] = "0/1",
    cpus: Annotated[str | None, typer.Option(help="The CPUs for the manual policy, such as 0-3,8.")] = None,
    pin_offset: Annotated[int, typer.Option(help="Start at this index of the allowed CPUs.")] = 0,
    sysfs: Annotated[
        Path | None,
        typer.Option(metavar="ROOT", help="Plan for the machine recorded in ROOT/sys, not for this one."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Show which CPUs a pinning policy would take."""
    worker, workers = _parse_process(process)
    settings = PinningSettings.parse(
        {"pinning": policy, "threads": threads, "cpus": cpus, "pin_offset": pin_offset, "workers": workers}
    )
    topology = read_topology(sysfs)
    plan = make_plan(topology, settings)
    placement = plan.placements[worker]
    if as_json:
        report = {
            "cpus": placement.cpus,
            "thread_cpus": placement.thread_cpus,
            "policy": plan.policy,
            "threads": plan.threads,
            "worker": worker,
            "worker_cpus": [other.cpus for other in plan.placements],
            "notes": plan.notes,
            "warnings": plan.warnings,
            "topology": topology.model_dump(mode="json"),
        }
        typer.echo(json.dumps(report))
        return
    console = Console(markup=False, highlight=False)
    console.print(_tree(describe(topology), machine_map(topology, [p.thread_cpus for p in plan.placements])))
    console.print(_LEGEND, style="dim")
    console.print(
        f"\nPolicy {plan.policy}, threads {plan.threads}: "
        f"worker {worker} of {workers} takes CPU {format_cpus(placement.cpus)}."
    )
    for note in plan.notes:
        console.print(note)
    for warning in plan.warnings:
        console.print(f"Warning: {warning}", style="yellow")


def _parse_process(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if not match or int(match[1]) >= int(match[2]):
        raise InputError(f"--process takes I/N with I from 0 to N-1, such as 0/2; got {text!r}")
    return int(match[1]), int(match[2])


def _tree(title: str, machine: MachineMap) -> Tree:
    tree = Tree(Text(title))
    for package in machine.packages:
        for node in package.nodes:
            branch = tree.add(Text(f"package {package.id}, NUMA node {node.id}"))
            for cluster in node.clusters:
                cores = Columns(map(_core, cluster.cores), padding=(0, 1))
                branch.add(Text(f"cluster {cluster.number}")).add(cores)
    if machine.offline:
        tree.add(Text(f"offline: {format_cpus(machine.offline)}", style="dim"))
    return tree


def _core(core: CoreMap) -> Text:
    return Text.assemble("E[" if core.efficient else "[", Text(" | ").join(map(_cpu, core.cpus)), "]")


def _cpu(cpu: CpuMap) -> Text:
    if not cpu.label:
        return Text(f"{cpu.id} {'-' if cpu.allowed else 'x'}", style="dim")
    colour = _COLOURS[cpu.pinned[0].worker % len(_COLOURS)] if cpu.pinned else ""
    return Text(f"{cpu.id} {cpu.label}", style="bold red" if cpu.contended else colour)
