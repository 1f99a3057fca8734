"""What the first release stored and ran. It wrote the files in stored/, which are never made again."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from experiments import registry
from experiments.history import bundle as bundles
from experiments.history import store
from experiments.metrics.metric import METRICS
from storage import experiments
from storage.records import ExperimentRecord
from tests.processes import command
from tests.storage.first import write_bundle

STORED = Path(__file__).parent / "stored"
ROWS = [json.loads(line) for line in (STORED / "rows.jsonl").read_text().splitlines()]
RENAMED = {"kl": "plugin_kl", "answer": "plugin_answer"}
"""The plug-in's metrics whose names the workbench's own columns have taken since."""

CHECK = """
import json, sys, workbench

def tokens(result):
    return result.trials[["config", "prompt_index", "seed", "turn", "token_ids"]].values.tolist()

found = {}
for number in map(int, sys.argv[1:]):
    workbench.load(number).export(f"{number}.jsonl")
    replayed = workbench.replay(number, progress=False).verification
    resumed = tokens(workbench.resume(number, progress=False))
    found[number] = {"identical": replayed.identical, "changes": replayed.changes, "resumed": resumed}
print(json.dumps(found))
"""

pytestmark = pytest.mark.usefixtures("users_folder")


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path / "old.zip", json.loads((STORED / "bundle.json").read_text()))


def python(*arguments):
    done = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def opens_replays_and_resumes(*numbers, ignored=()):
    found = json.loads(python("-c", CHECK, *numbers))
    for number in numbers:
        rows = map(json.loads, Path(f"{number}.jsonl").read_text().splitlines())
        for was, now in zip([row for row in ROWS if row["experiment"] == number], rows, strict=True):
            assert {name: now[RENAMED.get(name, name)] for name in was if name not in ignored} == {
                name: value for name, value in was.items() if name not in ignored
            }
        assert found[str(number)]["identical"]
        assert not [line for line in found[str(number)]["changes"] if line.startswith(("setting", "model"))]
    return found


@pytest.mark.slow
def test_a_released_database_gives_its_rows_and_its_tokens_again(database):
    found = opens_replays_and_resumes(1, 2, 3)
    # The third is the second again, killed after its first group.
    assert len(found["3"]["resumed"]) > sum(row["experiment"] == 3 for row in ROWS)
    assert found["3"]["resumed"] == found["2"]["resumed"]


@pytest.mark.slow
def test_a_released_bundle_gives_its_rows_and_its_tokens_again(bundle):
    assert command("import", bundle).returncode == 0
    opens_replays_and_resumes(1, ignored=["trial"])


def test_a_released_bundle_meets_its_own_experiment_and_a_deleted_id_stays_retired(database, bundle):
    db = store.database()
    assert bundles.read(db, bundle) == (1, False, 0)
    assert [record.status for record in store.search(db)] == ["interrupted", "finished", "finished"]
    assert experiments.create(db, ExperimentRecord("New", "experiment"), {}) == 5


@pytest.mark.slow
def test_a_released_program_runs_once_its_metrics_are_renamed(home):
    for source, target in (("plugin.py", home / "plugins" / "plugin.py"), ("program.py", Path("program.py"))):
        text = (STORED / source).read_text()
        for old, new in RENAMED.items():
            text = text.replace(f'"{old}"', f'"{new}"')
        target.write_text(text)
    assert python("program.py") == "done\n"


def test_a_metric_with_a_columns_name_is_refused_and_the_rest_of_its_file_loads():
    assert {"choice", "kl", "answer"} & set(METRICS.all()) == {"choice"}
    assert "'kl' is already a column of every trial: call it 'plugin_kl'" in registry.warnings()[0]


@pytest.mark.parametrize("door", ["database", "bundle"])
def test_a_renamed_metric_stays_the_subject_of_its_experiment(door, home, tmp_path):
    primary = ["kl", "workbench_kl", "rep_4"]
    if door == "bundle":
        data = json.loads((STORED / "bundle.json").read_text())
        data["manifest"]["definition"]["primary"] = primary
        bundles.read(store.database(), write_bundle(tmp_path / "old.zip", data))
    else:
        with closing(sqlite3.connect(home / "workbench.db")) as connection, connection:
            connection.executescript((STORED / "database.sql").read_text(encoding="utf-8"))
            change = "UPDATE definitions SET definition = json_set(definition, '$.primary', json(?))"
            connection.execute(change, [json.dumps(primary)])
    assert experiments.definition(store.database(), 1)["primary"] == ["plugin_kl", "kl", "rep_4"]
