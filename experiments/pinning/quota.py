"""The CPU time that this process's control group may use, under cgroup v1 or v2."""

from pathlib import Path

from experiments import cgroups


def read_quota(root: Path) -> float | None:
    """The tightest quota on the way from the process's group to the top, in CPUs. None if there is none."""
    quotas = [quota for group in cgroups.groups(root, "cpu") if (quota := _quota(group)) is not None]
    return min(quotas, default=None)


def _quota(group: Path) -> float | None:
    files = ("cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    words = " ".join(line for name in files for line in cgroups.lines(group / name)).split()
    try:
        quota_us, period_us = map(int, words[:2])
    except ValueError:
        return None
    return quota_us / period_us if quota_us > 0 and period_us > 0 else None
