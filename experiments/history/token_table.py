"""A row for each token of stored trials."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from experiments.errors import InputError
from experiments.history import store
from storage import trials
from storage.database import Database
from storage.records import TokenDetails, TrialRecord

COLUMNS = ("trial", "position", "token", "piece", "logprob", "entropy", "rank")
_UNREAD = ("prompt_token_ids", "token_ms", "beams", "tree", "evidence", "measures", "metrics")


def token_rows(
    db: Database,
    experiment_ids: Sequence[int],
    trial: int | str | None,
    evaluate: Callable[[int], TokenDetails],
) -> Iterator[tuple[Any, ...]]:
    """`evaluate` gives the details of a trial that was stored without them."""
    for record in _chosen(db, experiment_ids, trial):
        outcome = record.outcome
        details = outcome.token_details or evaluate(record.id)
        columns = outcome.token_ids or (), details["pieces"], outcome.logprobs or (), details["entropies"]
        for position, row in enumerate(zip(*columns, details["ranks"], strict=True)):
            yield record.id, position, *row


def _chosen(db: Database, experiment_ids: Sequence[int], trial: int | str | None) -> Iterator[TrialRecord]:
    if trial is None:
        for number in experiment_ids:
            yield from trials.stream(db, number, _UNREAD, status="ok")
    elif (record := store.find_trial(db, trial)).experiment_id in experiment_ids:
        yield record
    else:
        raise InputError(
            f"trial {trial} belongs to experiment {record.experiment_id}, and not to this result"
        )
