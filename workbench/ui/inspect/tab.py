"""The Inspector's parts, and what a click on each sets off."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.errors import EXPECTED, one_line
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from experiments.jobs.job import Job
from storage import trials
from workbench.exporting import Selection
from workbench.ui import markup
from workbench.ui.inspect import chooser, views
from workbench.ui.shell import Params, Shell
from workbench.ui.widgets.chart_panel import chart_panel, showing
from workbench.ui.widgets.job_status import job_status
from workbench.ui.widgets.panel import REFRESH, opening, panel
from workbench.ui.widgets.worker_call import WorkerCall

Updates = dict[Any, Any]
Stream = Generator[Updates, None, None]

_NO_TRIAL = "Choose a trial to see its text coloured by probability."
_NO_TOKEN = (
    "Click a token to see its alternatives and what each stage did. The arrow keys move on from there."
)


@dataclass
class _Visit:
    """What one page remembers."""

    opened: int = 0
    """Counts the trials that were opened, so that a slow answer about an earlier one is dropped."""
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
        shell.own_tabs["inspect"].select(None, None, self.chooser, js=REFRESH)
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

    def until_outdated(self, visit: _Visit, updates: Stream) -> Iterator[Updates]:
        """Pass updates on until another trial is opened, and show an error as one line."""
        opened = visit.opened
        with closing(updates):
            try:
                yield from takewhile(lambda _: visit.opened == opened, updates)
            except EXPECTED as error:
                if visit.opened == opened:
                    yield {self.status: markup.notice(one_line(error), "error")}
        # Gradio sends a generator's last value once more when it ends, which would undo a newer one's.
        yield {self.status: gr.skip()}

    def open(self, params: Params, visit: _Visit) -> Iterator[Updates]:
        visit.opened += 1
        yield from self.until_outdated(visit, self.trial_updates(params))

    def show_token(self, visit: _Visit, chosen: gr.EventData) -> Iterator[Updates]:
        yield from self.until_outdated(visit, self.token_updates(chosen.trial, chosen.position))

    def branch(self, visit: _Visit, picked: gr.EventData) -> Iterator[Updates]:
        updates = self.branch_updates(visit, picked.trial, picked.position, picked.token)
        yield from self.until_outdated(visit, updates)

    def stop(self, visit: _Visit) -> None:
        store.cancel(store.database(), visit.branch)

    def trial_updates(self, params: Params) -> Stream:
        shown = {self.chooser: opening(params), self.text: markup.empty(_NO_TRIAL), self.tree: showing(None)}
        shown |= dict.fromkeys((self.status, self.detail, self.beams), "")
        if not params.get("trial"):
            yield shown
            return
        try:
            trial = StoredTrial(db := store.database(), params["trial"])
        except EXPECTED:
            yield shown
            raise
        if trial.outcome.tree:
            shown[self.tree] = showing(Selection(db, [trial.record.experiment_id]), trial=trial.record.id)
        call = WorkerCall(self.shell.queue, trial.pieces, "Reading the tokens.")
        yield shown | {self.text: views.trial_html(db, trial, None), self.beams: views.beams_html(trial)}
        yield from ({self.status: news} for news in call.updates())
        coloured = views.trial_html(db, trial, call.result())
        yield {self.text: coloured, self.status: "", self.detail: markup.empty(_NO_TOKEN)}

    def token_updates(self, trial_id: str, position: int) -> Stream:
        trial = StoredTrial(store.database(), trial_id)
        call = WorkerCall(self.shell.queue, partial(trial.detail, position), "Replaying up to this token.")
        yield from ({self.status: news} for news in call.updates())
        yield {self.status: "", self.detail: views.detail_html(trial, call.result())}

    def branch_updates(self, visit: _Visit, trial_id: str, position: int, token: int) -> Stream:
        db, queue = store.database(), self.shell.queue
        job = Job.submit(db, StoredTrial(db, trial_id).branch(position, token), "playground")
        visit.branch = queue.add(job, stream=True)
        for live in queue.watch(job.id):
            record, text = store.find(db, job.id), "".join(text for _, text in live.texts.values())
            yield {self.status: job_status(record, live), self.detail: views.branch_html(record, text)}
        for trial in trials.stream(db, job.id, trials.BULKY, status="ok"):
            yield self.shell.go("inspect", trial=trial.id)
