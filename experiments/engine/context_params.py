"""From settings to llama.cpp's context parameters, refusing those that it would ignore."""

from collections.abc import Iterable

import llama_cpp

from experiments.engine import memory
from experiments.engine.dry_run import StateSize, state_size
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError

BATCH = 512
"""Tokens in one forward pass. Fixed, since the split of a prompt changes rounding."""

# ggml's number for each cache type, and the bytes that it takes for one value.
_KV_TYPES = {"f32": (0, 4.0), "f16": (1, 2.0), "bf16": (30, 2.0), "q8_0": (8, 34 / 32), "q4_0": (2, 18 / 32)}
SCALINGS = {"none": 0, "linear": 1, "yarn": 2}
_ROPE_NUMBERS = (
    "rope_freq_base",
    "rope_freq_scale",
    "yarn_ext_factor",
    "yarn_attn_factor",
    "yarn_beta_fast",
    "yarn_beta_slow",
    "yarn_orig_ctx",
)
ROPE_SETTINGS = ("rope_scaling", *_ROPE_NUMBERS)


def kv_type(model: Model, settings: ContextSettings) -> str:
    return settings.cache_type(model.is_f32 or not model.has_attention)


def uses_flash_attention(model: Model, settings: ContextSettings) -> bool:
    return settings.attends_by_flash(model.is_f32 or not model.has_attention)


def make_params(
    model: Model, settings: ContextSettings, cells: int, sequences: int, threads: int
) -> llama_cpp.llama_context_params:
    type_number, _ = _KV_TYPES[kv_type(model, settings)]
    _refuse_ignored_cache(model, settings)
    _refuse_ignored_rope(model, settings)
    refuse_beyond_memory([(model, settings)], cells, sequences)

    params = llama_cpp.llama_context_default_params()
    params.n_ctx = max(cells, sequences)
    params.n_batch = params.n_ubatch = BATCH
    params.n_seq_max = sequences
    params.n_threads = params.n_threads_batch = threads
    # One pool of cells: forks share them, and results do not depend on the thread count.
    params.kv_unified = True
    params.no_perf = True
    params.type_k = params.type_v = type_number
    params.flash_attn_type = int(uses_flash_attention(model, settings))
    # A GPU build would otherwise move large batches to the GPU even with no layers there.
    params.op_offload = params.offload_kqv = model.offloaded
    # Always explicit: llama.cpp's default is a figure that an earlier YaRN context may have rewritten.
    params.yarn_orig_ctx = model.original_context
    if settings.rope_scaling is not None:
        params.rope_scaling_type = SCALINGS[settings.rope_scaling]
    for name in _ROPE_NUMBERS:
        if (value := getattr(settings, name)) is not None:
            setattr(params, name, value)
    return params


def _refuse_ignored_cache(model: Model, settings: ContextSettings) -> None:
    if not model.has_attention and (settings.flash_attention or settings.kv_type not in (None, "f32")):
        raise InputError(
            f"{'flash_attention' if settings.flash_attention else 'kv_type'} cannot act: this model "
            f"({model.architecture}) has no attention, and its state is always f32"
        )


def _refuse_ignored_rope(model: Model, settings: ContextSettings) -> None:
    given = [name for name in ROPE_SETTINGS if getattr(settings, name) is not None]
    if given and not model.has_rope:
        raise InputError(f"{given[0]} cannot act: this model ({model.architecture}) has no RoPE")
    scaling = settings.rope_scaling or model.metadata(f"{model.architecture}.rope.scaling.type") or "linear"
    if scaling == "none" and settings.rope_freq_scale not in (None, 1):
        raise InputError("rope_freq_scale cannot act without scaling: set rope_scaling to linear or yarn")
    yarn = scaling == "yarn" if settings.yarn_ext_factor is None else settings.yarn_ext_factor != 0
    if yarn and "yarn_attn_factor" in given:
        raise InputError("llama.cpp ignores yarn_attn_factor under YaRN, unless yarn_ext_factor is 0")
    for name in ("yarn_beta_fast", "yarn_beta_slow", "yarn_orig_ctx"):
        if name in given and not yarn:
            raise InputError(f"{name} cannot act without YaRN: set rope_scaling to yarn")


def context_bytes(model: Model, settings: ContextSettings, cells: int, sequences: int) -> int:
    """The cache and states, the buffers of a pass over a whole batch and a full cache, and the logits."""
    state = state_size(model) if model.is_recurrent else StateSize(0, model.kv_values_per_cell())
    cache = cells * state.values_per_cell * _KV_TYPES[kv_type(model, settings)][1]
    # A pass gathers one layer's states and writes their successors, beside those that are kept.
    cache += sequences * state.bytes_per_sequence * (1 + 3 / llama_cpp.llama_model_n_layer(model.pointer))
    width = llama_cpp.llama_model_n_embd(model.pointer)
    hidden = int(model.metadata(f"{model.architecture}.feed_forward_length") or 0) or 4 * width
    # Each token has a mask over the cells and, without flash attention, each head's scores over them.
    scores = 0 if uses_flash_attention(model, settings) else llama_cpp.llama_model_n_head(model.pointer)
    activations = BATCH * (cells * (1 + scores) + 4 * width + 3 * hidden)
    # The graph's own logits, and the copy that is handed out.
    return round(cache + 4 * (activations + 2 * sequences * model.n_vocab))


def refuse_beyond_memory(
    contexts: Iterable[tuple[Model, ContextSettings]], cells: int, sequences: int, workers: int = 1
) -> None:
    """Asking for too much would wake the kernel's OOM killer. This process is the first of the `workers`."""
    sizes = [context_bytes(model, own, cells, sequences) for model, own in contexts if not model.offloaded]
    needed = workers * sum(sizes) + (workers - 1) * memory.private_bytes()
    if sizes and needed > (free := memory.free_bytes()):
        each, advice = (f" in each of {workers} workers", "workers, ") if workers > 1 else ("", "")
        raise InputError(
            f"a context of {cells:,} tokens{each} needs {needed / 2**30:.2f} GiB, and {free / 2**30:.2f} GiB "
            f"is free: lower {advice}context, max_tokens, beam_width or batch"
        )
