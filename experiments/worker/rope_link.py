"""Joins a RoPE backend to the engine's graph hook. Neither knows of the other."""

from dataclasses import dataclass

import numpy as np

from experiments.engine import ggml
from experiments.engine.graph_hook import GraphHook, RopeTotals, Rotate
from experiments.engine.model import Model
from experiments.engine.rope_overrides import rotates
from experiments.errors import InputError
from experiments.rope.angles import Angles
from experiments.rope.backend import Backend, NumpyBackend
from experiments.rope.devices import INSTALL_HINT
from experiments.rope.settings import RopeSettings
from experiments.rope.source import read_source


@dataclass(frozen=True)
class OpenBackend:
    """A backend, with the evidence of what it runs on."""

    backend: Backend
    device: str | None = None
    kernel_sha256: str | None = None
    runtime_threads: tuple[int, ...] = ()

    def prepare(self, op: ggml.RopeOp, x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> Rotate:
        angles = Angles(**{name: getattr(op, name) for name in Angles._fields})
        return self.backend.prepare(angles, op.start, x, y, positions)


class RopeLink:
    """Kernels are built, checked and tuned in the first forward pass, so warm a context up before timing."""

    def __init__(self, opened: OpenBackend, *, staged: bool) -> None:
        self.hook = GraphHook(opened.prepare, staged=staged)
        self.device = opened.device
        self.kernel_sha256 = opened.kernel_sha256
        self.runtime_threads = opened.runtime_threads

    def reset(self) -> None:
        self.hook.reset()

    def totals(self) -> RopeTotals:
        return self.hook.totals()

    def close(self) -> None:
        self.hook.close()


def open_rope(settings: RopeSettings, model: Model) -> RopeLink | None:
    """The link that the settings ask for, or None for ggml's own op."""
    if settings.rope == "native":
        return None
    if reason := refusal(model):
        raise InputError(reason)
    return RopeLink(open_backend(settings), staged=settings.rope_transfer == "staged")


def refusal(model: Model) -> str | None:
    """Why no backend but `native` can serve this model, if that is so."""
    if not rotates(model):
        return f"this {model.architecture} model has no RoPE to replace: use rope: native"
    if model.rope_type not in ggml.MODES:
        return f"a {model.architecture} model uses multi-position RoPE for images: use rope: native"
    return None


def open_backend(settings: RopeSettings) -> OpenBackend:
    if settings.rope == "numpy":
        return OpenBackend(NumpyBackend())
    source = read_source(settings.rope_kernel) if settings.rope_kernel else read_source()
    try:
        from experiments.rope.opencl_backend import OpenCLBackend
        from experiments.rope.runtime import open_runtime
    except ImportError as error:
        raise InputError(f"OpenCL cannot be loaded ({error}): {INSTALL_HINT}") from None
    runtime = open_runtime(settings.rope_device)
    backend = OpenCLBackend(
        runtime, source, scalar=settings.rope == "opencl-scalar", copy=settings.rope_transfer != "auto"
    )
    return OpenBackend(backend, runtime.device.label, source.sha256, runtime.threads)
