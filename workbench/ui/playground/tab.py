"""The Playground's actions. The browser keeps its form, and in `job` the run that it shows."""

import hashlib
import json
from collections.abc import Iterator

from experiments.analysis.wording import listed
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from experiments.spec.experiment import Experiment
from storage import experiments
from storage.records import ACTIVE
from workbench.charts.text import shorten
from workbench.exporting import Selection
from workbench.ui.kit import jobs
from workbench.ui.kit.chart import chart_panel
from workbench.ui.kit.panel import Actions, Blamed, Fields, Replies, Reply, controls, macros
from workbench.ui.playground import draft
from workbench.ui.playground.columns import Columns
from workbench.ui.playground.examples import EXAMPLES, FIRST, Example
from workbench.ui.playground.placement import planned_html
from workbench.ui.settings import earlier
from workbench.ui.settings.form import columns_editor
from workbench.ui.shell import Shell, link

_CHARTS = "tradeoff,compute,speed,time_split,repetition_by_position,token_latency,latency_by_position,metric"


def _open(shell: Shell, fields: Fields) -> Replies:
    if not fields["columns"]:
        yield _whole(_with_example(Fields(), FIRST))
    elif fields["restored"]:
        yield _whole(fields)
    if fields["job"] and (record := experiments.find(shell.db, fields["job"])):
        yield from _follow(shell, record.id)


def _whole(fields: Fields) -> Reply:
    return Reply({"all": macros("playground/tab").whole(fields)} | _form(fields))


def _form(fields: Fields) -> dict[str, str]:
    editor = columns_editor(fields.nested("columns"), "playground-settings", least=2, most=4)
    prompt = macros("playground/tab").prompt(fields, EXAMPLES)
    return {"prompt": prompt, "settings": editor} | _edited(fields).regions


def _typed(fields: Fields) -> list[object]:
    return [fields["prompt"], fields["seeds"], fields["repeats"], fields.nested("columns")]


def _with_example(fields: Fields, example: Example) -> Fields:
    return fields.but(**example.fields(), untouched=earlier.fingerprint(_typed(example.fields())))


def _example(_: Shell, fields: Fields) -> Reply:
    example = EXAMPLES.get(fields["example"], FIRST)
    return Reply(_form(_with_example(earlier.put_aside(fields, _typed(fields)), example)))


def _undo(_: Shell, fields: Fields) -> Reply:
    (prompt, seeds, repeats, columns), fields = earlier.brought_back(fields, _typed(fields))
    return Reply(_form(fields.but(prompt=prompt, seeds=seeds, repeats=repeats, columns=json.dumps(columns))))


def _fingerprint(fields: Fields) -> str:
    """Of what decides the outputs. Names do not."""
    columns = fields.nested("columns")
    settings = [columns["base"], *(config["settings"] for config in columns["configs"])]
    return hashlib.sha256(json.dumps([fields["prompt"], settings], sort_keys=True).encode()).hexdigest()


def _edited(fields: Fields) -> Reply:
    is_stale = fields["ran"] not in ("", _fingerprint(fields))
    stale = macros("playground/tab").stale() if is_stale else ""
    return Reply({"placement": planned_html(fields.nested("columns")), "stale": stale})


def _experiment(fields: Fields) -> Experiment:
    return draft.experiment_of(fields["prompt"], fields["seeds"], fields["repeats"], fields.nested("columns"))


def _generate(shell: Shell, fields: Fields) -> Replies:
    try:
        job = Job.submit(shell.db, _experiment(fields), "playground")
    except Blamed:
        # Or the cause of an earlier run's failure would stand beside this one.
        yield Reply({"status": ""})
        raise
    record = store.find(shell.db, shell.queue.add(job, stream=True))
    cleared = {"status": controls.working("Starting…", 0), "stale": "", "charts": ""}
    yield Reply(cleared | _buttons(job.id), {"job": record.uuid, "ran": _fingerprint(fields)}, show="status")
    yield from _follow(shell, job.id)


def _buttons(running: int | None = None, finished: int | None = None) -> dict[str, str]:
    view = macros("playground/tab")
    return {"start": view.start(running), "next": view.next(running, finished)}


def _follow(shell: Shell, number: int) -> Iterator[Reply]:
    try:
        columns = Columns(shell.db, number)
        for live in shell.queue.watch(number):
            columns.follow(record := store.find(shell.db, number), live)
            shown = {"status": macros("kit/jobs").status(record, live), "outputs": columns.html()}
            yield Reply(shown | (_buttons(number) if record.status in ACTIVE else {}))
        if not any(column.trials for column in columns.each):
            yield Reply(_buttons())
            return
        columns.compare(selection := Selection(shell.db, [number]))
    except Exception:
        yield Reply(_buttons())
        raise
    yield Reply({"outputs": columns.html()} | _buttons(finished=number))
    charts = chart_panel("playground-chart", selection, _CHARTS)
    if any(trial.outcome.tree for column in columns.each for trial in column.trials):
        charts += chart_panel("playground-tree", selection, "beam_tree")
    yield Reply({"charts": charts})


def _generate_with_error_bars(shell: Shell, fields: Fields) -> Replies:
    seeds, repeats = draft.with_error_bars(_experiment(fields))
    yield Reply(fields={"seeds": seeds, "repeats": repeats})
    yield from _generate(shell, fields.but(seeds=seeds, repeats=repeats))


def _carry(shell: Shell, fields: Fields) -> Reply:
    """Named after its configurations, since the prompt is about to be replaced."""
    experiment = _experiment(fields)
    named = experiment.model_copy(update={"name": shorten(listed(list(experiment.configs), 3), 80)})
    return Reply(fields={"draft": files.to_yaml(named)}, go=link("experiment"))


PANELS: dict[str, Actions] = {
    "playground": {
        "open": _open,
        "example": _example,
        "undo": _undo,
        "edited": lambda _, fields: _edited(fields),
        "generate": _generate,
        "error_bars": _generate_with_error_bars,
        "stop": jobs.stop,
        "compare": lambda _, fields: Reply(go=link("compare", ids=fields["ids"])),
        "carry": _carry,
    }
}
