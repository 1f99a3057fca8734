"""What goes wrong in a worker, or under it."""

import shutil
import threading
from pathlib import Path

import psutil
import pytest

from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from storage import environments, trials
from tests.faults.traps import ABORT, HANG, KILL, ended
from tests.processes import tokens_by_key, until
from tests.tiny_model import write_tiny_model


def resumed(finish, result):
    return finish(Job.resume(store.database(), result.id))


@pytest.mark.parametrize(
    ("action", "base", "keys", "lost", "cause"),
    [
        (ABORT, {}, {}, 1, "crashed (SIGABRT): ggml.c:1: GGML_ASSERT(sprung) failed"),
        (HANG, {}, {"stall_timeout_s": 2}, 1, "hung: no progress for 2 s"),
        (KILL, {}, {"mode": "throughput", "batch": 1}, 4, "was killed (SIGKILL)"),
        (KILL, {"workers": 2, "pinning": "none"}, {}, 1, "was killed (SIGKILL)"),
    ],
    ids=["abort", "hang", "batch", "round"],
)
def test_a_lost_worker_fails_only_what_it_was_running(finish, study, traps, action, base, keys, lost, cause):
    unbroken = finish(study(mode=keys.get("mode"), batch=1))
    traps.in_trial(action)
    broken = finish(study(base, **keys))
    assert (broken.status, broken.record.ok, broken.record.failed) == ("failed", 8 - lost, lost)
    assert cause in broken.record.error
    assert broken.trials.query("prompt == 'TRAP'")["error"].item() == broken.record.error
    if base:
        kept = broken.trials.query("status == 'ok'")
        assert kept["round_tokens_per_s"].isna().all() and kept["disturbed"].all()

    whole = resumed(finish, broken)
    assert (whole.status, whole.record.failed) == ("finished", 0)
    assert tokens_by_key(whole) == tokens_by_key(unbroken)


def test_a_hung_trial_can_be_cancelled_and_leaves_nothing_behind(finish, study, traps, home):
    def held():
        own = psutil.Process()
        readers = [thread for thread in threading.enumerate() if thread.name == "worker-output"]
        return len(own.children()), len(readers), own.num_fds()

    def cancel():
        caught.append(traps.caught())
        store.cancel(db, 2)

    finish(study())
    before, caught, db = held(), [], store.database()
    traps.in_trial(HANG)
    threading.Thread(target=cancel).start()
    cancelled = finish(study())
    assert cancelled.status == "cancelled" and 0 < cancelled.record.ok < 8 and ended(caught[0])
    assert resumed(finish, cancelled).status == "finished"
    # The second thread may have opened a connection of its own, with its log.
    until(lambda: held()[:2] <= before[:2] and held()[2] <= before[2] + 2, 5)
    assert list((home / "locks").iterdir()) == []


@pytest.mark.parametrize("fate", ["deleted", "replaced", "written into"])
def test_no_trial_is_stored_from_a_model_that_changed_mid_job(
    finish, study, traps, tiny_model, tmp_path, fate
):
    experiment, other = study(), write_tiny_model(tmp_path / "other.gguf", seed=1)
    model = experiment["base"]["model"]
    unbroken = tokens_by_key(finish(experiment))
    traps.in_trial(
        {
            "deleted": f"os.unlink({model!r})",
            "replaced": f"os.replace({str(other)!r}, {model!r})",
            "written into": f"open({model!r}, 'r+b', 0).write(open({str(other)!r}, 'rb').read())",
        }[fate]
    )
    broken = finish(experiment)
    assert broken.status == "failed" and 0 < broken.record.ok < 8
    assert model in broken.record.error and (fate == "deleted" or "has changed" in broken.record.error)
    assert all(tokens in (None, unbroken[key]) for key, tokens in tokens_by_key(broken).items())

    with pytest.raises(InputError, match=r"model\.gguf"):
        resumed(finish, broken)
    Path(model).unlink(missing_ok=True)
    shutil.copy(tiny_model, model)
    assert tokens_by_key(resumed(finish, broken)) == unbroken


def test_a_resume_holds_configurations_that_have_not_run_to_the_same_revision(finish, study):
    class StopAtFirst(Listener):
        def stored(self, done, total, seconds_left):
            if done:
                raise KeyboardInterrupt

    db = store.database()
    with pytest.raises(KeyboardInterrupt):
        finish(study(configs={"a": {}, "b": {"max_tokens": 5}}), StopAtFirst())
    (first,) = trials.stream(db, 1, status="ok")
    (described,) = environments.of_experiment(db, 1).values()
    described["model"]["revision"] = "c0ffee"
    trials.revise(db, {first.id: {"environment": environments.add(db, described)}})

    class Hub:
        def reserved(self, control):
            return threading.Lock()

        def check(self, request, control):
            revisions.append(request.settings["revision"])
            if len(revisions) == 2:
                raise KeyboardInterrupt
            return type("Preflight", (), {"hashes": {"model": described["model"]["sha256"]}})

    revisions = []
    with pytest.raises(KeyboardInterrupt):
        Job.resume(db, 1).run(Hub(), Listener())
    assert revisions == ["c0ffee"] * 2


def test_a_broken_plug_in_is_reported_and_a_broken_kernel_is_bad_input(finish, study, home, tmp_path, opencl):
    class Warnings(Listener):
        def warning(self, message):
            warnings.append(message)

    warnings = []
    (home / "plugins" / "broken.py").write_text("1 / 0")
    (tmp_path / "bad.cl").write_text("kernel void rope(nonsense x) { y; }")
    job = Job.submit(store.database(), files.load(study({"rope_kernel": tmp_path / "bad.cl"})))
    with pytest.raises(InputError, match="nonsense") as error:
        finish(job, Warnings())
    record = store.find(job.db, job.id)
    assert (record.status, record.failed, record.error) == ("failed", 0, str(error.value))
    assert any("broken.py did not load: ZeroDivisionError" in line for line in warnings)
