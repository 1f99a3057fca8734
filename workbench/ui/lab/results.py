"""The Lab's stored runs: their list, and the tables and charts of those that are ticked."""

import secrets
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.analysis.wording import number
from experiments.errors import InputError, one_line
from experiments.history import bench_runs, store
from storage import experiments
from workbench.charts.tables import Table, bench_table
from workbench.ui.widgets import chart_panel, downloads
from workbench.ui.widgets.panel import Action, Fields, Reply, macros
from workbench.ui.widgets.selection import selection_of

LISTED = 50

Rows = Sequence[Mapping[str, Any]]


def actions() -> dict[str, Action]:
    return {
        "open": _open,
        "show": _show,
        "export": downloads.export,
        "chart": lambda fields: Reply(chart_panel.draw(fields).regions),
        "download_chart": chart_panel.download,
    }


def _open(fields: Fields) -> Reply:
    db = store.database()
    records = experiments.search(db, statuses=["finished"], kinds=["benchmark"], limit=LISTED)
    chosen, problem = records[:1], ""
    try:
        wanted = [store.find(db, each) for each in fields.many("ids")]
        for record in wanted:
            if not bench_runs.load(db, record).rows:
                raise InputError(f"benchmark {record.id} has no rows: it is {record.status}")
        chosen = wanted or chosen
    except InputError as error:
        problem = one_line(error)
    runs = {record.id: (record, bench_runs.load(db, record)) for record in records + chosen}
    listed = [
        (record, run, "; ".join(_devices(run.rows)) or run.environment.get("machine", {}).get("cpu", ""))
        for record, run in runs.values()
    ]
    ids = [record.id for record in chosen]
    if listed:
        result = _result(fields.but(ids=",".join(map(str, ids))))
    else:
        result = macros("controls").empty(
            "Results appear here once a benchmark has finished. A quick one takes under a minute."
        )
    return Reply({"all": macros("lab").runs(listed, ids, result)}, error=problem)


def _show(fields: Fields) -> Reply:
    return Reply({"result": _result(fields)}, address={"tab": "lab", "ids": fields["ids"]})


def _result(fields: Fields) -> str:
    if not fields["ids"]:
        return macros("controls").empty("Tick a run to see its results.")
    fields = fields.but(loaded=secrets.token_hex(4))
    runs = selection_of(fields).bench_runs()
    on_cpu = [name for name in _devices([row for rows in runs.values() for row in rows]) if "(CPU" in name]
    chart = chart_panel.framed(chart_panel.draw(fields), fields)
    return macros("lab").result(fields, len(runs) == 1, on_cpu, kernel_table(runs), bench_table(runs), chart)


def _devices(rows: Rows) -> list[str]:
    return list(
        dict.fromkeys(str(row.get("device")) for row in rows if row["impl"] == "scalar" and "layout" in row)
    )


def kernel_table(runs: Mapping[str, Rows]) -> Table:
    """A line for each case of the kernel lab: base against tuned, beside the copy."""
    lines = []
    for run, rows in runs.items():
        by_key = {(row["case"], row["impl"]): row for row in rows if "layout" in row}
        for (case, impl), tuned in by_key.items():
            if impl == "vector":
                base, copy = by_key[case, "scalar"], by_key[case, "copy"]
                saved = (100 * (1 - tuned[key]) for key in ("ratio", "ratio_high", "ratio_low"))
                lines.append(
                    [run] * (len(runs) > 1)
                    + [case, _time(base), _time(tuned), "{:.1f} [{:.1f}, {:.1f}]".format(*saved)]
                    + [number(tuned["gb_per_s"]), number(copy["gb_per_s"]), str(tuned["width"])]
                )
    header = ["Case", "Base (µs)", "Tuned (µs)", "Saved (%)", "Tuned GB/s", "Copy GB/s", "Width"]
    return Table(["Run"] * (len(runs) > 1) + header, lines)


def _time(row: Mapping[str, Any]) -> str:
    return f"{number(row['median_us'])} [{number(row['low_us'])}, {number(row['high_us'])}]"
