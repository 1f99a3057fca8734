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
    kv_type: Literal["f16", "f32", "bf16", "q8_0", "q4_0"] | None = setting(
        None,
        "The type of the KV cache. Empty: f16, or f32 for an F32 model without flash attention.",
        scope=Scope.CONTEXT,
    )
    flash_attention: bool | None = setting(
        None,
        "Makes batches and beams much faster. Empty: on, unless the KV cache is f32.",
        scope=Scope.CONTEXT,
    )
    rope_scaling: Literal["none", "linear", "yarn"] | None = _override("How RoPE positions are scaled.")
    rope_freq_base: float | None = _override("RoPE's base frequency.", gt=1, le=1e12)
    rope_freq_scale: float | None = _override("RoPE's position scale; 0.5 doubles the reach.", gt=0, le=1e3)
    yarn_ext_factor: float | None = _override("YaRN's mix of extrapolation.", ge=0, le=100)
    yarn_attn_factor: float | None = _override("YaRN's scale on attention magnitude.", gt=0, le=100)
    yarn_beta_fast: float | None = _override("YaRN's upper correction bound, in rotations.", gt=0, le=1e6)
    yarn_beta_slow: float | None = _override("YaRN's lower correction bound, in rotations.", gt=0, le=1e6)
    yarn_orig_ctx: int | None = _override("The context length that YaRN scales from.", ge=1, le=1 << 24)

    def cache_type(self, is_f32: bool) -> str:
        """What `kv_type` comes to, for a model whose weights are F32 or not."""
        return self.kv_type or ("f32" if is_f32 and not self.flash_attention else "f16")

    def attends_by_flash(self, is_f32: bool) -> bool:
        """Flash attention rounds keys and values to f16, which would defeat an f32 cache."""
        return self.cache_type(is_f32) != "f32" if self.flash_attention is None else self.flash_attention
