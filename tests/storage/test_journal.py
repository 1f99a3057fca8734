import sqlite3
from contextlib import closing
from types import SimpleNamespace

import psutil
import pytest

from storage.database import Database, _is_local

SHARED = "autofs nfs4 cifs lustre gpfs fuse.glusterfs wekafs virtiofs 9p fuse.sshfs vboxsf panfs unheard-of"


@pytest.fixture
def mount(tmp_path, monkeypatch):
    def set_mounts(*kinds, opts="rw", root="ext4"):
        places = [("/", root), *((str(tmp_path.resolve() / "disk"), kind) for kind in kinds)]
        mounts = [SimpleNamespace(mountpoint=place, fstype=kind, opts=opts) for place, kind in places]
        monkeypatch.setattr(psutil, "disk_partitions", lambda all: mounts)
        return tmp_path / "disk" / "workbench.db"

    return set_mounts


@pytest.mark.parametrize("kind", SHARED.split())
def test_only_a_known_local_file_system_is_local(mount, kind):
    assert not _is_local(mount(kind))
    assert _is_local(mount("xfs", root=kind))


def test_the_last_mount_on_a_folder_decides(mount):
    assert _is_local(mount("autofs", "ext4"))
    assert not _is_local(mount("tmpfs", "nfs"))


def test_a_network_drive_on_windows(mount):
    assert _is_local(mount("NTFS", opts="rw,fixed"))
    assert not _is_local(mount("NTFS", opts="rw,remote"))


def test_a_link_is_followed(mount, tmp_path):
    (tmp_path / "link.db").symlink_to(mount("nfs"))
    assert not _is_local(tmp_path / "link.db")


def test_the_journal_follows_the_file_system(mount):
    for kind, journal in (("ext4", "wal"), ("wekafs", "delete")):
        path = mount(kind)
        Database(path).close()
        with closing(sqlite3.connect(path)) as connection:
            assert connection.execute("PRAGMA journal_mode").fetchone() == (journal,)
