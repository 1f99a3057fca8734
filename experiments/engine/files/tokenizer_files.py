"""The tokenizer's JSON files. Each field's type admits only what llama.cpp reproduces."""

from typing import Any, Literal

from pydantic import BaseModel, NonNegativeInt


class Token(BaseModel):
    content: str
    special: bool = False
    single_word: Literal[False] = False
    lstrip: Literal[False] = False
    rstrip: Literal[False] = False


class AddedToken(Token):
    id: NonNegativeInt


class Bpe(BaseModel):
    type: Literal["BPE"] = "BPE"
    byte_fallback: bool = False
    dropout: Literal[0] | None = None
    continuing_subword_prefix: Literal[""] | None = None
    end_of_word_suffix: Literal[""] | None = None
    ignore_merges: bool = False
    vocab: dict[str, NonNegativeInt]
    merges: list[str | tuple[str, str]]


class Step(BaseModel):
    """A normalizer, pre-tokenizer, post-processor or decoder, or a sequence of them."""

    type: str
    normalizers: list["Step"] = []
    pretokenizers: list["Step"] = []
    processors: list["Step"] = []
    decoders: list["Step"] = []
    add_prefix_space: bool = False
    use_regex: bool = True
    individual_digits: bool = False
    pattern: dict[str, str] = {}
    behavior: str = ""
    invert: bool = False
    single: list[dict[str, dict[str, Any]]] = []

    def flatten(self) -> list["Step"]:
        if self.type != "Sequence":
            return [self]
        inner = self.normalizers + self.pretokenizers + self.processors + self.decoders
        return [leaf for step in inner for leaf in step.flatten()]


class TokenizerFile(BaseModel):
    """tokenizer.json"""

    model: Bpe
    added_tokens: list[AddedToken] = []
    normalizer: Step | None = None
    pre_tokenizer: Step | None = None
    post_processor: Step | None = None
    decoder: Step | None = None


class SpecialTokens(BaseModel):
    """special_tokens_map.json"""

    bos_token: Token | str | None = None
    eos_token: Token | str | None = None
    unk_token: Token | str | None = None
    pad_token: Token | str | None = None
    additional_special_tokens: list[Token | str] | None = None


class NamedTemplate(BaseModel):
    name: str
    template: str


class TokenizerConfig(SpecialTokens):
    """tokenizer_config.json"""

    auto_map: None = None
    add_prefix_space: Literal[False] | None = None
    split_special_tokens: Literal[False] = False
    add_bos_token: bool | None = None
    add_eos_token: Literal[False] | None = None
    added_tokens_decoder: dict[NonNegativeInt, Token] = {}
    chat_template: str | list[NamedTemplate] | None = None


class GenerationConfig(BaseModel):
    """generation_config.json"""

    eos_token_id: int | list[int] | None = None
