"""Settings for how many threads compute, where they run and how they wait."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator, model_validator

from experiments.pinning.cpu_lists import MAX_CPUS, parse_cpus
from experiments.schema import Schema, Scope, setting

Policy = Literal["auto", "none", "compact", "spread", "performance", "partition", "manual"]
POLICIES: tuple[str, ...] = get_args(Policy)
Waiting = Literal["brief", "spin", "sleep"]

MAX_THREADS = 512
"""GGML_MAX_N_THREADS."""

# GOMP_SPINCOUNT (iterations) is read by GCC's OpenMP runtime, and KMP_BLOCKTIME (ms) by LLVM's. Each
# overrides OMP_WAIT_POLICY, so all three are always set: a value from the user's shell must not win.
# brief outlasts most waits between two operations. Less pays for wake-ups, which are dear on a virtual
# machine. More gains little, and beside a busy process the threads spin through each other's turns.
# spin ends only when the worker has gone idle.
_WAITING_ENVIRONMENT: dict[Waiting, dict[str, str]] = {
    "brief": {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "1000", "KMP_BLOCKTIME": "1"},
    "spin": {"OMP_WAIT_POLICY": "active", "GOMP_SPINCOUNT": "10000000", "KMP_BLOCKTIME": "200"},
    "sleep": {"OMP_WAIT_POLICY": "passive", "GOMP_SPINCOUNT": "0", "KMP_BLOCKTIME": "0"},
}


class PinningSettings(Schema):
    threads: int | None = setting(
        None,
        "Compute threads in each worker. Empty: the allowed cores, within the CPU quota, over the workers.",
        ge=1,
        le=MAX_THREADS,
    )
    prefill_threads: int | None = setting(
        None,
        "Compute threads for a prompt, and for any other pass over several tokens. Empty: as threads.",
        ge=1,
        le=MAX_THREADS,
    )
    pinning: Policy = setting("auto", "The policy that gives each compute thread a CPU.")
    cpus: tuple[Annotated[int, Field(ge=0, lt=MAX_CPUS, strict=True)], ...] | None = setting(
        None,
        "For manual pinning: CPUs, as a list or as 0-3,8. Threads take them in turn, worker after worker.",
        max_length=MAX_CPUS,
    )
    pin_offset: int = setting(
        0, "Start at this index of the allowed CPUs, leaving those before it free.", ge=0, lt=MAX_CPUS
    )
    workers: int = setting(1, "Worker processes that run trials at the same time.", ge=1, le=512)
    waiting: Waiting = setting(
        "brief",
        "What an idle compute thread does: spin, sleep, or spin for a brief time and then sleep.",
        scope=Scope.PROCESS,
    )

    @field_validator("cpus", mode="before")
    @classmethod
    def _cpus_as_typed(cls, value: Any) -> Any:
        if isinstance(value, int | str):
            value = [value]
        if not isinstance(value, list | tuple):
            return value
        return [
            cpu for item in value for cpu in (parse_cpus(item) if isinstance(item, str) else [item])
        ] or None

    @model_validator(mode="after")
    def _pinning_is_coherent(self) -> Self:
        if self.pinning == "manual" and self.cpus is None:
            raise ValueError("pinning is manual, which needs cpus, such as [0, 1]")
        if self.pinning != "manual" and self.cpus is not None:
            raise ValueError(f"cpus needs pinning: manual, and pinning is {self.pinning}")
        if self.pin_offset and self.pinning in ("none", "manual"):
            raise ValueError(f"pin_offset needs a policy that chooses CPUs, and pinning is {self.pinning}")
        return self

    def pinning_environment(self) -> dict[str, str]:
        """Variables to start the worker with. OpenMP reads them once, when llama.cpp is loaded."""
        return {
            **_WAITING_ENVIRONMENT[self.waiting],
            # Inherited values would pin threads, or run fewer of them, behind the plan's back.
            "OMP_PROC_BIND": "false",
            "OMP_DYNAMIC": "false",
            "OMP_THREAD_LIMIT": str(MAX_THREADS),
            "POCL_AFFINITY": "0",
        }
