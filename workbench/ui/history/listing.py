"""The list of experiments, a page at a time."""

from typing import get_args

from experiments.errors import InputError
from experiments.history import store
from storage import experiments
from storage.records import ACTIVE, JobStatus, Kind
from workbench.ui.shell import link
from workbench.ui.widgets.panel import Fields, Reply, macros

PAGE = 25
FILTERS = ("search", "status", "kind", "tag")


def whole(fields: Fields) -> Reply:
    offered = {
        "status": get_args(JobStatus),
        "kind": get_args(Kind),
        "tag": experiments.all_tags(store.database()),
    }
    # A filter that no control can show would hide rows without saying why.
    fields = fields.but(**{name: "" for name, values in offered.items() if fields[name] not in values})
    found = rows(fields)
    filters = {name: {value: value for value in values} for name, values in offered.items()}
    html = macros("history_list").listing(fields, filters, found.regions["rows"])
    return Reply({"all": html}, address=found.address, active=found.active)


def rows(fields: Fields) -> Reply:
    page = fields.whole("page") or 1
    records = experiments.search(
        store.database(),
        fields["search"],
        fields.many("status"),
        fields.many("kind"),
        fields["tag"],
        limit=PAGE + 1,
        offset=(page - 1) * PAGE,
    )
    if page > 1 and not records:
        return rows(fields.but(page=1))
    filtered = any(fields[name] for name in FILTERS)
    html = macros("history_list").rows(
        records[:PAGE], fields.many("picked"), page, len(records) > PAGE, filtered
    )
    return Reply(
        {"rows": html},
        address={"tab": "history", "page": str(page) if page > 1 else ""}
        | {name: fields[name] for name in FILTERS},
        active=any(record.status in ACTIVE for record in records),
    )


def compare_ticked(fields: Fields) -> Reply:
    """The oldest comes first, which makes it the baseline."""
    db = store.database()
    records = sorted((store.find(db, each) for each in fields.many("picked")), key=lambda record: record.id)
    if not records:
        raise InputError("Tick one or more experiments first.")
    benchmarks = {record.kind == "benchmark" for record in records}
    if len(benchmarks) > 1:
        raise InputError("A benchmark can be compared only with other benchmarks.")
    ids = ",".join(str(record.id) for record in records)
    return Reply(go=link("lab" if benchmarks.pop() else "compare", ids=ids))
