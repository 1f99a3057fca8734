import pytest

from experiments.engine.context import Context
from experiments.engine.files.resolve import resolve_model
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from tests.reference.checkpoints import END, HALT, STOP, VARIANTS, write_checkpoint
from tests.reference.recorded import recorded


@pytest.mark.parametrize("case", recorded("variants"), ids=lambda case: case["variant"])
def test_each_converted_feature_gives_transformers_tokens_and_logits(case, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path / "cache"))
    folder = write_checkpoint(tmp_path / "checkpoint", **VARIANTS[case["variant"]])
    file = resolve_model(ModelSettings(model=str(folder), quant="f32"), lambda *_: None)
    with Model(file.path) as model, Context(model, cells=256) as context:
        assert model.tokenize(case["text"]) == case["ids"]
        assert model.tokenize_chat([{"role": "user", "content": "the"}]) == case["chat_ids"]
        assert model.end_tokens == {END, STOP, HALT}
        # ggml takes GPT-2's activation from a float16 table.
        tolerance = 5e-3 if model.architecture == "gpt2" else 5e-4
        logits = context.prefill(case["ids"])[::8].tolist()
        assert logits == pytest.approx(case["every_eighth_logit"], abs=tolerance)
