"""A checkpoint's byte-level BPE tokenizer, in GGUF's terms."""

from dataclasses import dataclass

import gguf

from experiments.engine.files.architecture import Architecture
from experiments.engine.files.checkpoint import Checkpoint, Unsupported
from experiments.engine.files.gguf_parts import NFC_KEY
from experiments.engine.files.tokenizer_files import (
    GenerationConfig,
    SpecialTokens,
    Step,
    Token,
    TokenizerConfig,
    TokenizerFile,
)

_LLAMA3_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_QWEN_WORDS = _LLAMA3_WORDS.replace(r"\p{N}{1,3}", r"\p{N}")
# llama.cpp knows ways to split text by name, and the name also fixes `ignore_merges`.
_PRE_TOKENIZERS = {
    ("ByteLevel", False): "gpt-2",
    ("Digits + ByteLevel", False): "smollm",
    (f"Split on {_LLAMA3_WORDS!r} + ByteLevel without its regex", True): "llama-bpe",
    (f"Split on {_QWEN_WORDS!r} + ByteLevel without its regex", False): "qwen2",
}
_END_KEYS = (gguf.Keys.Tokenizer.EOS_ID, gguf.Keys.Tokenizer.EOT_ID, gguf.Keys.Tokenizer.EOM_ID)
_TEMPLATE_FILE = "chat_template.jinja"


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[str]
    types: list[gguf.TokenType]
    merges: list[str]
    pre_tokenizer: str
    nfc: bool
    bos: int
    adds_bos: bool
    ends: list[int]
    chat_template: str | None

    def describe(self, writer: gguf.GGUFWriter) -> None:
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self.pre_tokenizer)
        if self.nfc:
            writer.add_bool(NFC_KEY, True)
        writer.add_token_list(self.tokens)
        writer.add_token_types(self.types)
        writer.add_token_merges(self.merges)
        writer.add_bos_token_id(self.bos)
        writer.add_add_bos_token(self.adds_bos)
        for key, token in zip(_END_KEYS, self.ends, strict=False):
            writer.add_uint32(key, token)
        if self.chat_template:
            writer.add_chat_template(self.chat_template)


def read_vocabulary(checkpoint: Checkpoint, model: Architecture) -> Vocabulary:
    tokenizer = checkpoint.read("tokenizer.json", TokenizerFile)
    config = checkpoint.read("tokenizer_config.json", TokenizerConfig, required=False)
    roles = _roles(checkpoint.read("special_tokens_map.json", SpecialTokens, required=False), config)
    generation = checkpoint.read("generation_config.json", GenerationConfig, required=False)
    pre_tokenizer = _pre_tokenizer(tokenizer)
    tokens, types = _tokens(tokenizer, config, roles, model.vocab_size)
    ids = {token: index for index, token in enumerate(tokens)}
    template = _chat_template(checkpoint, config)

    declared = model.eos_token_id if generation.eos_token_id is None else generation.eos_token_id
    # The tokenizer's own comes first, because chat templates write it as `eos_token`.
    listed = [ids.get(_text(roles.eos_token)), *(declared if isinstance(declared, list) else [declared])]
    ends = [token for token in dict.fromkeys(listed) if token is not None]
    if not 1 <= len(ends) <= len(_END_KEYS) or not all(0 <= token < len(tokens) for token in ends):
        raise Unsupported(f"its end tokens are {ends}, and GGUF holds one to three from the vocabulary")

    first = _first_token(tokenizer, config)
    bos = ids.get(_text(roles.bos_token) or first or "", model.bos_token_id)
    if first is not None and ids.get(first, -1) != bos:
        raise Unsupported(f"its tokenizer starts every text with {first!r}, which is not its bos_token")
    if bos is None or not 0 <= bos < len(tokens):
        if template and "bos_token" in template:
            raise Unsupported("its chat template uses bos_token, and its tokenizer has none")
        bos = ends[0]
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in tokenizer.model.merges]
    if not merges or any(merge.count(" ") != 1 for merge in merges):
        raise Unsupported("its BPE merges are not pairs of byte-level tokens")
    nfc = bool(_steps(tokenizer.normalizer))
    return Vocabulary(tokens, types, merges, pre_tokenizer, nfc, bos, first is not None, ends, template)


def _text(token: Token | str | None) -> str:
    return token.content if isinstance(token, Token) else token or ""


def _roles(legacy: SpecialTokens, config: TokenizerConfig) -> SpecialTokens:
    """Transformers heeds special_tokens_map.json only when the configuration lists no added tokens."""
    if config.added_tokens_decoder:
        return config
    return config.model_copy(update={name: value for name, value in legacy if value is not None})


def _steps(step: Step | None) -> list[Step]:
    return step.flatten() if step else []


def _label(step: Step) -> str:
    """A pre-tokenizer's name, with every option that changes how it splits."""
    if step.type == "ByteLevel":
        regex = "" if step.use_regex else " without its regex"
        return f"ByteLevel{regex}{' with add_prefix_space' if step.add_prefix_space else ''}"
    if step.type == "Digits" and not step.individual_digits:
        return "Digits in runs"
    if step.type == "Split" and step.behavior == "Isolated" and not step.invert:
        return f"Split on {step.pattern.get('Regex')!r}"
    return step.type


def _pre_tokenizer(tokenizer: TokenizerFile) -> str:
    if tokenizer.model.byte_fallback:
        raise Unsupported("its tokenizer is SentencePiece (byte_fallback), not byte-level BPE")
    if [step.type for step in _steps(tokenizer.decoder)] != ["ByteLevel"]:
        raise Unsupported("its tokenizer is not byte-level BPE")
    if normalizers := [step for step in _steps(tokenizer.normalizer) if step.type != "NFC"]:
        raise Unsupported(
            f"its tokenizer has the normalizer {normalizers[0].type!r}, which llama.cpp would skip"
        )
    label = " + ".join(map(_label, _steps(tokenizer.pre_tokenizer))) or "none"
    ignore_merges = tokenizer.model.ignore_merges
    if (label, ignore_merges) not in _PRE_TOKENIZERS:
        raise Unsupported(f"its pre-tokenizer ({label}; ignore_merges {ignore_merges}) is not supported")
    return _PRE_TOKENIZERS[label, ignore_merges]


def _tokens(
    tokenizer: TokenizerFile, config: TokenizerConfig, roles: SpecialTokens, size: int
) -> tuple[list[str], list[gguf.TokenType]]:
    named = [roles.bos_token, roles.eos_token, roles.unk_token, roles.pad_token]
    special = {_text(token) for token in named + list(roles.additional_special_tokens or ())}
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in tokenizer.model.vocab.items()}
    if len(entries) < len(tokenizer.model.vocab):
        raise Unsupported("its tokenizer gives two tokens one id")
    added: dict[int, Token] = {token.id: token for token in tokenizer.added_tokens}
    for index, token in (added | config.added_tokens_decoder).items():
        if entries.get(index, (token.content,))[0] != token.content:
            raise Unsupported(f"its added token {token.content!r} takes the id of {entries[index][0]!r}")
        entries[index] = (
            token.content,
            gguf.TokenType.CONTROL if token.special else gguf.TokenType.USER_DEFINED,
        )
    if max(entries, default=0) >= size:
        raise Unsupported(f"its tokenizer has ids up to {max(entries)}, and the model only {size} embeddings")
    # Embeddings are often padded past the tokenizer, and llama.cpp wants a distinct name for every row.
    rows = [entries.get(index, (f"[unused {index}]", gguf.TokenType.UNUSED)) for index in range(size)]
    tokens = [text for text, _ in rows]
    if len(set(tokens)) < size or "" in tokens:
        raise Unsupported("its tokenizer has an empty token, or one token under two ids")
    return tokens, [gguf.TokenType.CONTROL if text in special else kind for text, kind in rows]


def _first_token(tokenizer: TokenizerFile, config: TokenizerConfig) -> str | None:
    """The token that the tokenizer puts before every text, if there is one."""
    added: list[str] = []
    for step in _steps(tokenizer.post_processor):
        if step.type == "TemplateProcessing" and step.single and "Sequence" in step.single[-1]:
            added += [str(part.get("SpecialToken", {}).get("id")) for part in step.single[:-1]]
        elif step.type != "ByteLevel":
            raise Unsupported(f"its post-processor {step.type!r} adds tokens after the text")
    if len(added) > 1:
        raise Unsupported(f"its tokenizer puts several tokens before the text: {added}")
    if config.add_bos_token and not added:
        # Versions of Transformers differ on which of the two they follow.
        raise Unsupported("add_bos_token is true, yet tokenizer.json adds no such token")
    return added[0] if added else None


def _chat_template(checkpoint: Checkpoint, config: TokenizerConfig) -> str | None:
    if _TEMPLATE_FILE in checkpoint.files:
        try:
            return checkpoint.fetch(_TEMPLATE_FILE).read_text("utf-8")
        except UnicodeDecodeError:
            raise Unsupported(f"its {_TEMPLATE_FILE} is not UTF-8") from None
    if not isinstance(config.chat_template, list):
        return config.chat_template
    for named in config.chat_template:
        if named.name == "default":
            return named.template
    raise Unsupported("it has several chat templates, and none is named default")
