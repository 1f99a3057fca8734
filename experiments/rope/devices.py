"""The machine's OpenCL devices, and the choice of one."""

import functools
import re
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from experiments.children.call import call_in_child
from experiments.errors import InputError, TrialError

INSTALL_HINT = (
    "install your GPU's OpenCL driver, or PoCL for the CPU "
    "(pip install 'pyopencl[pocl]' on x86-64 Linux; apt install pocl-opencl-icd on Debian)"
)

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

    @property
    def label(self) -> str:
        """What is shown and stored. It is also a valid `rope_device`."""
        inline = ", inline" if self.name.startswith(("basic-", "cpu-minimal-")) else ""
        return f"{self.name} ({self.kind}, {self.platform}{inline})"


@functools.cache
def list_devices() -> list[Device]:
    """Every device, or none if no driver works. The calling process stays free of OpenCL."""
    try:
        return call_in_child(f"{__name__}:_describe_devices")
    except TrialError:
        return []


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
                found.append((device, handle))
    return found


def choose_device(devices: Sequence[Device], wanted: str | None) -> int:
    """The index of the device that a `rope_device` setting means."""
    if not devices:
        raise InputError(f"no OpenCL device was found: {INSTALL_HINT}")
    if wanted is None:
        return next((index for index, device in enumerate(devices) if device.kind == "GPU"), 0)
    for index, device in enumerate(devices):
        if _matches(wanted.strip().lower(), index, device):
            return index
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
