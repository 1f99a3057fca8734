"""`workbench doctor --verify`: every RoPE backend on every device against ggml's op, in the user's model."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from experiments.children.call import call_in_child
from experiments.engine.settings import ModelSettings
from experiments.errors import WorkbenchError
from experiments.rope.devices import INSTALL_HINT, list_devices
from experiments.rope.settings import OPENCL_BACKENDS, RopeSettings
from experiments.worker.drift import Drift, measure_drift

if TYPE_CHECKING:
    from experiments.engine.ggml import RopeOp
    from experiments.engine.graph_hook import Prepare, Rotate

Progress = Callable[[str, float | None], None]

# As a share of the largest output. A wrong pairing, sign or position is off by about 1.
TOLERANCE = {np.dtype(np.float32): 1e-4, np.dtype(np.float16): 2e-3}
_PROMPT = "The lighthouse keeper counted the ships each evening,"
_CONTINUATION = " and wrote their names in a blue book that nobody read."


class Verification(NamedTuple):
    backend: str
    device: str | None
    passed: bool | None
    """None if the backend is unavailable: `note` says why."""
    calls: int = 0
    op_error: float | None = None
    """The largest difference from ggml's op on the same input, as a share of the largest output."""
    drift: Drift | None = None
    """For information: a quantised model amplifies rounding, so this does not decide the verdict."""
    note: str = ""


def verify_backends(model_settings: ModelSettings, progress: Progress) -> list[Verification]:
    """One row for each backend and device. Raises InputError if the model cannot be loaded.

    The work is done in child processes, so a driver that crashes fails only its own rows.
    """
    model_path, refusal = call_in_child(f"{__name__}:_inspect_model", model_settings, progress=progress)
    devices = list_devices()
    cases: list[tuple[RopeSettings, str | None, str | None]] = [(RopeSettings(rope="numpy"), None, None)]
    for index, device in enumerate(devices):
        for name in OPENCL_BACKENDS:
            cases.append((RopeSettings(rope=name, rope_device=str(index)), device.label, device.refusal))

    rows = []
    for done, (settings, label, fault) in enumerate(cases):
        if reason := refusal or fault:
            rows.append(Verification(settings.rope, label, None, note=reason))
            continue
        progress(f"Checking {settings.rope}" + (f" on {label}" if label else ""), done / len(cases))
        try:
            row = call_in_child(
                f"{__name__}:verify_backend",
                model_path,
                model_settings,
                settings,
                environment=settings.rope_environment(),
            )
        except WorkbenchError as error:
            row = Verification(settings.rope, label, False, note=str(error))
        rows.append(row)
    if not devices:
        rows += [
            Verification(name, None, None, note=f"no OpenCL device: {INSTALL_HINT}")
            for name in OPENCL_BACKENDS
        ]
    return rows


def _inspect_model(model_settings: ModelSettings, progress: Progress) -> tuple[str, str | None]:
    from experiments.engine.files.resolve import resolve_model
    from experiments.engine.model import Model
    from experiments.worker.rope_link import refusal

    path = resolve_model(model_settings, progress).path
    with Model(path, model_settings) as model:
        return str(path), refusal(model)


def verify_backend(model_path: str, model_settings: ModelSettings, settings: RopeSettings) -> Verification:
    """Run a prefill and single steps, repeating each RoPE call with ggml's op on the same input."""
    from experiments.engine.context import Context
    from experiments.engine.graph_hook import GraphHook
    from experiments.engine.model import Model
    from experiments.worker.rope_link import open_backend

    opened = open_backend(settings)
    errors: list[tuple[float, float]] = []
    hook = GraphHook(_compared(opened.prepare, errors))
    with Model(model_path, model_settings) as model:
        prompt, forced = model.tokenize(_PROMPT), model.tokenize(_CONTINUATION, add_special=False)
        cells = len(prompt) + len(forced)
        with Context(model, cells=cells, hook=hook) as hooked, Context(model, cells=cells) as native:
            drift = measure_drift(hooked, native, prompt, forced)
            hooked.decode(forced[-1:], cells - 1, 0)
    passed = all(error <= tolerance for error, tolerance in errors)
    return Verification(
        settings.rope,
        opened.device,
        passed,
        calls=len(errors),
        op_error=float(np.max([error for error, _ in errors])),
        drift=drift,
        note="" if passed else "its output differs from ggml's by more than rounding",
    )


def _compared(prepare: "Prepare", errors: list[tuple[float, float]]) -> "Prepare":
    """`prepare`, with each call's error and the tolerance of its type appended to `errors`."""
    from experiments.engine.ggml_rope import native_rope

    def prepare_compared(op: "RopeOp", x: np.ndarray, y: np.ndarray, positions: np.ndarray) -> "Rotate":
        rotate = prepare(op, x, y, positions)

        def rotate_compared() -> int:
            expected = native_rope(op, x, positions).astype(np.float64)
            kernel_ns = rotate()
            errors.append((np.abs(y - expected).max() / (np.abs(expected).max() or 1), TOLERANCE[y.dtype]))
            return kernel_ns

        return rotate_compared

    return prepare_compared
