"""Backends inside llama.cpp's forward pass."""

from contextlib import ExitStack

import llama_cpp
import numpy as np
import pytest

from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.ggml import RopeOp
from experiments.engine.graph_hook import GraphHook
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings, ModelSettings
from experiments.errors import InputError
from experiments.methods.selection import generate_alone
from experiments.rope.settings import RopeSettings
from experiments.worker.drift import compare_logits, measure_drift
from experiments.worker.rope_link import open_backend, open_rope
from experiments.worker.verify import verify_backend, verify_backends
from tests.rope.conftest import EXAMPLE
from tests.tiny_model import write_tiny_model

PROMPT = list(b"The quick brown fox")
FORCED = list(b" jumps over it")


def weights(*shape):
    return (np.random.default_rng(shape).standard_normal(shape) * 2 / shape[-1] ** 0.5).astype(np.float32)


def in_layers(tensors):
    return {f"blk.{layer}.{name}.weight": value for layer in range(2) for name, value in tensors.items()}


# Each model, and the part of its op that the default model lacks.
MODELS = {
    "adjacent": ({}, {"adjacent": True, "rotary": 32}),
    "neox": ({"arch": "qwen2"}, {"adjacent": False}),
    "partial, from a fused projection": (
        {
            "arch": "phi3",
            "metadata": {"rope.dimension_count": 8},
            "tensors": in_layers(
                dict.fromkeys(("attn_q", "attn_k", "attn_v", "ffn_gate"))
                | {"attn_qkv": weights(256, 128), "ffn_up": weights(512, 128)}
            ),
        },
        {"rotary": 8},
    ),
    "offset": (
        {
            "arch": "plm",
            "kv_heads": 4,
            "metadata": {"rope.dimension_count": 16, "attention.kv_lora_rank": 32},
            "tensors": {"output.weight": None, "token_embd.weight": weights(259, 128)}
            | in_layers(
                dict.fromkeys(("attn_k", "attn_v", "ffn_gate"))
                | {"attn_kv_a_mqa": weights(48, 128), "attn_kv_b": weights(192, 32)}
                | {"attn_kv_a_norm": np.ones(32, np.float32)}
            ),
        },
        {"start": 16},
    ),
    "factors": ({"tensors": {"rope_freqs.weight": np.full(16, 2, np.float32)}}, {"factors": (2,) * 16}),
    "linear": (
        {"metadata": {"rope.scaling.type": "linear", "rope.scaling.factor": 4.0}},
        {"freq_scale": 0.25},
    ),
    "yarn": (
        {
            "metadata": {
                "rope.scaling.type": "yarn",
                "rope.scaling.factor": 4.0,
                "rope.scaling.original_context_length": 1024,
            }
        },
        {"ext_factor": 1, "original_context": 1024},
    ),
    "multi-position": (
        {"arch": "qwen2vl", "metadata": {"rope.dimension_sections": [4, 6, 6, 0]}},
        {"adjacent": False, "factors": None},
    ),
    "multi-position, with pairs that stand still": (
        {"arch": "qwen2vl", "metadata": {"rope.dimension_sections": [2, 2, 2, 2]}},
        {"factors": ((1,) * 6 + (np.inf,) * 2) * 2},
    ),
    "interleaved, with pairs that stand still": (
        {
            "arch": "qwen3vl",
            "metadata": {"rope.dimension_sections": [12, 3, 1, 0]},
            "tensors": in_layers(dict.fromkeys(("attn_q_norm", "attn_k_norm"), np.ones(32, np.float32))),
        },
        {"factors": tuple(np.inf if pair in (5, 8, 10, 11, 13, 14) else 1 for pair in range(16))},
    ),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("modes")
    with ExitStack() as stack:
        yield {
            name: stack.enter_context(Model(write_tiny_model(folder / f"{index}.gguf", **options)))
            for index, (name, (options, _)) in enumerate(MODELS.items())
        }


def logits(model, hook=None, settings=None):
    """After a prefill, single steps, and a batch of sequences at unrelated positions."""
    with Context(model, settings, cells=256, sequences=3, hook=hook) as context:
        rows = [context.prefill(PROMPT).copy()]
        rows += [
            context.decode([token], len(PROMPT) + step, 0)[0].copy() for step, token in enumerate(FORCED[:3])
        ]
        context.prefill(PROMPT[:5], 1, start=131_066)
        context.prefill(PROMPT[5:9], 2, start=700)
        return np.array([*rows, *context.decode(FORCED[:3], [len(PROMPT) + 3, 131_071, 704], [0, 1, 2])])


def greedy(model, hook, prompt, count):
    with Context(model, cells=64, hook=hook) as context:
        return generate_alone(context, DecodingSettings(max_tokens=count), prompt, 0, Watcher(), 64).token_ids


@pytest.mark.parametrize("name", MODELS)
def test_logits_match_native(models, backend, name):
    opened, ops = open_backend(RopeSettings(rope=backend)), []
    hook = GraphHook(lambda op, *arrays: ops.append(op) or opened.prepare(op, *arrays))
    actual = logits(models[name], hook)
    assert any(op == op._replace(**MODELS[name][1]) for op in ops) and all(
        isinstance(op, RopeOp) for op in ops
    )
    assert hook.totals().calls == 7 * 2 * 2
    np.testing.assert_allclose(actual, logits(models[name]), rtol=0, atol=5e-3 if name == "yarn" else 2e-4)


@pytest.mark.parametrize("transfer", ["copy", "staged"])
def test_the_paths_of_a_discrete_gpu_give_the_same_logits(opencl, models, transfer):
    model = models["partial, from a fused projection"]
    shared, copied = (
        open_rope(RopeSettings(rope="opencl", rope_transfer=how), model) for how in ("auto", transfer)
    )
    assert not open_backend(RopeSettings(rope="opencl", rope_transfer=transfer)).backend.shared
    np.testing.assert_array_equal(logits(model, copied.hook), logits(model, shared.hook))


YARN = {"rope_scaling": "yarn", "rope_freq_scale": 0.25}


@pytest.mark.parametrize(
    ("base", "change"),
    [
        ({}, {"rope_freq_base": 500.0}),
        ({}, {"rope_freq_scale": 0.5}),
        ({}, {"yarn_attn_factor": 1.5}),
        ({"rope_freq_scale": 0.25}, {"rope_scaling": "yarn"}),
        (YARN, {"yarn_ext_factor": 0.5}),
        (YARN, {"yarn_beta_fast": 128.0}),
        (YARN, {"yarn_beta_slow": 8.0}),
        (YARN, {"yarn_orig_ctx": 256}),
    ],
)
def test_each_rope_setting_acts_and_the_hook_follows(models, base, change):
    model, settings = models["adjacent"], ContextSettings(**base | change)
    changed = logits(model, settings=settings)
    assert np.abs(changed - logits(model, settings=ContextSettings(**base))).max() > 0.01
    hooked = logits(model, open_rope(RopeSettings(rope="numpy"), model).hook, settings)
    # All but the row at position 131,071, where one rounding of a blended angle shows.
    np.testing.assert_allclose(np.delete(hooked, -2, 0), np.delete(changed, -2, 0), rtol=0, atol=1e-3)


def test_opencl_gives_native_greedy_tokens_on_the_default_model(runtime, model_file):
    with Model(model_file(quant="f32")) as model:
        prompt = model.tokenize("The town council met on Tuesday to discuss")
        link = open_rope(RopeSettings(rope="opencl"), model)
        assert greedy(model, link.hook, prompt, 16) == greedy(model, None, prompt, 16)
    totals = link.totals()
    assert totals.calls == 16 * 60
    assert min(totals.kernel_ms, totals.transfer_ms, totals.hook_ms) > 0
    assert runtime.device.name in link.device and runtime.device.kind in link.device
    link.reset()
    assert link.totals() == (0, 0, 0, 0)


def test_a_wrong_kernel_is_refused_and_would_change_the_output(opencl, models, edited_kernel, monkeypatch):
    model = models["adjacent"]
    native = greedy(model, None, PROMPT, 12)
    right = open_rope(RopeSettings(rope_kernel=str(EXAMPLE)), model)
    assert greedy(model, right.hook, PROMPT, 12) == native

    wrong = RopeSettings(rope_kernel=edited_kernel("rows[OFFSET(row_steps)]", "0"))
    with pytest.raises(InputError, match=r"mine\.cl at width 1 differs from the float64 reference"):
        greedy(model, open_rope(wrong, model).hook, PROMPT, 12)
    monkeypatch.setattr("experiments.rope.launch.check_output", lambda *_: 0.0)
    link = open_rope(wrong, model)
    assert greedy(model, link.hook, PROMPT, 12) != native
    assert link.kernel_sha256 != right.kernel_sha256
    assert verify_backend(model.path, ModelSettings(), wrong).passed is False


def test_native_needs_no_link(models):
    assert open_rope(RopeSettings(), models["adjacent"]) is None


def test_a_model_without_rope_is_refused(tmp_path):
    sizes = {
        "attn_norm": 128,
        "attn_qkv": 384,
        "attn_output": 128,
        "ffn_norm": 128,
        "ffn_up": 256,
        "ffn_down": 128,
    }
    tensors = {
        f"blk.{layer}.{name}.bias": weights(size) for layer in range(2) for name, size in sizes.items()
    }
    tensors |= in_layers(
        dict.fromkeys(("attn_q", "attn_k", "attn_v", "ffn_gate")) | {"attn_qkv": weights(384, 128)}
    )
    tensors |= {"position_embd.weight": weights(64, 128), "output_norm.bias": weights(128)}
    metadata = {"attention.layer_norm_epsilon": 1e-5}
    path = write_tiny_model(
        tmp_path / "gpt2.gguf", "gpt2", kv_heads=4, context=64, metadata=metadata, tensors=tensors
    )
    with Model(path) as model, pytest.raises(InputError, match="gpt2 model has no RoPE"):
        open_rope(RopeSettings(rope="numpy"), model)


def test_a_multi_position_model_that_is_not_for_text_is_refused(models, monkeypatch):
    model = models["multi-position"]
    monkeypatch.setattr(model, "rope_type", llama_cpp.LLAMA_ROPE_TYPE_VISION)
    with pytest.raises(InputError, match="multi-position"):
        open_rope(RopeSettings(rope="numpy"), model)


def test_drift_of_one_token_on_paper():
    native, backend = np.log([0.5, 0.3, 0.2]), np.log([0.25, 0.55, 0.2]) + 3
    masked = [np.append(row, -np.inf).astype(np.float32) for row in (backend, native)]
    kl = 0.5 * np.log(2) + 0.3 * np.log(0.3 / 0.55)
    assert compare_logits(*masked) == pytest.approx((3 + np.log(0.55 / 0.3), kl, 0), abs=1e-6)


@pytest.mark.parametrize("prompt", [PROMPT, PROMPT[:1]])
def test_drift_tells_a_right_backend_from_a_wrong_one(models, prompt):
    model, forced = models["adjacent"], FORCED * 5

    def drift(hook):
        with Context(model, cells=128, hook=hook) as hooked, Context(model, cells=128) as native:
            return measure_drift(hooked, native, prompt, forced)

    right = drift(open_rope(RopeSettings(rope="numpy"), model).hook)
    wrong = drift(GraphHook(lambda op, x, y, positions: lambda: np.copyto(y, x) or 0))
    assert right.max_logit < 1e-3 and 0 <= right.kl < 1e-8 and right.top1 == 1
    assert wrong.max_logit > 1 and wrong.kl > 0.1 and wrong.top1 < 0.8


def test_verify_covers_every_backend_and_device(opencl, tiny_model):
    rows = verify_backends(ModelSettings(model=str(tiny_model)), lambda *_: None)
    assert [row.backend for row in rows] == ["numpy", *["opencl-scalar", "opencl"] * len(opencl)]
    assert all(row.passed and row.calls > 0 and row.op_error < 1e-5 and row.drift.top1 == 1 for row in rows)
    assert all(row.device for row in rows[1:])
