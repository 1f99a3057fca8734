"""The Experiment tab: a whole experiment file as a form, what it will cost, and the queue."""

import secrets
from dataclasses import replace
from time import sleep

from markupsafe import escape

from experiments import limits
from experiments.errors import EXPECTED, InputError, one_line
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec.prompts.readers import read_prompts
from experiments.spec.text_files import read_text
from storage.records import ACTIVE
from workbench.ui.experiment import choices, loading, prompts
from workbench.ui.experiment.draft import Draft, draft_of
from workbench.ui.experiment.form import Form, blank
from workbench.ui.experiment.loading import Loaded
from workbench.ui.kit import downloads, jobs
from workbench.ui.kit.panel import Actions, Fields, Replies, Reply, macros
from workbench.ui.settings.form import columns_editor
from workbench.ui.shell import Shell

TYPING_PAUSE_S = 1.0


def _read(shell: Shell, fields: Fields) -> Draft:
    draft = draft_of(fields["key"])
    draft.read(shell.db, Form(*map(fields.nested, Form._fields)))
    return draft


def _summary(draft: Draft, problem: str = "") -> Reply:
    view, problem = macros("experiment/tab"), problem or draft.problem
    facts = view.facts(draft, problem)
    return Reply(
        {"facts": facts, "check": view.check(draft), "outcome": "" if problem else view.outcome(draft)}
    )


def _whole(shell: Shell, key: str, form: Form, message: str = "") -> Reply:
    editor = columns_editor(form.columns, "experiment-configs", most=limits.CONFIGURATIONS.most)
    return Reply({"all": macros("experiment/tab").whole(key, form, editor, choices, _starts(shell), message)})


def _starts(shell: Shell) -> str:
    return macros("experiment/tab").starts(choices.starts(shell.db))


def _open(shell: Shell, fields: Fields) -> Replies:
    if fields["key"]:
        yield Reply({"starts": _starts(shell)})
    else:
        fields = fields.but(key=secrets.token_hex(16))
        yield _whole(shell, fields["key"], blank())
    if loaded := loading.from_params(shell.db, fields):
        yield from _load(shell, fields, loaded)


def _load(shell: Shell, fields: Fields, loaded: Loaded) -> Replies:
    draft = draft_of(fields["key"])
    draft.upload = loaded.upload
    draft.read(shell.db, loaded.form)
    yield _whole(shell, fields["key"], loaded.form, loaded.message)
    yield from _review(shell, draft)


def _paste(shell: Shell, fields: Fields) -> Replies:
    return _load(shell, fields, loading.from_text(fields["file"], "the text", draft_of(fields["key"]).upload))


def _upload_file(shell: Shell, fields: Fields) -> Replies:
    path = fields.upload()
    try:
        loaded = loading.from_text(read_text(path), path.name, draft_of(fields["key"]).upload, path.stem)
    except EXPECTED as error:
        raise InputError(f"{path.name}: {one_line(error)}") from None
    return _load(shell, fields, loaded)


def _upload_prompts(shell: Shell, fields: Fields) -> Replies:
    path, draft, form = fields.upload(), draft_of(fields["key"]), Form(*map(fields.nested, Form._fields))
    draft.upload = prompts.Upload(path.name, read_prompts(path))
    form.setup["prompts"] |= {"source": "file", "file": prompts.preview(*draft.upload)}
    draft.read(shell.db, form)
    yield Reply({"setup": macros("experiment/tab").setup(form, choices), "status": ""})
    yield from _review(shell, draft)


def _review(shell: Shell, draft: Draft) -> Replies:
    """Measures unasked where no pace is known, once typing has paused, and if no job would be held up."""
    experiment = draft.experiment
    yield Reply(_summary(draft).regions | {"file": escape(draft.file(whole=False))})
    # An edit that changed nothing leaves a check running, and takes over the reporting of it.
    while draft.is_checking and draft.experiment is experiment:
        sleep(TYPING_PAUSE_S)
        yield _summary(draft)
    if draft.wants_a_pace():
        sleep(TYPING_PAUSE_S)
        if (
            draft.experiment is experiment
            and draft.wants_a_pace()
            and not store.search(shell.db, statuses=ACTIVE)
        ):
            yield from _check(shell, draft)


def _check(shell: Shell, draft: Draft) -> Replies:
    for _ in draft.measure(shell.queue):
        yield _summary(draft)
    yield _summary(draft)


def _stop_check(shell: Shell, fields: Fields) -> Reply:
    (draft := draft_of(fields["key"])).stop_check()
    return _summary(draft)


def _start(shell: Shell, fields: Fields) -> Reply:
    (draft := _read(shell, fields)).stop_check()
    try:
        draft.started = shell.queue.add(Job.submit(shell.db, draft.valid()))
    except EXPECTED as error:
        return _summary(draft, f"Not started: {one_line(error)}")
    return replace(_summary(draft), then=jobs.awaiting("experiment-jobs", draft.started))


def _download(shell: Shell, fields: Fields) -> Reply:
    if (draft := _read(shell, fields)).experiment is None:
        raise InputError(draft.problem)
    (path := downloads.new_path(draft.file_name())).write_text(draft.file(whole=True), encoding="utf-8")
    return downloads.offer(path)


PANELS: dict[str, Actions] = {
    "experiment": {
        "open": _open,
        "ended": lambda shell, _: Reply({"starts": _starts(shell)}),
        "paste": _paste,
        "upload_file": _upload_file,
        "upload_prompts": _upload_prompts,
        "review": lambda shell, fields: _review(shell, _read(shell, fields)),
        "check": lambda shell, fields: _check(shell, _read(shell, fields)),
        "stop_check": _stop_check,
        "start": _start,
        "download": _download,
    }
}
