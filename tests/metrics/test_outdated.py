"""Scores of another scorer are brought up to date before they are compared, or get no verdict."""

import pytest

import workbench
from experiments.history import rescoring, store
from experiments.metrics.scoring import SCORER
from storage import trials
from storage.errors import StorageError

pytestmark = pytest.mark.slow


@pytest.fixture
def spec(tiny_model):
    def make(text, prompt, configs=("a", "b"), **keys):
        forced = list(text.encode())
        base = {"model": str(tiny_model), "threads": 1, "template": "raw"}
        return {
            "prompts": [{"text": f"# {number}\n"} | prompt for number in range(6)],
            "seeds": [1, 2],
            "mode": "throughput",
            "base": base | {"forced_tokens": forced, "max_tokens": len(forced)},
            "configs": {name: {} for name in configs},
        } | keys

    return make


def as_scored_before(experiment, **metrics):
    """The first configuration's right answers are stored as wrong, with no scorer."""
    db = store.database()
    for trial in trials.stream(db, experiment, config=0):
        evidence = {name: value for name, value in trial.outcome.evidence.items() if name != "scorer"}
        trials.revise(db, {trial.id: {"evidence": evidence, "metrics": {"correct": 0.0, **metrics}}})


def scorers(experiment):
    return {trial.outcome.evidence.get("scorer") for trial in trials.stream(store.database(), experiment)}


def test_old_scores_are_updated_to_be_extended_compared_or_imported(spec, tmp_path, monkeypatch):
    text, prompt = "The final answer is 72. It took 3 steps.", {"expected": "72"}
    workbench.run(spec(text, prompt, ["a"]), progress=False)
    as_scored_before(1)
    workbench.run(spec(text, prompt), extend=1, progress=False)
    assert scorers(1) == {SCORER}

    as_scored_before(1, mine=5.0, degenerate=7.0)
    workbench.load(1).export(tmp_path / "old.zip")
    assert [row.estimate for row in workbench.load(1).compare("correct").rows] == [1, 1]

    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "elsewhere"))
    imported = workbench.import_bundle(tmp_path / "old.zip")
    assert imported.compare("correct").rows[0].estimate == 1
    rows = imported.trials.query("config == 'a'")
    names = ["correct", "extracted", "cut_off", "degenerate", "mine", "plugin_degenerate"]
    assert rows[names].drop_duplicates().values.tolist() == [[1, "72", 1, 0, 5, 7]]

    def refuse(*_):
        raise StorageError("the disk is full")

    as_scored_before(1)
    monkeypatch.setattr(rescoring.trials, "revise", refuse)
    comparison = workbench.load(1).compare("correct")
    assert comparison.rows[1].verdict == "not comparable" and "the disk is full" in str(comparison)


@pytest.mark.usefixtures("sandbox")
def test_looking_at_results_runs_no_code_and_gives_no_verdict(spec):
    prompt = {"check": "tests", "expected": "assert x == 7"}
    workbench.run(spec("x = 7", prompt, run_code=True), progress=False)
    as_scored_before(1)
    comparison = workbench.load(1).compare("correct,pass_at_2")
    assert {row.verdict for row in comparison.rows} == {"baseline", "not comparable"}
    assert "`workbench score 1`" in " ".join(str(comparison).split())
    assert [row.estimate for row in workbench.score(1, progress=False).compare("correct").rows] == [1, 1]
    assert scorers(1) == {SCORER}
