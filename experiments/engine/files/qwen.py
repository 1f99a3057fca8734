"""The Qwen2, Qwen2.5 and Qwen3 architectures: Llama's, with a few changes to attention."""

from collections.abc import Iterator
from typing import Literal

from experiments.engine.files.architecture import Count, Rule
from experiments.engine.files.checkpoint import Unsupported
from experiments.engine.files.llama import Llama


class _Qwen(Llama):
    rotates_pairs = False

    max_position_embeddings: Count = 32768
    mlp_bias: Literal[False] = False
    use_sliding_window: Literal[False] = False
    layer_types: list[Literal["full_attention"]] | None = None

    def check(self) -> None:
        super().check()
        if self._rope.rope_type == "llama3":
            raise Unsupported("llama.cpp applies llama3 rope_scaling to Llama alone")


class Qwen2(_Qwen):
    gguf_name = "qwen2"
    own_classes = ("Qwen2ForCausalLM",)

    def check(self) -> None:
        super().check()
        if self._head_size * self.num_attention_heads != self.hidden_size:
            raise Unsupported("head_dim times num_attention_heads is not hidden_size")

    def has_bias(self, projection: str) -> bool:
        return projection in ("attn_q", "attn_k", "attn_v")


class Qwen3(_Qwen):
    gguf_name = "qwen3"
    own_classes = ("Qwen3ForCausalLM",)

    head_dim: Count = 128
    attention_bias: Literal[False] = False

    def rules(self) -> Iterator[Rule]:
        yield from super().rules()
        for layer in range(self.num_hidden_layers):
            for norm in ("q_norm", "k_norm"):
                source = f"layers.{layer}.self_attn.{norm}.weight"
                yield Rule(source, f"blk.{layer}.attn_{norm}.weight", (self._head_size,))
