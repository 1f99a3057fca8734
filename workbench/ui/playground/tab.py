"""The Playground's controls, and what they set off."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.errors import EXPECTED, one_line
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from workbench.exporting import Selection
from workbench.ui import markup
from workbench.ui.playground import draft
from workbench.ui.playground.columns import Columns
from workbench.ui.playground.placement import planned_html
from workbench.ui.playground.rounding import Rounding
from workbench.ui.shell import Shell
from workbench.ui.widgets.chart_panel import chart_panel, showing
from workbench.ui.widgets.job_status import job_status
from workbench.ui.widgets.settings_form import columns_form

Updates = dict[Any, Any]

_CHARTS = (
    "tradeoff",
    "speed",
    "time_split",
    "repetition_by_position",
    "token_latency",
    "latency_by_position",
    "metric",
)
_NOTHING_YET = (
    "Press Generate. Each column's text appears here, with its speed, its quality and what its knobs did."
)
_QUIETLY: dict[str, Any] = {"show_progress": "hidden"}


@dataclass
class _Visit:
    """What one page remembers."""

    columns: Columns | None = None
    is_fresh: bool = False
    """The last press of Generate queued a job."""


def build(shell: Shell) -> None:
    _Playground(shell).connect()


class _Playground:
    def __init__(self, shell: Shell) -> None:
        self.shell = shell
        self.visit = gr.State(_Visit())
        with gr.Row(elem_id="playground-top", equal_height=True):
            self.prompt = gr.Textbox(draft.EXAMPLE_PROMPT, label="Prompt", lines=2, max_lines=12, scale=12)
            self.seeds = gr.Textbox(
                "1",
                label="Seeds",
                info="As 1, 2 or 1-6",
                placeholder="random",
                max_lines=1,
                min_width=150,
            )
            self.repeats = gr.Textbox("1", label="Repeats", info="For timing", max_lines=1, min_width=150)
            with gr.Column(scale=1, min_width=150, elem_id="playground-go"):
                self.generate = gr.Button("Generate", variant="primary", size="md")
                self.stop = gr.Button("Stop", size="sm", interactive=False)
        self.form = columns_form(draft.EXAMPLE_COLUMNS, least=2, most=4, elem_id="playground-settings")
        with gr.Accordion("Planned CPU placement", open=False, elem_id="playground-placement") as self.fold:
            self.placement = gr.HTML(apply_default_css=False)
        self.status = gr.HTML(elem_id="playground-status", apply_default_css=False, elem_classes="collapsing")
        self.outputs = gr.HTML(
            markup.empty(_NOTHING_YET),
            js_on_load=Path(__file__).with_name("outputs.js").read_text(encoding="utf-8"),
            apply_default_css=False,
            elem_id="playground-outputs",
        )
        with gr.Row(elem_classes="actions"):
            self.error_bars = gr.Button("Run again with error bars", size="sm", interactive=False)
            self.compare = gr.Button("Open in Compare", size="sm", interactive=False)
            self.carry = gr.Button("Carry to Experiment", size="sm")
        self.chart = chart_panel("playground-chart", _CHARTS)
        self.tree = chart_panel("playground-tree", ("beam_tree",))

    def connect(self) -> None:
        typed = [self.prompt, self.seeds, self.repeats, self.form]
        buttons = [self.generate, self.stop, self.error_bars, self.compare]
        panels = [self.status, self.outputs, self.chart, self.tree]
        for button, start in ((self.generate, self.start), (self.error_bars, self.start_with_error_bars)):
            # Streaming has few outputs, because the browser redraws each one at every update.
            (
                button.click(
                    start, [self.visit, *typed], [*buttons, *panels, self.seeds, self.repeats], **_QUIETLY
                )
                .then(self.stream, self.visit, [self.status, self.outputs], **_QUIETLY)
                .then(self.conclude, self.visit, [*buttons, *panels], **_QUIETLY)
                .then(self.explain_rounding, self.visit, self.outputs, trigger_mode="multiple", **_QUIETLY)
            )
        self.stop.click(self.cancel, self.visit, **_QUIETLY)
        self.outputs.click(self.measure_at_f32, self.visit, self.outputs, trigger_mode="multiple", **_QUIETLY)
        self.compare.click(self.open_compare, self.visit, self.shell.navigation, **_QUIETLY)
        self.carry.click(self.open_experiment, typed, [self.status, *self.shell.navigation], **_QUIETLY)

        is_unfolded = gr.State(False)
        self.fold.collapse(lambda: False, None, is_unfolded, **_QUIETLY)
        self.fold.expand(
            lambda form: (True, planned_html(form)), self.form, [is_unfolded, self.placement], **_QUIETLY
        )
        self.form.input(
            lambda shown, form: planned_html(form) if shown else gr.skip(),
            [is_unfolded, self.form],
            self.placement,
            trigger_mode="always_last",
            **_QUIETLY,
        )

    def refusal(self, error: Exception) -> Updates:
        return {self.status: markup.notice(one_line(error), "error")}

    def buttons(self, running: bool, has_results: bool = False) -> Updates:
        enabled = {
            self.generate: not running,
            self.stop: running,
            self.error_bars: has_results,
            self.compare: has_results,
        }
        return {button: gr.update(interactive=value) for button, value in enabled.items()}

    def start(self, visit: _Visit, prompt: str, seeds: str, repeats: str, form: dict[str, Any]) -> Updates:
        visit.is_fresh = False
        try:
            job = Job.submit(
                store.database(), draft.experiment_of(prompt, seeds, repeats, form), "playground"
            )
            self.shell.queue.add(job, stream=True)
        except EXPECTED as error:
            return self.refusal(error)
        visit.columns, visit.is_fresh = Columns(job.db, job.id), True
        cleared = {self.chart: showing(None), self.tree: showing(None), self.outputs: visit.columns.html()}
        return self.buttons(running=True) | cleared | {self.status: markup.working("Starting…", 0)}

    def start_with_error_bars(
        self, visit: _Visit, prompt: str, seeds: str, repeats: str, form: dict[str, Any]
    ) -> Updates:
        # If the form is at fault, `start` says how.
        with suppress(*EXPECTED):
            seeds, repeats = draft.with_error_bars(draft.experiment_of(prompt, seeds, repeats, form))
        return self.start(visit, prompt, seeds, repeats, form) | {self.seeds: seeds, self.repeats: repeats}

    def stream(self, visit: _Visit) -> Iterator[Updates]:
        if not (columns := visit.columns) or not visit.is_fresh:
            yield {self.status: gr.skip()}
            return
        try:
            for live in self.shell.queue.watch(columns.id):
                record = store.find(columns.db, columns.id)
                columns.follow(record, live)
                yield {self.status: job_status(record, live), self.outputs: columns.html()}
        except EXPECTED as error:
            yield self.refusal(error)

    def conclude(self, visit: _Visit) -> Updates:
        if not (columns := visit.columns) or not visit.is_fresh:
            return {self.status: gr.skip()}
        finished = [column.trials[0] for column in columns.each if column.trials]
        if not finished:
            return self.buttons(running=False) | {self.outputs: columns.html()}
        selection = Selection(columns.db, [columns.id])
        try:
            columns.compare(selection)
            searched = any(trial.outcome.beams for trial in finished)
            charts = {self.chart: showing(selection), self.tree: showing(selection if searched else None)}
        except EXPECTED as error:
            return self.buttons(running=False) | self.refusal(error)
        return self.buttons(running=False, has_results=True) | charts | {self.outputs: columns.html()}

    def explain_rounding(self, visit: _Visit) -> Iterator[Any]:
        yield from self.measuring(visit, lambda rounding: rounding.is_automatic and not rounding.answer)

    def measure_at_f32(self, visit: _Visit, pressed: gr.EventData) -> Iterator[Any]:
        yield from self.measuring(visit, lambda rounding: rounding.trial.record.id == pressed.trial)

    def measuring(self, visit: _Visit, is_wanted: Callable[[Rounding], bool]) -> Iterator[Any]:
        if columns := visit.columns:
            wanted = filter(is_wanted, [column.rounding for column in columns.each if column.rounding])
            for _ in chain.from_iterable(rounding.measure(self.shell.queue) for rounding in wanted):
                if visit.columns is not columns:
                    break
                yield columns.html()
        # Gradio sends a generator's last value once more when it ends, which would undo a newer run's.
        yield gr.skip()

    def cancel(self, visit: _Visit) -> None:
        if visit.columns:
            store.cancel(visit.columns.db, visit.columns.id)

    def open_compare(self, visit: _Visit) -> Updates:
        return self.shell.go("compare", ids=visit.columns.id if visit.columns else "")

    def open_experiment(self, prompt: str, seeds: str, repeats: str, form: dict[str, Any]) -> Updates:
        try:
            return self.shell.go(
                "experiment", draft=files.to_yaml(draft.experiment_of(prompt, seeds, repeats, form))
            )
        except EXPECTED as error:
            return self.refusal(error)
