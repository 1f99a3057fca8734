"""Deleting an experiment that has replays, whose verdicts are worked out from its tokens."""

from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.replay import report
from storage import growth
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord

_LISTED = 10


def consequences(db: Database, record: ExperimentRecord) -> list[str]:
    """What else a deletion touches, for the question that comes before it."""
    said = []
    if replays := growth.replays_of(db, record.uuid):
        more = f" and {len(replays) - _LISTED:,} more" if len(replays) > _LISTED else ""
        numbers = ", ".join(f"#{number}" for number in replays[:_LISTED]) + more
        said.append(
            f"Its replays ({numbers}) stay, and can no longer be checked trial by trial. "
            "Each keeps its verdict in its notes."
        )
    if confirmation := growth.confirmations(db, [record.uuid]).get(record.uuid):
        said.append(
            f"Its confirmation (#{confirmation}) stays. It loses the chart of the search, "
            "and can take no further prompts."
        )
    return said


def delete(db: Database, experiment: int | str) -> None:
    record, verdicts = store.find(db, experiment), {}
    for number in growth.replays_of(db, record.uuid):
        if store.find(db, number).status in ACTIVE:
            raise InputError(
                f"its replay, experiment {number}, is queued or running: wait for it, or cancel it"
            )
        found = report(db, number)
        changed = f" Changed: {'; '.join(found.changes)}" if found.changes else ""
        verdicts[number] = f"Against experiment {record.id}, which is deleted: {found.summary()}{changed}"
    store.delete(db, record.id)
    for number, verdict in verdicts.items():
        store.annotate(db, number, notes=f"{store.find(db, number).notes}\n{verdict}".strip())
