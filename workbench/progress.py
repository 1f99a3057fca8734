"""A job's progress, on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn

from experiments.children.control import Listener


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


@contextmanager
def progress_on_stderr(wanted: bool = True) -> Iterator[Listener]:
    if not wanted:
        yield Listener()
        return
    # Never redrawn by a timer, which would run beside the clock.
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    )
    if not bar.console.is_terminal:
        yield _Terminal(bar)
        return
    with bar:
        yield _Terminal(bar)


class _Terminal(Listener):
    """A bar on a terminal. In a log, a line for each new stage and one every ten seconds."""

    def __init__(self, bar: Progress) -> None:
        self._bar, self._task = bar, bar.add_task("Starting", total=None)
        self._stage, self._shown_at = "", 0.0
        self._warned: set[str] = set()

    def _print(self, line: str) -> None:
        self._bar.console.print(line, markup=False, highlight=False, emoji=False, soft_wrap=True)

    def _show(self, stage: str, text: str, fraction: float | None) -> None:
        interactive = self._bar.console.is_terminal
        if stage == self._stage and monotonic() - self._shown_at < (0.1 if interactive else 10):
            return
        self._stage, self._shown_at = stage, monotonic()
        if interactive:
            self._bar.update(self._task, description=text, total=1, completed=fraction or 0, refresh=True)
        else:
            self._print(f"{text} ({fraction:.0%})" if fraction else text)

    def progress(self, message: str, fraction: float | None = None) -> None:
        self._show(message, message, fraction)

    def warning(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            self._print(f"Warning: {message}")

    def stored(self, done: int, total: int, seconds_left: int | None) -> None:
        self._show("trials", f"{done:,} of {total:,} trials{_left(seconds_left)}", done / max(total, 1))

    def counted(self, stage: str, done: int, total: int, seconds_left: int | None) -> None:
        self._show(stage, f"{stage}: {done:,} of {total:,}{_left(seconds_left)}", done / total)


def _left(seconds: int | None) -> str:
    return f", about {duration(seconds)} left" if seconds else ""
