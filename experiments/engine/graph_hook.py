"""Replaces ggml's ROPE nodes, inside the forward pass, with a callable on plain arrays."""

import ctypes
import struct
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any, NamedTuple

import llama_cpp
import numpy as np

from experiments.engine import ggml
from experiments.engine.ggml import RopeOp, Tensor
from experiments.engine.ggml_rope import check_structs
from experiments.errors import InputError, TrialError, WorkbenchError, one_line

Rotate = Callable[[], int]
"""Rotates the arrays that it was prepared for, as they are now. Returns the kernel's nanoseconds."""

Prepare = Callable[[RopeOp, np.ndarray, np.ndarray, np.ndarray], Rotate]
"""Takes the op, its input and output, which may be the same memory, and the position of each token.

Input and output are [batch, tokens, heads, head size]. They are valid only during a call of the result.
"""

# Each prompt length needs a few plans, and every layer and step shares them.
_MOST_PLANS = 512
# ggml asks about nodes back to back. A longer pause means that it computed something in between.
_ASKING_PAUSE_NS = 20_000

# The bytes of a tensor that decide a plan: type, buffer, shape, strides, op and its parameters; three
# sources; the data pointer.
_IDENTITY = struct.Struct(
    f"={Tensor.flags.offset}s{Tensor.src.offset - Tensor.flags.offset}x3Q"
    f"{Tensor.data.offset - Tensor.src.offset - 24}xQ"
)
_PLACE = struct.Struct(f"={Tensor.op.offset}s{Tensor.data.offset - Tensor.op.offset}xQ")


class RopeTotals(NamedTuple):
    calls: int
    kernel_ms: float
    transfer_ms: float
    """Launches, waits and copies."""
    hook_ms: float
    """Answering ggml about every node, and reading the ROPE nodes."""


class GraphHook:
    """ggml's scheduler asks about each node. For a ROPE node we clear its compute flag and answer yes, so
    the scheduler runs the graph up to there, skips the node and calls again for us to fill it.

    `staged` reaches every tensor through ggml's backend, as those outside host memory always are.
    """

    def __init__(self, prepare: Prepare, *, staged: bool = False) -> None:
        check_structs()
        self._prepare = prepare
        self._staged = staged
        self._plans: dict[tuple[Any, ...], Callable[[int], int]] = {}
        self._error: BaseException | None = None
        self._skipped: ctypes.c_int32 | None = None
        self.reset()
        self.callback = llama_cpp.ggml_backend_sched_eval_callback(self._make_callback())

    def reset(self) -> None:
        self._calls = self._kernel_ns = self._rotating_ns = self._hook_ns = 0

    def totals(self) -> RopeTotals:
        transfer_ns = max(self._rotating_ns - self._kernel_ns, 0)
        return RopeTotals(self._calls, self._kernel_ns / 1e6, transfer_ns / 1e6, self._hook_ns / 1e6)

    def close(self) -> None:
        """Free the plans and the device buffers that they hold."""
        self._plans.clear()

    def raise_pending(self) -> None:
        """Raise what went wrong in the last forward pass. ctypes would have swallowed it."""
        error, self._error = self._error, None
        if self._skipped is not None:
            self._skipped.value |= ggml.FLAG_COMPUTE
            self._skipped = None
            error = error or TrialError("a RoPE node was skipped and not filled")
        if isinstance(error, Exception) and not isinstance(error, WorkbenchError):
            raise TrialError(f"the RoPE backend failed: {one_line(error)}") from error
        if error:
            raise error
        if not self._plans:
            raise InputError("this model's graph has no RoPE node to replace: use rope: native")

    def _make_callback(self) -> Callable[[int, bool, int], bool]:
        # This runs about a thousand times a token, with cold caches, so names are bound once.
        int_at, bytes_at = ctypes.c_int32.from_address, (ctypes.c_char * _IDENTITY.size).from_address
        identity, place, plans = _IDENTITY.unpack_from, _PLACE.unpack_from, self._plans
        op_at, flags_at, compute = Tensor.op.offset, Tensor.flags.offset, ggml.FLAG_COMPUTE
        rope_ops = ggml.rope_ops()
        last_ns = 0

        def callback(node: int, ask: bool, _: int) -> bool:
            nonlocal last_ns
            try:
                now_ns = perf_counter_ns()
                if ask:
                    if now_ns - last_ns < _ASKING_PAUSE_NS:
                        self._hook_ns += now_ns - last_ns
                    last_ns = now_ns
                    if int_at(node + op_at).value not in rope_ops:
                        return False
                    flags = int_at(node + flags_at)
                    if self._error or not flags.value & compute:
                        return False
                    self._skipped = flags
                    flags.value ^= compute
                    return True

                # Graphs are reused, so the flag goes back.
                int_at(node + flags_at).value |= compute
                self._skipped = None
                fields, x, positions, factors, data = identity(bytes_at(node))
                key = (
                    fields,
                    data,
                    place(bytes_at(x)),
                    place(bytes_at(positions)),
                    factors and place(bytes_at(factors)),
                )
                plan = plans.get(key) or self._plan(key, node)
                started_ns = perf_counter_ns()
                self._kernel_ns += plan(node)
                last_ns = perf_counter_ns()
                self._rotating_ns += last_ns - started_ns
                self._hook_ns += started_ns - now_ns
                self._calls += 1
            except BaseException as error:
                self._error = self._error or error
            return not ask

        return callback

    def _plan(self, key: tuple[Any, ...], address: int) -> Callable[[int], int]:
        node = Tensor.from_address(address)
        op = ggml.read_op(node)
        x, positions = Tensor.from_address(node.src[0]), Tensor.from_address(node.src[1])
        on_host = all(ggml.lib.ggml_backend_buffer_is_host(t.buffer) for t in (node, x, positions))
        plan: Callable[[int], int]
        if not all(node.ne):
            plan = _nothing_to_rotate
        elif on_host and not self._staged:
            rotate = self._prepare(
                op, x.array(x.data), node.array(node.data), _first_axis(positions, positions.data, x)
            )
            plan = lambda _: rotate()  # noqa: E731
        else:
            plan = self._staged_plan(op, node, x, positions)
        if len(self._plans) >= _MOST_PLANS:
            self._plans.clear()
        self._plans[key] = plan
        return plan

    def _staged_plan(self, op: RopeOp, node: Tensor, x: Tensor, positions: Tensor) -> Callable[[int], int]:
        lib = ggml.lib

        def stage(tensor: Tensor) -> ctypes.Array[ctypes.c_char]:
            return ctypes.create_string_buffer(lib.ggml_nbytes(ctypes.addressof(tensor)))

        x_stage, positions_stage = stage(x), stage(positions)
        # With equal strides one copy serves both, and the gaps of a strided view go back as they came.
        y_stage = x_stage if node.nb[:] == x.nb[:] else stage(node)
        rotate = self._prepare(
            op,
            x.array(ctypes.addressof(x_stage)),
            node.array(ctypes.addressof(y_stage)),
            _first_axis(positions, ctypes.addressof(positions_stage), x),
        )

        def plan(address: int) -> int:
            sources = Tensor.from_address(address).src
            lib.ggml_backend_tensor_get(sources[0], x_stage, 0, len(x_stage))
            lib.ggml_backend_tensor_get(sources[1], positions_stage, 0, len(positions_stage))
            kernel_ns = rotate()
            lib.ggml_backend_tensor_set(address, y_stage, 0, len(y_stage))
            return kernel_ns

        return plan


def _first_axis(positions: Tensor, memory: int, x: Tensor) -> np.ndarray:
    """One position for each token. Multi-position RoPE has three more rows, which `read_op` accounts for."""
    return positions.array(memory).ravel()[: x.ne[2]]


def _nothing_to_rotate(_: int) -> int:
    return 0
