import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from experiments.children.call import call_in_child
from experiments.errors import InputError, TrialError
from experiments.rope.devices import INSTALL_HINT, Device, choose_device
from experiments.rope.pocl import WHEEL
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


def test_a_device_with_a_fault_is_passed_over_unless_it_is_named():
    broken = GPU._replace(fault="no compiler")
    assert choose_device([broken, THREADED], None) == 1
    assert choose_device([broken, THREADED, GPU], "gpu") == 2
    for devices, wanted in (([broken, THREADED], "4090"), ([broken, THREADED], "0"), ([broken], None)):
        with pytest.raises(InputError, match=r"4090 .* cannot run a kernel: no compiler\. Update its driver"):
            choose_device(devices, wanted)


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


REPORT = """
import json
from experiments.errors import InputError
from experiments.rope.runtime import open_runtime
from workbench.checkup import findings
try:
    chosen = open_runtime(None).device.label
except InputError as error:
    chosen = str(error)
print(json.dumps([chosen, *(each[1:] for each in findings() if each.check.startswith("OpenCL"))]))
"""
AGAINST_GGML = """
import json, sys, numpy as np, pyopencl as cl
from experiments.engine.settings import ModelSettings
from experiments.rope.runtime import open_runtime
from experiments.rope.settings import RopeSettings
from experiments.worker.verify import verify_backend
runtime, x = open_runtime(None), np.linspace(0, 1, 16, dtype=np.float32)
buffer, y = cl.Buffer(runtime.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x), x.copy()
program = cl.Program(runtime.context, "kernel void wide(global float16 *x) { *x = sin(*x) + pow(*x, *x); }")
program.build().wide(runtime.queue, (1,), None, buffer)
cl.enqueue_copy(runtime.queue, y, buffer)
row = verify_backend(sys.argv[1], ModelSettings(), RopeSettings(rope="opencl"))
print(json.dumps([row.passed, np.allclose(y, np.sin(x) + x**x)]))
"""


@pytest.fixture
def on_pips_pocl(opencl, tmp_path):
    """Runs a script with only that driver, where `change(handle)` replaces the step that names the CPU."""
    import pyopencl

    libraries = list(Path(pyopencl.__file__).parent.glob(".libs/libpocl-*.so"))
    if not libraries:
        pytest.skip("pip has no PoCL for this platform")
    (tmp_path / "pocl.icd").write_text(str(libraries[0]))

    def run(script, change, *arguments, drivers="basic"):
        (tmp_path / "sitecustomize.py").write_text(f"""
import os
from experiments.rope import pocl
repair = pocl.name_unknown_cpu
def change(handle):
    assert handle.platform.version == {WHEEL!r}
    {change}
pocl.name_unknown_cpu = change
""")
        path = os.pathsep.join([str(tmp_path), *sys.path])
        variables = {
            "OCL_ICD_VENDORS": str(tmp_path / "pocl.icd"),
            "POCL_DEVICES": drivers,
            "PYTHONPATH": path,
        }
        command = [sys.executable, "-c", script, *arguments]
        done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


FORGET_THE_CPU = 'pocl.cpu_name(handle).value = b"generic"'


def test_pips_pocl_gives_ggmls_results_on_a_cpu_that_it_does_not_know(on_pips_pocl, tiny_model):
    assert on_pips_pocl(AGAINST_GGML, f"{FORGET_THE_CPU}; repair(handle)", str(tiny_model)) == [True, True]


def test_a_run_and_doctor_give_the_same_cause_and_cure(on_pips_pocl):
    refusal, finding = on_pips_pocl(REPORT, FORGET_THE_CPU)
    assert "cannot run a kernel: unknown target CPU 'generic'. Update its driver" in refusal
    assert finding == ["failed", refusal]


def test_a_driver_that_crashes_is_passed_over(on_pips_pocl):
    crash = "import pyopencl as cl; repair(handle); real = cl.Context; "
    crash += "cl.Context = lambda on: os.abort() if on[0].name.startswith('basic') else real(on)"
    chosen, first, second = on_pips_pocl(REPORT, crash, drivers="basic pthread")
    assert first[0] == "missing" and "its driver crashed" in first[1]
    assert second == ["ok", chosen] and chosen.startswith("pthread")
