import os
import stat
from contextlib import closing

import pytest

from experiments import paths
from storage import experiments, privacy, versions
from storage.database import Database
from storage.records import ExperimentRecord
from tests.storage.first import write_database


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def open_to_others(folder):
    return {path.name for path in [folder, *folder.iterdir()] if mode(path) & 0o077}


def test_a_new_home_is_private_and_stays_open_once_its_owner_opens_it(home):
    with closing(Database(home / "workbench.db")) as db:
        experiments.create(db, ExperimentRecord("New", "experiment"), {})
        privacy.folder_beside(db.path, "uploads")
        assert (home / "workbench.db-wal").exists() and not open_to_others(home)
    home.chmod(0o755)
    db.path.chmod(0o644)
    Database(db.path).close()
    assert (mode(home), mode(db.path), mode(privacy.folder_beside(db.path, "derived"))) == (
        0o755,
        0o644,
        0o755,
    )


@pytest.mark.parametrize("umask", [0o022, 0o002, 0o027])
def test_an_old_home_becomes_private_with_its_backups(home, umask):
    os.umask(umask)
    path = write_database(home / "workbench.db")
    (home / "uploads").mkdir()
    (home / "workbench.db.before-0001.bak").touch()
    with closing(Database(path)):
        assert len(list(home.glob("*.bak"))) == 2 and not open_to_others(home)


@pytest.mark.parametrize(
    ("folder", "file"), [(0o770, 0o660), (0o750, 0o644), (0o2775, 0o644), (0o755, 0o664)]
)
def test_an_old_home_that_was_opened_on_purpose_is_left(home, folder, file):
    path = write_database(home / "workbench.db")
    home.chmod(folder)
    path.chmod(file)
    Database(path).close()
    assert (mode(home), mode(path), *map(mode, home.glob("*.bak"))) == (folder, file, file)


@pytest.mark.parametrize("folder", [0o755, 0o1777])
def test_a_folder_with_other_files_keeps_its_mode(home, folder):
    path = write_database(home / "workbench.db")
    (home / "notes.txt").touch()
    home.chmod(folder)
    Database(path).close()
    assert open_to_others(home) == {"home", "notes.txt"} and mode(home) == folder


def test_the_cache_is_made_private_once(tmp_path, monkeypatch):
    (tmp_path / "old" / "models").mkdir(parents=True)
    for name in ("new", "old"):
        monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / name))
        assert mode(paths.cache()) == 0o700
    paths.cache().chmod(0o755)
    paths._private_cache.cache_clear()
    assert mode(paths.cache()) == 0o755


def test_the_draft_of_a_backup_that_was_killed_is_removed(home):
    path = write_database(home / "workbench.db")
    for revision in ("0004", versions.known_revisions()[-1]):
        (draft := home / f"workbench.db.before-{revision}.bak.x1y2.partial").mkdir()
        (draft / "half").touch()
    Database(path).close()
    assert not list(home.glob("*.partial")) and len(list(home.glob("*.bak"))) == 1
