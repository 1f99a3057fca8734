"""The kernel against the float64 reference, and its tuning."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.errors import InputError
from experiments.rope import tuning
from experiments.rope.launch import Choice, Launch, Operands
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.reference import TOLERANCE, check_output, random_rotation, reference
from experiments.rope.rotation import Form, legal_widths
from experiments.rope.source import read_source
from experiments.rope.tuning import base_launch, fit_group, tuned_launch

PLAIN = Form("f32", 32, 32, True)


def error_of(runtime, rotation, width, shared=True, source=None, stream=False):
    operands = Operands(runtime, rotation, shared and runtime.shares_memory)
    return Launch(
        operands, source or read_source(), Choice(width, (1, 1, 1), stream), reference(rotation)
    ).error


@pytest.mark.parametrize(
    ("form", "widths"),
    [
        (Form("f32", 128, 128, False), (16, 8, 4, 2, 1)),
        (Form("f16", 128, 64, True), (16, 8, 4, 1)),
        (Form("f32", 80, 80, False), (8, 4, 2, 1)),
        (Form("f16", 40, 40, False), (4, 1)),
        (Form("f32", 10, 10, False), (1,)),
        (Form("f32", 66, 64, False), (2, 1)),
        (Form("f32", 128, 64, False, start=4), (4, 2, 1)),
    ],
)
def test_legal_widths(form, widths):
    assert legal_widths(form) == widths


@given(st.tuples(*[st.integers(1, 300)] * 3), st.integers(1, 1024))
def test_a_work_group_divides_the_grid_within_the_device_limits(sizes, items):
    group = fit_group(sizes, items, (256, 256, 4))
    assert np.prod(group) <= items and group[2] <= 4
    assert all(size % part == 0 for size, part in zip(sizes, group, strict=True))


@pytest.mark.parametrize(
    "form",
    [
        Form("f32", 2, 2, False),
        Form("f16", 7, 2, True),
        Form("f32", 13, 10, True, start=2),
        Form("f16", 10, 10, False),
        Form("f32", 64, 40, False, start=8),
        Form("f16", 40, 40, True),
        Form("f32", 80, 80, True),
        Form("f16", 96, 80, False),
    ],
    ids=str,
)
@settings(max_examples=15)
@given(
    batch=st.integers(1, 3),
    tokens=st.sampled_from([1, 2, 7]),
    heads=st.sampled_from([1, 3, 4, 9]),
    in_place=st.booleans(),
    shared=st.booleans(),
)
def test_awkward_shapes(runtime, form, batch, tokens, heads, in_place, shared):
    rotation = random_rotation(form, batch, tokens, heads, in_place=in_place)
    assert error_of(runtime, rotation, legal_widths(form)[0], shared) <= TOLERANCE[form.dtype]


def as_specified(name, rotation, shape):
    """The layout's output, worked out from the raw tensors in the way that its model's code does."""
    b, s, h, d, r = shape.model_dump().values()
    axes = {"qwen": "bsh", "chatglm": "sbh"}.get(name, "bhs")
    assert rotation.y.shape == (*({"b": b, "s": s, "h": h}[axis] for axis in axes), d)
    assert rotation.y.flags.c_contiguous
    # In memory, a token's heads lie together unless the layout is head-major, and a fused row has more.
    row = {"qwen": 3 * h, "chatglm": h + 4, "chatglm-2d": h + 4, "llama2": h}.get(name)
    strides = {"chatglm": (1, b, 0)}.get(name, (s, 1, 0))
    strides = (strides[0] * row, strides[1] * row, 1) if row else (h * s, 1, s)
    x = np.einsum(f"{axes}d->bshd", rotation.x)
    assert x.strides[:3] == tuple(stride * d * x.itemsize for stride in strides)

    x, y = x[..., :r].astype(np.float64), x.astype(np.float64)
    if name.startswith("chatglm"):
        table = rotation.cosines.reshape(*((s, b) if name == "chatglm" else (b, s)), 1, r // 2, 2)
        table = table.swapaxes(0, 1) if name == "chatglm" else table
        turned = (x[..., 0::2] + 1j * x[..., 1::2]) * (table[..., 0] + 1j * table[..., 1])
        y[..., 0:r:2], y[..., 1:r:2] = turned.real, turned.imag
    else:
        rows = {"qwen": np.arange(-s, 0), "flux": np.arange(s)}.get(name, rotation.rows[:, 0])
        if name == "flux":
            partner = np.stack([-x[..., 1::2], x[..., 0::2]], -1).reshape(x.shape)
        else:
            partner = np.concatenate([-x[..., r // 2 :], x[..., : r // 2]], -1)
        y[..., :r] = x * rotation.cosines[rows][..., None, :] + partner * rotation.sines[rows][..., None, :]
    return np.einsum(f"bshd->{axes}d", y)


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_reference_follows_each_layouts_definition(name):
    shape = Shape.from_text("2,5,3,12,8")
    rotation = LAYOUTS[name].rotation("f32", shape)
    np.testing.assert_allclose(reference(rotation), as_specified(name, rotation, shape), atol=1e-12)


@pytest.mark.parametrize("name", LAYOUTS)
@pytest.mark.parametrize(("dtype", "width"), [("f32", 1), ("f32", 16), ("f16", 16)])
def test_every_layout(runtime, name, dtype, width):
    rotation = LAYOUTS[name].rotation(dtype, Shape.from_text("2,5,3,48,32" if "glm" in name else "2,5,3,32"))
    for shared in (True, False):
        assert error_of(runtime, rotation, width, shared) <= TOLERANCE[dtype]


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_streaming_stores(runtime, dtype):
    rotation = random_rotation(Form(dtype, 48, 32, False), 2, 3, 5)
    assert error_of(runtime, rotation, 16, stream=True) <= TOLERANCE[dtype]


@pytest.mark.parametrize("row", [-1, 64])
def test_a_row_outside_the_table_never_reaches_the_device(runtime, row):
    rotation = dataclasses.replace(random_rotation(PLAIN, 1, 1, 1), rows=np.full((1, 1, 1), row, np.int32))
    with pytest.raises(InputError, match=f"position {row} is outside the RoPE table of 64 rows"):
        Operands(runtime, rotation, False)


@pytest.mark.parametrize("wrong", [np.nan, np.inf, 1.001])
def test_the_check_catches_one_wrong_value(wrong):
    actual = np.ones(8, np.float32)
    actual[5] = wrong
    with pytest.raises(InputError, match=r"at \[5\]"):
        check_output(actual, np.ones(8), PLAIN, "it")


def test_tuning_picks_the_fastest_and_caches_it(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    rotation = random_rotation(PLAIN, 1, 1, 4)
    arguments = Operands(runtime, rotation, False), read_source(), reference(rotation)
    monkeypatch.setattr(tuning, "steady_us", lambda run: abs(run.__self__.choice.width - 8))
    assert tuned_launch(*arguments).choice.width == 8
    assert base_launch(*arguments).choice.width == 1

    monkeypatch.setattr(tuning, "steady_us", lambda run: run.__self__.choice.width)
    assert tuned_launch(*arguments).choice.width == 8
    (file,) = (tmp_path / "rope-tuning").iterdir()
    for damaged in ("{", json.dumps([8, [3, 3, 3], False]), json.dumps([5, [1, 1, 1], False])):
        file.write_text(damaged)
        assert tuned_launch(*arguments).choice.width == 4


def test_quick_tuning_uses_a_cached_choice_and_leaves_none(runtime, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE", str(tmp_path))
    rotation = random_rotation(PLAIN, 1, 1, 4)
    arguments = Operands(runtime, rotation, False), read_source(), reference(rotation)
    monkeypatch.setattr(tuning, "steady_us", lambda run: abs(run.__self__.choice.width - 8))
    assert tuned_launch(*arguments, quick=True).choice.width == 16
    assert tuned_launch(*arguments).choice.width == 8
    assert tuned_launch(*arguments, quick=True).choice.width == 8


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("x += OFFSET", "oops += OFFSET", r"(?s)mine\.cl does not build.*\n.*oops"),
        ("void rope(", "void other(", "no kernel named rope"),
        ("uint middles", "uint middles, int more", "must take the arguments x, y"),
        ("    x += OFFSET", "    return; x += OFFSET", "differs from the float64 reference.*nan"),
    ],
)
def test_a_faulty_kernel_of_the_users(runtime, edited_kernel, old, new, cause):
    with pytest.raises(InputError, match=cause):
        error_of(runtime, random_rotation(PLAIN, 1, 2, 2), 1, source=read_source(edited_kernel(old, new)))


def test_a_kernel_file_that_cannot_be_read(tmp_path):
    (tmp_path / "binary.cl").write_bytes(b"\xff\xfe\x00")
    for name, cause in (("missing.cl", "not found"), ("", "not found"), ("binary.cl", "not UTF-8")):
        with pytest.raises(InputError, match=cause):
            read_source(tmp_path / name)
