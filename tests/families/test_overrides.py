"""Which layers a RoPE setting reaches, and what a context is said to need."""

import llama_cpp
import numpy as np
import pytest

from experiments.engine.context import Context
from experiments.engine.context_params import context_bytes
from experiments.engine.dry_run import state_size
from experiments.engine.model import Model
from experiments.engine.rope_overrides import layers_reached
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from tests.families.models import HEAD, HEADS, KV_WIDTH, WIDTH, write_family
from tests.tiny_model import write_tiny_model

PROMPT = list(b"The quick brown fox jumps")
BASE = ContextSettings(rope_freq_base=500.0)


def logits(model, settings=None):
    with Context(model, settings, cells=64) as context:
        return context.prefill(PROMPT).copy()


def test_no_setting_reaches_nothing(model):
    assert layers_reached(model, ContextSettings()) == {}


@pytest.mark.parametrize(("family", "layers"), [("Qwen3", [0, 1]), ("gpt-oss", [1])])
def test_a_base_acts_as_the_files_own_would_on_the_layers_that_it_reaches(models, tmp_path, family, layers):
    assert layers_reached(models[family], BASE) == {"rope_freq_base": layers}
    for window_base, same in ((10_000.0, True), (500.0, layers == [0, 1])):
        written = {"rope.freq_base": 500.0, "rope.freq_base_swa": window_base}
        with Model(write_family(tmp_path / "model.gguf", family, written)) as model:
            assert np.array_equal(logits(model), logits(models[family], BASE)) == same


def test_a_layer_without_rope_is_not_reached(tmp_path):
    """SmolLM3 leaves RoPE out of every fourth layer."""
    with Model(write_tiny_model(tmp_path / "model.gguf", "smollm3", layers=5)) as model:
        assert layers_reached(model, BASE) == {"rope_freq_base": [0, 1, 2, 4]}


def test_a_base_that_no_layer_reads_is_refused(tmp_path):
    all_local = {"attention.sliding_window_pattern": 6}
    with Model(write_family(tmp_path / "model.gguf", "Gemma 3", all_local)) as model:
        np.testing.assert_array_equal(logits(model, BASE), logits(model))
        with pytest.raises(InputError, match=r"rope_freq_base cannot act.*keeps its own base"):
            layers_reached(model, BASE)


def test_each_setting_has_its_own_layers(models):
    yarn = ContextSettings(rope_scaling="yarn", rope_freq_scale=0.25, yarn_beta_fast=16.0)
    assert layers_reached(models["Llama"], yarn) == dict.fromkeys(yarn.model_fields_set, [0, 1])  # noqa: RUF024
    assert layers_reached(models["Gemma 3"], yarn)["yarn_beta_fast"] == [1]
    idle = ContextSettings(rope_scaling="yarn", rope_freq_scale=1.0, yarn_beta_fast=16.0)
    assert layers_reached(models["Llama"], idle)["yarn_beta_fast"] == []


def test_asking_leaves_the_model_as_it_was(models):
    model = models["gpt-oss"]
    before = logits(model)
    layers_reached(model, ContextSettings(rope_freq_scale=0.125, yarn_orig_ctx=256))
    np.testing.assert_array_equal(logits(model), before)


@pytest.mark.parametrize(
    ("family", "state_values", "cell_values"),
    [
        ("Mamba-2", 2 * (3 * (2 * WIDTH + 2 * HEAD) + 2 * WIDTH * HEAD), 0),
        ("Qwen3.5", 3 * (2 * KV_WIDTH + WIDTH) + HEADS * HEAD * HEAD, 2 * KV_WIDTH),
    ],
)
def test_the_memory_estimate_holds_each_sequences_state(models, family, state_values, cell_values):
    """A convolution's last three inputs and the state proper, in each recurrent layer."""
    model, settings = models[family], ContextSettings()
    size = state_size(model)
    assert size.bytes_per_sequence == pytest.approx(4 * state_values, rel=0.01)
    assert size.values_per_cell == pytest.approx(cell_values, abs=16)
    with Context(model, cells=512, sequences=64) as context:
        context.decode([65] * 64, 0, range(64))
        held = llama_cpp.llama_state_get_size(context.pointer)
    assert context_bytes(model, settings, 512, 64) - context_bytes(model, settings, 512, 0) >= held
