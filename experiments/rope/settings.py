"""Which code rotates queries and keys, and where."""

import os
from collections.abc import Mapping
from typing import Any, Literal, Self, get_args

from pydantic import field_validator, model_validator

from experiments.schema import Schema, Scope, setting

Backend = Literal["native", "numpy", "opencl-scalar", "opencl"]
BACKENDS: tuple[Backend, ...] = get_args(Backend)
OPENCL_BACKENDS: tuple[Backend, ...] = ("opencl-scalar", "opencl")


class RopeSettings(Schema):
    rope: Backend = setting(
        "native",
        "What computes RoPE: ggml's own op, NumPy, the scalar OpenCL kernel or the tuned one.",
        scope=Scope.CONTEXT,
    )
    rope_device: str | None = setting(
        None,
        "The OpenCL device: its index, its kind (gpu, cpu) or part of its name. Empty: a GPU, else any.",
        scope=Scope.CONTEXT,
        min_length=1,
        max_length=256,
    )
    rope_kernel: str | None = setting(
        None,
        "A .cl file whose kernel replaces ours in the opencl backend.",
        scope=Scope.CONTEXT,
        min_length=1,
        max_length=4096,
    )
    rope_transfer: Literal["auto", "copy", "staged"] = setting(
        "auto",
        "copy: copy tensors to and from the device, as for a discrete GPU. "
        "staged: also fetch them through ggml's backend, as for offloaded layers.",
        scope=Scope.CONTEXT,
    )
    rope_runtime: Literal["inline", "threads"] = setting(
        "inline",
        "Whether PoCL runs kernels on the calling thread or on its own threads. Other drivers ignore it.",
        scope=Scope.PROCESS,
    )

    @field_validator("rope_device", mode="before")
    @classmethod
    def _rope_device_by_index(cls, value: Any) -> Any:
        return str(value) if type(value) is int else value

    @model_validator(mode="before")
    @classmethod
    def _rope_kernel_implies_opencl(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("rope_kernel"):
            return {"rope": "opencl", **data}
        return data

    @model_validator(mode="after")
    def _rope_kernel_is_used(self) -> Self:
        if self.rope_kernel and self.rope != "opencl":
            raise ValueError(f"rope_kernel needs rope: opencl, got {self.rope!r}")
        return self

    def rope_environment(self) -> dict[str, str]:
        """Variables that the worker must start with. All backends get the same, so they can share one."""
        if self.rope_runtime == "threads" or "POCL_DEVICES" in os.environ:
            return {}
        # Waking a thread costs more than rotating a token, and that thread would compete with ggml's.
        return {"POCL_DEVICES": "basic"}
