"""Scores as a run stores them and scoring again revises them, and who may let code run."""

import re
from contextlib import closing

import pytest

import workbench
from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.extend import ExtendJob
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob
from experiments.metrics.answers import grading
from experiments.spec import files
from experiments.tuning import starting
from storage import trials
from workbench.server.access.admission import Admission
from workbench.server.access.admitting_queue import AdmittingQueue

pytestmark = pytest.mark.slow

CODE = {"text": "x = ", "check": "tests", "expected": "assert x == 7"}


class Warnings(Listener):
    def __init__(self):
        self.said = []

    def warning(self, message):
        self.said.append(message)


@pytest.fixture(scope="module")
def host():
    with closing(Host()) as shared:
        yield shared


@pytest.fixture
def finish(host):
    return lambda job, listener=None: workbench.load(job.run(host, listener or Listener()).id)


@pytest.fixture
def study(tiny_model):
    def make(prompt, base=None, **keys):
        settings = {"model": str(tiny_model), "threads": 1, "template": "raw", "max_tokens": 1}
        settings |= {"forced_tokens": [ord("7")]} if base is None else base
        return files.load({"prompts": [prompt], "seeds": [1], "base": settings} | keys)

    return make


@pytest.fixture
def imported(study, finish, tmp_path, monkeypatch):
    """A study that passed its tests elsewhere, and from then on a list of the code that is run."""
    finish(Job.submit(store.database(), study(CODE, run_code=True))).export(tmp_path / "study.zip")
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "elsewhere"))
    workbench.import_bundle(tmp_path / "study.zip")
    ran, run_tests = [], grading.run_tests
    monkeypatch.setattr(grading, "run_tests", lambda code, *more: ran.append(code) or run_tests(code, *more))
    return ran


def test_every_beam_is_graded(study, finish):
    prompt = {"text": "a", "check": "regex", "expected": "."}
    (beams,) = finish(Job.submit(store.database(), study(prompt, {"beam_width": 3}))).trials.beams
    prompt["expected"] = re.escape(beams[1]["text"])
    row = finish(Job.submit(store.database(), study(prompt, {"beam_width": 3}))).trials.iloc[0]
    assert row["correct"] == 0
    assert [(beam["correct"], beam["extracted"]) for beam in row["beams"]] == [
        (0, None),
        (1, beams[1]["text"]),
        (0, None),
    ]


@pytest.mark.parametrize(
    ("text", "reasoning", "answer", "extracted", "correct"),
    [
        ("It is -$7.", None, "It is -$7.", "-$7", 0),
        ("<think>8?</think>\n7", "8?", "7", "7", 1),
        ("7?</think>No idea", "7?", "No idea", None, 0),
        ("<think>8?</think><think>7?</think>9", "8?\n\n7?", "9", "9", 0),
        ("<think>It is 7", "It is 7", None, None, 0),
    ],
)
def test_scoring_again_brings_an_old_row_up_to_date(
    study, finish, text, reasoning, answer, extracted, correct
):
    db = store.database()
    finish(Job.submit(db, study({"text": "a", "check": "number", "expected": "7"})))
    stored = {
        "text": text,
        "finish_reason": "eos",
        "evidence": {},
        "extracted": None,
        "metrics": {"correct": 1 - correct},
    }
    trials.revise(db, {1: stored})
    finish(ScoreJob(db, 1, None))
    outcome = trials.find(db, 1).outcome
    assert (outcome.text, outcome.reasoning, outcome.reply) == (text, reasoning, answer)
    assert (outcome.extracted, outcome.metrics["correct"]) == (extracted, correct)


def test_tests_need_run_code(study, finish):
    with pytest.raises(InputError, match="set run_code: true"):
        finish(Job.submit(store.database(), study(CODE)))


@pytest.mark.usefixtures("sandbox")
def test_a_bundle_runs_no_code_until_the_user_says_so(imported, finish):
    db, warnings = store.database(), Warnings()
    with pytest.raises(InputError, match="--run-code"):
        finish(submit_replay(db, 1))
    row = finish(ScoreJob(db, 1, None), warnings).trials.iloc[0]
    assert (row["correct"], row["tests"], row["extracted"], imported) == (1, 1, "passed\n7", [])
    assert "no code was run" in warnings.said[0]

    finish(ScoreJob(db, 1, None, run_code=True))
    assert finish(submit_replay(db, 1, run_code=True)).trials.correct[0] == 1
    assert imported == ["x = 7"] * 2


@pytest.mark.usefixtures("sandbox")
def test_no_job_runs_code_on_a_shared_server_unless_its_operator_allows_it(
    imported, study, tiny_model, tmp_path
):
    db, asked = store.database(), study(CODE, run_code=True, seeds=[1, 2])
    ways = [
        lambda: Job.submit(db, asked),
        lambda: submit_replay(db, 1, run_code=True),
        lambda: ScoreJob(db, 1, None, run_code=True),
        lambda: ExtendJob(db, 1, asked),
        lambda: starting.resume(db, 1, run_code=True),
    ]

    def queue(allow_code):
        admission = Admission(db, [tiny_model.parent], tmp_path / "uploads", allow_code)
        return closing(AdmittingQueue(db, Host(admission.admit), admission))

    with queue(False) as refusing:
        for way in ways:
            with pytest.raises(InputError, match="--allow-code"):
                refusing.add(way())
    assert not imported and not store.experiment_of(db, store.find(db, 1)).run_code
    with queue(True) as allowing:
        list(allowing.watch(allowing.add(ways[2]()), draws=False))
    assert imported == ["x = 7"]
