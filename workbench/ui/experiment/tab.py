"""The Experiment tab: a whole experiment file as a form, what it will cost, and the queue."""

import secrets
from collections.abc import Callable, Iterator
from pathlib import Path
from time import sleep
from typing import Any

import gradio as gr

from experiments import limits
from experiments.errors import EXPECTED, one_line
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec.prompts.readers import read_prompts
from experiments.spec.text_files import read_text
from storage import experiments
from storage.records import ACTIVE
from workbench.ui import markup
from workbench.ui.experiment import choices, loading, prompts
from workbench.ui.experiment.draft import Draft
from workbench.ui.experiment.form import Form, blank
from workbench.ui.experiment.loading import Loaded
from workbench.ui.shell import Params, Shell
from workbench.ui.widgets import settings_catalog
from workbench.ui.widgets.jobs import JobList
from workbench.ui.widgets.scripted import scripted
from workbench.ui.widgets.settings_form import columns_form

Updates = dict[Any, Any]

TYPING_PAUSE_S = 1.0

_HERE = Path(__file__).parent
_EDITOR = [_HERE.parent / "widgets" / f"settings_{part}.js" for part in ("fields", "chain", "editor")]
_CATALOG = (settings_catalog.catalog, settings_catalog.opencl)
_QUIET = {"show_progress": "hidden"}


def build(shell: Shell) -> None:
    _Tab(shell).listen()


def _part(name: str, value: Any, scripts: list[Path], server: tuple[Any, ...] = (), **props: Any) -> gr.HTML:
    return scripted(
        value,
        [*scripts, _HERE / f"{name}.js"],
        server,
        elem_id=f"experiment-{name}",
        elem_classes=["settings-form", "study"],
        **props,
    )


def _heading(title: str, about: str) -> None:
    gr.HTML(f'<h3>{title} <span class="quiet">{about}</span></h3>', elem_classes="study")


class _Tab:
    def __init__(self, shell: Shell) -> None:
        self.shell, self.draft, first = shell, gr.State(Draft()), blank()
        with gr.Row(elem_id="experiment"):
            with gr.Column(scale=1, min_width=560):
                self.origin = _part("origin", None, [], (choices.starts,))
                self.notice = gr.HTML(elem_id="experiment-notice")
                self.setup = _part(
                    "setup",
                    first.setup,
                    [*_EDITOR, _HERE / "prompts.js"],
                    (*_CATALOG, choices.prompt_choices),
                )
                _heading(
                    "Configurations", "Each starts from the base settings, and is compared with the first."
                )
                self.columns = columns_form(
                    first.columns, most=limits.CONFIGURATIONS.most, elem_id="experiment-configs"
                )
                self.plan = _part("plan", first.plan, _EDITOR, _CATALOG, keys=choices.other_keys())
                self.file = _part("file", {"text": ""}, [])
                # The scripts' own buttons press these, so that Gradio vouches for the uploaded path.
                self.prompt_upload = gr.UploadButton(elem_id="upload-prompts", elem_classes="stand-in")
                self.file_upload = gr.UploadButton(elem_id="upload-experiment", elem_classes="stand-in")
            with gr.Column(scale=0, min_width=350, elem_id="experiment-side"):
                self.summary = _part("summary", {}, [])
                _heading("Jobs", "They go on if you close this page.")
                self.jobs = JobList(
                    shell,
                    "experiment-jobs",
                    5,
                    ("experiment", "replay"),
                    "Nothing is queued. Start an experiment.",
                )

    def listen(self) -> None:
        forms = [self.setup, self.columns, self.plan]
        inputs, reviewed = [self.draft, *forms], [self.summary, self.file]
        filled = [*forms, *reviewed, self.notice]
        changes = [
            gr.on(
                [form.input for form in forms],
                self.review,
                inputs,
                reviewed,
                trigger_mode="always_last",
                **_QUIET,
            ),
            self.shell.on_open("experiment", self.open, [self.draft], filled),
            self.origin.select(self.pick, self.draft, filled, trigger_mode="always_last", **_QUIET),
            self.file.submit(self.paste, self.draft, filled, **_QUIET),
            self.file_upload.upload(self.upload_file, [self.draft, self.file_upload], filled, **_QUIET),
            self.prompt_upload.upload(self.upload_prompts, [self.prompt_upload, *inputs], filled, **_QUIET),
        ]
        for change in changes:
            change.then(self.find_pace, self.draft, self.summary, trigger_mode="multiple", **_QUIET)
        self.summary.check(self.check, inputs, self.summary, trigger_mode="multiple", **_QUIET)
        self.summary.stop(self.stop_check, self.draft, self.summary, **_QUIET)
        self.jobs.refresh_after(self.summary.submit(self.start, inputs, self.summary, **_QUIET).then)
        self.file.download(self.download, inputs, self.file, **_QUIET)

    def review(self, draft: Draft, *form: Any) -> Updates:
        draft.read(Form(*form))
        return {self.summary: draft.summary(), self.file: {"text": draft.file(whole=False)}}

    def _load(self, draft: Draft, read: Callable[[], Loaded | None], where: str = "") -> Updates:
        try:
            loaded = read()
        except EXPECTED as error:
            return {self.notice: markup.notice(where + one_line(error), "error")}
        if loaded is None:
            return {self.notice: gr.skip()}
        draft.upload = loaded.upload
        filled = dict(zip((self.setup, self.columns, self.plan), loaded.form, strict=True))
        updates: Updates = (
            filled | self.review(draft, *loaded.form) | {self.notice: markup.notice(loaded.message)}
        )
        updates[self.file]["loaded"] = secrets.token_hex(4)
        return updates

    def open(self, params: Params, draft: Draft) -> Updates:
        return self._load(draft, lambda: loading.from_params(params))

    def pick(self, draft: Draft, event: gr.EventData) -> Updates:
        return self.open({str(event.kind): str(event.value)}, draft)

    def paste(self, draft: Draft, event: gr.EventData) -> Updates:
        try:
            loaded = loading.from_text(str(event.text), "the text", draft.upload)
        except EXPECTED as error:
            problem = {"problem": one_line(error), "at": secrets.token_hex(4)}
            return {self.file: {"text": draft.file(whole=False)} | problem}
        return self._load(draft, lambda: loaded)

    def upload_file(self, draft: Draft, uploaded: str) -> Updates:
        path = Path(uploaded)
        return self._load(
            draft,
            lambda: loading.from_text(read_text(path), path.name, draft.upload, path.stem),
            f"{path.name}: ",
        )

    def upload_prompts(self, uploaded: str, draft: Draft, setup: dict[str, Any], *rest: Any) -> Updates:
        path = Path(uploaded)
        try:
            draft.upload = prompts.Upload(path.name, read_prompts(path))
        except EXPECTED as error:
            return {self.notice: markup.notice(one_line(error), "error")}
        setup["prompts"] |= {"source": "file", "file": prompts.preview(*draft.upload)}
        return {self.setup: setup, self.notice: ""} | self.review(draft, setup, *rest)

    def check(self, draft: Draft, *form: Any) -> Iterator[Any]:
        draft.read(Form(*form))
        yield from self._measure(draft)

    def find_pace(self, draft: Draft) -> Iterator[Any]:
        """Measure unasked where no pace is known, once typing has paused, and if no job would be held up."""
        if draft.wants_a_pace():
            experiment = draft.experiment
            sleep(TYPING_PAUSE_S)
            idle = not experiments.search(store.database(), statuses=ACTIVE)
            if idle and draft.experiment is experiment and draft.wants_a_pace():
                yield from self._measure(draft)
        yield gr.skip()

    def _measure(self, draft: Draft) -> Iterator[dict[str, Any]]:
        for _ in draft.measure(self.shell.queue):
            yield draft.summary()
        yield draft.summary()

    def stop_check(self, draft: Draft) -> dict[str, Any]:
        draft.stop_check()
        return draft.summary()

    def start(self, draft: Draft, *form: Any) -> dict[str, Any]:
        draft.read(Form(*form))
        draft.stop_check()
        if draft.experiment is None or draft.problem:
            return draft.summary() | {"refused": secrets.token_hex(4)}
        try:
            draft.started = self.shell.queue.add(Job.submit(store.database(), draft.experiment))
        except EXPECTED as error:
            return {"problem": one_line(error), "refused": secrets.token_hex(4)}
        return draft.summary()

    def download(self, draft: Draft, *form: Any) -> dict[str, Any]:
        draft.read(Form(*form))
        shown = {"text": draft.file(whole=False), "at": secrets.token_hex(4)}
        if draft.experiment is None:
            return shown | {"problem": draft.problem}
        return shown | {"download": {"name": draft.file_name(), "text": draft.file(whole=True)}}
