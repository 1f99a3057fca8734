import hashlib
import math
import os
import shutil
import statistics
import subprocess
import sys

import pytest

from experiments.children.control import Control, Listener
from experiments.errors import InputError
from experiments.history import results, store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.estimate import estimate, measured_paces, stored_paces
from experiments.jobs.job import Job
from experiments.jobs.outline import outline
from experiments.jobs.score_job import ScoreJob
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.judge import JudgeSettings
from storage import trials
from tests.processes import tokens_by_key
from tests.tiny_model import write_tiny_model
from workbench.result import Result

SAMPLED = {"samplers": [{"type": "top_k", "k": 8}]}
SCRIPT = {"turns": ["I enter.", "I sit.", "I leave."]}


def rows(result):
    return list(results.rows(store.database(), result.id))


class CancelAfter(Listener):
    def __init__(self, job, count):
        self._job, self._count = job, count

    def stored(self, done, total, seconds_left):
        if done >= self._count:
            store.cancel(self._job.db, self._job.id)


def test_a_trial_stores_its_figures_and_the_evidence_of_each_knob(run, tiny_model, opencl):
    first = min(os.sched_getaffinity(0))
    knobs = {
        "rope": "opencl",
        "beam_width": 3,
        "pinning": "compact",
        "samplers": [{"type": "dry"}, {"type": "greedy"}],
    }
    plain, turned = rows(run(configs={"plain": {"pinning": "none"}, "turned": knobs}))

    assert (plain["rope_calls"], plain["rope_device"], plain["beams"], plain["drift_kl"]) == (
        0,
        None,
        None,
        None,
    )
    assert plain["thread_cpus"] == [sorted(os.sched_getaffinity(0))]
    assert plain["model_sha256"] == hashlib.sha256(tiny_model.read_bytes()).hexdigest()
    assert plain["total_ms"] == pytest.approx(plain["ttft_ms"] + sum(plain["token_ms"]), abs=0.01)
    assert plain["ms_per_token"] == pytest.approx(statistics.fmean(plain["token_ms"]), abs=0.001)
    assert (len(plain["token_ms"]), plain["n_tokens"]) == (15, 16)
    assert plain["perplexity"] == pytest.approx(math.exp(-statistics.fmean(plain["logprobs"])))
    resolved = {
        "quant": "f32",
        "kv_type": "f32",
        "flash_attention": False,
        "template": "chat",
        "context": len(plain["prompt_token_ids"]) + 16,
    }
    assert plain["settings"].items() >= resolved.items()

    # Two layers, each with a query and a key, at each of 16 steps.
    assert turned["rope_calls"] == 2 * 2 * 16
    assert turned["thread_cpus"] == [[first]]
    assert any(f"({device.kind}, " in turned["rope_device"] for device in opencl)
    assert turned["drift_top1"] == 1 and turned["drift_max_logit"] < 1e-3
    assert turned["beams"][0]["token_ids"] == turned["token_ids"] and len(turned["beams"]) == 3
    assert turned["sampler_seed"] == plain["sampler_seed"]


def test_a_value_that_does_not_apply_is_null(run):
    (row,) = rows(run({"max_tokens": 1}))
    assert [row[name] for name in ("ms_per_token", "token_p95_ms", "rep_4", "queue_ms", "echo")] == [None] * 5


@pytest.mark.parametrize(
    ("base", "cause"),
    [
        ({"model": "/nowhere/model.gguf"}, "model.gguf"),
        ({"context": 8}, r"prompt 1: the prompt has \d+ tokens and the context holds 8"),
        ({"rope": "opencl", "rope_device": "no such card"}, "no such card"),
        ({"pinning": "manual", "cpus": [4000]}, "outside the allowed set"),
        ({"samplers": [{"type": "grammar", "grammar": "root ::= ("}]}, "grammar"),
        ({"forced_tokens": [999]}, "outside the model's vocabulary"),
    ],
)
def test_what_cannot_run_is_refused_before_any_trial_and_the_worker_goes_on(run, base, cause):
    with pytest.raises(InputError, match=cause) as error:
        run(base, prompts=["Hello", "There"])
    record = store.find(store.database(), 1)
    assert (record.status, record.error, record.ok) == ("failed", str(error.value), 0)
    assert run().status == "finished"


def test_replies_feed_the_next_turn_and_a_resume_picks_the_conversation_up(submit, finish, run):
    whole = rows(run(SAMPLED, prompts=[SCRIPT]))
    assert [(row["turn"], row["prompt"]) for row in whole] == list(enumerate(SCRIPT["turns"]))
    seen = bytes(token for token in whole[2]["prompt_token_ids"] if token < 256).decode()
    assert whole[0]["text"].replace("th", "") in seen and whole[1]["text"].replace("th", "") in seen

    job = submit(SAMPLED, prompts=[SCRIPT])
    cancelled = finish(job, CancelAfter(job, 1))
    kept, *rest = rows(cancelled)
    assert (cancelled.status, [row["status"] for row in rest]) == ("cancelled", ["cancelled"] * 2)
    resumed = rows(finish(Job.resume(job.db, job.id)))
    assert resumed[0] == kept
    assert [row["token_ids"] for row in resumed] == [row["token_ids"] for row in whole]


def test_a_job_cannot_be_resumed_or_deleted_while_it_is_owned(submit, finish):
    job = submit()
    assert store.find(store.database(), job.id).status == "queued"
    with pytest.raises(InputError, match="queued or running"):
        store.delete(job.db, job.id)
    finish(job)
    store.delete(job.db, job.id)
    assert list(trials.stream(job.db, job.id)) == []
    assert finish(submit()).id == job.id + 1


def test_a_resume_refuses_a_model_that_has_changed(submit, finish, tiny_model, tmp_path):
    model = shutil.copy(tiny_model, tmp_path / "model.gguf")
    job = submit({"model": model}, seeds=[1, 2])
    finish(job, CancelAfter(job, 1))
    write_tiny_model(tmp_path / "new.gguf", seed=1).replace(model)
    with pytest.raises(InputError, match="has changed since this experiment began"):
        finish(Job.resume(job.db, job.id))


def test_throughput_mode_has_quality_and_no_latency_until_a_pass_is_added(submit, finish, run):
    keys = {
        "prompts": ["a", "b", SCRIPT],
        "seeds": [1, 2, 3],
        "configs": {"greedy": {}, "k": SAMPLED, "beams": {"beam_width": 2}},
    }
    batched = run(mode="throughput", batch=2, **keys)
    assert tokens_by_key(batched) == tokens_by_key(run(**keys))
    assert all(row["perplexity"] > 1 and row["total_ms"] is row["token_ms"] is None for row in rows(batched))

    job = submit(mode="throughput", batch=2, **keys)
    assert finish(job, CancelAfter(job, 1)).record.ok < 45
    assert tokens_by_key(finish(Job.resume(job.db, job.id))) == tokens_by_key(batched)

    timed = [row for row in rows(finish(Job.resume(job.db, batched.id, latency_sample=3))) if row["total_ms"]]
    assert (len(timed), {row["repeat"] for row in timed}) == (5 * 3, {1})


def test_workers_share_rounds_and_arrivals(run):
    cpus = sorted(os.sched_getaffinity(0))
    configs = {
        "one": {"pinning": "none"},
        "two": {"workers": 2, "pinning": "manual", "cpus": [cpus[0], cpus[-1]]},
    }
    found = rows(run({"max_tokens": 60}, prompts=list("abcdefgh"), repeats=2, arrivals=2000, configs=configs))
    two = [row for row in found if row["config"] == "two"]
    assert {(row["worker"], row["thread_cpus"][0][0]) for row in two} == {(0, cpus[0]), (1, cpus[-1])}
    assert len({row["round_tokens_per_s"] for row in found}) == 4
    assert all(row["arrival_ttft_ms"] >= row["queue_ms"] + row["ttft_ms"] for row in found)
    # Requests arrive far faster than one worker serves them, so the last waits for most of the others.
    one = [row for row in found if (row["config"], row["round"]) == ("one", 0)]
    assert max(row["queue_ms"] for row in one) > sum(sorted(row["total_ms"] for row in one)[:4])


def test_a_model_that_judges_itself_agrees_and_another_does_not(run, finish, tiny_model, tmp_path):
    result = run(judge=str(tiny_model))
    (row,) = rows(result)
    assert row["judge_perplexity"] == pytest.approx(row["perplexity"], rel=1e-3)
    other = JudgeSettings(model=str(write_tiny_model(tmp_path / "other.gguf", seed=1)))
    finish(ScoreJob(store.database(), result.id, other))
    assert (row["judge"], row["judge_sha256"]) == (str(tiny_model), row["model_sha256"])
    assert rows(result)[0]["judge_perplexity"] > 3 * row["perplexity"]


def test_a_stored_trial_can_be_inspected_and_branched(run, finish, host):
    (row,) = rows(run(SAMPLED))
    trial = StoredTrial(store.database(), row["trial"])
    assert b"".join(trial.pieces(host, Control())).decode() == row["text"]
    detail = trial.detail(5, host, Control())
    assert detail.diverged_at is None and detail.stages[0].candidates == 8
    (branch,) = rows(finish(Job.submit(store.database(), trial.branch(5, 10))))
    assert branch["token_ids"][:6] == [*row["token_ids"][:5], 10]
    assert Result(store.database(), branch["experiment"]).status == "finished"


def test_the_estimate_comes_from_measured_steps_only(run, host, tiny_model):
    base = {"model": tiny_model, "max_tokens": 100, "threads": 1}
    experiment = files.load({"prompts": ["a", SCRIPT], "seeds": [1, 2], "base": base})
    configs, db = expand(experiment), store.database()
    planned = outline(db, experiment)
    assert estimate(planned, stored_paces(db, configs)).seconds is None
    assert estimate(planned, measured_paces(host, experiment, configs, Control())).seconds > 0
    (row,) = rows(run())
    # Such short prompts add less than one step each.
    expected = 8 * 100 * row["ms_per_token"] / 1e3
    assert expected < estimate(planned, stored_paces(db, configs)).seconds < 1.01 * expected


def test_scoring_is_a_job_that_can_stop_and_leaves_the_status_as_it_was(submit, finish, tiny_model, tmp_path):
    db, job = store.database(), submit(prompts=["a", "b", "c", "d"])
    number = finish(job, CancelAfter(job, 3)).id
    judge = JudgeSettings(model=str(tiny_model))

    class CancelWhileJudging(Listener):
        def progress(self, message, fraction=None):
            assert store.find(db, number).status == "running"
            if message.startswith("Judging"):
                store.cancel(db, number)

    def state():
        record = store.find(db, number)
        judged = sum(row["judge_perplexity"] is not None for row in rows(record))
        return record.status, judged, record.error and record.error.split(": ", 1)[1]

    with pytest.raises(InputError, match=r"absent\.gguf"):
        finish(ScoreJob(db, number, JudgeSettings(model=str(tmp_path / "absent.gguf"))))
    assert state()[:2] == ("cancelled", 0) and "absent.gguf" in state()[2]

    job = ScoreJob(db, number, judge)
    assert state()[0] == "queued"
    with pytest.raises(InputError, match="queued or running"):
        store.delete(db, number)
    finish(job, CancelWhileJudging())
    assert state() in [("cancelled", judged, "it was cancelled") for judged in (0, 1)]

    finish(ScoreJob(db, number, judge))
    assert state() == ("cancelled", 3, None)


def test_a_kill_while_scoring_leaves_a_finished_experiment_finished(run):
    number = run().id
    killed = (
        "import os; from experiments.history import store; from experiments.jobs.score_job import ScoreJob"
    )
    subprocess.run(
        [sys.executable, "-c", f"{killed}; job = ScoreJob(store.database(), {number}, None); os._exit(0)"],
        check=True,
    )
    record = store.find(store.database(), number)
    assert record.status == "finished" and record.error.endswith("earlier scores: it was interrupted")
