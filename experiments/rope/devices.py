"""The machine's OpenCL devices, and the choice of one."""

import functools
import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

import numpy as np

from experiments.children.call import call_in_child
from experiments.errors import InputError, TrialError
from experiments.rope.pocl import name_unknown_cpu

INSTALL_HINT = (
    "install your GPU's OpenCL driver, or PoCL for the CPU "
    "(pip install 'pyopencl[pocl]' on x86-64 Linux; apt install pocl-opencl-icd on Debian)"
)
_CURE = "Update its driver, or install another, such as Debian's pocl-opencl-icd or conda-forge's pocl"
_TEST_KERNEL = "kernel void twice(global int *x) { x[get_global_id(0)] *= 2; }"

Kind = Literal["GPU", "CPU", "accelerator"]

# PoCL prefixes a CPU's name with the driver that runs it, which `rope_runtime` changes.
_POCL_DRIVER = re.compile(r"^(basic|cpu-minimal|pthread|cpu)-")


class Device(NamedTuple):
    name: str
    kind: Kind
    platform: str
    driver: str
    """The driver's version."""
    compute_units: int
    fault: str | None = None
    """Why it failed to build and run a test kernel."""

    @property
    def label(self) -> str:
        """What is shown and stored. It is also a valid `rope_device`."""
        inline = ", inline" if self.name.startswith(("basic-", "cpu-minimal-")) else ""
        return f"{self.name} ({self.kind}, {self.platform}{inline})"

    @property
    def refusal(self) -> str | None:
        """The fault and its cure, as a message."""
        return self.fault and f"{self.label} cannot run a kernel: {self.fault}. {_CURE}"


@functools.cache
def list_devices() -> list[Device]:
    """Every device, each tested, or none if no driver starts. The calling process stays free of OpenCL."""
    with suppress(TrialError):
        return call_in_child(f"{__name__}:_test_devices", slice(None))
    try:
        devices = call_in_child(f"{__name__}:_describe_devices")
    except TrialError:
        return []
    # A driver crashed. A process for each device finds out which.
    for index, device in enumerate(devices):
        try:
            [devices[index]] = call_in_child(f"{__name__}:_test_devices", slice(index, index + 1))
        except TrialError as error:
            devices[index] = device._replace(fault=f"its driver crashed ({_first_error(error)})")
    return devices


def usable_devices() -> list[Device]:
    return [device for device in list_devices() if not device.fault]


def _test_devices(which: slice) -> list[Device]:
    return [tested(*each) for each in load_devices()[which]]


def _describe_devices() -> list[Device]:
    return [device for device, _ in load_devices()]


def load_devices() -> list[tuple[Device, Any]]:
    """Start the OpenCL runtimes in this process. Each device comes with its pyopencl handle."""
    try:
        import pyopencl as cl
    except ImportError:
        return []

    def or_none(query: Any) -> list[Any]:
        # OpenCL reports an empty list as an error.
        try:
            return query()
        except cl.Error:
            return []

    found = []
    for platform in or_none(cl.get_platforms):
        for handle in or_none(platform.get_devices):
            is_cpu, is_gpu = handle.type & cl.device_type.CPU, handle.type & cl.device_type.GPU
            kind: Kind = "CPU" if is_cpu else "GPU" if is_gpu else "accelerator"
            device = Device(
                handle.name.strip(),
                kind,
                platform.name.strip(),
                handle.driver_version,
                handle.max_compute_units,
            )
            if handle.available and handle.compiler_available:
                name_unknown_cpu(handle)
                found.append((device, handle))
    return found


def tested(device: Device, handle: Any) -> Device:
    """The device, with its fault if it cannot build and run a kernel in this process."""
    import pyopencl as cl

    values = np.arange(4, dtype=np.int32)
    try:
        context = cl.Context([handle])
        queue = cl.CommandQueue(context)
        with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
            kernel = cl.Kernel(cl.Program(context, _TEST_KERNEL).build(), "twice")
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
        kernel.set_arg(0, buffer)
        cl.enqueue_nd_range_kernel(queue, kernel, values.shape, None)
        cl.enqueue_copy(queue, values, buffer)
    except cl.Error as error:
        return device._replace(fault=_first_error(error))
    return device if values.tolist() == [0, 2, 4, 6] else device._replace(fault="it gave a wrong result")


def _first_error(error: Exception) -> str:
    """The compiler's own first complaint, or else the message's first line."""
    complaint = re.search(r"error: (.+)", str(error))
    return (complaint[1] if complaint else str(error).partition("\n")[0]).strip(" .")


def choose_device(devices: Sequence[Device], wanted: str | None) -> int:
    """The index of the device that a `rope_device` setting means. Those with a fault are passed over."""
    if not devices:
        raise InputError(f"no OpenCL device was found: {INSTALL_HINT}")
    if wanted is None:
        meant = sorted(range(len(devices)), key=lambda index: devices[index].kind != "GPU")
    else:
        meant = [index for index, each in enumerate(devices) if _matches(wanted.strip().lower(), index, each)]
    for index in meant:
        if not devices[index].fault:
            return index
    if meant:
        raise InputError(str(devices[meant[0]].refusal))
    known = "; ".join(f"{index}: {device.label}" for index, device in enumerate(devices))
    raise InputError(f"no OpenCL device matches {wanted!r}: choose from {known}")


def _matches(wanted: str, index: int, device: Device) -> bool:
    if wanted.isdecimal() and len(wanted) <= 2:
        return int(wanted) == index
    if wanted in ("gpu", "cpu", "accelerator"):
        return wanted == device.kind.lower()
    label = device.label.lower()
    hardware = _POCL_DRIVER.sub("", wanted).replace(", inline", "")
    return hardware != "" and (wanted in label or hardware in label.replace(", inline", ""))
