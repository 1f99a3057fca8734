import pytest

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.dry_run import rehearse
from experiments.jobs.job import Job
from workbench.result import Result


def test_a_judge_that_cannot_work_stops_a_run_and_a_dry_run_before_anything_is_generated(
    submit, finish, host, tiny_model, tmp_path
):
    (broken := tmp_path / "broken.gguf").write_bytes(b"not a model")
    for judge, prompt, cause in [(broken, "a", "broken.gguf"), (tiny_model, {"tokens": [1, 2]}, "token ids")]:
        study = {"prompts": ["Hello", prompt], "judge": str(judge)}
        job = submit(**study)
        with pytest.raises(InputError, match=f"^judge: .*{cause}"):
            finish(job)
        assert store.find(job.db, job.id).ok == 0
        with pytest.raises(InputError, match=f"^judge: .*{cause}"):
            rehearse(job.db, study | {"base": {"model": tiny_model}}, host, Listener())


def test_a_dry_run_estimates_the_judge(host, tiny_model):
    study = {"prompts": ["a"], "base": {"model": tiny_model, "max_tokens": 8, "threads": 1}}
    assert rehearse(store.database(), study, host, Listener()).judge_seconds is None
    assert rehearse(store.database(), study | {"judge": str(tiny_model)}, host, Listener()).judge_seconds > 0


def test_judging_counts_what_is_left_to_judge_and_estimates_its_time(submit, finish, tiny_model):
    class Counts(Listener):
        def __init__(self, stop_at=None):
            self.told, self._stop_at = [], stop_at

        def counted(self, stage, done, total, seconds_left):
            self.told.append((done, total, seconds_left is not None))
            if done == self._stop_at:
                raise KeyboardInterrupt

    job = submit(prompts=list("abcde"), judge=str(tiny_model))
    with pytest.raises(KeyboardInterrupt):
        finish(job, Counts(stop_at=2))
    finish(Job.resume(job.db, job.id), resumed := Counts())
    assert resumed.told == [(0, 3, False), (1, 3, False), (2, 3, True)]
    assert Result(job.db, job.id).trials["judge_perplexity"].count() == 5
