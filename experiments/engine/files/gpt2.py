"""The GPT-2 architecture."""

from collections.abc import Iterator
from typing import Literal

import gguf

from experiments.engine.files.architecture import Architecture, Count, Number, Rule
from experiments.engine.files.checkpoint import Unsupported


class Gpt2(Architecture):
    gguf_name = "gpt2"
    prefix = "transformer."
    buffers = (".attn.bias", ".attn.masked_bias")

    architectures: tuple[Literal["GPT2LMHeadModel"]] | None = None
    tie_word_embeddings: bool = True
    n_embd: Count
    n_layer: Count
    n_head: Count
    n_inner: Count | None = None
    n_positions: Count = 1024
    layer_norm_epsilon: Number = 1e-5
    # Three names for the tanh form. Plain "gelu" is the exact function, which llama.cpp does not use here.
    activation_function: Literal["gelu_new", "gelu_pytorch_tanh", "gelu_fast"] = "gelu_new"
    scale_attn_weights: Literal[True] = True
    scale_attn_by_inverse_layer_idx: Literal[False] = False
    add_cross_attention: Literal[False] = False

    @property
    def _inner(self) -> int:
        return self.n_inner or 4 * self.n_embd

    def check(self) -> None:
        if self.n_embd % self.n_head:
            raise Unsupported("n_embd is not a multiple of n_head")

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_context_length(self.n_positions)
        writer.add_embedding_length(self.n_embd)
        writer.add_feed_forward_length(self._inner)
        writer.add_block_count(self.n_layer)
        writer.add_head_count(self.n_head)
        writer.add_layer_norm_eps(self.layer_norm_epsilon)

    def rules(self) -> Iterator[Rule]:
        width = self.n_embd
        yield Rule("wte.weight", "token_embd.weight", (self.vocab_size, width))
        yield Rule("wpe.weight", "position_embd.weight", (self.n_positions, width))
        yield from _with_bias("ln_f", "output_norm", width)
        for layer in range(self.n_layer):
            old, new = f"h.{layer}", f"blk.{layer}"
            yield from _with_bias(f"{old}.ln_1", f"{new}.attn_norm", width)
            yield from _with_bias(f"{old}.attn.c_attn", f"{new}.attn_qkv", 3 * width, width)
            yield from _with_bias(f"{old}.attn.c_proj", f"{new}.attn_output", width, width)
            yield from _with_bias(f"{old}.ln_2", f"{new}.ffn_norm", width)
            yield from _with_bias(f"{old}.mlp.c_fc", f"{new}.ffn_up", self._inner, width)
            yield from _with_bias(f"{old}.mlp.c_proj", f"{new}.ffn_down", width, self._inner)


def _with_bias(source: str, target: str, *shape: int) -> Iterator[Rule]:
    # GPT-2 stores a matrix as (inputs, outputs).
    yield Rule(f"{source}.weight", f"{target}.weight", shape, transposed=True)
    yield Rule(f"{source}.bias", f"{target}.bias", shape[:1])
