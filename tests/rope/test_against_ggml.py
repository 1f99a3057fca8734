"""Each backend, through the hook, against ggml's own op on a graph of one node."""

import ctypes

import numpy as np
import pytest

from experiments.engine import ggml, ggml_rope
from experiments.engine.ggml import RopeOp, Tensor
from experiments.engine.ggml_rope import check_structs, native_rope, rope_graph
from experiments.engine.graph_hook import GraphHook
from experiments.errors import InputError, TrialError
from experiments.rope.settings import RopeSettings
from experiments.worker.rope_link import open_backend

YARN = {"freq_scale": 0.25, "ext_factor": 1.0, "original_context": 2048}
OPS = {
    "adjacent": RopeOp(32, True),
    "neox": RopeOp(32, False, freq_base=1e6),
    "partial": RopeOp(8, False),
    "offset": RopeOp(16, True, start=16),
    "factors": RopeOp(
        32, True, freq_base=5e5, factors=tuple(np.linspace(1, 8, 16, dtype=np.float32).tolist())
    ),
    "linear": RopeOp(32, False, freq_scale=0.3, attn_factor=1.2),
    "yarn": RopeOp(32, False, **YARN),
    "yarn untruncated": RopeOp(32, True, **YARN, truncate=False, beta_fast=16.0, beta_slow=2.0),
    "inverse": RopeOp(16, True, start=16, inverse=True),
}
SCATTERED = [7, 0, 7, 4095, 300]
FAR = [131_071, 65_536, 4096, 1, 99_999]


def tensor(tokens=5, dtype=np.float32):
    return np.random.default_rng(0).uniform(-1, 1, (2, tokens, 4, 32)).astype(dtype)


def hook_for(rope, transfer="auto"):
    opened = open_backend(RopeSettings(rope=rope, rope_transfer=transfer))
    return GraphHook(opened.prepare, staged=transfer == "staged")


def through(hook, graph):
    """What ggml's scheduler does with a node."""
    assert hook.callback(graph.node, True, None)
    graph.compute()
    assert hook.callback(graph.node, False, None)
    hook.raise_pending()
    assert Tensor.from_address(graph.node).flags == ggml.FLAG_COMPUTE
    return graph.output()


@pytest.mark.parametrize("name", OPS)
def test_every_mode_matches(backend, name):
    with rope_graph(OPS[name], tensor(), SCATTERED) as graph:
        actual = through(hook_for(backend), graph)
    # ggml's compiler may fuse YaRN's blend, which moves an angle by one rounding.
    atol = 1e-4 if "yarn" in name else 1e-6
    np.testing.assert_allclose(actual, native_rope(OPS[name], tensor(), SCATTERED), rtol=0, atol=atol)


@pytest.mark.parametrize("name", ["adjacent", "factors", "yarn"])
def test_the_table_grows_out_to_position_131071(backend, name):
    hook = hook_for(backend)
    with rope_graph(OPS[name], tensor(), SCATTERED) as graph:
        through(hook, graph)
        positions = Tensor.from_address(graph.sources[1])
        positions.array(positions.data)[...] = FAR
        actual = through(hook, graph)
    atol = 2e-3 if name == "yarn" else 1e-6
    np.testing.assert_allclose(actual, native_rope(OPS[name], tensor(), FAR), rtol=0, atol=atol)


@pytest.mark.parametrize("transfer", ["auto", "copy", "staged"])
@pytest.mark.parametrize(("in_place", "gap"), [(True, 0), (False, 3), (True, 3)])
def test_strided_and_in_place_tensors_on_every_path(backend, transfer, in_place, gap):
    with rope_graph(OPS["partial"], tensor(), SCATTERED, in_place=in_place, gap=gap) as graph:
        whole = Tensor.from_address(Tensor.from_address(graph.sources[0]).view_src)
        gaps = whole.array(whole.data).reshape(-1, 32 + gap)[:, 32:]
        gaps[...] = 9
        actual = through(hook_for(backend, transfer), graph)
        assert (gaps == 9).all()
    np.testing.assert_allclose(actual, native_rope(OPS["partial"], tensor(), SCATTERED), rtol=0, atol=1e-6)


def test_half_tensors(backend):
    x = tensor(1, np.float16)
    with rope_graph(OPS["neox"], x, [77]) as graph:
        actual = through(hook_for(backend), graph)
    np.testing.assert_allclose(actual, native_rope(OPS["neox"], x, [77]), rtol=0, atol=1e-3)


def test_tensors_outside_host_memory_are_never_touched_directly(monkeypatch):
    addresses = []

    def prepare(op, x, y, positions):
        addresses.extend(array.ctypes.data for array in (x, y, positions))
        return open_backend(RopeSettings(rope="numpy")).prepare(op, x, y, positions)

    hook = GraphHook(prepare)
    monkeypatch.setattr(ggml.lib, "ggml_backend_buffer_is_host", lambda _: False)
    with rope_graph(OPS["factors"], tensor(), SCATTERED) as graph:
        actual = through(hook, graph)
        own = {Tensor.from_address(address).data for address in (graph.node, *graph.sources)}
    assert len(addresses) == 3 and not own & set(addresses)
    np.testing.assert_allclose(actual, native_rope(OPS["factors"], tensor(), SCATTERED), rtol=0, atol=1e-6)


@pytest.mark.parametrize("position", [-1, 1 << 24])
def test_a_position_outside_the_table_is_an_error(backend, position):
    hook = hook_for(backend)
    with rope_graph(OPS["adjacent"], tensor(1), [3]) as graph:
        through(hook, graph)
        positions = Tensor.from_address(graph.sources[1])
        positions.array(positions.data)[...] = position
        for _ in range(2):
            with pytest.raises(InputError, match="outside the RoPE table"):
                through(hook, graph)


def test_a_multi_position_node_is_refused():
    with rope_graph(OPS["neox"], tensor(), SCATTERED) as graph:
        Tensor.from_address(graph.node).op_params.mode = 8
        with pytest.raises(InputError, match="multi-position"):
            through(hook_for("numpy"), graph)


def test_a_backend_that_raises_fails_the_trial():
    with (
        rope_graph(OPS["neox"], tensor(), SCATTERED) as graph,
        pytest.raises(TrialError, match="ZeroDivision"),
    ):
        through(GraphHook(lambda *_: lambda: 1 // 0), graph)


def test_a_graph_without_rope_is_refused():
    with pytest.raises(InputError, match="no RoPE node"):
        hook_for("numpy").raise_pending()


@pytest.mark.parametrize("moved", ["ne", "op", "op_params", "src", "data"])
def test_the_self_check_notices_a_field_that_has_moved(monkeypatch, moved):
    check_structs()
    fields = []
    for field in Tensor._fields_:
        fields += [("added", ctypes.c_int64), field] if field[0] == moved else [field]
    monkeypatch.setattr(ggml_rope, "Tensor", type("Moved", (ctypes.Structure,), {"_fields_": fields}))
    with pytest.raises(InputError, match="failed the self-check"):
        hook_for("numpy")
