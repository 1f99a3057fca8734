import pytest

from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from tests.beams.harness import search
from tests.reference.checkpoints import write_checkpoint
from tests.reference.recorded import recorded


def assert_same_search(model, case, tolerance):
    assert model.end_tokens == set(case["end_tokens"])
    settings = dict(case["settings"])
    if n := settings.pop("no_repeat_ngram", None):
        settings["samplers"] = [{"type": "no_repeat_ngram", "n": n}, {"type": "greedy"}]
    generation = search(model, case["prompt"], **settings)
    assert generation.token_ids == case["token_ids"][0]
    assert [beam.token_ids for beam in generation.beams] == case["token_ids"]
    assert [beam.score for beam in generation.beams] == pytest.approx(case["scores"], rel=tolerance, abs=1e-4)


@pytest.mark.parametrize("case", recorded("beams"))
def test_every_finished_beam_equals_transformers(case, f32_model):
    assert_same_search(f32_model(case["model"]), case, 5e-3)


@pytest.fixture(scope="module")
def often_ending_model(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_CACHE", str(tmp_path_factory.mktemp("cache")))
        folder = write_checkpoint(tmp_path_factory.mktemp("checkpoint"))
        file = resolve_model(ModelSettings(model=str(folder), quant="f32"), lambda *_: None)
    with Model(file.path) as model:
        yield model


@pytest.mark.parametrize("case", recorded("tiny_beams"))
def test_every_stopping_mode_and_penalty_equals_transformers(case, often_ending_model):
    assert_same_search(often_ending_model, case, 1e-4)


def test_the_recorded_cases_tell_the_stopping_modes_apart():
    """Otherwise a search that ignored `early_stopping` would pass them."""
    cases = recorded("tiny_beams")
    results = [[case["token_ids"] for case in cases[mode::3]] for mode in range(3)]
    assert results[0] != results[1] and results[0] != results[2]
    real = recorded("beams")
    assert len(real) >= 30
    assert sum(case["token_ids"][0][-1] in case["end_tokens"] for case in real) >= 8
