"""The progress of a job's stages other than generating, such as scoring and judging."""

from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

from experiments.children.control import Control
from experiments.errors import Cancelled
from storage import jobs
from storage.database import Database

T = TypeVar("T")

STORE_EVERY_S = 1.0


def tracked(
    db: Database, experiment_id: int, stage: str, items: Iterable[T], total: int, control: Control
) -> Iterator[T]:
    """The same items. Before each it looks for a cancel, and reports the count and the time that is left."""
    first_ended = stored_at = 0.0
    for done, item in enumerate(items):
        if control.cancelled():
            raise Cancelled
        seconds_left = None
        # The first item's time is left out, since it includes loading a model.
        if done <= 1:
            first_ended = monotonic()
        else:
            seconds_left = round((monotonic() - first_ended) / (done - 1) * max(0, total - done))
        if monotonic() - stored_at > STORE_EVERY_S:
            jobs.change(db, experiment_id, seconds_left=seconds_left)
            stored_at = monotonic()
        control.listener.counted(stage, done, total, seconds_left)
        yield item
