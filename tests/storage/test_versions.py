import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from storage import experiments, trials, versions, votes
from storage.database import Database
from storage.errors import StorageError
from storage.records import ExperimentRecord
from storage.tables import metadata
from tests.storage.first import write_database

REBUILD = """
import sqlalchemy as sa
from alembic import op

revision, down_revision = "9000", "{head}"

def upgrade():
    with op.batch_alter_table("experiments", recreate="always") as table:
        table.add_column(sa.Column("stars", sa.Integer))
    op.execute("{then}")
"""


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return list(connection.iterdump())


def change(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(statement)


@pytest.fixture
def path(home):
    return write_database(home / "workbench.db")


@pytest.fixture
def add_revision(tmp_path, monkeypatch):
    def add(then):
        scratch = shutil.copytree(versions.MIGRATIONS, tmp_path / "100% scratch")
        text = REBUILD.format(head=versions.known_revisions()[-1], then=then)
        (scratch / "versions" / "9000_rebuild.py").write_text(text)
        monkeypatch.setattr(versions, "MIGRATIONS", scratch)

    return add


@pytest.mark.parametrize("start", ["empty", "first version"])
def test_the_migrations_make_the_declared_tables(home, start):
    path = home / "workbench.db" if start == "empty" else write_database(home / "workbench.db")
    with closing(Database(path)) as db, db.read() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []


def test_a_backup_precedes_a_migration_and_children_survive_their_parent_being_rebuilt(path, add_revision):
    before = dump(path)
    add_revision("UPDATE experiments SET stars = 5")
    with closing(Database(path)) as db:
        assert (len(list(trials.stream(db, 1))), len(votes.touching(db, [1]))) == (9, 1)
        assert len(experiments.configurations(db, 1)) == 3
        with db.read() as connection:
            assert connection.exec_driver_sql("SELECT sum(stars) FROM experiments").scalar() == 10
        experiments.remove(db, 1)
        assert list(trials.stream(db, 1)) == []
    assert dump(path.with_name("workbench.db.before-9000.bak")) == before


@pytest.mark.parametrize(
    ("then", "cause"),
    [("DELETE FROM nowhere", "no such table"), ("DELETE FROM experiments", "would orphan rows")],
)
def test_a_failed_migration_changes_nothing(path, add_revision, then, cause):
    before = dump(path)
    add_revision(then)
    with pytest.raises(StorageError, match=cause):
        Database(path)
    assert dump(path) == before


def newer_with_a_log(path):
    """As a newer version leaves it when it is killed."""
    source = write_database(path.with_name("source.db"))
    with closing(sqlite3.connect(source, isolation_level=None)) as connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
        for suffix in ("", "-wal"):
            shutil.copy(f"{source}{suffix}", f"{path}{suffix}")


def garble_trials(path):
    with closing(sqlite3.connect(path)) as connection:
        (page,) = connection.execute("SELECT rootpage FROM sqlite_master WHERE name = 'trials'").fetchone()
    data = bytearray(path.read_bytes())
    data[(page - 1) * 4096 : page * 4096] = b"\xab" * 4096
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda path: path.write_bytes(b"no database " * 500), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "is damaged"),
        (garble_trials, "is damaged"),
        (lambda path: change(path, "DROP TABLE alembic_version"), "not a Decoding Workbench database"),
        (lambda path: change(path, "UPDATE alembic_version SET version_num = 'ab12cd'"), "not a Decoding"),
        (lambda path: change(path, "UPDATE alembic_version SET version_num = '9999'"), "newer version"),
        (newer_with_a_log, "newer version"),
    ],
    ids=["text", "cut", "page", "foreign", "foreign alembic", "newer", "newer, killed"],
)
def test_a_database_that_cannot_be_used_is_refused_and_left_byte_for_byte(path, spoil, cause):
    spoil(path)
    before = path.read_bytes()
    with pytest.raises(StorageError, match=cause) as error, closing(Database(path)) as db:
        experiments.create(db, ExperimentRecord("new", "experiment"), {})
    assert str(path) in str(error.value) and "\n" not in str(error.value)
    assert path.read_bytes() == before


@pytest.mark.parametrize("garbage", [b'"token_ids"#[', b'"token_ids":\xff'])
def test_damage_inside_a_value_is_named(path, garbage):
    path.write_bytes(path.read_bytes().replace(b'"token_ids":[', garbage))
    with closing(Database(path)) as db, pytest.raises(StorageError, match="is damaged"):
        list(trials.stream(db, 1))
