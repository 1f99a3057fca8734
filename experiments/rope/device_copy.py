"""A plain copy on a device: the yardstick for a kernel that is bound by memory."""

from collections.abc import Callable

import numpy as np
import pyopencl as cl

from experiments.errors import TrialError
from experiments.rope.rotation import aligned_zeros
from experiments.rope.runtime import Mirror, Runtime
from experiments.rope.source import KERNELS, read_source

_ITEM_BYTES = 64


def device_copies(runtime: Runtime, size_bytes: int) -> dict[str, Callable[[], object]]:
    """Checked ways to copy this many bytes. Which is faster depends on the driver."""
    items = -(-size_bytes // _ITEM_BYTES)
    source, target = (
        Mirror(
            runtime, aligned_zeros((items * _ITEM_BYTES // 4,), np.dtype(np.uint32)), runtime.shares_memory
        )
        for _ in range(2)
    )
    source.array[:] = np.arange(1, source.array.size + 1, dtype=np.uint32)
    source.upload()

    def by_driver() -> None:
        cl.enqueue_copy(runtime.queue, target.buffer, source.buffer, byte_count=size_bytes).wait()

    def by_kernel(stream: int) -> Callable[[], object]:
        kernel = runtime.kernel(read_source(KERNELS / "copy.cl"), "copy", f"-DSTREAM={stream}")

        def copy() -> None:
            # A kernel does not keep its arguments alive. This closure does.
            kernel.set_args(source.buffer, target.buffer)
            cl.enqueue_nd_range_kernel(runtime.queue, kernel, (items,), None).wait()

        return copy

    ways = {"clEnqueueCopyBuffer": by_driver, "kernel": by_kernel(0), "streaming kernel": by_kernel(1)}
    for name, copy in ways.items():
        target.array[:] = 0
        target.upload()
        copy()
        target.download()
        if not np.array_equal(target.array[: size_bytes // 4], source.array[: size_bytes // 4]):
            raise TrialError(f"a copy by {name} on {runtime.device.name} changed the data")
    return ways
