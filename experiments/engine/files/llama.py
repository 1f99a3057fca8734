"""The Llama architecture."""

from collections.abc import Iterator
from typing import ClassVar, Literal

import gguf
import numpy as np
from pydantic import AliasChoices, BaseModel, Field

from experiments.engine.files.architecture import Architecture, Array, Count, Number, Rule, Weight
from experiments.engine.files.checkpoint import Unsupported


class _Rope(BaseModel):
    rope_type: Literal["default", "linear", "llama3", "yarn"] = Field(
        "default", validation_alias=AliasChoices("rope_type", "type")
    )
    rope_theta: Number | None = None
    partial_rotary_factor: Literal[1] | None = None
    factor: Number = 1.0
    low_freq_factor: Number | None = None
    high_freq_factor: Number | None = None
    original_max_position_embeddings: Count | None = None
    # YaRN is converted with its usual constants only.
    beta_fast: Literal[32] | None = None
    beta_slow: Literal[1] | None = None
    truncate: Literal[True] = True
    attention_factor: None = None
    mscale: None = None


class Llama(Architecture):
    gguf_name = "llama"
    prefix = "model."
    buffers = (".rotary_emb.inv_freq",)
    own_classes: ClassVar[tuple[str, ...]] = ("LlamaForCausalLM", "LLaMAForCausalLM")
    rotates_pairs: ClassVar[bool] = True
    """Whether llama.cpp's RoPE takes neighbouring elements together, for this architecture."""

    architectures: tuple[str] | None = None
    tie_word_embeddings: bool = False
    hidden_size: Count
    intermediate_size: Count
    num_hidden_layers: Count
    num_attention_heads: Count
    num_key_value_heads: Count | None = None
    head_dim: Count | None = None
    max_position_embeddings: Count = 2048
    rms_norm_eps: Number = 1e-6
    hidden_act: Literal["silu", "swish"] = "silu"
    attention_bias: bool = False
    mlp_bias: bool = False
    rope_theta: Number = 10000.0
    rope_scaling: _Rope | None = None
    rope_parameters: _Rope | None = None
    """Transformers 5's name for `rope_scaling`, with the base frequency inside."""
    rope_interleaved: Literal[False] = False
    partial_rotary_factor: Literal[1] | None = None

    @property
    def _head_size(self) -> int:
        return self.head_dim or self.hidden_size // self.num_attention_heads

    @property
    def _kv_heads(self) -> int:
        return self.num_key_value_heads or self.num_attention_heads

    @property
    def _rope(self) -> _Rope:
        return self.rope_scaling or self.rope_parameters or _Rope()

    @property
    def _theta(self) -> float:
        return self._rope.rope_theta or self.rope_theta

    def check(self) -> None:
        if self.architectures and self.architectures[0] not in self.own_classes:
            raise Unsupported(f"it is a {self.architectures[0]!r:.80}, not a {self.own_classes[0]}")
        if self._head_size % 2 or not self._head_size:
            raise Unsupported(f"a head size of {self._head_size} cannot be rotated in pairs")
        if self.num_attention_heads % self._kv_heads:
            raise Unsupported("num_attention_heads is not a multiple of num_key_value_heads")
        if self._rope.rope_type != "default" and "factor" not in self._rope.model_fields_set:
            raise Unsupported(f"its {self._rope.rope_type} rope_scaling has no factor")
        if self._rope.rope_type == "yarn" and not self._rope.original_max_position_embeddings:
            raise Unsupported("its 'yarn' rope_scaling has no original_max_position_embeddings")
        if self.rope_scaling and self.rope_parameters and self.rope_scaling != self.rope_parameters:
            raise Unsupported("rope_scaling and rope_parameters disagree")

    def describe(self, writer: gguf.GGUFWriter) -> None:
        rope, length = self._rope, self.max_position_embeddings
        if rope.rope_type == "yarn" and (original := rope.original_max_position_embeddings):
            # Qwen's instructions add YaRN and leave max_position_embeddings at the original length.
            length = max(length, min(int(original * rope.factor), 2**31 - 1))
            writer.add_rope_scaling_orig_ctx_len(original)
        writer.add_context_length(length)
        writer.add_embedding_length(self.hidden_size)
        writer.add_feed_forward_length(self.intermediate_size)
        writer.add_block_count(self.num_hidden_layers)
        writer.add_head_count(self.num_attention_heads)
        writer.add_head_count_kv(self._kv_heads)
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_layer_norm_rms_eps(self.rms_norm_eps)
        writer.add_rope_dimension_count(self._head_size)
        writer.add_rope_freq_base(self._theta)
        if rope.rope_type in ("linear", "yarn"):
            writer.add_rope_scaling_type(gguf.RopeScalingType(rope.rope_type))
            writer.add_rope_scaling_factor(rope.factor)

    def has_bias(self, projection: str) -> bool:
        return self.attention_bias if projection.startswith("attn") else self.mlp_bias

    def rules(self) -> Iterator[Rule]:
        width, inner = self.hidden_size, self.intermediate_size
        queries, keys = self.num_attention_heads * self._head_size, self._kv_heads * self._head_size
        yield Rule("embed_tokens.weight", "token_embd.weight", (self.vocab_size, width))
        yield Rule("norm.weight", "output_norm.weight", (width,))
        pair_up = self._pair_up if self.rotates_pairs else None
        projections = [
            ("self_attn.q_proj", "attn_q", (queries, width), pair_up),
            ("self_attn.k_proj", "attn_k", (keys, width), pair_up),
            ("self_attn.v_proj", "attn_v", (keys, width), None),
            ("self_attn.o_proj", "attn_output", (width, queries), None),
            ("mlp.gate_proj", "ffn_gate", (inner, width), None),
            ("mlp.up_proj", "ffn_up", (inner, width), None),
            ("mlp.down_proj", "ffn_down", (width, inner), None),
        ]
        for layer in range(self.num_hidden_layers):
            old, new = f"layers.{layer}", f"blk.{layer}"
            yield Rule(f"{old}.input_layernorm.weight", f"{new}.attn_norm.weight", (width,))
            yield Rule(f"{old}.post_attention_layernorm.weight", f"{new}.ffn_norm.weight", (width,))
            for source, target, shape, rearrange in projections:
                yield Rule(f"{old}.{source}.weight", f"{new}.{target}.weight", shape, rearrange=rearrange)
                if self.has_bias(target):
                    yield Rule(f"{old}.{source}.bias", f"{new}.{target}.bias", shape[:1], rearrange=rearrange)

    def _pair_up(self, rows: Array) -> Array:
        """Transformers rotates element i of a head with i + size/2, and llama.cpp 2i with 2i + 1."""
        halves = rows.reshape(-1, 2, self._head_size // 2, *rows.shape[1:])
        return halves.swapaxes(1, 2).reshape(rows.shape)

    def computed(self) -> list[Weight]:
        """Llama 3 slows its slow rotations by `factor`, keeps the fast ones, and blends those between."""
        rope = self._rope
        if rope.rope_type != "llama3":
            return []
        low, high, trained = (
            rope.low_freq_factor,
            rope.high_freq_factor,
            rope.original_max_position_embeddings,
        )
        if not (low and high and trained and low < high):
            raise Unsupported(
                "its llama3 rope_scaling lacks a frequency range or the original context length"
            )
        frequencies = self._theta ** -(np.arange(0, self._head_size, 2) / self._head_size)
        kept = np.clip((trained * frequencies / (2 * np.pi) - low) / (high - low), 0, 1)
        divisors = (1 / (kept + (1 - kept) / rope.factor)).astype(np.float32)
        return [Weight("rope_freqs.weight", divisors.shape, "F32", lambda: divisors)]
