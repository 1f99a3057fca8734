"""The OpenCL backends in generation."""

from typing import Any

from experiments.rope.angles import Angles
from experiments.rope.backend import Backend, Binding
from experiments.rope.launch import Choice, Launch, Operands, upload_tables
from experiments.rope.reference import random_rotation, reference
from experiments.rope.rotation import Form, Rotation
from experiments.rope.runtime import Runtime
from experiments.rope.source import Source
from experiments.rope.tuning import base_launch, tuned_launch


class OpenCLBackend(Backend):
    """`scalar` keeps to width 1. `copy` moves tensors to and from a device that could have shared them."""

    def __init__(self, runtime: Runtime, source: Source, *, scalar: bool = False, copy: bool = False) -> None:
        super().__init__()
        self.shared = runtime.shares_memory and not copy
        self._runtime, self._source, self._scalar = runtime, source, scalar
        self._resident: dict[Angles, tuple[int, tuple[Any, Any]]] = {}
        self._choices: dict[tuple[Form, int], Choice] = {}

    def bind(self, angles: Angles, rotation: Rotation) -> Binding:
        table_rows, tables = self._resident.get(angles, (0, None))
        if tables is None or table_rows != len(rotation.cosines):
            tables = upload_tables(self._runtime, rotation.cosines, rotation.sines)
            self._resident[angles] = len(rotation.cosines), tables
        key = rotation.form, rotation.x.shape[2]
        if key not in self._choices:
            self._choices[key] = self._choose(*key)
        operands = Operands(self._runtime, rotation, self.shared, tables)
        launch = Launch(operands, self._source, self._choices[key])

        def run_with_copies() -> int:
            operands.x.upload()
            kernel_ns = launch.run()
            operands.y.download()
            return kernel_ns

        return Binding(operands.rows.upload, launch.run if self.shared else run_with_copies)

    def _choose(self, form: Form, heads: int) -> Choice:
        """Tuned for one token. That work-group fits any batch, so nothing is built once the clock runs."""
        step = random_rotation(form, 1, 1, heads)
        operands = Operands(self._runtime, step, self.shared)
        choice = (base_launch if self._scalar else tuned_launch)(
            operands, self._source, reference(step)
        ).choice
        for in_place in (False, True):
            batch = random_rotation(form, 2, 5, heads, in_place=in_place)
            Launch(Operands(self._runtime, batch, self.shared), self._source, choice, reference(batch))
        return choice
