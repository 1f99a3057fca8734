"""`workbench bench rope`: the kernels alone in each layout, then every backend inside generation."""

from collections.abc import Collection, Sequence
from typing import Any

from experiments.benchmarks.timing import Progress, Row
from experiments.children.call import call_in_child
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError, suggestion
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.rope.devices import choose_device, list_devices
from experiments.rope.layouts import LAYOUTS, Shape
from experiments.rope.rotation import DTYPES
from experiments.rope.settings import RopeSettings
from experiments.rope.source import read_source

_KERNELS = "experiments.benchmarks.rope_kernels:race_kernels"
_GENERATION = "experiments.benchmarks.rope_generation:race_backends"


def run(
    quick: bool,
    progress: Progress,
    device: str | None = None,
    shape: str | None = None,
    kernel: str | None = None,
    layouts: Sequence[str] = (),
    dtypes: Sequence[str] = (),
    model: ModelSettings | None = None,
) -> list[Row]:
    """Race the kernels in `layouts` and `dtypes` (default: all), at `shape` (`B,S,H,D[,R]`) or their own.

    `kernel` is a user's .cl file, raced as the impl `user`. Generation is raced on `model` if one is given,
    and on the default model unless `shape`, `layouts` or `dtypes` narrows the run to kernels.
    """
    settings = RopeSettings.parse({"rope": "opencl", "rope_device": device, "rope_kernel": kernel})
    own_shape = None if shape is None else Shape.from_text(shape)
    cases = [
        (name, dtype, own_shape or LAYOUTS[name].shape)
        for name in _known("layout", layouts, LAYOUTS)
        for dtype in _known("type", dtypes, DTYPES)
    ]
    if kernel:
        read_source(kernel)
    choose_device(list_devices(), settings.rope_device)

    # Kernels get a thread of the driver's on each core. PoCL 4 renamed the variable that counts them.
    topology = read_topology()
    placement = make_plan(
        topology, PinningSettings(pinning="spread" if topology.can_pin else "none")
    ).placements[0]
    environment = dict.fromkeys(("POCL_MAX_PTHREAD_COUNT", "POCL_CPU_MAX_CU_COUNT"), str(placement.threads))
    result = call_in_child(
        _KERNELS, cases, settings, placement, quick, environment=environment, progress=progress
    )
    if model or not (own_shape or layouts or dtypes):
        environment = PinningSettings().pinning_environment() | settings.rope_environment()
        rounds = 3 if quick else 31
        result += call_in_child(
            _GENERATION,
            model or ModelSettings(),
            settings,
            rounds,
            environment=environment,
            progress=progress,
        )
    return result


def _known(noun: str, asked: Sequence[str], known: Collection[Any]) -> list[Any]:
    for name in asked:
        if name not in known:
            raise InputError(f"unknown {noun} {name!r}: {suggestion(name, known)}")
    return list(dict.fromkeys(asked or known))
