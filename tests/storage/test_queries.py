import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from storage import database, experiments, trials, votes
from storage.database import Database
from storage.errors import StorageError
from storage.records import ExperimentRecord, Outcome, TrialKey, TrialRecord
from tests.storage.first import write_database


@pytest.fixture
def db(home):
    with closing(Database(write_database(home / "workbench.db"))) as opened:
        yield opened


def test_search_takes_words_literally_in_any_case(db):
    experiments.create(db, ExperimentRecord("100% o'clock", "playground", tags=["Straße", "paper 2"]), {})

    def found(*text, **filters):
        return [record.id for record in experiments.search(db, *text, **filters)]

    assert found() == [3, 2, 1]
    assert found("PREMIÈRE") == found("note") == found("fickle") == found("first.GGUF beams") == [1]
    assert found("%") == found("o'") == found("STRASSE") == found("3") == [3]
    assert found("_") == found("première clock") == found("' OR 1=1 --") == found('"') == []
    assert (found("paper"), found(tag="paper")) == ([3, 1], [1])
    assert found(statuses=["finished"]) == found(kinds=["benchmark"]) == found(limit=1, offset=1) == [2]
    assert experiments.all_tags(db) == ["Straße", "paper", "paper 2"]
    with pytest.raises(StorageError, match="not valid Unicode"):
        found("\udcff")


def test_a_result_is_stored_once_and_the_counts_follow(db):
    (failed,) = trials.stream(db, 1, status="failed")
    assert trials.store(db, 1, {failed.id: Outcome("ok", text="first")}) == 1
    assert trials.store(db, 1, {failed.id: Outcome("ok", text="second")}) == 0
    assert trials.find(db, failed.id).outcome == Outcome("ok", text="first")
    record = experiments.find(db, 1)
    assert (record.total, record.ok, record.failed) == (9, 9, 0)


def test_a_plan_is_stored_whole_or_not_at_all_and_read_across_pages(db):
    plan = [TrialRecord(TrialKey(0, 0, seed, 0, 0), 450 - seed, True) for seed in range(450)]
    with pytest.raises(StorageError, match="already holds"):
        experiments.create(db, ExperimentRecord("twice", "experiment"), {}, (), [*plan, plan[0]])
    assert len(experiments.search(db)) == 2
    number = experiments.create(db, ExperimentRecord("once", "experiment"), {}, (), plan)
    assert [trial.key.seed for trial in trials.stream(db, number)] == list(range(450))
    assert [trial.unit for trial in trials.in_order_of_plan(db, number)] == list(range(1, 451))
    assert [unit[0].unit for unit in trials.unfinished_units(db, number)] == list(range(1, 451))


def test_deleting_takes_votes_along_and_frees_no_id(db):
    (vote,) = votes.touching(db, [1])
    for number in (1, 2):
        experiments.remove(db, number)
    assert votes.add(db, [vote]) == 0
    with db.read() as connection:
        assert connection.exec_driver_sql("SELECT count(*) FROM votes").scalar() == 0
    assert experiments.create(db, ExperimentRecord("next", "experiment"), {}) == 3


@pytest.mark.parametrize("progresses", [True, False])
def test_a_writer_waits_out_a_long_write_but_not_an_idle_lock(home, monkeypatch, progresses):
    monkeypatch.setattr(database, "BUSY_TIMEOUT_S", 1)
    path = write_database(home / "workbench.db")
    with closing(Database(path)) as db, closing(sqlite3.connect(path)) as other, ThreadPoolExecutor() as pool:
        other.execute("PRAGMA cache_size = 1")
        other.execute("BEGIN IMMEDIATE")
        waiting, deadline = pool.submit(experiments.change, db, 1, name="Late"), time.monotonic() + 2.5
        while not waiting.done() and (not progresses or time.monotonic() < deadline):
            if progresses:
                other.execute("UPDATE experiments SET notes = hex(randomblob(50000))")
            time.sleep(0.02)
        other.rollback()
        if progresses:
            assert waiting.result() and experiments.find(db, 1).name == "Late"
        else:
            with pytest.raises(StorageError, match="stayed locked by another program"):
                waiting.result()
