"""A llama.cpp context: the KV cache and the forward pass."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol, Self

import llama_cpp
import numpy as np
from numpy.typing import ArrayLike, NDArray

from experiments.engine import library
from experiments.engine.adapter import apply_adapter
from experiments.engine.context_params import make_params
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import CacheFull, InputError, TrialError

Logits = NDArray[np.float32]

_LIKELY_CAUSES = "check the model file and the RoPE settings, and run workbench doctor --verify"


class Hook(Protocol):
    callback: Any

    def raise_pending(self) -> None: ...


class Context:
    """Not thread-safe. Returned logits view llama.cpp's buffer, and hold until the next forward pass.

    `length` is what one sequence may grow to, all the cells by default. It picks LongRoPE's factors.
    `rollback` is how many tokens a recurrent state should be able to take back, if the model allows that.
    """

    def __init__(
        self,
        model: Model,
        settings: ContextSettings | None = None,
        *,
        cells: int,
        sequences: int = 1,
        length: int | None = None,
        threads: int = 1,
        rollback: int = 0,
        hook: Hook | None = None,
    ) -> None:
        settings = settings or ContextSettings()
        params = make_params(model, settings, cells, sequences, threads, rollback)
        if hook is not None:
            params.cb_eval = hook.callback
        library.forget_complaints()
        self.pointer = llama_cpp.llama_init_from_model(model.pointer, params)
        if not self.pointer:
            raise InputError(f"cannot make a context of {cells:,} tokens: {library.complaint()}")
        apply_adapter(self.pointer, model, settings)
        self.model = model
        self.sequences = sequences
        self.cells: int = llama_cpp.llama_n_ctx(self.pointer)
        self.length = length or cells
        self.batch_size: int = llama_cpp.llama_n_batch(self.pointer)
        self.ubatch: int = llama_cpp.llama_n_ubatch(self.pointer)
        self.rollback: int = llama_cpp.llama_n_rs_seq(self.pointer)
        """The snapshots that a recurrent state keeps. 0 if there is none, or it keeps none."""
        self.between_batches: Callable[[], object] | None = None
        """Called between the batches of a long prompt, so that it can be cancelled."""
        self.before_pass: Callable[[int], object] | None = None
        """Told how many tokens the next forward pass has, so that it can change the threads."""
        self._hook = hook
        self._memory = llama_cpp.llama_get_memory(self.pointer)
        self._make_batch()
        if model.has_long_rope:
            self._declare_length()

    def _declare_length(self) -> None:
        """llama.cpp picks the factors by `n_ctx_seq`, which in a unified cache counts everyone's cells.

        It has no setter. Once the cache exists nothing else reads it, so it is overwritten where it lies.
        """
        names = ("n_ctx", "n_ctx_seq", "n_batch", "n_ubatch", "n_seq_max")
        fields = (ctypes.c_uint32 * len(names)).from_address(self.pointer + ctypes.sizeof(ctypes.c_void_p))
        if fields[:] == [getattr(llama_cpp, f"llama_{name}")(self.pointer) for name in names]:
            fields[1] = self.length
        if llama_cpp.llama_n_ctx_seq(self.pointer) != self.length:
            self.close()
            raise InputError("this build of llama.cpp cannot be told which LongRoPE factors to use")

    def _make_batch(self) -> None:
        self._tokens, self._positions, self._sequences = np.zeros((3, self.batch_size), np.int32)
        self._wanted = np.zeros(self.batch_size, np.int8)
        self._counts = np.ones(self.batch_size, np.int32)
        self._addresses = (self._sequences.ctypes.data + 4 * np.arange(self.batch_size)).astype(np.uintp)
        ints = ctypes.POINTER(ctypes.c_int32)
        self._batch = llama_cpp.llama_batch(
            token=self._tokens.ctypes.data_as(ints),
            pos=self._positions.ctypes.data_as(ints),
            n_seq_id=self._counts.ctypes.data_as(ints),
            seq_id=self._addresses.ctypes.data_as(ctypes.POINTER(ints)),
            logits=self._wanted.ctypes.data_as(ctypes.POINTER(ctypes.c_int8)),
        )

    def prefill(self, tokens: Sequence[int], sequence: int = 0, start: int = 0) -> Logits:
        """Evaluate a prompt of any length, and return the logits that follow it."""
        for offset in range(0, len(tokens), self.batch_size):
            if offset and self.between_batches:
                self.between_batches()
            part = tokens[offset : offset + self.batch_size]
            self._wanted[:] = 0
            self._wanted[len(part) - 1] = 1
            self._forward(part, np.arange(len(part)) + start + offset, sequence)
        return self._logits(1)[0]

    def decode(
        self,
        tokens: Sequence[int],
        positions: ArrayLike,
        sequences: ArrayLike,
        wanted: Sequence[bool] | None = None,
    ) -> Logits:
        """One forward pass. Returns a row of logits for each token, or for each that is `wanted`."""
        self._wanted[: len(tokens)] = 1 if wanted is None else wanted
        self._forward(tokens, positions, sequences)
        return self._logits(len(tokens) if wanted is None else sum(wanted))

    def _forward(self, tokens: Sequence[int], positions: ArrayLike, sequences: ArrayLike) -> None:
        count = self._batch.n_tokens = len(tokens)
        if not 0 < count <= self.batch_size:
            raise TrialError(f"a batch holds 1 to {self.batch_size} tokens, got {count}")
        self._tokens[:count] = tokens
        self._positions[:count] = positions
        self._sequences[:count] = sequences
        if self.before_pass:
            self.before_pass(count)
        library.forget_complaints()
        status = llama_cpp.llama_decode(self.pointer, self._batch)
        if self._hook is not None:
            self._hook.raise_pending()
        if status == 1:
            raise CacheFull(f"the KV cache of {self.cells:,} tokens is full")
        if status != 0:
            raise TrialError(f"the forward pass failed: {library.complaint()}")

    def _logits(self, rows: int) -> Logits:
        if rows == 0:
            return np.empty((0, self.model.n_vocab), np.float32)
        address = ctypes.addressof(llama_cpp.llama_get_logits(self.pointer).contents)
        buffer = (ctypes.c_float * (rows * self.model.n_vocab)).from_address(address)
        logits = np.frombuffer(memoryview(buffer), np.float32).reshape(rows, -1)
        # A maximum is NaN if any logit is. Some models rule tokens out with -inf, which is no fault.
        for row, top in enumerate(logits.max(axis=1).tolist()):
            if not math.isfinite(top):
                raise TrialError(f"the model produced a logit of {top}: {_LIKELY_CAUSES}")
            if top == 0 and not logits[row].any():
                raise TrialError(f"the model produced 0 for every logit: {_LIKELY_CAUSES}")
        return logits

    def fork(self, source: int, target: int) -> None:
        """Make `target` share the cells and state of `source`, in place of its own. No data is copied."""
        self.drop(target)
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, -1, -1)

    def take_back(self, sequence: int, position: int) -> bool:
        """Forget the sequence's tokens from this position on. If that fails, the sequence must be dropped.

        A recurrent state goes back once, within its last pass, if that had at most `rollback` + 1 tokens.
        Under a sliding window, later passes reuse the cells that a sequence has left behind, so it cannot
        go back far.
        """
        if not llama_cpp.llama_memory_seq_rm(self._memory, sequence, position, -1):
            return False
        if not (self.model.sliding_window and position):
            return True
        oldest = llama_cpp.llama_memory_seq_pos_min(self._memory, sequence)
        return bool(0 <= oldest <= max(0, position + 1 - self.model.sliding_window))

    def drop(self, sequence: int) -> None:
        llama_cpp.llama_memory_seq_rm(self._memory, sequence, -1, -1)

    def clear(self) -> None:
        llama_cpp.llama_memory_clear(self._memory, True)

    def set_threads(self, threads: int) -> None:
        llama_cpp.llama_set_n_threads(self.pointer, threads, threads)

    def state_bytes(self) -> int:
        """The size of the cells in use, as llama.cpp would save them."""
        return llama_cpp.llama_state_get_size(self.pointer)

    def close(self) -> None:
        if self.pointer:
            llama_cpp.llama_free(self.pointer)
            self.pointer = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
