"""One OpenCL device in this process: its queue, its programs and its view of host arrays."""

import ctypes
import functools
import re
import warnings
from typing import Any

import numpy as np
import psutil
import pyopencl as cl

from experiments.errors import InputError
from experiments.rope.devices import Device, choose_device, list_devices, load_devices, tested
from experiments.rope.rotation import PAGE_BYTES, aligned_zeros
from experiments.rope.source import Source


class Runtime:
    def __init__(self, device: Device, handle: Any, other_threads: set[int]) -> None:
        self.device = device
        self.handle = handle
        self.context = cl.Context([handle])
        self.queue = cl.CommandQueue(self.context, properties=cl.command_queue_properties.PROFILING_ENABLE)
        self._programs: dict[tuple[str, str], Any] = {}
        self.shares_memory = device.kind == "CPU" and self._works_in_host_memory()
        self.threads = tuple(sorted(thread_ids() - other_threads))
        """The OS ids of the threads that the driver started."""

    def kernel(self, source: Source, name: str, options: str = "") -> Any:
        """A new kernel object, so that no two launches share arguments. The program is built once."""
        key = source.sha256, options
        if key not in self._programs:
            self._programs[key] = self._build(source, options)
        try:
            return cl.Kernel(self._programs[key], name)
        except cl.Error:
            raise InputError(f"{source.name} has no kernel named {name}") from None

    def _build(self, source: Source, options: str) -> Any:
        try:
            with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
                return cl.Program(self.context, source.text).build(options)
        except cl.Error as error:
            log = re.sub(r"(?s)^.*?Build on <[^\n]*\n|\(options: .*$", "", str(error)).strip()
            log = re.sub(r"[^\s=]*/temp[^\s/]*\.cl", lambda _: source.name, log)
            raise InputError(
                f"{source.name} does not build on {self.device.name} with {options}:\n{log}"
            ) from None

    def _works_in_host_memory(self) -> bool:
        """OpenCL lets a driver keep its own copy of a host buffer, so see whether this one does."""
        source, target = aligned_zeros((2, PAGE_BYTES), np.dtype(np.uint8))
        buffers = [cl.Buffer(self.context, cl.mem_flags.USE_HOST_PTR, hostbuf=a) for a in (target, source)]
        for value in (1, 2):
            source[:] = value
            cl.enqueue_copy(self.queue, *buffers).wait()
            if (target != value).any():
                return False
        return True


def open_runtime(wanted: str | None) -> Runtime:
    """The runtime of the device that a `rope_device` setting means. It lasts as long as the process."""
    devices, _ = _started()
    return _runtime(choose_device([device for device, _ in devices], wanted))


@functools.cache
def _started() -> tuple[list[tuple[Device, Any]], set[int]]:
    before = thread_ids()
    found = load_devices()
    # Among several, each is tested in another process, so that a driver that crashes can be passed over.
    devices = list_devices() if len(found) > 1 else [tested(*each) for each in found]
    return [
        (device, handle) for device, (_, handle) in zip(devices, found, strict=True)
    ], thread_ids() - before


@functools.cache
def _runtime(index: int) -> Runtime:
    devices, driver_threads = _started()
    try:
        return Runtime(*devices[index], thread_ids() - driver_threads)
    except cl.Error as error:
        raise InputError(
            f"{devices[index][0].label} cannot be used: {' '.join(str(error).split())}"
        ) from None


def thread_ids() -> set[int]:
    return {thread.id for thread in psutil.Process().threads()}


class Mirror:
    """A host array as a device sees it: the same memory if `shared`, otherwise a copy that is kept in step.

    `start` is where the array begins in `buffer`, in elements.
    """

    def __init__(self, runtime: Runtime, array: np.ndarray, shared: bool) -> None:
        self.array = array
        self._queue, self._shared = runtime.queue, shared
        first, end = np.lib.array_utils.byte_bounds(array)
        # Drivers work in place only on whole pages. The rest of each page is mapped, and is not touched.
        low, high = (first - first % PAGE_BYTES, end + -end % PAGE_BYTES) if shared else (first, end)
        if high - low > runtime.handle.max_mem_alloc_size:
            raise InputError(f"{high - low:,} bytes are more than one buffer holds on {runtime.device.name}")
        self._memory = (ctypes.c_char * (high - low)).from_address(low)
        self.start = (first - low) // array.itemsize
        if shared:
            self.buffer = cl.Buffer(runtime.context, cl.mem_flags.USE_HOST_PTR, hostbuf=self._memory)
        else:
            self.buffer = cl.Buffer(runtime.context, cl.mem_flags.READ_WRITE, high - low)

    def upload(self) -> None:
        if not self._shared:
            cl.enqueue_copy(self._queue, self.buffer, self._memory)

    def download(self) -> None:
        if self._shared:
            return
        if self.array.nbytes == len(self._memory):
            cl.enqueue_copy(self._queue, self._memory, self.buffer)
        else:
            # The gaps of a strided array belong to somebody else.
            whole = np.empty(len(self._memory), np.uint8)
            cl.enqueue_copy(self._queue, whole, self.buffer)
            self.array[...] = np.ndarray(
                self.array.shape, self.array.dtype, whole, strides=self.array.strides
            )
