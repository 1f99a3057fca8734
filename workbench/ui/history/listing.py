"""The list of experiments, a page at a time."""

from collections.abc import Sequence
from typing import get_args

from experiments.errors import InputError
from experiments.history import store
from storage import calls, experiments, growth
from storage.records import ACTIVE, ExperimentRecord, JobStatus, Kind
from workbench.ui.kit import jobs
from workbench.ui.kit.panel import Call, Fields, Reply, macros
from workbench.ui.shell import Shell, link

PAGE = 25
FILTERS = ("search", "status", "kind", "tag")


def whole(shell: Shell, fields: Fields) -> Reply:
    offered = {
        "status": get_args(JobStatus),
        "kind": get_args(Kind),
        "tag": experiments.all_tags(shell.db),
    }
    # A filter that no control can show would hide rows without saying why.
    fields = fields.but(**{name: "" for name, values in offered.items() if fields[name] not in values})
    found = rows(shell, fields)
    filters = {name: {value: value for value in values} for name, values in offered.items()}
    html = macros("history/listing").listing(fields, filters, found.regions["rows"])
    return Reply({"all": html}, address=found.address, then=found.then)


def rows(shell: Shell, fields: Fields) -> Reply:
    page = fields.whole("page") or 1
    filtered = any(fields[name] for name in FILTERS)
    records = store.search(
        shell.db,
        fields["search"],
        statuses=fields.many("status"),
        kinds=fields.many("kind") if filtered else calls.OTHER_KINDS,
        tag=fields["tag"],
        limit=PAGE + 1,
        offset=(page - 1) * PAGE,
    )
    if page > 1 and not records:
        return rows(shell, fields.but(page=1))
    shown, picked = records[:PAGE], [str(record.id) for record in _ticked(shell, fields)]
    results = growth.confirmations(shell.db, [record.uuid for record in shown if record.kind == "search"])
    folded = calls.summary(shell.db) if page == 1 and not filtered else None
    html = macros("history/listing").rows(shown, results, folded, picked, page, len(records) > PAGE, filtered)
    return Reply(
        {"rows": html},
        address={"tab": "history", "page": str(page) if page > 1 else "", "picked": ",".join(picked)}
        | {name: fields[name] for name in FILTERS},
        then=awaiting(records),
    )


def _ticked(shell: Shell, fields: Fields) -> list[ExperimentRecord]:
    """Oldest first, and without any that has been deleted since."""
    numbers = sorted({int(each) for each in fields.many("picked") if each.isdecimal() and len(each) < 19})
    return list(filter(None, (experiments.find(shell.db, number) for number in numbers)))


def awaiting(records: Sequence[ExperimentRecord]) -> Call | None:
    """The view is drawn again when a job that it shows has ended."""
    active = [record.id for record in records if record.status in ACTIVE]
    return jobs.awaiting("history-jobs", min(active)) if active else None


def compare_ticked(shell: Shell, fields: Fields) -> Reply:
    """The oldest comes first, which makes it the baseline."""
    records = _ticked(shell, fields)
    if not records:
        raise InputError("Tick one or more experiments first.")
    benchmarks = {record.kind == "benchmark" for record in records}
    if len(benchmarks) > 1:
        raise InputError("A benchmark can be compared only with other benchmarks.")
    ids = ",".join(str(record.id) for record in records)
    return Reply(go=link("lab" if benchmarks.pop() else "compare", ids=ids))
