"""What the machine is made of, read from Linux's sysfs."""

import itertools
import os
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from experiments.errors import InputError
from experiments.pinning.cpu_lists import parse_cpus
from experiments.pinning.quota import read_quota

# Favoured cores of one kind boost up to a tenth higher than the rest; efficiency cores are further behind.
_KIND_GAP = 1.15


class Cpu(BaseModel):
    """One online logical CPU. Its core and its cluster are named by their lowest online CPU."""

    model_config = ConfigDict(frozen=True)

    id: int
    core: int
    cluster: int
    package: int = 0
    node: int = 0
    efficient: bool = False


class Topology(BaseModel):
    """Stored with each run: `model_dump(mode="json")` and `model_validate` round-trip."""

    model_config = ConfigDict(frozen=True)

    cpus: tuple[Cpu, ...]
    allowed: tuple[int, ...]
    offline: tuple[int, ...] = ()
    quota_cpus: float | None = None
    can_pin: bool = True
    detected: bool = True
    """False if the CPUs are one flat group because nothing better could be read."""
    notes: tuple[str, ...] = ()

    @property
    def allowed_cpus(self) -> list[Cpu]:
        allowed = set(self.allowed)
        return [cpu for cpu in self.cpus if cpu.id in allowed]


def read_topology(root: Path | None = None) -> Topology:
    """This machine, or the one recorded under `root`, whose online CPUs are then all allowed."""
    top = root or Path("/")
    folder = top / "sys/devices/system/cpu"
    online = _online(folder)
    if root is not None and not online:
        raise InputError(f"{root} holds no CPUs: it should contain sys/devices/system/cpu")
    can_pin = root is not None or hasattr(os, "sched_setaffinity")
    if root is not None:
        allowed = online
    else:
        allowed = sorted(os.sched_getaffinity(0)) if can_pin else list(range(os.cpu_count() or 1))
    # A container's sysfs may describe other CPUs than those that the scheduler offers.
    cpus = _describe(top, online) if set(allowed) <= set(online) else None
    online = sorted({*online, *allowed})
    notes = []
    if cpus is None:
        notes.append("The topology could not be read, so the CPUs are one flat group, each taken for a core.")
    elif not any(_last_level(folder / f"cpu{cpu}") for cpu in online):
        notes.append("No L3 cache is reported, so each package is one cluster.")
    return Topology(
        cpus=tuple(cpus or (Cpu(id=cpu, core=cpu, cluster=online[0]) for cpu in online)),
        allowed=tuple(allowed),
        offline=tuple(sorted({*_cpu_list(folder / "present"), *_numbered(folder, "cpu")} - set(online))),
        quota_cpus=read_quota(top),
        can_pin=can_pin,
        detected=cpus is not None,
        notes=tuple(notes),
    )


def _online(folder: Path) -> list[int]:
    listed = _cpu_list(folder / "online")
    return listed or [cpu for cpu in _numbered(folder, "cpu") if _number(folder / f"cpu{cpu}/online") != 0]


def _describe(top: Path, online: list[int]) -> list[Cpu] | None:
    folder = top / "sys/devices/system/cpu"
    nodes = top / "sys/devices/system/node"
    node_of = {
        cpu: node for node in _numbered(nodes, "node") for cpu in _cpu_list(nodes / f"node{node}/cpulist")
    }
    efficient = _efficiency_cpus(top, online)
    cores: dict[int, int] = {}
    clusters: dict[object, int] = {}
    cpus: dict[int, Cpu] = {}
    for cpu in online:
        own = folder / f"cpu{cpu}"
        siblings = _cpu_list(own / "topology/thread_siblings_list") or _cpu_list(
            own / "topology/core_cpus_list"
        )
        if cpu not in siblings:
            return None
        # The lists may name offline CPUs, so a group takes its name from the first online CPU met.
        if (core := cores.setdefault(siblings[0], cpu)) != cpu:
            cpus[cpu] = cpus[core].model_copy(update={"id": cpu})
            continue
        package = max(_number(own / "topology/physical_package_id") or 0, 0)
        shared = _last_level(own)
        cpus[cpu] = Cpu(
            id=cpu,
            core=core,
            cluster=clusters.setdefault((package, shared[0] if shared else None), cpu),
            package=package,
            node=next(iter(_numbered(own, "node")), node_of.get(cpu, 0)),
            efficient=cpu in efficient,
        )
    return list(cpus.values())


def _last_level(cpu_folder: Path) -> list[int]:
    """The CPUs that share this CPU's L3 cache."""
    caches = (index for index in cpu_folder.glob("cache/index*") if _number(index / "level") == 3)
    return next((_cpu_list(index / "shared_cpu_list") for index in caches), [])


def _efficiency_cpus(top: Path, online: list[int]) -> set[int]:
    if atoms := _cpu_list(top / "sys/devices/cpu_atom/cpus"):
        return set(atoms)
    for name in ("cpu_capacity", "cpufreq/cpuinfo_max_freq", "acpi_cppc/highest_perf"):
        speeds = {cpu: _number(top / f"sys/devices/system/cpu/cpu{cpu}" / name) or 0 for cpu in online}
        levels = sorted(set(speeds.values()))
        if levels[0] <= 0 or (len(levels) == 1 and name == "cpu_capacity"):
            # x86 kernels report one capacity for all kinds, so only a difference means anything.
            continue
        gap, slower = max(((high / low, low) for low, high in itertools.pairwise(levels)), default=(1, 0))
        return {cpu for cpu in online if speeds[cpu] <= slower} if gap >= _KIND_GAP else set()
    return set()


def _numbered(folder: Path, prefix: str) -> list[int]:
    tails = (path.name.removeprefix(prefix) for path in folder.glob(f"{prefix}[0-9]*"))
    return sorted(int(tail) for tail in tails if tail.isdecimal())


def _cpu_list(path: Path) -> list[int]:
    try:
        return sorted(set(parse_cpus(path.read_text())))
    except (OSError, ValueError):
        return []


def _number(path: Path) -> int | None:
    try:
        return int(path.read_text())
    except (OSError, ValueError):
        return None
