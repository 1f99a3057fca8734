"""The Playground's actions."""

from collections.abc import Iterator

from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.spec.experiment import Experiment
from workbench.exporting import Selection
from workbench.ui.kit import jobs
from workbench.ui.kit.chart import chart_panel
from workbench.ui.kit.panel import Actions, Fields, Replies, Reply, controls, macros
from workbench.ui.playground import draft
from workbench.ui.playground.columns import Columns
from workbench.ui.playground.placement import planned_html
from workbench.ui.settings.form import columns_editor
from workbench.ui.shell import Shell, link

_CHARTS = "tradeoff,speed,time_split,repetition_by_position,token_latency,latency_by_position,metric"


def _open(shell: Shell, fields: Fields) -> Reply:
    editor = columns_editor(draft.EXAMPLE_COLUMNS, "playground-settings", least=2, most=4)
    placement = planned_html(draft.EXAMPLE_COLUMNS)
    return Reply({"all": macros("playground/tab").whole(draft.EXAMPLE_PROMPT, editor, placement)})


def _experiment(fields: Fields) -> Experiment:
    return draft.experiment_of(fields["prompt"], fields["seeds"], fields["repeats"], fields.nested("columns"))


def _generate(shell: Shell, fields: Fields) -> Replies:
    job, view = Job.submit(shell.db, _experiment(fields), "playground"), macros("playground/tab")
    shell.queue.add(job, stream=True)
    columns = Columns(shell.db, job.id)
    cleared = {"status": controls.working("Starting…", 0), "outputs": columns.html(), "charts": ""}
    yield Reply(cleared | {"start": view.start(job.id), "next": view.next()})
    try:
        yield from _follow(shell, columns)
    except Exception:
        yield Reply({"start": view.start()})
        raise
    yield Reply({"start": view.start()})


def _follow(shell: Shell, columns: Columns) -> Iterator[Reply]:
    for live in shell.queue.watch(columns.id):
        record = store.find(shell.db, columns.id)
        columns.follow(record, live)
        yield Reply({"status": macros("kit/jobs").status(record, live), "outputs": columns.html()})
    if finished := [column.trials[0] for column in columns.each if column.trials]:
        columns.compare(selection := Selection(shell.db, [columns.id]))
        charts = chart_panel("playground-chart", selection, _CHARTS)
        if any(trial.outcome.beams for trial in finished):
            charts += chart_panel("playground-tree", selection, "beam_tree")
        following = macros("playground/tab").next(columns.id)
        yield Reply({"outputs": columns.html(), "charts": charts, "next": following})


def _generate_with_error_bars(shell: Shell, fields: Fields) -> Replies:
    seeds, repeats = draft.with_error_bars(_experiment(fields))
    yield Reply(fields={"seeds": seeds, "repeats": repeats})
    yield from _generate(shell, fields.but(seeds=seeds, repeats=repeats))


def _carry(shell: Shell, fields: Fields) -> Reply:
    return Reply(fields={"draft": files.to_yaml(_experiment(fields))}, go=link("experiment"))


PANELS: dict[str, Actions] = {
    "playground": {
        "open": _open,
        "plan": lambda _, fields: Reply({"placement": planned_html(fields.nested("columns"))}),
        "generate": _generate,
        "error_bars": _generate_with_error_bars,
        "stop": jobs.stop,
        "compare": lambda _, fields: Reply(go=link("compare", ids=fields["ids"])),
        "carry": _carry,
    }
}
