"""Settings that llama.cpp reads when it loads a model or makes a context."""

from typing import Annotated, Any, Literal, get_args

from pydantic import Field, WithJsonSchema, field_validator

from experiments.schema import Schema, Scope, setting

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

MODEL_FORMAT = WithJsonSchema({"type": "string", "format": "model", "minLength": 1, "maxLength": 4096})
ModelName = Annotated[str, Field(min_length=1, max_length=4096), MODEL_FORMAT]
"""What the `model` setting takes. On the page, such a field has a menu of the models on this machine."""

Quant = Literal[
    "q8_0", "f32", "f16", "bf16", "q6_k", "q5_k_m", "q5_k_s", "q5_1", "q5_0", "q4_k_m", "q4_k_s",
    "q4_1", "q4_0", "q3_k_m", "q2_k",
]  # fmt: skip
QUANTS: tuple[str, ...] = get_args(Quant)

CacheType = Literal["f16", "f32", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "iq4_nl"]
UNQUANTISED = ("f16", "f32", "bf16")

BATCH = 512
"""Tokens in one forward pass, unless `ubatch` is larger. The split of a prompt changes rounding."""


class ModelSettings(Schema):
    model: ModelName = setting(
        DEFAULT_MODEL,
        "A hub id, owner/repo:Q4_K_M, ollama:NAME, or the path of a GGUF file or a checkpoint's folder.",
        scope=Scope.MODEL,
    )
    revision: str | None = setting(
        None, "A hub branch, tag or commit. The resolved commit is stored.", scope=Scope.MODEL
    )
    quant: Quant = setting(
        "q8_0", "The type that a checkpoint is converted to. A GGUF file keeps its own.", scope=Scope.MODEL
    )
    gpu_layers: int = setting(
        0, "Layers to put on the GPU; -1 for all. Needs a GPU build.", scope=Scope.MODEL, ge=-1, le=10_000
    )
    cpu_moe: int = setting(
        0,
        "With gpu_layers, keep the experts of this many first layers on the CPU, to save GPU memory.",
        scope=Scope.MODEL,
        ge=0,
        le=1000,
    )
    mmap: bool = setting(
        True,
        "Map the model file. Otherwise the worker reads it into its own memory, on its own NUMA node.",
        scope=Scope.MODEL,
    )

    @field_validator("quant", mode="before")
    @classmethod
    def _quant_in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value


def _override(help: str, **bounds: float) -> Any:
    return setting(None, f"{help} Empty: the model's own.", scope=Scope.CONTEXT, **bounds)


class ContextSettings(Schema):
    context: int | None = setting(
        None,
        "The tokens that one sequence may hold. Empty: sized to fit, up to the model's trained length.",
        scope=Scope.CONTEXT,
        ge=2,
        le=1 << 24,
    )
    kv_type: CacheType | None = setting(
        None,
        "The type of the KV cache. Empty: f16, or f32 for an F32 model without flash attention.",
        scope=Scope.CONTEXT,
    )
    k_type: CacheType | None = setting(
        None, "The type of the cache's keys alone. Empty: the KV cache type.", scope=Scope.CONTEXT
    )
    v_type: CacheType | None = setting(
        None, "The type of the cache's values alone. Empty: the KV cache type.", scope=Scope.CONTEXT
    )
    flash_attention: bool | None = setting(
        None,
        "Makes batches and beams much faster. Empty: on, unless the KV cache is f32.",
        scope=Scope.CONTEXT,
    )
    ubatch: int = setting(
        BATCH, "The most tokens that llama.cpp computes at once.", scope=Scope.CONTEXT, ge=1, le=1 << 14
    )
    lora: str | None = setting(
        None,
        "A LoRA adapter for the model: a GGUF file's path, or one on the hub as owner/repo:file.gguf.",
        scope=Scope.CONTEXT,
        min_length=1,
        max_length=4096,
    )
    lora_revision: str | None = setting(
        None, "The adapter's hub branch, tag or commit. The resolved commit is stored."
    )
    lora_scale: float = setting(
        1.0, "The adapter's strength. 0 gives the model without it.", scope=Scope.CONTEXT, ge=-100, le=100
    )
    rope_scaling: Literal["none", "linear", "yarn"] | None = _override("How RoPE positions are scaled.")
    rope_freq_base: float | None = _override("RoPE's base frequency.", gt=1, le=1e12)
    rope_freq_scale: float | None = _override("RoPE's position scale; 0.5 doubles the reach.", gt=0, le=1e3)
    yarn_ext_factor: float | None = _override("YaRN's mix of extrapolation.", ge=0, le=100)
    yarn_attn_factor: float | None = _override("YaRN's scale on attention magnitude.", gt=0, le=100)
    yarn_beta_fast: float | None = _override("YaRN's upper correction bound, in rotations.", gt=0, le=1e6)
    yarn_beta_slow: float | None = _override("YaRN's lower correction bound, in rotations.", gt=0, le=1e6)
    yarn_orig_ctx: int | None = _override("The context length that YaRN scales from.", ge=1, le=1 << 24)

    def named_cache_types(self) -> tuple[str | None, str | None]:
        """Of the keys and the values. None is left to the workbench."""
        return self.k_type or self.kv_type, self.v_type or self.kv_type

    def cache_types(self, is_f32: bool) -> tuple[str, str]:
        """What the keys' and the values' types come to, for a model whose weights are F32 or not."""
        default = "f32" if is_f32 and not self.attends_by_flash(is_f32) else "f16"
        keys, values = self.named_cache_types()
        return keys or default, values or default

    def attends_by_flash(self, is_f32: bool) -> bool:
        """Quantised values need it. It rounds keys and values to f16, which would defeat an f32 cache."""
        if self.flash_attention is not None:
            return self.flash_attention
        named = self.named_cache_types()
        if named[1] not in (None, *UNQUANTISED):
            return True
        return "f32" not in named and not (is_f32 and None in named)
