"""The Inspector's parts, and what a click on each sets off."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.errors import EXPECTED, one_line
from experiments.running import store
from experiments.running.job import Job
from experiments.running.stored_trial import StoredTrial
from storage import trials
from workbench.exporting import Selection
from workbench.ui import markup
from workbench.ui.inspect import chooser, views
from workbench.ui.shell import Params, Shell
from workbench.ui.widgets.chart_panel import chart_panel, showing
from workbench.ui.widgets.job_status import job_status
from workbench.ui.widgets.panel import macros, opening, panel
from workbench.ui.widgets.worker_call import WorkerCall

Updates = dict[Any, Any]

_NO_TRIAL = "Choose a trial to see its text coloured by probability."
_NO_TOKEN = (
    "Click a token to see its alternatives and what each stage did. The arrow keys move on from there."
)


@dataclass
class _Visit:
    """What one page remembers."""

    trial: str = ""
    """The one in view. A slow answer about another is dropped."""
    branch: int = 0
    """The experiment of the branch that is being generated."""


def build(shell: Shell) -> None:
    _Inspector(shell).connect()


def _html(value: str = "", script: str | None = None, **options: Any) -> gr.HTML:
    source = script and Path(__file__).with_name(script).read_text(encoding="utf-8")
    return gr.HTML(value, js_on_load=source, apply_default_css=False, **options)


class _Inspector:
    def __init__(self, shell: Shell) -> None:
        self.shell = shell
        self.visit = gr.State(_Visit())
        with gr.Row():
            with gr.Column(scale=0, min_width=300):
                self.chooser = panel("inspect-chooser", chooser.ACTIONS)
            with gr.Column(min_width=480):
                self.text = _html(markup.empty(_NO_TRIAL), "text.js", elem_id="inspect-text")
                self.status = _html(elem_id="inspect-status", elem_classes="collapsing")
                self.detail = _html("", "detail.js", elem_id="inspect-detail")
                self.beams = _html(elem_id="inspect-beams")
        self.tree = chart_panel("inspect-tree", ("beam_tree",))

    def connect(self) -> None:
        shell, parts = self.shell, [self.text, self.status, self.detail]
        shell.on_open("inspect", self.open, [self.visit], [self.chooser, self.beams, self.tree, *parts])
        shell.own_tabs["inspect"].select(None, None, self.chooser, js="() => ({token: Date.now()})")
        self.text.select(
            self.show_token,
            self.visit,
            [self.status, self.detail],
            trigger_mode="always_last",
            show_progress="hidden",
        )
        self.detail.submit(
            self.branch, self.visit, [self.status, self.detail, *shell.navigation], show_progress="hidden"
        )
        self.detail.stop(self.stop, self.visit, show_progress="hidden")

    def refusal(self, error: Exception) -> Updates:
        return {self.status: markup.notice(one_line(error), "error")}

    def open(self, params: Params, visit: _Visit) -> Iterator[Updates]:
        wanted = visit.trial = params.get("trial", "")
        cleared = {self.chooser: opening(params), self.status: "", self.detail: "", self.beams: ""}
        cleared |= {self.text: markup.empty(_NO_TRIAL), self.tree: showing(None)}
        if not wanted:
            yield cleared
            return
        try:
            trial = StoredTrial(db := store.database(), wanted)
        except EXPECTED as error:
            yield cleared | self.refusal(error)
            return
        shown = visit.trial = str(trial.record.id)
        if trial.outcome.tree:
            search = Selection(db, [trial.record.experiment_id])
            cleared |= {
                self.tree: showing(search, trial=trial.record.id),
                self.beams: views.beams_html(trial),
            }
        yield cleared | {self.text: views.trial_html(db, trial, None)}
        call = WorkerCall(self.shell.queue, trial.pieces, "Reading the tokens.")
        try:
            for news in call.updates():
                if visit.trial != shown:
                    return
                yield {self.status: news}
            coloured = {self.text: views.trial_html(db, trial, call.result()), self.status: ""}
            coloured |= {self.detail: markup.empty(_NO_TOKEN)}
        except EXPECTED as error:
            coloured = self.refusal(error)
        if visit.trial == shown:
            yield coloured

    def show_token(self, visit: _Visit, chosen: gr.EventData) -> Iterator[Updates]:
        try:
            trial = StoredTrial(store.database(), chosen.trial)
            call = WorkerCall(
                self.shell.queue, partial(trial.detail, chosen.position), "Replaying up to this token."
            )
            for news in call.updates():
                if visit.trial == chosen.trial:
                    yield {self.status: news}
            answer = {self.status: "", self.detail: views.detail_html(trial, call.result())}
        except EXPECTED as error:
            answer = self.refusal(error)
        yield answer if visit.trial == chosen.trial else {self.status: gr.skip()}

    def branch(self, visit: _Visit, picked: gr.EventData) -> Iterator[Updates]:
        try:
            experiment = StoredTrial(db := store.database(), picked.trial).branch(
                picked.position, picked.token
            )
            visit.branch = branch = self.shell.queue.add(
                Job.submit(db, experiment, "playground"), stream=True
            )
            for live in self.shell.queue.watch(branch):
                if visit.trial != picked.trial:
                    return
                record = store.find(db, branch)
                growing = macros("inspect").branching(
                    record, "".join(text for _, text in live.texts.values())
                )
                yield {self.status: job_status(record, live), self.detail: str(growing)}
            for trial in trials.stream(db, branch, trials.BULKY, status="ok"):
                yield self.shell.go("inspect", trial=trial.id)
        except EXPECTED as error:
            yield self.refusal(error)

    def stop(self, visit: _Visit) -> None:
        store.cancel(store.database(), visit.branch)
