"""The Experiment tab: a whole experiment file as a form, what it will cost, and the queue."""

import hashlib
import secrets
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from experiments import limits
from experiments.errors import EXPECTED, InputError, one_line
from experiments.spec.prompts import formats
from experiments.spec.text_files import read_text
from workbench import estimates
from workbench.ui.experiment import checking, choices, loading, preview, prompts, reading
from workbench.ui.experiment.draft import Draft, draft_of
from workbench.ui.experiment.form import Form, blank, extend
from workbench.ui.experiment.loading import Loaded
from workbench.ui.kit import downloads, jobs
from workbench.ui.kit.panel import Actions, Blamed, Call, Fields, Replies, Reply, blame, macros
from workbench.ui.settings import earlier
from workbench.ui.settings.form import columns_editor
from workbench.ui.shell import Shell

FILE_BOX = "experiment-file"


def _form(fields: Fields) -> Form:
    return Form(*map(fields.nested, Form._fields))


def _fingerprint(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def _columns(form: Form) -> str:
    return columns_editor(form.columns, "experiment-configs", most=limits.CONFIGURATIONS.most)


def _starts(shell: Shell) -> str:
    return macros("experiment/tab").starts(choices.starts(shell.db))


def _summary(draft: Draft) -> Reply:
    view = macros("experiment/summary")
    with draft.lock:
        regions = {
            "facts": view.facts(draft, estimates, preview),
            "check": view.check(draft),
            "outcome": view.outcome(draft),
            "preview": macros("experiment/preview").preview(draft, preview),
        }
    return Reply(regions)


def _read(shell: Shell, fields: Fields, form: Form, afresh: bool = False) -> tuple[Draft, dict[str, Any]]:
    """The draft of this form, and the regions that show it."""
    draft = draft_of(fields["key"])
    with draft.lock:
        changed = draft.read(shell.db, form, fields.whole("seed") or 0, afresh)
        text = draft.file(form)
        regions = _summary(draft).regions | {"file": macros("experiment/tab").file(text, _fingerprint(text))}
    return draft, regions | ({"columns": _columns(form)} if changed else {})


def _draw(shell: Shell, fields: Fields, loaded: Loaded) -> tuple[Draft, Reply]:
    draft, regions = _read(shell, fields, form := loaded.form)
    if loaded.is_stored:
        fields = fields.but(untouched=earlier.fingerprint(form))
    regions |= {"columns": _columns(form), "starts": _starts(shell)}
    html = macros("experiment/tab").whole(fields, form, regions, choices)
    return draft, Reply({"all": html}, notice=loaded.message)


def _load(shell: Shell, fields: Fields, loaded: Loaded) -> tuple[Draft, Reply]:
    """What the form held is kept for Undo."""
    if fields["setup"]:
        fields = earlier.put_aside(fields, _form(fields))
    return _draw(shell, fields.but(seed=secrets.randbelow(2**31)), loaded)


def _following(draft: Draft, news: Iterator[None]) -> Replies:
    for _ in news:
        yield _summary(draft)


def _show(shell: Shell, fields: Fields, loaded: Loaded, discard: str = "") -> Replies:
    draft, reply = _load(shell, fields, loaded)
    yield replace(reply, discard=discard)
    yield from _following(draft, checking.look_unasked(shell, draft))


def _open(shell: Shell, fields: Fields) -> Replies:
    is_drawn = fields["key"] and not fields["restored"]
    if not is_drawn:
        fields = fields.but(key=secrets.token_hex(16), seed=fields["seed"] or secrets.randbelow(2**31))
    if loaded := loading.from_params(shell.db, fields):
        yield from _show(shell, fields, loaded)
        return
    if is_drawn:
        draft, regions = _read(shell, fields, _form(fields))
        yield Reply(regions | {"starts": _starts(shell)})
    else:
        draft, reply = _draw(
            shell, fields, Loaded(_form(fields), "") if fields["restored"] else Loaded(blank(), "", True)
        )
        yield reply
    yield from _following(draft, checking.look_unasked(shell, draft))


def _start_from(shell: Shell, fields: Fields) -> Replies:
    """The menus have names of their own, or the browser would keep a choice and load it again."""
    yield Reply({"starts": _starts(shell)})
    if loaded := loading.from_params(
        shell.db, {name: fields[f"from_{name}"] for name in ("preset", "clone")}
    ):
        yield from _show(shell, fields, loaded)


def _undo(shell: Shell, fields: Fields) -> Replies:
    form, fields = earlier.brought_back(fields, _form(fields))
    again = " Undo again for the other." if fields["earlier"] else ""
    draft, reply = _draw(shell, fields, Loaded(Form(*form), f"The earlier form is back.{again}"))
    yield reply
    yield from _following(draft, checking.look_unasked(shell, draft))


def _ended(shell: Shell, fields: Fields) -> Reply:
    """A job has, and its timings may give an estimate."""
    return Reply(_read(shell, fields, _form(fields))[1] | {"starts": _starts(shell)})


def _is_edited(fields: Fields) -> bool:
    return bool(fields["drawn"]) and _fingerprint(fields["file"]) != fields["drawn"]


def _pasted(fields: Fields) -> Loaded:
    setup = _form(fields).setup
    with blame("file"):
        loaded = loading.from_text(fields["file"], "the text", setup["prompts"]["uploads"])
    if setup.get("extends"):
        extend(loaded.form, setup["extends"])
    return loaded


def _upload_file(shell: Shell, fields: Fields) -> Replies:
    path = fields.upload()
    notes: list[str] = []
    try:
        text = read_text(path, warn=notes.append)
        loaded = loading.from_text(text, path.name, _form(fields).setup["prompts"]["uploads"], path.stem)
    except EXPECTED as error:
        raise InputError(f"{path.name}: {one_line(error)}") from None
    return _show(shell, fields, loaded._replace(message=" ".join([loaded.message, *notes])))


def _upload_prompts(slot: str) -> Callable[[Shell, Fields], Reply]:
    def upload(shell: Shell, fields: Fields) -> Reply:
        form, message = _form(fields), ""
        with blame("prompts"):
            path, value = fields.upload(), form.setup["prompts"]
            limits.INPUT_FILE.check(path.stat().st_size, path.name)
            if slot != "task":
                formats.refuse_other_type(path)
            prompts.attach(value, slot, path)
        if slot == value["source"] == "file":
            message = reading.map_anew(value, form.setup.get("mapping", {}))
        regions = _read(shell, fields, form)[1] | {"setup": macros("experiment/tab").setup(form, choices)}
        # A review follows, since one that was asked for meanwhile knew nothing of the new prompts.
        return Reply(regions, notice=message, then=Call("experiment", "review", {}))

    return upload


def _edit_copy(shell: Shell, fields: Fields) -> Replies:
    draft, _ = _read(shell, fields, form := _form(fields))
    value, copy = form.setup["prompts"], prompts.typed(draft.valid().prompts)
    value |= {"source": "typed", "typed": copy["typed"], "examples": value["examples"] | copy["examples"]}
    # The task's settings stay, now as the user's own.
    form.columns.pop("from_task", None)
    return _show(shell, fields, Loaded(form, "The typed prompts are now a copy of those."))


def _review(shell: Shell, fields: Fields) -> Replies:
    draft, regions = _read(shell, fields, _form(fields))
    yield Reply(regions)
    yield from _following(draft, checking.look_unasked(shell, draft))


def _as_shown(shell: Shell, fields: Fields) -> tuple[Draft, Form, Reply]:
    """For a button: the experiment of the form, or that of the file box if it has been edited."""
    if not _is_edited(fields):
        draft, regions = _read(shell, fields, form := _form(fields), afresh=True)
        return draft, form, Reply(regions)
    if fields["began"] != fields["drawn"]:
        raise Blamed(
            "The form and this text have both been edited: load the text, or discard its edits.", "file"
        )
    draft, reply = _load(shell, fields, loaded := _pasted(fields))
    return draft, loaded.form, replace(reply, discard=FILE_BOX)


def _check(shell: Shell, fields: Fields) -> Replies:
    draft, _, reply = _as_shown(shell, fields)
    yield reply
    yield from _following(draft, checking.check(shell, draft))


def _stop(shell: Shell, fields: Fields) -> Reply:
    if (draft := draft_of(fields["key"])).activity:
        draft.activity.stop()
    return _summary(draft)


def _start(shell: Shell, fields: Fields) -> Replies:
    draft, _, reply = _as_shown(shell, fields)
    yield reply
    activity, news = checking.start(shell, draft)
    yield from _following(draft, news)
    number = activity.result
    yield replace(_summary(draft), then=jobs.awaiting("experiment-jobs", number) if number else None)


def _download(shell: Shell, fields: Fields) -> Replies:
    draft, form, reply = _as_shown(shell, fields)
    yield reply
    if draft.experiment is None:
        draft.valid()
    (path := downloads.new_path(draft.file_name())).write_text(draft.file(form, whole=True), encoding="utf-8")
    yield downloads.offer(path)


PANELS: dict[str, Actions] = {
    "experiment": {
        "open": _open,
        "ended": _ended,
        "clear": lambda shell, fields: _show(
            shell, fields, Loaded(blank(), "The form is empty again.", True)
        ),
        "start_from": _start_from,
        "undo": _undo,
        "paste": lambda shell, fields: _show(shell, fields, _pasted(fields), FILE_BOX),
        "upload_file": _upload_file,
        **{f"upload_{slot}_of_prompts": _upload_prompts(slot) for slot in ("file", "shots", "task")},
        "edit_copy": _edit_copy,
        "review": _review,
        "check": _check,
        "stop": _stop,
        "start": _start,
        "download": _download,
    }
}
