"""The control groups that this process is in, under cgroup v1 or v2."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath


def groups(root: Path, controller: str) -> Iterator[Path]:
    """The folders of the process's group and of those above it. `root` contains proc/ and sys/."""
    memberships = {}
    for line in lines(root / "proc/self/cgroup"):
        controllers, _, path = line.partition(":")[2].partition(":")
        memberships.update(dict.fromkeys(controllers.split(","), path))
    for name, top, mount in _mounts(root, controller):
        # A container sees its own group at the mount point, whatever the host calls that group.
        own = PurePosixPath(memberships.get(name) or "/")
        parts = own.relative_to(top).parts if own.is_relative_to(top) and ".." not in own.parts else ()
        for depth in range(len(parts) + 1):
            yield root.joinpath(mount.lstrip("/"), *parts[:depth])


def _mounts(root: Path, controller: str) -> list[tuple[str, str, str]]:
    """The controller ("" in v2), the group that is mounted, and the mount point."""
    mounts = []
    for line in lines(root / "proc/self/mountinfo"):
        mount, _, source = (half.split() for half in line.partition(" - "))
        if len(mount) < 5 or len(source) < 3:
            continue
        if source[0] == "cgroup2":
            mounts.append(("", mount[3], mount[4]))
        elif source[0] == "cgroup" and controller in source[2].split(","):
            mounts.append((controller, mount[3], mount[4]))
    usual = ("cpu", "cpu,cpuacct") if controller == "cpu" else (controller,)
    return mounts or [
        ("", "/", "/sys/fs/cgroup"),
        *((controller, "/", f"/sys/fs/cgroup/{at}") for at in usual),
    ]


def lines(path: Path) -> list[str]:
    """None if the file is missing, as it is where a controller is off."""
    try:
        return path.read_text(errors="replace").splitlines()
    except OSError:
        return []
