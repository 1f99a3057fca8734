"""The door to libllama's samplers. Importing it does not load the library; making a sampler does."""

import ctypes
import functools
import os
import re
import sys
import tempfile
import weakref
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from experiments.errors import InputError

if TYPE_CHECKING:
    from experiments.engine.model import Model

_RECORD = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
_PARSE_ERROR = re.compile(r"error parsing grammar: (.*)")
_token_texts: "weakref.WeakKeyDictionary[Model, list[bytes]]" = weakref.WeakKeyDictionary()


@functools.cache
def _llama() -> Any:
    import llama_cpp

    return llama_cpp


class TokenArray:
    """A `llama_token_data_array` whose records are a NumPy array, so that both sides edit the same memory."""

    def __init__(self, capacity: int) -> None:
        records = np.empty(capacity, _RECORD)
        self._ids, self._logits = records["id"], records["logit"]
        self._address = records.ctypes.data
        self._header = _llama().llama_token_data_array()
        # Some samplers drop leading records by moving the data pointer, so it is read and set as a number.
        self._data = ctypes.c_size_t.from_buffer(self._header)
        self._reference = ctypes.pointer(self._header)
        self._apply = _llama().llama_sampler_apply
        self._extent = (0, 0)
        self.ids, self.logits = self._ids[:0], self._logits[:0]

    def load(self, ids: NDArray[np.int32], logits: NDArray[np.float32], is_sorted: bool) -> None:
        """Make these the records. Nothing is copied if they are this array's own `ids` and `logits`."""
        if ids is not self.ids or logits is not self.logits:
            size = len(ids)
            self.ids, self.logits = self._ids[:size], self._logits[:size]
            self.ids[:], self.logits[:] = ids, logits
            self._extent = (self._data.value, self._header.size) = (self._address, size)
        self._header.sorted = is_sorted

    def apply(self, sampler: "NativeSampler") -> None:
        """Run a sampler on the records, which must not be empty. `ids` and `logits` then view its result."""
        self._apply(sampler.pointer, self._reference)
        extent = (self._data.value, self._header.size)
        if extent != self._extent:
            self._extent = extent
            start = (extent[0] - self._address) // _RECORD.itemsize
            self.ids, self.logits = (
                self._ids[start : start + extent[1]],
                self._logits[start : start + extent[1]],
            )

    @property
    def is_sorted(self) -> bool:
        return self._header.sorted

    @property
    def selected(self) -> int:
        """The position that a selector chose."""
        return self._header.selected


class NativeSampler:
    """Owns one `llama_sampler`, which is freed with this object."""

    def __init__(self, pointer: Any) -> None:
        self.pointer = pointer
        self._accept = _llama().llama_sampler_accept
        weakref.finalize(self, _llama().llama_sampler_free, pointer)

    def accept(self, token: int) -> None:
        self._accept(self.pointer, token)

    def clone(self) -> "NativeSampler":
        return NativeSampler(_llama().llama_sampler_clone(self.pointer))


def create(name: str, *arguments: float) -> NativeSampler:
    """The sampler that `llama_sampler_init_<name>` makes from plain numbers."""
    return NativeSampler(getattr(_llama(), f"llama_sampler_init_{name}")(*arguments))


_REMEMBERING: dict[str, tuple[tuple[float, ...], list[float]]] = {
    "mirostat": ((8, 0, 3.0, 0.25, 100), [6.0]),
    "mirostat_v2": ((0, 3.0, 0.25), [6.0]),
    "adaptive_p": ((0.125, 0.75, 0), [0.5, 4.0]),
}
"""Arguments for each selector that follows its past choices, and the numbers that it then starts from."""
_LONGEST_STATE = 1300


def memory_of(sampler: NativeSampler, name: str) -> "ctypes.Array[ctypes.c_float]":
    """Those numbers, where they lie. libllama can reseed such a selector only by resetting them."""
    return (ctypes.c_float * len(_REMEMBERING[name][1])).from_address(_state(sampler) + _memory_offset(name))


def _state(sampler: NativeSampler) -> int:
    return int(ctypes.cast(sampler.pointer, ctypes.POINTER(ctypes.c_size_t))[1])


@functools.cache
def _memory_offset(name: str) -> int:
    """It depends on the size of the C++ library's random generator, so it is looked up in a new selector."""
    arguments, start = _REMEMBERING[name]
    sampler = create(name, *arguments)
    for offset in range(0, 4 * _LONGEST_STATE, 4):
        if (ctypes.c_float * len(start)).from_address(_state(sampler) + offset)[:] == start:
            return offset
    raise InputError(f"this build of llama.cpp cannot fork or rewind {name}")


def create_dry(
    model: "Model", multiplier: float, base: float, allowed_length: int, window: int, breakers: Sequence[str]
) -> NativeSampler:
    strings = (ctypes.c_char_p * len(breakers))(*(breaker.encode() for breaker in breakers))
    return NativeSampler(
        _llama().llama_sampler_init_dry(
            model.vocab, multiplier, base, allowed_length, window, strings, len(breakers)
        )
    )


def create_logit_bias(n_vocab: int, bias: Mapping[int, float]) -> NativeSampler:
    entries = (_llama().llama_logit_bias * len(bias))(*bias.items())
    return NativeSampler(_llama().llama_sampler_init_logit_bias(n_vocab, len(bias), entries))


def create_grammar(model: "Model", grammar: str) -> NativeSampler:
    # The parser gives its reason only by printing it to the C library's standard error.
    sys.stderr.flush()
    with tempfile.TemporaryFile() as printed:
        stderr = os.dup(2)
        os.dup2(printed.fileno(), 2)
        try:
            pointer = _llama().llama_sampler_init_grammar(model.vocab, grammar.encode(), b"root")
        finally:
            os.dup2(stderr, 2)
            os.close(stderr)
        printed.seek(0)
        reason = _PARSE_ERROR.search(printed.read().decode(errors="replace"))
    if pointer:
        return NativeSampler(pointer)
    if reason:
        raise InputError(f"the grammar is not valid GBNF: {reason[1].strip()[:200]}")
    if not re.search(r"^\s*root\s*::=", grammar, re.MULTILINE):
        raise InputError("the grammar has no rule named root")
    raise InputError("the grammar is left-recursive or nested too deeply, and llama.cpp cannot run it")


def token_texts(model: "Model") -> list[bytes]:
    """Every token, detokenised alone. This, and not its piece, is what libllama's DRY finds breakers in."""
    if model not in _token_texts:
        detokenize, token, texts = _llama().llama_detokenize, (ctypes.c_int32 * 1)(), []
        text = ctypes.create_string_buffer(256)
        for token[0] in range(model.n_vocab):
            while (size := detokenize(model.vocab, token, 1, text, len(text), False, True)) < 0:
                text = ctypes.create_string_buffer(-size)
            texts.append(ctypes.string_at(text, size))
        _token_texts[model] = texts
    return _token_texts[model]


def tokenize_bytes(model: "Model", data: bytes) -> list[int]:
    """The tokens of a short string that may begin in the middle of a character."""
    # A stray byte can become a three-byte replacement character, and a space may be prefixed.
    tokens = (ctypes.c_int32 * (4 * len(data) + 8))()
    return tokens[: _llama().llama_tokenize(model.vocab, data, len(data), tokens, len(tokens), False, False)]
