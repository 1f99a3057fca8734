import copy
import functools
import io
import json
import random
import zipfile
from contextlib import suppress

import pytest

from experiments import limits
from experiments.errors import InputError
from experiments.history import bench_runs, bundle, results, searches, store
from experiments.history.bundle_format import FORMAT
from experiments.history.stored_trial import StoredTrial
from experiments.spec import files
from experiments.tuning import starting
from storage import environments, experiments, growth, trials, votes
from storage.database import Database
from storage.errors import StorageError
from storage.records import new_uuid
from tests.storage.first import content, write_bundle, write_database, zipped
from workbench import exporting

ODD = [
    None, True, 0, -1, 7, 2**63, 10**400, 1e308, -0.5, float("nan"), "", "7", "x", "../x", "\ud800",
    "benchmark", "ok", [], [None], [[]], ["x"], {}, {"x": 1},
]  # fmt: skip
EXTENSION = {
    "first_unit": 99,
    "before": {"prompts": 1, "seeds": 1, "configs": 1, "repeats": 1, "finished": 0},
}


@pytest.fixture
def read(tmp_path):
    return lambda data: bundle.read(store.database(), write_bundle(tmp_path / "a.zip", data))


def exported(db, number, format):
    stream = io.BytesIO()
    exporting.export(exporting.Selection(db, [number]), stream, format)
    return stream.getvalue()


@pytest.mark.parametrize("source", ["database", "bundles"])
def test_files_of_the_first_version_open_with_all_that_they_hold(home, read, source):
    if source == "database":
        write_database(home / "workbench.db")
    else:
        assert [read(content(kind)) for kind in ("experiment", "benchmark")] == [(1, True, 8), (2, True, 0)]
    db = store.database()
    benchmark, record = experiments.search(db)
    assert (record.name, record.status, record.notes, record.tags) == (
        "Première",
        "failed",
        "A note",
        ["paper"],
    )
    assert (record.total, record.ok, record.failed) == (9, 8, 1)

    rows = {(row["config"], row["prompt"]): row for row in results.rows(db, 1)}
    recorded = {trial["uuid"]: trial["outcome"] for trial in content()["trials"]}
    for row in rows.values():
        was = recorded.pop(row["trial_uuid"])
        assert (row["token_ids"], row["text"]) == (was["token_ids"], was["text"])
        assert row.items() >= {**(was["measures"] or {}), **(was["metrics"] or {})}.items()
    assert not recorded
    assert "no thanks" in rows["fickle", "Bye"]["error"] and rows["greedy", "Bye"]["turn"] == 1
    assert len(rows["beams", "Hi"]["beams"]) == 2
    assert "winner" in {node.state for node in StoredTrial(db, rows["beams", "Hi"]["trial"]).tree()}
    assert [(vote.left, vote.right, vote.winner) for vote in results.study(db, [1]).votes] == [
        ("greedy", "beams", "left")
    ]
    assert [row["impl"] for row in bench_runs.load(db, benchmark).rows] == ["sort", "partition"]
    assert b"Time per token" in exported(db, 1, "md") and b"partition" in exported(db, 2, "md")


def unfinished(data, count):
    for trial in data["trials"][-count:]:
        trial["outcome"] = {"status": "planned"}
    data["manifest"]["experiment"]["status"] = "running"
    data["manifest"]["votes"] = []
    return data


def with_a_pass(data, trial):
    data["trials"].append(trial | {"uuid": new_uuid(), "unit": 99, "key": [*trial["key"][:3], 1, 0]})
    return data


def test_a_setting_that_a_bundle_lacks_has_its_default_and_stays_out_of_the_rows(read):
    data = content()
    for config in data["manifest"]["configs"]:
        del config["settings"]["rope"]
    db, number = store.database(), read(data).experiment
    row = next(results.rows(db, number))
    assert "rope" not in row["settings"]
    assert StoredTrial(db, row["trial"]).config.settings["rope"] == "native"
    assert {config.settings["rope"] for config in results.study(db, [number]).configs} == {"native"}
    assert read(content()) == (number, False, 0)


def test_a_bundle_with_more_results_adds_only_those(read):
    early = unfinished(content(), 5)
    early["trials"][0]["outcome"]["text"] = "kept"
    have = read(early).trials_added
    db = store.database()
    assert store.find(db, 1).status == "interrupted"

    assert read(content()) == (1, False, 8 - have)
    assert read(content()) == read(early) == (1, False, 0)
    assert trials.find(db, early["trials"][0]["uuid"]).outcome.text == "kept"
    assert (store.find(db, 1).total, len(votes.touching(db, [1]))) == (9, 1)

    # Two machines each add a timed trial of another configuration, and give its unit the same number.
    for trial in [trial for trial in content()["trials"] if trial["key"][1] == 0][:2]:
        assert read(with_a_pass(content(), trial)).trials_added == 1
    assert len({trial.unit for trial in trials.stream(db, 1, repeat=1)}) == 2


def test_a_merge_is_all_or_nothing_and_only_into_the_same_experiment(read, monkeypatch):
    read(unfinished(content(), 5))
    db = store.database()
    before = list(trials.stream(db, 1))
    other = content()
    other["manifest"]["definition"]["prompts"][0]["text"] = "Something else"
    with pytest.raises(InputError, match="the UUID of experiment 1, and other prompts or settings"):
        read(other)

    monkeypatch.setattr(trials, "PAGE", 2)
    clashing = with_a_pass(content(), content()["trials"][0])
    clashing["trials"][-1]["uuid"], clashing["trials"][0]["uuid"] = clashing["trials"][0]["uuid"], new_uuid()
    with pytest.raises(StorageError, match="already holds"):
        read(clashing)
    assert list(trials.stream(db, 1)) == before


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data["manifest"].update(format=FORMAT + 1), "newer version"),
        (lambda data: data["manifest"]["experiment"].update(uuid="../../outside"), "no valid UUID"),
        (lambda data: data["trials"].append(data["trials"][0]), "line 10: the trial appears twice"),
        (lambda data: data["trials"][0].update(key=[3, 0, 1, 0, 0]), "not one of this experiment's"),
        (lambda data: data["trials"][0]["outcome"]["metrics"].update(total_ms=0), "'total_ms' is not a"),
        (lambda data: data["trials"][0]["outcome"]["metrics"].update(rep_4=1e308), "a figure is above"),
        (lambda data: data["manifest"]["experiment"].update(name=""), "name: "),
        (lambda data: data["manifest"]["experiment"].update(kind="search"), "a search has a request"),
        (lambda data: data["manifest"].update(extensions=[EXTENSION] * 2), "extension 2 is not one of"),
        (lambda data: data["manifest"].update(extensions=[EXTENSION]), "the trial is not one of"),
    ],
)
def test_a_wrong_bundle_is_refused_and_nothing_is_stored(read, spoil, cause):
    spoil(data := content())
    with pytest.raises(InputError, match=cause):
        read(data)
    assert experiments.search(store.database()) == []


@pytest.mark.parametrize("name", ["BUNDLE", "BUNDLE_UNPACKED", "BUNDLE_RECORD", "TRIALS", "CONFIGURATIONS"])
def test_a_bundle_past_a_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, name, getattr(limits, name)._replace(most=2))
    with pytest.raises(InputError, match=r"too large: .*, and the limit is 2$"):
        read(content())
    assert experiments.search(store.database()) == []


@pytest.mark.parametrize("name", ["BUNDLE", "BUNDLE_UNPACKED", "BUNDLE_RECORD"])
def test_a_bundle_that_no_import_would_take_is_not_written(read, monkeypatch, name):
    read(content())
    monkeypatch.setattr(limits, name, getattr(limits, name)._replace(most=2000))
    with pytest.raises(InputError, match=r"the limit is 2,000\. Export it as JSONL"):
        exported(store.database(), 1, "bundle")


@pytest.fixture
def carried(tmp_path):
    """Another database, into which experiment 1 was imported."""

    def carry():
        (path := tmp_path / "b.zip").write_bytes(exported(store.database(), 1, "bundle"))
        bundle.read(other := Database(tmp_path / "other" / "a.db"), path)
        return other

    return carry


@pytest.mark.parametrize("place", ["prompt file", "base", "sweep", "tune"])
def test_the_deepest_file_that_is_accepted_can_be_carried(tmp_path, carried, place):
    def load(depth):
        deep = functools.reduce(lambda inner, _: [inner], range(depth), 1)
        prompts = tmp_path / "prompts.jsonl"
        prompts.write_text(json.dumps({"prompt": "a", "deep": deep}))
        chain = [{"type": "json_schema", "schema": {"const": deep}}]
        keys = {
            "prompt file": {"prompts": {"file": prompts}},
            "base": {"base": {"samplers": chain}},
            "sweep": {"sweep": {"samplers": [chain, "greedy"]}},
            "tune": {"tune": {"minimize": "rep_4", "space": {"samplers": [chain, "greedy"]}}},
        }
        return files.load({"prompts": ["a", "b"]} | keys[place])

    db = store.database()
    for depth in range(limits.NESTING.most + 1, 20, -1):
        with suppress(InputError):
            starting.submit(db, deepest := load(depth)).abandon("cancelled")
            break
    assert depth <= limits.NESTING.most
    other = carried()
    assert searches.as_written(other, store.find(other, 1)) == deepest
    assert experiments.configurations(other, 1) == experiments.configurations(db, 1)


def test_a_huge_score_travels_as_a_failure_of_its_metric(read, carried):
    read(content())
    trial = next(trials.stream(store.database(), 1, status="ok"))
    trials.revise(store.database(), {trial.id: {"metrics": {"odds": 1e300, "rep_4": 0.5}}})
    outcome = trials.find(carried(), trial.uuid).outcome
    assert (
        outcome.metrics == {"odds": None, "rep_4": 0.5}
        and "1e+300" in outcome.evidence["score_errors"]["odds"]
    )


def test_users_travel_and_the_right_to_run_code_does_not(read, carried):
    data = content()
    data["manifest"]["definition"]["run_code"] = True
    data["manifest"]["experiment"]["user"], data["manifest"]["votes"][0]["user"] = "ada", "bo"
    read(data)
    db = store.database()
    assert not experiments.definition(db, 1)["run_code"]
    growth.allow_code(db, 1)
    assert read(data) == (1, False, 0) and experiments.definition(db, 1)["run_code"] is True
    other = carried()
    assert (store.find(other, 1).user, votes.touching(other, [1])[0].user) == ("ada", "bo")
    assert not experiments.definition(other, 1)["run_code"]


def import_and_use(path, formats):
    """Returns whether it was imported. Anything but an InputError fails the test."""
    db = store.database()
    try:
        number = bundle.read(db, path).experiment
    except InputError as error:
        assert "\n" not in str(error)
        assert experiments.search(db) == []
        return False
    assert [record.id for record in experiments.search(db, str(number))] == [number]
    for format in formats:
        exported(db, number, format)
    with suppress(InputError):
        exported(db, number, "yaml")
    path.write_bytes(exported(db, number, "bundle"))
    assert bundle.read(db, path) == (number, False, 0)
    store.delete(db, number)
    return True


@pytest.mark.slow
def test_mutated_bytes_give_an_experiment_or_a_clear_error(tmp_path):
    chance, path = random.Random(0), tmp_path / "a.zip"
    packings = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    wholes = [zipped(content(), packing) for packing in packings]
    outcomes = set()
    for _ in range(80):
        data = bytearray(chance.choice(wholes))
        # Most of the structure is in the first header and in the directory at the end.
        at = chance.choice([chance.randrange(60), -chance.randrange(2, 140), chance.randrange(len(data))])
        data[at : at + chance.choice([1, 1, 1, 0, 50])] = chance.choice([chance.randbytes(1), b"\xff", b""])
        path.write_bytes(data)
        outcomes.add(import_and_use(path, ["jsonl"]))
    assert outcomes == {True, False}


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def redigested(data):
    """Or every change to an environment would only be caught by its digest."""
    with suppress(AttributeError, KeyError, TypeError):
        described = data["manifest"]["environments"]
        renamed = {old: environments.digest(environment) for old, environment in described.items()}
        data["manifest"]["environments"] = {renamed[old]: described[old] for old in renamed}
        for trial in data["trials"]:
            used = trial["outcome"]["environment"]
            trial["outcome"]["environment"] = renamed.get(used, used)
    return data


@pytest.mark.parametrize(("kind", "count"), [("experiment", 25), ("benchmark", 40)])
@pytest.mark.slow
def test_mutated_values_give_an_experiment_that_can_be_used_or_a_clear_error(tmp_path, kind, count):
    chance, outcomes = random.Random(0), set()
    for _ in range(count):
        data = content(kind)
        holder, key = chance.choice(
            list(places(chance.choice([data["manifest"], data["trials"] or data["manifest"]])))
        )
        if chance.random() < 0.15:
            del holder[key]
        else:
            holder[key] = copy.deepcopy(chance.choice(ODD))
        path = write_bundle(tmp_path / "a.zip", redigested(data))
        outcomes.add(import_and_use(path, ["jsonl", "csv", "md"]))
    assert outcomes == {True, False}
