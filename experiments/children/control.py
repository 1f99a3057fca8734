"""How a running job reports, and how it is stopped."""

from collections.abc import Callable
from dataclasses import dataclass, field

from storage.records import TrialKey


class Listener:
    """Told how a job is going. No clock runs while it is called. This one does nothing."""

    streams = False
    """Whether `text` is wanted."""

    def progress(self, message: str, fraction: float | None = None) -> None:
        """Work other than trials: waiting, downloading, converting, loading."""

    def counted(self, stage: str, done: int, total: int, seconds_left: int | None) -> None:
        """Work on stored outputs, such as judging them."""
        self.progress(stage, done / total)

    def warning(self, message: str) -> None:
        pass

    def text(self, key: TrialKey, text: str) -> None:
        """The whole text of a running trial so far."""

    def stored(self, done: int, total: int, seconds_left: int | None) -> None:
        """Trials have been committed."""


@dataclass(frozen=True)
class Control:
    listener: Listener = field(default_factory=Listener)
    cancelled: Callable[[], bool] = lambda: False
    stall_timeout_s: float = 600
