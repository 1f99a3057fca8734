"""Settings that say how a trial is decoded."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    FieldSerializationInfo,
    JsonValue,
    NonNegativeInt,
    StringConstraints,
    field_serializer,
    field_validator,
    model_validator,
)

from experiments.decoding.method import Method, parse_method
from experiments.engine.settings import ModelName, Quant
from experiments.errors import InputError
from experiments.sampling.settings import SamplingSettings
from experiments.schema import setting

MOST_DRAFT_TOKENS = 64

Stops = tuple[Annotated[str, StringConstraints(min_length=1, max_length=1000)], ...]


class DecodingSettings(SamplingSettings):
    template: Literal["auto", "chat", "raw"] = setting(
        "auto",
        "chat wraps the prompt in the chat template and raw does not; auto uses one if it exists.",
    )
    system: str | None = setting(None, "A system message, for the chat template.", max_length=1_000_000)
    thinking: Literal["auto", "on", "off"] = setting(
        "auto", "Whether a reasoning model thinks before it answers. auto leaves that to its chat template."
    )
    thinking_budget: int | None = setting(
        None,
        "A thought is closed after this many tokens, and the model answers. Empty: no limit.",
        ge=0,
        le=1 << 20,
    )
    template_args: dict[str, JsonValue] = setting(
        {}, "Variables for the chat template, such as reasoning_effort.", max_length=64
    )
    heal: bool = setting(
        False, "Token healing: take back a raw prompt's last token, and allow only tokens that begin with it."
    )
    depth: int = setting(
        0,
        "Filler tokens that are in the cache before the prompt, and before the clock starts.",
        ge=0,
        le=1 << 24,
    )
    max_tokens: int = setting(128, "The most tokens to generate.", ge=1, le=1 << 20)
    min_tokens: int = setting(
        0, "No end token or stop string acts before this many tokens.", ge=0, le=1 << 20
    )
    stop: Stops = setting((), "Strings that end the answer, and are left out of its text.", max_length=64)
    raw_stop: Stops = setting(
        (),
        "Stop strings for raw prompts only. By default, where another few-shot example would begin.",
        max_length=64,
    )
    ignore_eos: bool = setting(False, "Rule out end tokens, so that outputs run to max_tokens.")
    forced_tokens: tuple[NonNegativeInt, ...] = setting(
        (), "Token ids that the output is made to start with, as when you branch in the inspector."
    )
    method: Method | None = setting(
        None, "A way of decoding, by its name or as {type: NAME, ...parameters}. Empty: plain decoding."
    )
    method_revision: dict[str, str] = setting(
        {}, "The hub branch, tag or commit of each further model of the method, by the model's name."
    )
    beam_width: int = setting(1, "Beams to keep. 1 is plain decoding.", ge=1, le=64)
    length_penalty: float = setting(
        1.0, "A finished beam scores its log-probability over length to this power.", ge=-10, le=10
    )
    early_stopping: Literal[False, True, "never"] = setting(
        False, "When beam search ends: true once enough beams finish; false and never wait for better ones."
    )
    n_best: int | None = setting(None, "Finished beams to store. Empty: all of them.", ge=1, le=64)
    speculate: Literal["none", "lookup", "draft"] = setting(
        "none", "Speculative decoding: lookup drafts from the context's n-grams, and draft from draft_model."
    )
    draft_model: ModelName | None = setting(
        None, "For speculate: draft, a smaller model with the same vocabulary."
    )
    draft_revision: str | None = setting(None, "The draft model's hub branch, tag or commit.")
    draft_quant: Quant = setting("q8_0", "The type that the draft's checkpoint is converted to.")
    draft_tokens: int | None = setting(
        None,
        "The most tokens to draft in a step. Empty: it follows acceptance and this machine's batch costs.",
        ge=1,
        le=MOST_DRAFT_TOKENS,
    )

    @field_validator("stop", "raw_stop", mode="before")
    @classmethod
    def _one_stop_string(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else () if value is None else value

    @field_validator("method", mode="before")
    @classmethod
    def _parse_method(cls, value: Any) -> Method | None:
        try:
            return parse_method(value)
        except InputError as error:
            raise ValueError(str(error)) from None

    @field_serializer("method")
    def _dump_method(self, method: Method | None, info: FieldSerializationInfo) -> dict[str, Any] | None:
        return method.model_dump(mode=info.mode, exclude_defaults=info.exclude_defaults) if method else None

    @field_validator("early_stopping", mode="before")
    @classmethod
    def _quoted_early_stopping(cls, value: Any) -> Any:
        return {"true": True, "false": False}.get(value.lower(), value) if isinstance(value, str) else value

    @field_validator("draft_quant", mode="before")
    @classmethod
    def _draft_quant_in_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("speculate", mode="before")
    @classmethod
    def _no_speculation(cls, value: Any) -> Any:
        """YAML reads off as false, and a bare key as null."""
        return "none" if value is None or value is False else value

    @field_validator("thinking", mode="before")
    @classmethod
    def _unquoted_switch(cls, value: Any) -> Any:
        return ("on" if value else "off") if isinstance(value, bool) else value

    def stops(self, chat: bool) -> tuple[str, ...]:
        """Those that act, under a chat template or without one."""
        return self.stop if chat else self.stop + self.raw_stop

    def without_method(self) -> str:
        """Equal for settings that differ only in their method."""
        return self.model_dump_json(exclude={"method"})

    @property
    def plugin_classes(self) -> dict[str, type]:
        own = {f"method.{self.method.type}": type(self.method)} if self.method else {}
        return super().plugin_classes | own

    @property
    def chat_only(self) -> list[str]:
        """The settings in use that act through a chat template."""
        given = {
            "system": self.system is not None,
            "thinking": self.thinking != "auto",
            "template_args": self.template_args,
        }
        return [name for name, value in given.items() if value]

    @model_validator(mode="after")
    def _decoding_is_coherent(self) -> Self:
        if self.min_tokens > self.max_tokens:
            raise ValueError(f"min_tokens ({self.min_tokens}) is above max_tokens ({self.max_tokens})")
        if self.chat_only and self.template == "raw":
            raise ValueError(f"{self.chat_only[0]} needs a chat template, and template is raw")
        if self.heal and self.constraints:
            raise ValueError(
                f"heal cannot work with {self.constraints[0]}, which would read the prompt's end as output"
            )
        return self
