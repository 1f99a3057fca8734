import hashlib
import json

import pytest

from experiments.benchmarks import rope
from experiments.benchmarks.rope_onnx import onnx_rope
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError
from experiments.rope.layouts import LAYOUTS, Shape
from tests.rope.conftest import EXAMPLE


def test_a_run_has_every_impl_and_its_figures(opencl, tiny_model):
    messages = []
    rows = rope.run(
        True, lambda message, *_: messages.append(message), shape="1x1x4x32", kernel=str(EXAMPLE),
        layouts=["flux"], dtypes=["f32"], model=ModelSettings(model=str(tiny_model)),
    )  # fmt: skip
    json.dumps(rows, allow_nan=False)
    kernels = {row["impl"]: row for row in rows if row["case"] == "flux f32 B=1 S=1 H=4 D=32 R=32"}
    assert set(kernels) - {"onnxruntime"} == {"scalar", "vector", "user", "copy"}
    assert (kernels["scalar"]["width"], kernels["scalar"]["saved_percent"]) == (1, 0)
    assert kernels["vector"]["width"] > 1 and kernels["vector"]["error"] < 1e-6
    assert kernels["copy"]["gb_per_s"] == pytest.approx(2 * 512 / kernels["copy"]["median_us"] / 1e3)
    assert kernels["user"]["kernel_sha256"] == hashlib.sha256(EXAMPLE.read_bytes()).hexdigest()

    generation = {row["impl"]: row for row in rows if row["case"].startswith("generation")}
    assert list(generation) == ["native", "numpy", "opencl-scalar", "opencl", "user"]
    assert generation["opencl"]["rope_calls"] == 4 and generation["opencl"]["kernel_us"] > 0
    assert "flux f32 B=1 S=1 H=4 D=32 R=32" in messages


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"shape": "128,7"}, "a shape is B,S,H,D"),
        ({"shape": "1,1,1,8,7"}, "rotary: should be a multiple of 2"),
        ({"shape": "1,1,1,8,10"}, "at most the head size"),
        ({"shape": "0,1,1,8"}, "batch: should be greater"),
        ({"shape": "9999,9999,32,128"}, "too many"),
        ({"layouts": ["qwenn"]}, "did you mean 'qwen'"),
        ({"dtypes": ["int8"]}, "unknown type"),
        ({"kernel": "absent.cl"}, "absent.cl was not found"),
        ({"device": "abacus"}, "no OpenCL device"),
    ],
)
def test_bad_input(options, cause):
    with pytest.raises(InputError, match=cause):
        rope.run(True, print, **options)


@pytest.mark.parametrize("name", ["rotate-half", "flux"])
def test_onnxruntime_computes_the_same_rotation(name):
    pytest.importorskip("onnxruntime")
    _, error = onnx_rope(LAYOUTS[name].rotation("f32", Shape.from_text("2,5,3,16,8")), 1)
    assert error < 1e-6
