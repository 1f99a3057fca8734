"""The menu that chooses experiments, for Compare and Rate. It fills the field `ids`."""

from typing import get_args

from experiments.errors import InputError
from experiments.history import store
from storage.records import ExperimentRecord, Kind
from workbench.ui.kit.panel import Fields, Reply, macros
from workbench.ui.shell import Shell

LISTED = 30
_KINDS = [kind for kind in get_args(Kind) if kind != "benchmark"]


def chosen(shell: Shell, fields: Fields) -> tuple[list[ExperimentRecord], str]:
    """The experiments of `ids` that have trials, and why any other was left out."""
    db, records, problems = shell.db, {}, []
    for each in fields.many("ids"):
        try:
            record = store.find(db, each)
        except InputError:
            problems.append(f"There is no experiment {each[:40]}.")
            continue
        if record.kind == "benchmark":
            problems.append(f"Experiment {record.id} is a benchmark, which opens in the Lab tab.")
        else:
            records[record.id] = record
    return list(records.values()), " ".join(problems)


def picker(shell: Shell, fields: Fields) -> str:
    return macros("kit/picker").menu(
        chosen(shell, fields)[0], fields["find"], find(shell, fields).regions["found"]
    )


def find(shell: Shell, fields: Fields) -> Reply:
    """A panel that holds the menu needs this as its action `find`."""
    records, _ = chosen(shell, fields)
    # API calls are so many that they would bury the rest, so only a search lists them.
    kinds = [kind for kind in _KINDS if kind != "api" or fields["find"].strip()]
    found = store.search(shell.db, fields["find"], kinds=kinds, limit=LISTED + len(records))
    taken = {record.id for record in records}
    others = [record for record in found if record.id not in taken]
    return Reply({"found": macros("kit/picker").found(records, others[:LISTED], len(others) >= LISTED)})
