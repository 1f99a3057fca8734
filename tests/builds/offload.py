"""`make test-offload`: layers on llama.cpp's RPC device, whose tensors lie in another process.

Their addresses mean nothing here, so any direct read or write of one is a crash or a wrong result.
"""

import os
import socket
import subprocess
import sys
import time
from ctypes import c_char_p, c_void_p

import numpy as np
import pytest

from experiments.engine import ggml, library
from experiments.engine.context import Context
from experiments.engine.ggml import Tensor
from experiments.engine.graph_hook import GraphHook
from experiments.engine.model import Model
from experiments.engine.rope_overrides import layers_reached
from experiments.engine.settings import ContextSettings, ModelSettings
from experiments.engine.symbols import Symbols
from experiments.engine.weights_read import cpu_moe_layers
from experiments.rope.settings import RopeSettings
from experiments.worker.rope_link import open_backend
from tests.families.models import FAMILIES, write_family

PROMPT = list(b"The quick brown fox")
WITH_ROPE = [name for name in FAMILIES if name not in ("Mamba-2", "Granite 4")]
SERVER = """
import sys
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_void_p
from experiments.engine.symbols import Symbols
lib = Symbols({
    "ggml_backend_dev_by_type": (c_void_p, c_int),
    "ggml_backend_rpc_start_server": (None, c_char_p, c_char_p, c_size_t, c_size_t, POINTER(c_void_p)),
})
lib.ggml_backend_rpc_start_server(sys.argv[1].encode(), None, 1, 1, c_void_p(lib.ggml_backend_dev_by_type(0)))
"""


@pytest.fixture(scope="module", autouse=True)
def device():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    endpoint = "{}:{}".format(*address)
    with subprocess.Popen([sys.executable, "-c", SERVER, endpoint], stdout=subprocess.DEVNULL) as server:
        try:
            while _refuses(address):
                assert server.poll() is None, "this llama.cpp has no RPC server"
                time.sleep(0.1)
            assert not library.has_gpu()
            lib = Symbols(
                {
                    "ggml_backend_rpc_add_server": (c_void_p, c_char_p),
                    "ggml_backend_register": (None, c_void_p),
                }
            )
            lib.ggml_backend_register(lib.ggml_backend_rpc_add_server(os.fsencode(endpoint)))
            yield
        finally:
            server.kill()


def _refuses(address):
    with socket.socket() as probe:
        return probe.connect_ex(address) != 0


def logits(model, hook=None):
    """After a prefill, a single step, and a batch of two forks."""
    with Context(model, cells=256, sequences=2, hook=hook) as context:
        rows = [context.prefill(PROMPT).copy(), context.decode([65], len(PROMPT), 0)[0].copy()]
        context.fork(0, 1)
        return np.array([*rows, *context.decode([66, 67], len(PROMPT) + 1, [0, 1])])


class WatchedHook(GraphHook):
    """Notes whether each node that it rotates lies in host memory."""

    def __init__(self, prepare):
        super().__init__(prepare)
        self.on_host = set()

    def _plan(self, key, address):
        self.on_host.add(ggml.lib.ggml_backend_buffer_is_host(Tensor.from_address(address).buffer))
        return super()._plan(key, address)


@pytest.mark.parametrize("rope", ["numpy", "opencl"])
@pytest.mark.parametrize(
    ("family", "gpu_layers", "on_host"),
    # The output counts as a layer, so 2 leaves the first block on the CPU.
    [*((family, -1, {False}) for family in WITH_ROPE), ("Llama", 2, {False, True})],
)
def test_the_hook_rotates_offloaded_tensors(opencl, tmp_path, family, gpu_layers, on_host, rope):
    path = write_family(tmp_path / "model.gguf", family)
    hook = WatchedHook(open_backend(RopeSettings(rope=rope)).prepare)
    with Model(path) as local, Model(path, ModelSettings(gpu_layers=gpu_layers)) as offloaded:
        np.testing.assert_allclose(logits(offloaded, hook), logits(local), rtol=0, atol=5e-4)
    assert hook.on_host == on_host


def test_the_device_keeps_what_the_hook_wrote(tmp_path):
    with Model(write_family(tmp_path / "model.gguf", "Llama"), ModelSettings(gpu_layers=-1)) as model:
        unrotated = GraphHook(lambda op, x, y, positions: lambda: np.copyto(y, x) or 0)
        assert np.abs(logits(model, unrotated) - logits(model)).max() > 0.5


@pytest.mark.parametrize("family", FAMILIES)
def test_offloading_changes_nothing_else(tmp_path, family):
    path, base = write_family(tmp_path / "model.gguf", family), ContextSettings(rope_freq_base=500.0)
    with Model(path) as local, Model(path, ModelSettings(gpu_layers=-1)) as offloaded:
        np.testing.assert_allclose(logits(offloaded), logits(local), rtol=0, atol=5e-4)
        if family in WITH_ROPE:
            assert layers_reached(offloaded, base) == layers_reached(local, base)


@pytest.mark.parametrize("family", ["Qwen3 MoE", "gpt-oss"])
@pytest.mark.parametrize(
    ("gpu_layers", "cpu_moe", "on_cpu"), [(-1, 0, []), (-1, 1, [0]), (2, 0, [0]), (2, 9, [0, 1])]
)
def test_cpu_moe_keeps_experts_off_the_device(tmp_path, family, gpu_layers, cpu_moe, on_cpu):
    path = write_family(tmp_path / "model.gguf", family)
    with Model(path) as local, Model(path, ModelSettings(gpu_layers=gpu_layers, cpu_moe=cpu_moe)) as split:
        assert cpu_moe_layers(split) == on_cpu
        np.testing.assert_allclose(logits(split), logits(local), rtol=0, atol=5e-4)
