"""From settings to llama.cpp's context parameters, refusing those that it would ignore."""

from collections.abc import Iterable

import llama_cpp

from experiments.engine import memory
from experiments.engine.dry_run import StateSize, state_size
from experiments.engine.model import Model
from experiments.engine.settings import BATCH, UNQUANTISED, ContextSettings
from experiments.errors import InputError

# ggml's number for each cache type, and the bytes that it takes for a block of 32 values.
_BLOCK = 32
_KV_TYPES = {
    "f32": (0, 128), "f16": (1, 64), "bf16": (30, 64), "q8_0": (8, 34), "q5_1": (7, 24), "q5_0": (6, 22),
    "q4_1": (3, 20), "q4_0": (2, 18), "iq4_nl": (20, 18),
}  # fmt: skip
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


def cache_types(model: Model, settings: ContextSettings) -> tuple[str, str]:
    return settings.cache_types(model.is_f32 or not model.has_attention)


def uses_flash_attention(model: Model, settings: ContextSettings) -> bool:
    return settings.attends_by_flash(model.is_f32 or not model.has_attention)


def make_params(
    model: Model, settings: ContextSettings, cells: int, sequences: int, threads: int, rollback: int = 0
) -> llama_cpp.llama_context_params:
    _refuse_ignored_cache(model, settings)
    _refuse_ignored_rope(model, settings)
    snapshots = rollback if rollback and model.can_roll_back else 0
    if snapshots and settings.ubatch < snapshots + 2:
        raise InputError(
            f"ubatch is {settings.ubatch}, and this model ({model.architecture}) needs {snapshots + 2} "
            f"to take back {snapshots} drafted tokens: raise ubatch, or lower draft_tokens"
        )
    # A snapshot is as large as a sequence's state.
    refuse_beyond_memory([(model, settings)], cells, sequences * (1 + snapshots))

    params = llama_cpp.llama_context_default_params()
    params.n_ctx = _cells_held(settings, cells, sequences)
    params.n_batch, params.n_ubatch = max(BATCH, settings.ubatch), settings.ubatch
    params.n_seq_max, params.n_rs_seq = sequences, snapshots
    params.n_threads = params.n_threads_batch = threads
    # One pool of cells: forks share them, and results do not depend on the thread count.
    params.kv_unified = True
    params.no_perf = True
    params.type_k, params.type_v = (_KV_TYPES[each][0] for each in cache_types(model, settings))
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


def _cells_held(settings: ContextSettings, cells: int, sequences: int) -> int:
    """llama.cpp would cut `ubatch` down to the cells."""
    return max(cells, sequences, settings.ubatch if settings.ubatch > BATCH else 0)


def _refuse_ignored_cache(model: Model, settings: ContextSettings) -> None:
    if not model.has_attention:
        for name in ("flash_attention", "kv_type", "k_type", "v_type"):
            if getattr(settings, name) not in (None, False, "f32"):
                raise InputError(
                    f"{name} cannot act: this model ({model.architecture}) has no attention, "
                    "and its state is always f32"
                )
        return
    for kind, size in zip(cache_types(model, settings), model.head_sizes(), strict=True):
        if kind not in UNQUANTISED and size % _BLOCK:
            raise InputError(
                f"a {kind} cache holds blocks of {_BLOCK} values, and this model's heads have {size}"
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
    cells = _cells_held(settings, cells, sequences)
    value_bytes = sum(_KV_TYPES[each][1] for each in cache_types(model, settings)) / 2 / _BLOCK
    cache = cells * state.values_per_cell * value_bytes
    # A pass gathers one layer's states and writes their successors, beside those that are kept.
    cache += sequences * state.bytes_per_sequence * (1 + 3 / llama_cpp.llama_model_n_layer(model.pointer))
    width = llama_cpp.llama_model_n_embd(model.pointer)
    hidden = int(model.metadata(f"{model.architecture}.feed_forward_length") or 0) or 4 * width
    # Each token has a mask over the cells and, without flash attention, each head's scores over them.
    scores = 0 if uses_flash_attention(model, settings) else llama_cpp.llama_model_n_head(model.pointer)
    activations = settings.ubatch * (cells * (1 + scores) + 4 * width + 3 * hidden)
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
