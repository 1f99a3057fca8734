"""`make test-kernels`: our kernels on an OpenCL implementation other than PoCL, named by KERNEL_DEVICE.

Oclgrind reports what it finds on standard error, and still returns success.
"""

import os

import numpy as np
import pytest

from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.rope.device_copy import device_copies
from experiments.rope.launch import Choice, Launch, Operands, grid
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.reference import TOLERANCE, random_rotation, reference
from experiments.rope.rotation import Form, legal_widths
from experiments.rope.runtime import open_runtime
from experiments.rope.settings import RopeSettings
from experiments.rope.source import read_source
from experiments.rope.tuning import fit_group
from experiments.worker.rope_link import open_rope
from tests.families.models import write_family
from tests.rope.conftest import EXAMPLE, edited_kernel  # noqa: F401

DEVICE = os.environ["KERNEL_DEVICE"]
FORMS = [
    Form(dtype, head, rotary, adjacent, start=start)
    for dtype in ("f32", "f16")
    for adjacent in (False, True)
    for head, rotary, start in ((80, 32, 16), (13, 10, 2))
]


@pytest.fixture(autouse=True)
def nothing_is_reported(capfd, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    yield
    assert capfd.readouterr().err == ""


def check(rotation, width, source=None, stream=False):
    """Buffers are the arrays' exact size, so that a step past the end is outside them."""
    runtime = open_runtime(DEVICE)
    group = fit_group(grid(rotation, width), 16, runtime.handle.max_work_item_sizes)
    operands, choice = Operands(runtime, rotation, False), Choice(width, group, stream)
    launch = Launch(operands, source or read_source(), choice, reference(rotation))
    assert launch.error <= TOLERANCE[rotation.form.dtype]


@pytest.mark.parametrize(
    ("form", "width"), [(form, width) for form in FORMS for width in legal_widths(form)], ids=str
)
def test_every_width(form, width):
    for in_place in (False, True):
        check(random_rotation(form, 2, 3, 3, in_place=in_place), width)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize("width", [1, 16])
def test_every_layout(name, width):
    check(
        LAYOUTS[name].rotation("f32", Shape.from_text("2,3,2,48,32" if "glm" in name else "2,3,2,32")), width
    )


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_streaming_stores(dtype):
    check(random_rotation(Form(dtype, 48, 32, False), 2, 3, 2), 16, stream=True)


@pytest.mark.parametrize("form", FORMS, ids=str)
def test_the_example(form):
    check(random_rotation(form, 2, 3, 2, in_place=True), 1, read_source(EXAMPLE))


def test_the_copies():
    assert len(device_copies(open_runtime(DEVICE), 1000)) == 3


def test_in_a_model(tmp_path):
    with Model(write_family(tmp_path / "model.gguf", "Qwen3.5")) as model:
        link = open_rope(RopeSettings(rope="opencl", rope_device=DEVICE), model)
        with Context(model, cells=64, hook=link.hook) as hooked, Context(model, cells=64) as native:
            np.testing.assert_allclose(
                *(each.prefill(list(b"The fox")) for each in (hooked, native)), atol=2e-4
            )
    assert DEVICE in link.device.lower() and link.totals().calls == 2


@pytest.mark.parametrize(
    ("fault", "report"),
    [
        ("((global int *)x)[1 << 20] = 0;", "Invalid write"),
        ("((global int *)x)[0] = get_global_id(0);", "data race"),
    ],
)
def test_a_planted_fault_is_reported(edited_kernel, capfd, fault, report):  # noqa: F811
    """Only Oclgrind looks for these."""
    source = read_source(edited_kernel("    x += OFFSET", f"    {fault} x += OFFSET"))
    operands = Operands(open_runtime(DEVICE), random_rotation(Form("f32", 4, 4, True), 1, 1, 1), False)
    Launch(operands, source, Choice(1, (1, 1, 1))).run()
    assert report in capfd.readouterr().err
