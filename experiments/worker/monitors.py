"""What the worker does between the steps of a generation, off the clock."""

from time import monotonic
from typing import Any

from experiments.children.channel import Channel
from experiments.decoding.guide import Guide
from experiments.decoding.records import Watcher
from experiments.worker import load
from experiments.worker.messages import Setup
from experiments.worker.rope_link import RopeLink

SHOW_EVERY_S = 0.3


class Heartbeat(Watcher):
    def __init__(self, channel: Channel, patience_s: float) -> None:
        self._channel, self.patience_s = channel, patience_s

    def alive(self) -> None:
        self._channel.beat()

    def step(self) -> bool:
        self.alive()
        return False


class TrialMonitor(Heartbeat):
    """Also streams the text, and measures memory, outside load and RoPE's share of the time."""

    def __init__(self, channel: Channel, link: RopeLink | None, setup: Setup, stream: Guide | None) -> None:
        super().__init__(channel, setup.patience_s)
        self.first_token_at = 0.0
        self._link, self._stream = link, stream
        self._shown_at = 0.0
        if link:
            link.reset()
        load.reset_peak_memory()
        self._outside = load.OutsideLoad(setup.placement.cpus)

    def prefilled(self) -> None:
        self.first_token_at = monotonic()
        self._after_prefill = self._link.totals() if self._link else None

    def step(self) -> bool:
        super().step()
        return self._stream is not None and monotonic() - self._shown_at > SHOW_EVERY_S

    def show(self, text: str) -> None:
        with self._outside.paused():
            self._channel.show(self._stream.so_far(text) if self._stream else text)
        self._shown_at = monotonic()

    def finish(self, decode_steps: int) -> dict[str, Any]:
        values: dict[str, Any] = {
            "disturbed": self._outside.disturbed(),
            "peak_rss_mb": load.peak_memory_mb(),
        }
        totals = self._link.totals() if self._link else None
        values["rope_calls"] = totals.calls if totals else 0
        if totals and decode_steps:
            parts = {
                f"rope_{part}_per_token": (getattr(totals, part) - getattr(self._after_prefill, part))
                / decode_steps
                for part in ("kernel_ms", "transfer_ms", "hook_ms")
            }
            values |= parts | {"rope_ms_per_token": sum(parts.values())}
        return values
