import os
import subprocess
import sys

import pytest

from experiments.children.call import call_in_child
from experiments.errors import InputError, TrialError
from experiments.rope.devices import INSTALL_HINT, Device, choose_device
from experiments.rope.settings import BACKENDS, RopeSettings

THREADED = Device("pthread-AMD EPYC", "CPU", "Portable Computing Language", "3.0", 2)
INLINE = THREADED._replace(name="basic-AMD EPYC")
GPU = Device("NVIDIA GeForce RTX 4090", "GPU", "NVIDIA CUDA", "550", 128)


@pytest.mark.parametrize(
    ("wanted", "index"),
    [
        (None, 1),
        ("cpu", 0),
        ("GPU", 1),
        ("0", 0),
        ("4090", 1),
        ("epyc", 0),
        (GPU.label, 1),
        (THREADED.label, 0),
    ],
)
def test_choosing_a_device(wanted, index):
    assert choose_device([INLINE, GPU], wanted) == index


def test_a_stored_label_finds_the_same_cpu_under_either_runtime():
    assert choose_device([GPU, THREADED], INLINE.label) == 1
    assert choose_device([THREADED], None) == 0


@pytest.mark.parametrize("wanted", ["gpu", "1", "radeon", " "])
def test_a_device_that_is_not_there_is_never_swapped_for_another(wanted):
    with pytest.raises(InputError, match="choose from 0: pthread-AMD EPYC \\(CPU"):
        choose_device([THREADED], wanted)


def test_settings(monkeypatch):
    monkeypatch.delenv("POCL_DEVICES", raising=False)
    assert RopeSettings.parse({"rope_kernel": "a.cl", "rope_device": 1}).rope == "opencl"
    with pytest.raises(InputError, match="rope_kernel needs rope: opencl"):
        RopeSettings.parse({"rope_kernel": "a.cl", "rope": "numpy"})
    assert all(RopeSettings(rope=name).rope_environment() == {"POCL_DEVICES": "basic"} for name in BACKENDS)
    assert RopeSettings(rope_runtime="threads").rope_environment() == {}


@pytest.mark.slow
def test_without_a_platform_the_rest_still_works(tmp_path, tiny_model):
    script = f"""
import sys
from experiments.engine.settings import ModelSettings
from experiments.rope.devices import list_devices
from experiments.worker.verify import verify_backends
assert list_devices() == []
for row in verify_backends(ModelSettings(model={str(tiny_model)!r}), lambda *_: None):
    print(row.backend, row.passed, row.note)
assert not {{"pyopencl", "llama_cpp"}} & set(sys.modules)
"""
    environment = os.environ | {"OCL_ICD_VENDORS": str(tmp_path / "absent"), "OCL_ICD_FILENAMES": ""}
    done = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    numpy, *opencl = done.stdout.splitlines()
    assert numpy == "numpy True " and len(opencl) == 2
    assert all(" None " in line and INSTALL_HINT in line for line in opencl)


def test_no_device_says_what_to_install():
    with pytest.raises(InputError, match="no OpenCL device was found: install"):
        choose_device([], None)


def test_a_child_that_dies_is_one_error():
    with pytest.raises(TrialError, match="ended with status 3"):
        call_in_child("os:_exit", 3)
