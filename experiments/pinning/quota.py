"""The CPU time that this process's control group may use, under cgroup v1 or v2."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def read_quota(root: Path) -> float | None:
    """The tightest quota on the way from the process's group to the top, in CPUs. None if there is none."""
    quotas = [quota for group in _groups(root) if (quota := _quota(group)) is not None]
    return min(quotas, default=None)


def _groups(root: Path) -> Iterator[Path]:
    memberships = {}
    for line in _lines(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        memberships.update(dict.fromkeys(controllers.split(","), path))
    for controller, top, mount in _mounts(root):
        # A container sees its own group at the mount point, whatever the host calls that group.
        own = PurePosixPath(memberships.get(controller) or "/")
        parts = own.relative_to(top).parts if own.is_relative_to(top) and ".." not in own.parts else ()
        for depth in range(len(parts) + 1):
            yield root.joinpath(mount.lstrip("/"), *parts[:depth])


def _mounts(root: Path) -> list[tuple[str, str, str]]:
    """The controller ("" in v2), the group that is mounted, and the mount point."""
    mounts = []
    for line in _lines(root / "proc/self/mountinfo"):
        mount, _, source = (half.split() for half in line.partition(" - "))
        if len(mount) < 5 or len(source) < 3:
            continue
        if source[0] == "cgroup2":
            mounts.append(("", mount[3], mount[4]))
        elif source[0] == "cgroup" and "cpu" in source[2].split(","):
            mounts.append(("cpu", mount[3], mount[4]))
    return mounts or [
        ("", "/", "/sys/fs/cgroup"),
        ("cpu", "/", "/sys/fs/cgroup/cpu"),
        ("cpu", "/", "/sys/fs/cgroup/cpu,cpuacct"),
    ]


def _quota(group: Path) -> float | None:
    files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    words = " ".join(line for name in files for line in _lines(group / name)).split()
    try:
        quota_us, period_us = map(int, words[:2])
    except ValueError:
        return None
    return quota_us / period_us if quota_us > 0 and period_us > 0 else None


def _lines(path: Path) -> list[str]:
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
