"""Forward passes that are laid out and not computed: llama.cpp's own word on what a model does."""

import ctypes
import functools
from collections.abc import Callable
from typing import NamedTuple

import llama_cpp

from experiments.engine import ggml, library
from experiments.engine.adapter import apply_adapter
from experiments.engine.ggml import Tensor
from experiments.engine.ggml_rope import check_structs
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError

CELLS = 16


class StateSize(NamedTuple):
    bytes_per_sequence: int
    values_per_cell: int


def dry_run(
    model: Model,
    params: llama_cpp.llama_context_params,
    tokens: int = 1,
    visit: Callable[[Tensor], None] = lambda _: None,
    settings: ContextSettings | None = None,
) -> list[int]:
    """Show `visit` every node, a token at a time. Returns the bytes of the sequence's state after each."""
    check_structs()

    @llama_cpp.ggml_backend_sched_eval_callback
    def skip(address: int, _ask: bool, _data: int) -> bool:
        node = Tensor.from_address(address)
        visit(node)
        # A GPU's scheduler may read what a node computed, such as the experts that it chose.
        if not model.offloaded:
            node.flags &= ~ggml.FLAG_COMPUTE
        return False

    params.cb_eval = skip
    library.forget_complaints()
    context = llama_cpp.llama_init_from_model(model.pointer, params)
    if not context:
        raise InputError(f"cannot make a context: {library.complaint()}")
    try:
        apply_adapter(context, model, settings or ContextSettings())
        sizes, token = [], ctypes.c_int32(0)
        for _ in range(tokens):
            if llama_cpp.llama_decode(context, llama_cpp.llama_batch_get_one(ctypes.pointer(token), 1)):
                raise InputError(f"the forward pass failed: {library.complaint()}")
            sizes.append(llama_cpp.llama_state_seq_get_size(context, 0))
        return sizes
    finally:
        llama_cpp.llama_free(context)


@functools.lru_cache(maxsize=4)
def state_size(model: Model) -> StateSize:
    """For recurrent models: each architecture shapes its state, and mixes it with cells, in its own way."""
    params = llama_cpp.llama_context_default_params()
    params.n_ctx, params.n_threads, params.n_threads_batch = CELLS, 1, 1
    params.op_offload = params.offload_kqv = model.offloaded
    one, two = dry_run(model, params, tokens=2)
    # The default cache is f16.
    return StateSize(2 * one - two, (two - one) // 2)
