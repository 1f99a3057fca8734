"""An embedder's scores, through a job's whole life."""

import json
from contextlib import closing

import numpy as np
import pytest

import workbench
from experiments.children.control import Listener
from experiments.errors import InputError
from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.extend import ExtendJob
from experiments.jobs.replay import submit_replay
from experiments.jobs.score_job import ScoreJob
from experiments.metrics.models.embedder import Embedder
from experiments.spec import files
from experiments.spec.embedder import DEFAULT_EMBEDDER, EmbedderSettings
from experiments.tuning import starting
from tests.running.test_notebook import Warnings
from tests.tiny_embedder import embedding, write_tiny_embedder
from workbench.server.access.admission import Admission

PROMPTS = [{"text": "Hello", "expected": "Good day"}, {"text": "Digits", "expected": r"\d", "check": "regex"}]
CONFIGS = {"greedy": {}, "hot": {"samplers": [{"type": "temperature", "t": 2}]}}


@pytest.fixture
def embedder(tmp_path):
    return str(write_tiny_embedder(tmp_path / "embedder"))


def estimates(result, metric):
    rows = workbench.load(result.ids).compare(metrics=[metric]).rows
    return {row.config: row.estimate for row in rows if row.metric == metric}


def vendi_by_prompt(trials, seed=0):
    scores = []
    for _, texts in trials.groupby("prompt_index")["text"]:
        vectors = np.array([embedding(text, seed) for text in texts])
        shares = np.linalg.eigvalsh(vectors @ vectors.T / len(vectors))
        scores.append(np.exp(-shares @ np.log(shares)))
    return np.mean(scores)


def test_a_run_scores_meaning_and_an_extension_a_replay_and_a_bundle_keep_it(
    run, finish, embedder, tiny_model, tmp_path, monkeypatch
):
    first = run(prompts=PROMPTS, configs=CONFIGS, seeds=[1, 2], embedder=embedder, mode="throughput")
    base = {"model": tiny_model, "max_tokens": 16, "threads": 1}
    more = files.load({"prompts": PROMPTS, "base": base, "configs": CONFIGS, "seeds": [3]})
    result = finish(ExtendJob(store.database(), first.id, more))
    trials = result.trials
    assert len(trials) == 12 and set(trials["embedder"]) == {embedder}
    for row in trials.itertuples():
        assert row.relevance == pytest.approx(embedding(row.text) @ embedding(row.prompt), abs=1e-5)
        similarity = embedding(row.text) @ embedding("Good day") if row.prompt == "Hello" else np.nan
        assert row.similarity == pytest.approx(similarity, abs=1e-5, nan_ok=True)
    diversity = estimates(result, "semantic_diversity")
    hot = vendi_by_prompt(trials[trials["config"] == "hot"])
    assert diversity == pytest.approx({"greedy": 1, "hot": hot}, abs=1e-3) and hot > 1.5
    assert f"The embedder is {embedder}." in result.compare().notes

    again = finish(submit_replay(store.database(), result.id, None, None, False))
    assert estimates(again, "semantic_diversity") == diversity
    result.export(tmp_path / "study.zip", "bundle")
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "other"))
    assert estimates(workbench.import_bundle(tmp_path / "study.zip"), "semantic_diversity") == diversity


def test_scores_of_different_embedders_are_never_compared(run, finish, embedder, tiny_model, tmp_path):
    other = EmbedderSettings(model=str(write_tiny_embedder(tmp_path / "other", seed=1)))
    first, second = run(embedder=embedder), run()
    with pytest.raises(InputError, match="needs an embedder"):
        second.compare(metrics=["relevance"])
    finish(ScoreJob(store.database(), second.id, None, embedder=other))
    with pytest.raises(InputError, match="different embedders"):
        workbench.load([first.id, second.id]).compare(metrics=["relevance"])

    finish(ScoreJob(store.database(), first.id, None, embedder=other))
    more = {"prompts": ["More"], "base": {"model": tiny_model, "max_tokens": 16, "threads": 1}}
    extended = finish(ExtendJob(store.database(), first.id, files.load(more)), listener := Warnings())
    assert set(extended.trials["embedder"]) == {embedder} and "scored again" in listener.told[-1]


def test_a_search_can_maximise_semantic_diversity(finish, embedder, tiny_model):
    described = {
        "prompts": list("abcd"),
        "seeds": [1, 2, 3],
        "mode": "throughput",
        "base": {"model": tiny_model, "max_tokens": 8, "threads": 1, "samplers": CONFIGS["hot"]["samplers"]},
        "tune": {
            "maximize": "semantic_diversity",
            "space": {"samplers.temperature.t": [0.001, 1.5]},
        },
    }
    with pytest.raises(InputError, match="needs an embedder"):
        starting.submit(store.database(), files.load(described))
    search = finish(
        starting.submit(store.database(), files.load(described | {"embedder": embedder}))
    ).study.search()
    assert search.best(search.methods[0]).point == {"samplers.temperature.t": 1.5}


def test_every_token_of_a_long_text_counts_in_equal_parts(tmp_path):
    folder = write_tiny_embedder(tmp_path, window=5)
    embedder = Embedder(folder / "onnx/model.onnx", {file.name: file for file in folder.iterdir()}, 1)
    total = embedding("abc") + embedding("def") + embedding("ghi")
    assert embedder.embed("abcdefghi").vector == pytest.approx(total / np.linalg.norm(total), abs=1e-6)


def test_outputs_that_the_embedder_cannot_read_are_warned_of(submit, finish, embedder):
    finish(
        submit({"forced_tokens": list("пр".encode()), "max_tokens": 4}, embedder=embedder),
        listener := Warnings(),
    )
    assert "100% of the outputs' tokens are unknown" in listener.told[-1]


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("onnx/model.onnx", None, "it has no onnx/model.onnx"),
        ("onnx/model.onnx", "not a model", "INVALID_PROTOBUF"),
        ("modules.json", json.dumps([{"type": "sentence_transformers.models.Dense"}]), "its Dense module"),
    ],
)
def test_an_unusable_embedder_is_refused_before_any_trial(
    submit, finish, tmp_path, embedder, file, content, cause
):
    path = tmp_path / "embedder" / file
    path.unlink() if content is None else path.write_text(content)
    job = submit(embedder=embedder)
    with pytest.raises(InputError, match=f"embedder '.*{cause}"):
        finish(job)
    assert store.find(job.db, job.id).ok == 0


def test_a_shared_server_admits_an_embedder_as_it_does_a_model(submit, tiny_model, tmp_path, embedder):
    served = write_tiny_embedder(tmp_path / "served")
    admission = Admission(store.database(), [tiny_model.parent, served], tmp_path / "uploads")
    admission.admit({"model": str(served)})
    job = submit(embedder=embedder)
    assert embedder in [each["model"] for each in job.loads()]
    with closing(Host(admission.admit)) as host, pytest.raises(InputError, match="is not allowed"):
        job.run(host, Listener())
    (served / "onnx/model.onnx").unlink()
    (served / "onnx/model.onnx").symlink_to(tmp_path / "embedder/onnx/model.onnx")
    with pytest.raises(InputError, match="is not allowed"):
        admission.admit({"model": str(served)})


def test_true_is_the_default_model_and_a_files_path_is_relative_to_it(tmp_path, embedder):
    for written, model in (("true", DEFAULT_EMBEDDER), ("false", None), ("embedder", embedder)):
        (tmp_path / "study.yaml").write_text(f"prompts: [a]\nembedder: {written}")
        assert getattr(files.load(tmp_path / "study.yaml").embedder, "model", None) == model
