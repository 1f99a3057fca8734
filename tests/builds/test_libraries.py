"""What must hold on every build of llama.cpp. `make test-no-openmp` runs these on a second one."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import llama_cpp
import numpy as np
import psutil
import pytest

from experiments.children.control import Control
from experiments.engine import library, symbols
from experiments.engine.context import Context
from experiments.engine.files.quantize import quantize
from experiments.engine.model import Model
from experiments.engine.settings import ModelSettings
from experiments.engine.threadpool import thread_pool
from experiments.errors import InputError
from experiments.execution.self_check import verify_decoding
from experiments.worker.plain_decode import greedy_gap, plain_logprobs
from tests.tiny_model import write_tiny_model

PROMPT = list(b"The quick brown fox jumps over")


@pytest.fixture(scope="module")
def repacked(tmp_path_factory):
    """ggml repacks Q4_0 on AVX2 and on Arm, and only that path waits at a barrier of the pool."""
    folder = tmp_path_factory.mktemp("repacked")
    source = write_tiny_model(folder / "f32.gguf")
    quantize(source, folder / "q4_0.gguf", llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0, "", lambda *_: None)
    return folder / "q4_0.gguf"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux lists a process's mappings")
def test_each_library_is_mapped_once(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=64) as context:
        thread_pool(2, 0).attach(context.pointer)
        context.prefill(PROMPT)
    files = {Path(mapping.path).name for mapping in psutil.Process().memory_maps()}
    # A portable wheel adds a hash to the names of the libraries that it carries.
    names = (re.sub(r"(-[0-9a-f]{8})?\.so.*", "", name) for name in files)
    counts = Counter(name for name in names if name.startswith(("libggml", "libllama")))
    assert {"libllama", "libggml", "libggml-base"} < counts.keys() and set(counts.values()) == {1}


def test_a_pool_gives_the_logits_of_one_thread(repacked):
    with Model(repacked) as model, Context(model, cells=64) as context:
        alone = context.prefill(PROMPT).copy()
        context.clear()
        thread_pool(2, 0).attach(context.pointer)
        context.set_threads(2)
        np.testing.assert_array_equal(context.prefill(PROMPT), alone)


def test_a_missing_symbol_is_named():
    with pytest.raises(InputError, match="does not export ggml_nothing"):
        symbols.Symbols({"ggml_nothing": (None,)}).ggml_nothing()


def test_the_build_is_told_apart_from_others():
    build = library.build_info()
    assert re.fullmatch(r"[0-9a-f]{64}", build["sha256"])
    assert re.match("compiled as |prebuilt wheel |wheel |system library", build["origin"])


@pytest.mark.slow
def test_a_system_library_supplies_every_symbol(tmp_path):
    """The package's own libraries stay on disk beside it, and must not be touched."""
    site = Path(llama_cpp.__file__).parents[1]
    for folder in (site / "llama_cpp" / "lib", *site.glob("llama_cpp_python.libs")):
        shutil.copytree(folder, tmp_path / folder.relative_to(site))
    script = """
import json
from experiments.engine import library, symbols, threadpool
assert len(threadpool.thread_pool(2, 0).roll_call()) == 2
print(json.dumps([library.build_info()["origin"], *map(str, symbols.library_files())]))
"""
    environment = os.environ | {"LLAMA_CPP_LIB_PATH": str(tmp_path / "llama_cpp" / "lib")}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    origin, *files = json.loads(done.stdout)
    assert (
        origin == "system library" and [Path(file).is_relative_to(tmp_path) for file in files] == [True] * 2
    )


def test_layers_are_not_offloaded_to_nothing(tiny_model, monkeypatch):
    monkeypatch.setattr(llama_cpp, "llama_supports_gpu_offload", lambda: True)
    monkeypatch.setattr(library._lib, "ggml_backend_dev_by_type", lambda _: None)
    with pytest.raises(InputError, match="finds no GPU"):
        Model(tiny_model, ModelSettings(gpu_layers=1))


def test_the_gap_shows_wrong_tokens_and_wrong_probabilities(tiny_model):
    settings, best = ModelSettings(model=str(tiny_model)), []
    with Model(tiny_model) as model:
        for _ in range(4):
            best.append(int(plain_logprobs(model, PROMPT, [*best, 0])[-1].argmax()))
        right, zeros = (plain_logprobs(model, PROMPT, tokens)[range(4), tokens] for tokens in (best, [0] * 4))
    assert greedy_gap(settings, PROMPT, best, right) == 0
    assert greedy_gap(settings, PROMPT, best, right - 0.25) == pytest.approx(0.25)
    assert greedy_gap(settings, PROMPT, [0] * 4, zeros) > 2


@pytest.mark.slow
def test_verify_passes_a_real_trial_on_a_pool(repacked):
    passed, note = verify_decoding(ModelSettings(model=str(repacked)), Control())
    assert passed, note
    threads, gap = re.fullmatch(r"16 greedy tokens on (\d+) threads .* up to (\S+) nats", note).groups()
    assert int(threads) >= 2 and float(gap) < 1e-4


@pytest.mark.slow
def test_verify_fails_a_pool_that_changes_the_logits(repacked, tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("""
from experiments.engine.context import Context
from experiments.engine.threadpool import ThreadPool
attach, logits = ThreadPool.attach, Context._logits
def attach_and_spoil(*arguments):
    Context._logits = lambda *arguments: logits(*arguments)[:, ::-1].copy()
    attach(*arguments)
ThreadPool.attach = attach_and_spoil
""")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    passed, note = verify_decoding(ModelSettings(model=str(repacked)), Control())
    assert not passed and "do not trust" in note
