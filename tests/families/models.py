"""A tiny random model of each family, with what sets that family apart."""

import numpy as np

from tests.tiny_model import write_tiny_model

WIDTH, HEAD, HEADS, KV_WIDTH, HIDDEN, EXPERTS = 128, 32, 4, 64, 64, 4
WINDOW = 8
ORIGINAL_CONTEXT = 64
"""Phi-3 takes its long factors beyond this."""

ATTENTION = dict.fromkeys(("attn_q.weight", "attn_k.weight", "attn_v.weight", "attn_output.weight"))
DENSE = dict.fromkeys(("ffn_gate.weight", "ffn_up.weight", "ffn_down.weight"))


class Random:
    def __init__(self):
        self._rng = np.random.default_rng(1)

    def __call__(self, *shape, gain=1.0):
        return (self._rng.standard_normal(shape) * gain / shape[-1] ** 0.5).astype(np.float32)


def full(value, *shape):
    return np.full(shape, value, np.float32)


def blocks(*layers):
    return {
        f"blk.{index}.{name}": value for index, layer in enumerate(layers) for name, value in layer.items()
    }


def head_norms():
    return {"attn_q_norm.weight": full(1.5, HEAD), "attn_k_norm.weight": full(1.5, HEAD)}


def post_norm():
    return {"ffn_norm.weight": None, "post_attention_norm.weight": full(1, WIDTH)}


def experts(random):
    return DENSE | {
        "ffn_gate_inp.weight": random(EXPERTS, WIDTH),
        "ffn_gate_exps.weight": random(EXPERTS, HIDDEN, WIDTH),
        "ffn_up_exps.weight": random(EXPERTS, HIDDEN, WIDTH),
        "ffn_down_exps.weight": random(EXPERTS, WIDTH, HIDDEN),
    }


def state_space(inner, heads, groups):
    return {
        "ssm.conv_kernel": 4,
        "ssm.inner_size": inner,
        "ssm.state_size": HEAD,
        "ssm.time_step_rank": heads,
        "ssm.group_count": groups,
    }


def mamba_block(random):
    inner, channels = 2 * WIDTH, 2 * WIDTH + 2 * HEAD
    return ATTENTION | {
        "ssm_in.weight": random(inner + channels + HEADS, WIDTH),
        "ssm_conv1d.weight": random(channels, 4, gain=2),
        "ssm_conv1d.bias": random(channels),
        "ssm_dt.bias": random(HEADS),
        "ssm_a": full(-0.1, HEADS, 1),
        "ssm_d": full(1, HEADS, 1),
        "ssm_norm.weight": full(1, 1, inner),
        "ssm_out.weight": random(WIDTH, inner),
    }


MIXTURE = {"expert_count": EXPERTS, "expert_used_count": 2, "expert_feed_forward_length": HIDDEN}


def llama(random):
    return {}


def qwen3(random):
    return {"arch": "qwen3", "tensors": blocks(head_norms(), head_norms())}


def qwen35(random):
    """A gated delta net, then gated attention with interleaved multi-position RoPE on half of each head."""
    channels = 2 * KV_WIDTH + WIDTH
    delta_net = ATTENTION | {
        "attn_qkv.weight": random(channels, WIDTH),
        "attn_gate.weight": random(WIDTH, WIDTH),
        "ssm_conv1d.weight": random(channels, 4, gain=2),
        "ssm_dt.bias": random(HEADS),
        "ssm_a": full(-0.1, HEADS),
        "ssm_beta.weight": random(HEADS, WIDTH),
        "ssm_alpha.weight": random(HEADS, WIDTH),
        "ssm_norm.weight": full(1, HEAD),
        "ssm_out.weight": random(WIDTH, WIDTH),
    }
    attention = head_norms() | {"attn_q.weight": random(2 * WIDTH, WIDTH)}
    rope = {"rope.dimension_count": 16, "rope.dimension_sections": [3, 3, 2, 0]}
    return {
        "arch": "qwen35",
        "metadata": state_space(WIDTH, HEADS, 2) | rope | {"full_attention_interval": 2},
        "tensors": blocks(delta_net | post_norm(), attention | post_norm()),
    }


def gemma3(random):
    """A layer with a sliding window and its own RoPE base, then a global one."""
    layer = head_norms() | {f"post_{part}_norm.weight": full(8, WIDTH) for part in ("attention", "ffw")}
    window = {"attention.sliding_window": WINDOW, "attention.sliding_window_pattern": 2}
    return {
        "arch": "gemma3",
        "add_bos": True,
        "metadata": window | {"rope.freq_base": 1e6},
        "tensors": blocks(layer, layer),
    }


def phi3(random, short=1.0, long=4.0):
    def layer():
        fused = {
            "attn_qkv.weight": random(2 * WIDTH, WIDTH, gain=2),
            "ffn_up.weight": random(4 * WIDTH, WIDTH),
        }
        return dict.fromkeys(("attn_q.weight", "attn_k.weight", "attn_v.weight", "ffn_gate.weight")) | fused

    factors = {"rope_factors_short.weight": full(short, 16), "rope_factors_long.weight": full(long, 16)}
    return {
        "arch": "phi3",
        "metadata": {
            "rope.scaling.original_context_length": ORIGINAL_CONTEXT,
            "rope.scaling.attn_factor": 1.2,
        },
        "tensors": blocks(layer(), layer()) | factors,
    }


def gpt_oss(random):
    """Experts with biases, attention sinks, YaRN, and a sliding window on the first layer."""

    def layer():
        biases = {"attn_output.bias": random(WIDTH), "ffn_gate_inp.bias": random(EXPERTS)}
        for name, size in (("gate", HIDDEN), ("up", HIDDEN), ("down", WIDTH)):
            biases[f"ffn_{name}_exps.bias"] = random(EXPERTS, size)
        return experts(random) | post_norm() | biases | {"attn_sinks.weight": random(HEADS)}

    yarn = {"type": "yarn", "factor": 4.0, "original_context_length": 1024}
    metadata = {f"rope.scaling.{key}": value for key, value in yarn.items()}
    return {
        "arch": "gpt-oss",
        "metadata": MIXTURE | metadata | {"attention.sliding_window": WINDOW},
        "tensors": blocks(layer(), layer()),
    }


def qwen3_moe(random):
    layers = (head_norms() | experts(random) for _ in range(2))
    return {"arch": "qwen3moe", "metadata": MIXTURE, "tensors": blocks(*layers)}


def mamba2(random):
    layers = (mamba_block(random) | DENSE | {"ffn_norm.weight": None} for _ in range(2))
    no_attention = {"attention.head_count": 0, "attention.head_count_kv": 0, "feed_forward_length": 0}
    return {
        "arch": "mamba2",
        "metadata": state_space(2 * WIDTH, HEADS, 1) | no_attention,
        "tensors": blocks(*layers),
    }


def granite_hybrid(random):
    """Mamba-2, then attention. Its architecture has RoPE, and this file, like Granite 4, switches it off."""
    metadata = {"attention.head_count_kv": [0, 2], "rope.scaling.finetuned": False}
    return {
        "arch": "granitehybrid",
        "metadata": state_space(2 * WIDTH, HEADS, 1) | metadata,
        "tensors": blocks(mamba_block(random)),
    }


FAMILIES = {
    "Llama": llama,
    "Qwen3": qwen3,
    "Qwen3 MoE": qwen3_moe,
    "Qwen3.5": qwen35,
    "Gemma 3": gemma3,
    "Phi-3": phi3,
    "gpt-oss": gpt_oss,
    "Mamba-2": mamba2,
    "Granite 4": granite_hybrid,
}


def write_family(path, family, metadata=None, **changes):
    options = FAMILIES[family](Random(), **changes)
    return write_tiny_model(path, **options | {"metadata": options.get("metadata", {}) | (metadata or {})})
