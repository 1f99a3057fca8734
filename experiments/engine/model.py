"""A loaded model: its weights, its tokenizer and its chat template."""

import ctypes
import functools
import os
import re
import unicodedata
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import llama_cpp

from experiments.engine import chat_template, library
from experiments.engine.control_text import ControlText, Typed
from experiments.engine.files.gguf_parts import NFC_KEY, tensor_names
from experiments.engine.settings import ModelSettings
from experiments.engine.symbols import Symbols
from experiments.errors import InputError

EXPERT_WEIGHTS = r"\.ffn_(?:up|down|gate|gate_up)_(?:ch)?exps"
"""What llama.cpp's `--n-cpu-moe` moves."""
_lib = Symbols({"ggml_backend_cpu_buffer_type": (ctypes.c_void_p,)})


class _TensorOverride(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("buffer_type", ctypes.c_void_p))


class Model:
    def __init__(self, path: Path | str, settings: ModelSettings | None = None) -> None:
        settings = settings or ModelSettings()
        library.start()
        if settings.gpu_layers and not library.has_gpu():
            raise InputError(
                f"gpu_layers is {settings.gpu_layers}, but llama.cpp finds no GPU: see docs/install.md"
            )
        params = llama_cpp.llama_model_default_params()
        params.n_gpu_layers = settings.gpu_layers
        params.load_mode = llama_cpp.LLAMA_LOAD_MODE_MMAP if settings.mmap else llama_cpp.LLAMA_LOAD_MODE_NONE
        if settings.cpu_moe:
            self._overrides = _experts_to_cpu(Path(path), settings)
            params.tensor_buft_overrides = ctypes.addressof(self._overrides)
        library.forget_complaints()
        self.path = Path(path)
        self.offloaded = settings.gpu_layers != 0
        self.pointer = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not self.pointer:
            raise InputError(f"cannot load the model {path}: {library.complaint()}")

        self.vocab = llama_cpp.llama_model_get_vocab(self.pointer)
        self.architecture = self.metadata("general.architecture") or "unknown"
        self._refuse_unless_text_generator()
        self.n_vocab: int = llama_cpp.llama_vocab_n_tokens(self.vocab)
        # Read once: making a YaRN context rewrites the model's own figure.
        self.n_ctx_train: int = llama_cpp.llama_model_n_ctx_train(self.pointer)
        self.rope_type: int = llama_cpp.llama_model_rope_type(self.pointer)
        self.has_rope = self.rope_type != llama_cpp.LLAMA_ROPE_TYPE_NONE
        self.is_f32: bool = llama_cpp.llama_model_ftype(self.pointer) == llama_cpp.LLAMA_FTYPE_ALL_F32
        self.original_context = int(
            self.metadata(f"{self.architecture}.rope.scaling.original_context_length") or self.n_ctx_train
        )
        """The length that it was trained on before any RoPE scaling."""
        self.is_recurrent: bool = llama_cpp.llama_model_is_recurrent(
            self.pointer
        ) or llama_cpp.llama_model_is_hybrid(self.pointer)
        """Some or all of its layers keep one state for each sequence, in place of a cell for each token."""
        self.has_attention: bool = not llama_cpp.llama_model_is_recurrent(self.pointer)
        self.n_parameters: int = llama_cpp.llama_model_n_params(self.pointer)
        self.can_take_back = not self.is_recurrent
        self.sliding_window: int = llama_cpp.llama_model_n_swa(self.pointer)
        count = ctypes.c_int32()
        listed = llama_cpp.llama_vocab_get_suppress_tokens(self.vocab, ctypes.byref(count))
        self.suppressed: tuple[int, ...] = tuple(sorted(set(listed[: count.value])))
        """The tokens that the file says must never be generated."""
        self.end_tokens = frozenset(
            token for token in range(self.n_vocab) if llama_cpp.llama_vocab_is_eog(self.vocab, token)
        )
        self.chat_template = self.metadata("tokenizer.chat_template")
        self._composes = self.metadata(NFC_KEY) == "true"
        """Qwen's tokenizer does, and llama.cpp's BPE leaves that to its caller."""
        self.adapters: dict[str, Any] = {}
        """Those that `load_adapter` has loaded, by name."""
        self._pieces: dict[tuple[int, bool], bytes] = {}

    def _refuse_unless_text_generator(self) -> None:
        if (
            llama_cpp.llama_vocab_type(self.vocab) == llama_cpp.LLAMA_VOCAB_TYPE_NONE
            or llama_cpp.llama_model_has_encoder(self.pointer)
            or llama_cpp.llama_model_is_diffusion(self.pointer)
            or self.metadata(f"{self.architecture}.attention.causal") == "false"
        ):
            self.close()
            raise InputError(f"{self.path} ({self.architecture}) is not a decoder-only text model")

    def metadata(self, key: str) -> str | None:
        """A scalar from the GGUF header, as text."""
        size = llama_cpp.llama_model_meta_val_str(self.pointer, key.encode(), None, 0)
        if size < 0:
            return None
        buffer = ctypes.create_string_buffer(size + 1)
        llama_cpp.llama_model_meta_val_str(self.pointer, key.encode(), buffer, size + 1)
        return buffer.value.decode(errors="replace")

    @functools.cached_property
    def has_long_rope(self) -> bool:
        return self.has_rope and "rope_factors_long.weight" in tensor_names(self.path)

    @functools.cached_property
    def can_roll_back(self) -> bool:
        """Whether a context can keep snapshots of its state, and so undo the end of its last pass."""
        params = llama_cpp.llama_context_default_params()
        params.n_ctx, params.n_rs_seq, params.n_threads = 16, 1, 1
        params.op_offload = params.offload_kqv = self.offloaded
        library.forget_complaints()
        if not (context := llama_cpp.llama_init_from_model(self.pointer, params)):
            raise InputError(f"cannot make a context: {library.complaint()}")
        try:
            return bool(llama_cpp.llama_n_rs_seq(context))
        finally:
            llama_cpp.llama_free(context)

    def rope_regime(self, length: int) -> bool:
        """Whether a sequence of this length gets LongRoPE's long factors. Equal ones may share a context."""
        return self.has_long_rope and length > self.original_context

    def head_sizes(self) -> list[int]:
        """Of a key and of a value."""
        heads = max(llama_cpp.llama_model_n_head(self.pointer), 1)
        default = llama_cpp.llama_model_n_embd(self.pointer) // heads
        sizes = (self.metadata(f"{self.architecture}.attention.{part}_length") for part in ("key", "value"))
        return [int(size or default) for size in sizes]

    def kv_values_per_cell(self) -> int:
        """The numbers that the KV cache holds for one token."""
        return (
            llama_cpp.llama_model_n_layer(self.pointer)
            * llama_cpp.llama_model_n_head_kv(self.pointer)
            * sum(self.head_sizes())
        )

    def tokenize(self, text: str, add_special: bool = True, parse_special: bool = True) -> list[int]:
        """`add_special` adds BOS if the model wants one, unless the text itself starts with it."""
        data = (unicodedata.normalize("NFC", text) if self._composes else text).encode()
        room = len(data) + 8
        while True:
            tokens = (llama_cpp.llama_token * room)()
            count = llama_cpp.llama_tokenize(
                self.vocab, data, len(data), tokens, room, add_special, parse_special
            )
            if count >= 0:
                break
            room = -count
        found = tokens[:count]
        added_bos = add_special and llama_cpp.llama_vocab_get_add_bos(self.vocab)
        return found[1:] if added_bos and found[:2] == [llama_cpp.llama_vocab_bos(self.vocab)] * 2 else found

    def piece(self, token: int, special: bool = False) -> bytes:
        """The bytes of one token. Control tokens are empty unless `special`."""
        known = self._pieces.get((token, special))
        if known is None:
            if not 0 <= token < self.n_vocab:
                raise InputError(f"token {token} is outside the model's vocabulary of {self.n_vocab}")
            size = -llama_cpp.llama_token_to_piece(self.vocab, token, None, 0, 0, special)
            buffer = ctypes.create_string_buffer(size + 1)
            llama_cpp.llama_token_to_piece(self.vocab, token, buffer, size, 0, special)
            known = self._pieces[token, special] = buffer.raw[:size]
        return known

    def render_chat(
        self, messages: Sequence[Mapping[str, str]], variables: Mapping[str, Any] | None = None
    ) -> str:
        if self.chat_template is None:
            raise InputError("this model has no chat template: use template: raw")
        bos, eos = (
            self.piece(token, special=True).decode(errors="replace") if token >= 0 else ""
            for token in (llama_cpp.llama_vocab_bos(self.vocab), llama_cpp.llama_vocab_eos(self.vocab))
        )
        return chat_template.render(self.chat_template, messages, bos, eos, variables)

    @functools.cached_property
    def control_text(self) -> ControlText:
        return ControlText(self)

    def tokenize_text(self, text: str, add_special: bool = False) -> list[int]:
        """As `tokenize`, but what spells a control token stays text."""
        return self.control_text.tokenize(lambda typed: typed(text), add_special)

    def tokenize_chat(
        self, messages: Sequence[Mapping[str, str]], variables: Mapping[str, Any] | None = None
    ) -> list[int]:
        """Only the template makes control tokens: the messages and the variables stay text."""

        def write(typed: Typed) -> str:
            return self.render_chat(typed(list(messages)), typed(variables))

        return self.with_bos(self.control_text.tokenize(write, add_special=False))

    def with_bos(self, tokens: list[int]) -> list[int]:
        """Converters often drop BOS from a template and leave it to the tokenizer: exactly one results."""
        bos = llama_cpp.llama_vocab_bos(self.vocab)
        wanted = llama_cpp.llama_vocab_get_add_bos(self.vocab)
        return [bos, *tokens] if wanted and tokens[:1] != [bos] else tokens

    def close(self) -> None:
        if self.pointer:
            llama_cpp.llama_model_free(self.pointer)
            self.pointer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _experts_to_cpu(path: Path, settings: ModelSettings) -> ctypes.Array[_TensorOverride]:
    """The overrides that `cpu_moe` means. It is refused unless it moves some expert off the GPU."""
    layers = {
        name: int(found[1]) for name in tensor_names(path) if (found := re.match(r"blk\.(\d+)\.", name))
    }
    with_experts = {layer for name, layer in layers.items() if re.search(EXPERT_WEIGHTS, name)}
    if not with_experts:
        raise InputError("cpu_moe cannot act: this model has no experts")
    # llama.cpp offloads the last layers, and counts the output as one of them.
    first_offloaded = 0 if settings.gpu_layers < 0 else max(layers.values()) + 2 - settings.gpu_layers
    if not any(first_offloaded <= layer < settings.cpu_moe for layer in with_experts):
        raise InputError(
            f"cpu_moe cannot act: with gpu_layers {settings.gpu_layers}, the first {settings.cpu_moe} layers "
            "have no experts on the GPU"
        )
    cpu = _lib.ggml_backend_cpu_buffer_type()
    moved = [
        _TensorOverride(rf"blk\.{layer}{EXPERT_WEIGHTS}".encode(), cpu)
        for layer in with_experts
        if layer < settings.cpu_moe
    ]
    # An empty entry ends the list.
    return (_TensorOverride * (len(moved) + 1))(*moved)
