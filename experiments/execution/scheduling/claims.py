"""Who asks for the machine, and whether it is a short job or a study."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from storage.records import ExperimentRecord

SHORT_TRIALS = 16
"""A job of at most so many trials goes before studies."""


@dataclass(frozen=True)
class Claim:
    what: str = ""
    short: bool = True
    gives_way: bool = True
    withdrawn: Callable[[], bool] = lambda: False
    name: str = ""
    """Only the user's own jobs are told it. Every user of the machine can read `what`."""

    @classmethod
    def of(cls, record: ExperimentRecord) -> "Claim":
        kind = {"api": "API call", "playground": "Playground run"}.get(record.kind)
        # The name of a call or a Playground run quotes its prompt.
        what, name = (f"{kind} #{record.id}", "") if kind else (f"#{record.id}", record.name)
        if record.kind == "benchmark":
            return cls(what, short=False, gives_way=False, name=name)
        # A search knows only its first batch of trials.
        is_small = record.total <= SHORT_TRIALS and record.kind != "search"
        return cls(what, is_small or record.kind == "playground", name=name)


_claim: ContextVar[Claim | None] = ContextVar("claim", default=None)


def current_claim() -> Claim:
    return _claim.get() or Claim()


@contextmanager
def claiming(claim: Claim) -> Iterator[None]:
    """Whenever this thread asks for the machine within the block, it does so as `claim`."""
    token = _claim.set(claim)
    try:
        yield
    finally:
        _claim.reset(token)
