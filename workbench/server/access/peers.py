"""Which user of this machine is at the other end of a loopback connection. The kernel knows."""

import os
import sys
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

Address = tuple[str, int]

_READINGS = 3
"""The kernel's table is no snapshot, so one reading can miss a line while other connections come and go."""


def is_own_or_root(client: Address, server: Address) -> bool:
    if sys.platform != "linux":
        return is_in_an_own_process(client, server)
    owners = (_owner(client, server) for _ in range(_READINGS))
    return next((uid for uid in owners if uid is not None), None) in (os.geteuid(), 0)


def _owner(client: Address, server: Address) -> int | None:
    tables = {"tcp6": ""} if ":" in client[0] else {"tcp": "", "tcp6": "::ffff:"}
    for table, prefix in tables.items():
        ends = " ".join(_as_listed(prefix + host, port) for host, port in (client, server))
        with suppress(FileNotFoundError), Path("/proc/net", table).open() as lines:
            for line in lines:
                if f": {ends} " in line:
                    uid, _, inode = line.split()[7:10]
                    # A socket that its process has closed has no inode, and may be listed as root's.
                    return None if inode == "0" else int(uid)
    return None


def _as_listed(host: str, port: int) -> str:
    packed = ip_address(host).packed
    words = (int.from_bytes(packed[at : at + 4], sys.byteorder) for at in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"


def is_in_an_own_process(client: Address, server: Address) -> bool:
    """Other systems show a user only the connections of that user's processes."""
    user = psutil.Process().username()
    # The newest first, since a client is usually younger than the system's services.
    for pid in reversed(psutil.pids()):
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            if process.username() == user and any(
                (each.laddr, each.raddr) == (client, server) for each in process.net_connections("tcp")
            ):
                return True
    return False
