"""The knobs that go to llama.cpp: each acts and leaves evidence, or is refused."""

import shlex
from typing import get_args

import numpy as np
import pytest

import workbench
from experiments.engine import ggml, library
from experiments.engine.context import Context
from experiments.engine.context_params import make_params
from experiments.engine.dry_run import dry_run
from experiments.engine.graph_hook import GraphHook
from experiments.engine.model import Model
from experiments.engine.settings import CacheType, ContextSettings, ModelSettings
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs import replay
from experiments.spec.llama_cli import llama_cli
from experiments.spec.settings import Settings
from storage import environments
from tests.families.models import WIDTH, Random, write_family
from tests.tiny_model import write_adapter, write_tiny_model

OUTPUT = "blk.1.attn_output.weight"


def test_an_adapter_gives_the_logits_of_the_merged_weights(run, tmp_path):
    random = Random()
    weight, down, up = random(WIDTH, WIDTH), random(4, WIDTH), random(WIDTH, 4)
    base = write_tiny_model(tmp_path / "base.gguf", tensors={OUTPUT: weight})
    # The strength is the scale times alpha over the rank.
    merged = write_tiny_model(tmp_path / "merged.gguf", tensors={OUTPUT: weight + 0.25 * 8 / 4 * up @ down})
    adapter = str(write_adapter(tmp_path / "adapter.gguf", {OUTPUT: (down, up)}, alpha=8))
    configs = {
        "adapted": {"lora": adapter, "lora_scale": 0.25},
        "base": {},
        "off": {"lora": adapter, "lora_scale": 0},
        "merged": {"model": str(merged)},
    }
    for keys in ({}, {"mode": "throughput"}, {"mode": "likelihood"}):
        greedy = {} if keys.get("mode") == "likelihood" else {"samplers": "greedy"}
        given = {"model": str(base), "max_tokens": Settings().max_tokens if not greedy else 16} | greedy
        rows = run(given, configs=configs, **keys).trials.set_index("config")
        np.testing.assert_allclose(rows.logprobs["adapted"], rows.logprobs["merged"], atol=1e-3)
        assert rows.logprobs["off"] == rows.logprobs["base"] != rows.logprobs["adapted"]
        assert rows.lora_weights.dropna().to_dict() == {"adapted": 1, "off": 1}


def test_an_adapter_is_hashed_and_replayed(run, finish, tmp_path):
    random, adapter = Random(), tmp_path / "adapter.gguf"
    write_adapter(adapter, {OUTPUT: (random(4, WIDTH), random(WIDTH, 4))})
    first, db = run({"lora": str(adapter)}), store.database()
    assert environments.models(db, first.id)[0]["lora"]["sha256"] == first.trials.lora_sha256[0]
    assert finish(replay.submit_replay(db, first.id)).verification.identical
    write_adapter(adapter, {OUTPUT: (random(4, WIDTH), random(WIDTH, 4))})
    again = finish(replay.submit_replay(db, first.id)).verification
    assert not again.identical and any("lora" in line for line in again.changes)


@pytest.mark.parametrize(
    ("weights", "options", "cause"),
    [
        ({OUTPUT: (4, WIDTH)}, {"arch": "qwen3"}, "not an adapter for this model .* arch mismatch"),
        ({OUTPUT: (4, WIDTH // 2)}, {}, "incorrect shape"),
        ({"blk.7.attn_q.weight": (4, WIDTH)}, {}, "does not exist in base model"),
        ({OUTPUT: (4, WIDTH)}, {"invocation": [1, 2]}, "activated LoRA"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(run, tmp_path, weights, options, cause):
    pairs = {name: (Random()(*shape), Random()(WIDTH, 4)) for name, shape in weights.items()}
    with pytest.raises(InputError, match=cause):
        run({"lora": str(write_adapter(tmp_path / "adapter.gguf", pairs, **options))})


def test_an_adapter_that_llama_cpp_would_ignore_is_refused(run, tmp_path):
    pair = Random()(2, 4), Random()(2 * WIDTH + 64, 2)
    adapter = write_adapter(tmp_path / "adapter.gguf", {"blk.0.ssm_conv1d.weight": pair}, "mamba2")
    with pytest.raises(InputError, match=r"lora cannot act: llama\.cpp applies none"):
        run({"model": str(write_family(tmp_path / "model.gguf", "Mamba-2")), "lora": str(adapter)})


def test_what_is_no_adapter_is_refused(run, tiny_model, tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    for name, cause in ((tiny_model, "not an adapter"), (tmp_path, "lora: .* convert_lora_to_gguf")):
        with pytest.raises(InputError, match=cause):
            run({"lora": str(name)})
    with pytest.raises(InputError, match="cannot load the model"):
        run({"model": str(write_adapter(tmp_path / "a.gguf", {OUTPUT: (Random()(4, WIDTH),) * 2}))})


@pytest.mark.parametrize(("ubatch", "sizes"), [(256, {256, 88}), (512, {512, 88}), (2048, {600})])
def test_ubatch_is_the_size_of_a_pass(tiny_model, run, ubatch, sizes):
    seen = set()
    hook = GraphHook(lambda op, x, y, positions: lambda: seen.add(len(positions)) or np.copyto(y, x) or 0)
    with (
        Model(tiny_model) as model,
        Context(model, ContextSettings(ubatch=ubatch), cells=1024, hook=hook) as context,
    ):
        context.prefill([65] * 600)
    assert seen == sizes
    assert run({"ubatch": ubatch}).trials.settings[0]["ubatch"] == ubatch


@pytest.mark.parametrize(
    ("given", "is_f32", "types", "flash"),
    [
        ({"k_type": "q8_0"}, False, ("q8_0", "f16"), True),
        ({"k_type": "q8_0"}, True, ("q8_0", "f32"), False),
        ({"v_type": "q4_0"}, True, ("f16", "q4_0"), True),
        ({"kv_type": "q8_0", "v_type": "q4_0"}, False, ("q8_0", "q4_0"), True),
        ({"k_type": "f32"}, False, ("f32", "f16"), False),
        ({"kv_type": "f16"}, True, ("f16", "f16"), True),
    ],
)
def test_what_the_cache_types_come_to(given, is_f32, types, flash):
    settings = Settings.parse(given)
    assert (settings.cache_types(is_f32), settings.attends_by_flash(is_f32)) == (types, flash)


@pytest.mark.parametrize("kind", get_args(CacheType))
def test_the_cache_has_the_types_that_were_asked_for(tiny_model, kind):
    def found(settings):
        types = {}

        def visit(node):
            for source in map(ggml.Tensor.from_address, filter(None, node.src)):
                types[source.name] = ggml.lib.ggml_type_name(source.type).decode()

        dry_run(model, make_params(model, settings, 16, 1, 1), visit=visit)
        return types[b"cache_k_l0"], types[b"cache_v_l0"]

    with Model(tiny_model) as model:
        assert found(ContextSettings(kv_type="f16", k_type=kind)) == (kind, "f16")
        assert found(ContextSettings(kv_type="f16", v_type=kind)) == ("f16", kind)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"v_type": "q8_0", "flash_attention": False}, "v_type q8_0 needs flash_attention"),
        ({"k_type": "f32", "v_type": "q8_0"}, "k_type f32 cannot act with v_type q8_0"),
        ({"v_type": "f32", "flash_attention": True}, "v_type f32 cannot act with flash_attention"),
        ({"lora_scale": 0.5}, "cannot act without lora"),
    ],
)
def test_settings_that_cannot_act_together(given, cause):
    with pytest.raises(InputError, match=cause):
        Settings.parse(given)


def test_a_head_must_fill_whole_blocks(tmp_path):
    path = write_tiny_model(tmp_path / "model.gguf", head_size=16)
    with (
        Model(path) as model,
        pytest.raises(InputError, match="blocks of 32 values, and this model's heads have 16"),
    ):
        Context(model, ContextSettings(k_type="q8_0"), cells=64)


@pytest.mark.parametrize(("gpu_layers", "cpu_moe"), [(0, 2), (1, 2), (2, 1)])
def test_cpu_moe_must_move_an_expert(tmp_path, monkeypatch, gpu_layers, cpu_moe):
    monkeypatch.setattr(library, "has_gpu", lambda: True)
    with pytest.raises(InputError, match="no experts on the GPU"):
        Model(
            write_family(tmp_path / "m.gguf", "Qwen3 MoE"),
            ModelSettings(gpu_layers=gpu_layers, cpu_moe=cpu_moe),
        )


def test_they_are_exported_as_llama_cpps_flags(tmp_path):
    adapter = write_adapter(tmp_path / "a.gguf", {})
    given = {"ubatch": 4096, "prefill_threads": 3, "kv_type": "q8_0", "v_type": "q4_0", "cpu_moe": 2}
    words = shlex.split(llama_cli(Settings(**given, lora=str(adapter), lora_scale=0.5), []), comments=True)
    flags = {
        "--ubatch-size": "4096", "--batch-size": "4096", "--threads-batch": "3", "--cache-type-k": "q8_0",
        "--cache-type-v": "q4_0", "--n-cpu-moe": "2", "--lora-scaled": f"{adapter}:0.5",
    }  # fmt: skip
    assert {flag: words[words.index(flag) + 1] for flag in flags} == flags
    assert "--model-draft" not in words


def test_the_evidence_survives_a_bundle(run, tmp_path, monkeypatch):
    adapter = write_adapter(tmp_path / "a.gguf", {OUTPUT: (Random()(4, WIDTH), Random()(WIDTH, 4))})
    first = run({"lora": str(adapter), "prefill_threads": 2, "k_type": "q8_0", "ubatch": 8})
    bundle = first.export(tmp_path / "study.zip")
    monkeypatch.setenv("WORKBENCH_HOME", str(tmp_path / "elsewhere"))
    columns = ["settings", "prefill_cpus", "lora_weights", "lora_sha256"]
    assert workbench.import_bundle(bundle).trials[columns].equals(first.trials[columns])
