"""ggml's own RoPE op on plain arrays: what backends are judged against, and the probe of the self-check."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

import numpy as np

from experiments.engine import ggml
from experiments.engine.ggml import RopeOp, Tensor
from experiments.errors import InputError

_GRAPH_BYTES = 1 << 20


class RopeGraph(NamedTuple):
    """A graph of one ROPE node. The fields are addresses."""

    backend: int
    graph: int
    node: int
    sources: tuple[int, int, int | None]

    def compute(self) -> None:
        ggml.lib.ggml_backend_graph_compute(self.backend, self.graph)

    def output(self) -> np.ndarray:
        node = Tensor.from_address(self.node)
        return node.array(node.data).copy()


@contextmanager
def rope_graph(
    op: RopeOp, x: np.ndarray, positions: np.ndarray, *, in_place: bool = False, gap: int = 0
) -> Iterator[RopeGraph]:
    """`x` is [batch, tokens, heads, head size]. With a `gap` after each head, ggml sees a strided view."""
    lib = ggml.lib
    with ExitStack() as stack:
        context = lib.ggml_init(ggml.InitParams(_GRAPH_BYTES, None, True))
        stack.callback(lib.ggml_free, context)
        contents = {}

        def tensor(values: np.ndarray) -> int:
            kind = next(number for number, dtype in ggml.TYPES.items() if dtype == values.dtype)
            address = lib.ggml_new_tensor_1d(context, kind, values.size)
            contents[address] = np.ascontiguousarray(values)
            return address

        padded = np.zeros((*x.shape[:-1], x.shape[-1] + gap), x.dtype)
        padded[..., : x.shape[-1]] = x
        sources = (
            lib.ggml_view_4d(context, tensor(padded), *x.shape[::-1], *padded.strides[2::-1], 0),
            tensor(np.asarray(positions, np.int32)),
            tensor(np.array(op.factors, np.float32)) if op.factors else None,
        )
        forward = lib.ggml_rope_ext_inplace if in_place else lib.ggml_rope_ext
        node = (lib.ggml_rope_ext_back if op.inverse else forward)(
            context, *sources, op.rotary, ggml.MODE_ADJACENT if op.adjacent else ggml.MODE_NEOX,
            op.original_context, op.freq_base, op.freq_scale, op.ext_factor, op.attn_factor, op.beta_fast,
            op.beta_slow,
        )  # fmt: skip
        lib.ggml_rope_set_offset(node, op.start)
        lib.ggml_rope_set_truncate(node, op.truncate)
        graph = lib.ggml_new_graph(context)
        lib.ggml_build_forward_expand(graph, node)

        backend = lib.ggml_backend_cpu_init()
        stack.callback(lib.ggml_backend_free, backend)
        lib.ggml_backend_cpu_set_n_threads(backend, 1)
        stack.callback(lib.ggml_backend_buffer_free, lib.ggml_backend_alloc_ctx_tensors(context, backend))
        for address, values in contents.items():
            lib.ggml_backend_tensor_set(address, values.ctypes.data, 0, values.nbytes)
        yield RopeGraph(backend, graph, node, sources)


def native_rope(op: RopeOp, x: np.ndarray, positions: np.ndarray) -> np.ndarray:
    with rope_graph(op, x, positions) as graph:
        graph.compute()
        return graph.output()


def check_structs() -> None:
    """Refuse a llama.cpp whose tensors do not lie as `ggml.Tensor` says, or whose nodes cannot be skipped."""
    op = RopeOp(4, False, 2, 500.0, 0.5, 0.25, 1.5, 16.0, 2.0, 77, truncate=False, factors=(1.0, 3.0))
    x = np.arange(2 * 3 * 5 * 8, dtype=np.float32).reshape(2, 3, 5, 8)
    lib = ggml.lib

    def require(holds: bool, what: str) -> None:
        if not holds:
            raise InputError(f"this llama.cpp failed the self-check of {what}, so only rope: native works")

    # Pointers are compared before any is followed, and nothing is written until all fields are known.
    with rope_graph(op, x, np.arange(1, 4)) as graph:
        node = Tensor.from_address(graph.node)
        require(lib.ggml_op_desc(graph.node) == b"ROPE" and node.op == ggml.op_number("ROPE"), "a node's op")
        require(ggml.TYPES.get(node.type) == x.dtype, "a tensor's type")
        require((*node.ne[::-1], *node.nb[::-1]) == (*x.shape, *x.strides), "a tensor's shape")
        require(tuple(node.src[:3]) == graph.sources, "a node's sources")
        require(node.data == lib.ggml_get_data(graph.node), "a tensor's data")
        require(node.op_params.n_dims == op.rotary and ggml.read_op(node) == op, "RoPE's parameters")
        require(node.flags == ggml.FLAG_COMPUTE, "a node's flags")
        node.array(node.data)[...] = -1
        node.flags = 0
        graph.compute()
        require(bool((graph.output() == -1).all()), "skipping a node")
