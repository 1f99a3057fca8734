"""Which models and kernels may be named, and that every way to a worker asks."""

import hashlib
import shutil
from contextlib import closing

import pytest

import workbench
from experiments.benchmarks.catalog import submit_benchmark
from experiments.children.control import Control
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob
from experiments.spec import files
from experiments.spec.experiment import Experiment
from storage import environments, trials
from storage.records import Outcome
from workbench.server.access.admission import Admission
from workbench.server.access.admitting_queue import AdmittingQueue


@pytest.fixture
def top(tmp_path):
    names = [
        "models/a.gguf", "models/deep/b-00001-of-00002.gguf", "models/deep/b-00002-of-00002.gguf",
        "models/c-00001-of-00002.gguf", "models/sound/config.json", "models/sound/model.safetensors",
        "models/leaky/model.safetensors", "models/uploads/up.gguf", "models/uploads/up.cl",
        "models-2/a.gguf", "private/a.gguf", "private/config.json", "private/notes.txt", "private/mine.cl",
    ]  # fmt: skip
    for name in names:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("text")
    links = {
        "models/inside.gguf": "models/a.gguf",
        "models/outside.gguf": "private/a.gguf",
        "models/dangling.gguf": "private/absent.gguf",
        "models/way-out": "private",
        "models/c-00002-of-00002.gguf": "private/a.gguf",
        "models/leaky/config.json": "private/config.json",
        "private/upload.gguf": "models/uploads/up.gguf",
        "shortcut": "models",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    return tmp_path


@pytest.fixture
def restricted(top):
    return Admission(store.database(), [top / "shortcut"], top / "models/uploads")


def verdict(admission, **settings):
    try:
        admission.admit({name: str(value) for name, value in settings.items()})
    except InputError as error:
        return str(error).replace(repr(str(settings.get("model")))[:200], "MODEL")
    return "admitted"


def test_a_shared_server_admits_the_hub_and_its_folders(restricted, top):
    local = ["a.gguf", "deep/b-00001-of-00002.gguf", "inside.gguf", "sound"]
    assert restricted.local_models() == [str(top / "shortcut" / name) for name in local]
    for model in (
        "owner/repo",
        "gpt2",
        "owner/repo:file.gguf",
        top / "models/a.gguf",
        *restricted.local_models(),
    ):
        assert verdict(restricted, model=model, revision="refs/pr/1") == "admitted"


def test_all_else_gets_one_and_the_same_refusal(restricted, top, monkeypatch):
    monkeypatch.chdir(top)
    monkeypatch.setenv("HOME", str(top))
    names = [
        "private/a.gguf", "private/absent.gguf", "private", "models-2/a.gguf", "models/../private/a.gguf",
        "private/../models/a.gguf", "models/outside.gguf", "models/dangling.gguf", "models/way-out/a.gguf",
        "models/way-out/absent.gguf", "models/c-00001-of-00002.gguf", "models/leaky",
        "models/uploads/up.gguf", "models/a\0.gguf",
    ]  # fmt: skip
    models = [*(top / name for name in names), "private", "private/a.gguf", "~/private/a.gguf", ".", "/"]
    (message,) = {verdict(restricted, model=model) for model in models}
    assert "is not allowed" in message
    assert "hub only" in verdict(
        Admission(store.database(), [], top / "models/uploads"), model=top / "models/a.gguf"
    )
    for revision in ("../../private", str(top / "private")):
        assert "not a branch" in verdict(restricted, model="owner/repo", revision=revision)


def test_the_owner_may_name_any_model_but_an_upload(top):
    admission = Admission(store.database(), None, top / "models/uploads")
    (top / "blob").write_bytes(b"GGUF")
    for name in ("private/a.gguf", "models/sound", "blob"):
        assert verdict(admission, model=top / name) == "admitted"
    refused = ["private/notes.txt", "private/absent.txt", "models/uploads/up.gguf", "private/upload.gguf"]
    (message,) = {verdict(admission, model=top / name) for name in refused}
    assert "was not found" in message


def test_only_the_owner_may_name_a_kernel_and_only_one_that_has_run(top, restricted):
    admission, kernel = Admission(store.database(), None, top / "models/uploads"), top / "private/mine.cl"
    unknown = verdict(admission, rope_kernel=kernel)
    assert "command line" in unknown

    db = store.database()
    job = Job.submit(db, files.load({"prompts": ["a"]}))
    used = environments.add(db, {"rope": {"kernel_sha256": hashlib.sha256(b"text").hexdigest()}})
    trials.store(db, job.id, {next(trials.stream(db, job.id)).id: Outcome("ok", environment=used)}, None)
    job.abandon("finished")
    assert verdict(admission, rope_kernel=kernel) == "admitted"
    assert "a kernel is code" in verdict(restricted, rope_kernel=kernel)
    kernel.write_text("edited")
    for other in (kernel, top / "models/uploads/up.cl", top / "private/notes.txt", top / "absent.cl"):
        assert verdict(admission, rope_kernel=other) == unknown


def test_replays_judges_benchmarks_and_the_inspector_are_held_to_it(top, restricted, tiny_model):
    private = shutil.copy(tiny_model, top / "private/a.gguf")
    stored = workbench.run({"prompts": ["a"], "base": {"model": private, "max_tokens": 1, "threads": 1}})
    db = store.database()
    jobs = [
        submit_replay(db, stored.id),
        Job.submit(db, files.load({"prompts": ["a"], "judge": private})),
        submit_benchmark(db, "rope", True, kernel=str(top / "private/mine.cl")),
    ]
    with closing(AdmittingQueue(store.database(), Host(restricted.admit), restricted)) as queue:
        for job in jobs:
            with pytest.raises(InputError, match=r"is not allowed|a kernel is code"):
                queue.add(job)
            assert store.find(db, job.id).status == "failed"
        with pytest.raises(InputError, match="is not allowed"):
            queue.add(ScoreJob(db, stored.id, ModelSettings(model=str(private))))
        # Scoring without a judge opens no model.
        list(queue.watch(queue.add(ScoreJob(db, stored.id, None)), draws=False))
        record = store.find(db, stored.id)
        assert (record.status, record.error) == ("finished", None)
        trial = StoredTrial(db, int(stored.trials.trial[0]))
        with pytest.raises(InputError, match="is not allowed"):
            queue.call(lambda executor: trial.pieces(executor, Control())).result()


def test_a_draft_is_admitted_like_any_model_and_code_needs_the_operators_word(top, restricted):
    db, model = store.database(), str(top / "models/a.gguf")
    drafted = {"model": model, "speculate": "draft", "draft_model": str(top / "private/a.gguf")}
    adapted = {"model": model, "lora": drafted["draft_model"]}
    coding = Experiment.parse({"prompts": ["a"], "base": {"model": model}, "run_code": True})
    with closing(AdmittingQueue(db, Host(restricted.admit), restricted)) as queue:
        for experiment, cause in (
            (Experiment.parse({"prompts": ["a"], "base": drafted}), "private/a.gguf' is not allowed"),
            (Experiment.parse({"prompts": ["a"], "base": adapted}), "private/a.gguf' is not allowed"),
            (coding, "--allow-code"),
        ):
            with pytest.raises(InputError, match=cause):
                queue.admit_call(experiment)
            with pytest.raises(InputError, match=cause):
                queue.add(job := Job.submit(db, experiment))
            with pytest.raises(InputError, match=cause):
                queue.add(Job.resume(db, job.id))
        with pytest.raises(InputError, match="--allow-code"):
            queue.add(ScoreJob(db, job.id, None))
        with pytest.raises(InputError, match="--allow-code"):
            queue.add(ScoreJob(db, job.id - 1, None, run_code=True))
    Admission(db, [], top, allow_code=True).admit_code(True)
    Admission(db, None, top).admit_code(True)
