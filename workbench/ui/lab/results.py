"""The Lab's stored runs: their list, and the tables and charts of those that are ticked."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from experiments.analysis.wording import number
from experiments.errors import InputError, one_line
from experiments.history import bench_runs, store
from workbench.charts.tables import Table, bench_table
from workbench.ui.kit import downloads
from workbench.ui.kit.chart import chart_panel
from workbench.ui.kit.panel import Actions, Fields, Reply, controls, macros
from workbench.ui.kit.selection import selection_of
from workbench.ui.lab.verdicts import verdicts
from workbench.ui.shell import Shell

LISTED = 50

Rows = Sequence[Mapping[str, Any]]


def _open(shell: Shell, fields: Fields) -> Reply:
    db = shell.db
    records = store.search(db, statuses=["finished"], kinds=["benchmark"], limit=LISTED)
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
        result = _result(shell, fields.but(ids=",".join(map(str, ids))))
    else:
        result = controls.empty("Results appear here once a benchmark has finished.")
    return Reply({"all": macros("lab/tab").runs(listed, ids, result)}, error=problem)


def _show(shell: Shell, fields: Fields) -> Reply:
    return Reply({"result": _result(shell, fields)}, address={"tab": "lab", "ids": fields["ids"]})


def _ended(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["job"])
    if record.kind != "benchmark":
        return Reply()
    if record.status == "finished":
        address = {"tab": "lab", "ids": str(record.id)}
        return replace(_open(shell, fields.but(ids=record.id)), address=address, show="verdicts")
    if record.error:
        return replace(_open(shell, Fields()), error=f"Benchmark {record.id} did not finish: {record.error}")
    return replace(_open(shell, Fields()), notice=f"Benchmark {record.id} was cancelled.")


def _result(shell: Shell, fields: Fields) -> str:
    if not fields["ids"]:
        return controls.empty("Tick a run to see its results.")
    selection = selection_of(shell.db, fields)
    runs = selection.bench_runs()
    on_cpu = [name for name in _devices([row for rows in runs.values() for row in rows]) if "(CPU" in name]
    chart = chart_panel("lab-chart", selection)
    found = {run: verdicts(rows) for run, rows in runs.items()}
    return macros("lab/tab").result(fields, found, on_cpu, kernel_table(runs), bench_table(runs), chart)


def _devices(rows: Rows) -> list[str]:
    return list(
        dict.fromkeys(str(row.get("device")) for row in rows if row["impl"] == "scalar" and "layout" in row)
    )


def kernel_table(runs: Mapping[str, Rows]) -> Table:
    """A line for each case of the kernel lab: scalar against vector, beside the copy."""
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
    header = ["Case", "scalar (µs)", "vector (µs)", "Saved (%)", "vector GB/s", "copy GB/s", "Width"]
    return Table(["Run"] * (len(runs) > 1) + header, lines)


def _time(row: Mapping[str, Any]) -> str:
    return f"{number(row['median_us'])} [{number(row['low_us'])}, {number(row['high_us'])}]"


ACTIONS: Actions = {"open": _open, "show": _show, "ended": _ended, "export": downloads.export}
