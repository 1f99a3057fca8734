"""What release 0.2.0 (commit 49cfa18) stored and ran. It wrote stored/second/, which is never made again.

Only the folder of the model was taken out of those files. The experiments are: 1 timed, extended, judged and
voted on; 2 a shared group with beams; 3 `share: false`; 4 a search, and 5 its confirmation; 6 likelihood;
7 the third again, interrupted.
"""

import json
import sqlite3
import subprocess
import sys
import tomllib
import zipfile
from contextlib import closing
from pathlib import Path

import pytest

from experiments import release
from experiments.children.control import Listener
from experiments.execution import environment
from experiments.execution.host import Host
from experiments.history import bench_runs, bundle, store
from experiments.jobs.replay import report, submit_replay
from experiments.spec import files
from experiments.tuning import starting
from storage import environments, trials, votes
from tests.processes import tokens_by_key
from tests.storage import first
from workbench.result import Result

ROOT = Path(__file__).parents[2]
STORED = Path(__file__).parent / "stored" / "second"
ROWS = [json.loads(line) for line in (STORED / "rows.jsonl").read_text(encoding="utf-8").splitlines()]

pytestmark = pytest.mark.usefixtures("users_folder")


@pytest.fixture
def db(database):
    return store.database()


@pytest.fixture
def host():
    with closing(Host()) as own:
        yield own


def bundle_of(name):
    with zipfile.ZipFile(path := Path(f"{name}.zip"), "w") as archive:
        for entry, text in json.loads((STORED / f"{name}.bundle.json").read_text(encoding="utf-8")).items():
            archive.writestr(entry, text)
    return path


def releases(db, number):
    return {
        each["versions"]["decoding-workbench"] for each in environments.of_experiment(db, number).values()
    }


def check_rows(db, number, ignored=()):
    """Each value that the release exported is the same now. Later releases may add columns and settings."""
    lines = Result(db, number).export("rows.jsonl").read_text(encoding="utf-8").splitlines()
    stored = [row for row in ROWS if row["experiment_uuid"] == store.find(db, number).uuid]
    assert stored and releases(db, number) == {"0.2.0"}
    for was, now in zip(stored, map(json.loads, lines), strict=True):
        now["settings"] = {name: now["settings"][name] for name in was["settings"]}
        names = was.keys() - ignored
        assert {name: now[name] for name in names} == {name: was[name] for name in names}


def test_its_database_opens_whole(db):
    for number in range(1, 8):
        check_rows(db, number)
    record = store.find(db, 1)
    assert (record.notes, record.tags) == ("Für später", ["pilot"])
    assert [(vote.user, vote.winner) for vote in votes.touching(db, [1])] == [("rater", "left")]
    assert Result(db, 5).search.id == 4
    assert "degenerate" in Result(db, 1).compare().measures


def test_its_bundles_open_whole_and_travel_on():
    db = store.database()
    study, tuned = (bundle.read(db, bundle_of(name)).experiment for name in ("study", "tuned"))
    for number in (study, tuned, Result(db, tuned).search.id):
        check_rows(db, number, ignored={"experiment", "trial"})
    assert len(votes.touching(db, [study])) == 1
    again = Result(db, study).export("again.zip")
    store.delete(db, study)
    check_rows(db, bundle.read(db, again).experiment, ignored={"experiment", "trial"})


def test_its_bundles_meet_their_own_experiments(db):
    assert [bundle.read(db, bundle_of(name)) for name in ("study", "tuned")] == [(1, False, 0), (5, False, 0)]


@pytest.mark.slow
def test_its_experiments_replay_and_resume_with_their_tokens(db, host):
    for number in range(1, 7):
        found = report(db, submit_replay(db, number).run(host, Listener()).id)
        assert f"versions.decoding-workbench: 0.2.0 -> {release.VERSION}" in found.changes
        assert not [line for line in found.changes if line.startswith(("setting", "model"))]
        if number == 6:
            # Its scores are compared to the last bit, which another processor rounds differently.
            assert Result(db, found.replay).trials["logprob"].tolist() == pytest.approx(
                Result(db, 6).trials["logprob"].tolist(), rel=1e-2
            )
        else:
            assert found.identical and not found.causes
    assert starting.resume(db, 7).run(host, Listener()).status == "finished"
    assert tokens_by_key(Result(db, 7)) == tokens_by_key(Result(db, 3))
    assert releases(db, 7) == {"0.2.0", release.VERSION}


@pytest.mark.slow
def test_a_replay_that_differs_names_the_release(db, host):
    causes = {1: "the original ran on 0.2.0", 2: "shared groups with beam searches", 3: "with share: false"}
    for number, cause in causes.items():
        trials.revise(db, {next(trials.stream(db, number, config=1)).id: {"token_ids": [1]}})
        found = report(db, submit_replay(db, number).run(host, Listener()).id)
        assert not found.identical and "The release" in found.summary() and cause in found.summary()


@pytest.mark.slow
def test_a_replay_that_differs_names_another_checkout(host, monkeypatch):
    db = store.database()
    study = files.load({"prompts": ["a"], "base": {"model": "tiny.gguf", "max_tokens": 2, "threads": 1}})
    number = starting.submit(db, study).run(host, Listener()).id
    trials.revise(db, {next(trials.stream(db, number)).id: {"token_ids": [1]}})
    assert not report(db, submit_replay(db, number).run(host, Listener()).id).causes
    monkeypatch.setitem(environment.versions(), environment.SOURCE, "edited")
    found = report(db, submit_replay(db, number).run(host, Listener()).id)
    assert "from different checkouts" in found.summary()
    assert found.changes == [f"versions.workbench-source: {release.source_hash()} -> edited"]


@pytest.mark.slow
def test_its_program_runs():
    done = subprocess.run([sys.executable, STORED / "program.py"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "done\n"), done.stderr


@pytest.mark.parametrize(("libraries", "version"), [({}, "0.1.0"), ({"llguidance": "1.9.1"}, "0.2.0")])
@pytest.mark.parametrize("door", ["database", "bundle"])
def test_a_benchmark_gets_its_release_and_the_first_release_keeps_its_own(door, libraries, version, home):
    described = {"versions": {"decoding-workbench": "0.1.0"} | libraries}
    if door == "bundle":
        data = first.content("benchmark")
        data["manifest"]["definition"]["environment"] = described
        bundle.read(store.database(), first.write_bundle(Path("old.zip"), data))
    else:
        with closing(sqlite3.connect(first.write_database(home / "workbench.db"))) as connection, connection:
            change = "UPDATE definitions SET definition = json_set(definition, '$.environment', json(?))"
            connection.execute(f"{change} WHERE experiment_id = 2", [json.dumps(described)])
        assert releases(store.database(), 1) == {"0.1.0"}
    (record,) = store.search(db := store.database(), kinds=["benchmark"])
    assert bench_runs.load(db, record).environment["versions"]["decoding-workbench"] == version


def test_the_version_is_the_same_everywhere():
    assert tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"] == release.VERSION
    assert (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").split("\n## ")[1].split()[0] == release.VERSION


def test_the_source_hash_follows_edits_and_not_line_ends_or_the_folder(tmp_path):
    def hash_of(folder, source):
        (tmp_path / folder / "experiments" / "rope").mkdir(parents=True)
        (tmp_path / folder / "experiments" / "rope" / "rope.cl").write_bytes(source)
        return release.source_hash(tmp_path / folder)

    assert hash_of("a", b"x = 1;\n") == hash_of("b", b"x = 1;\r\n") != hash_of("c", b"x = 2;\n")
