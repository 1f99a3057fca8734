"""Queued and running jobs, of this server and of any other process, each with its progress and a cancel."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.errors import EXPECTED, one_line
from experiments.history import store
from experiments.jobs.queue import Live
from storage import experiments
from storage.records import ACTIVE, ExperimentRecord, Kind
from workbench.progress import duration
from workbench.ui import markup
from workbench.ui.markup import escape
from workbench.ui.shell import Shell, link

_SCRIPT = Path(__file__).with_suffix(".js").read_text(encoding="utf-8")
_ENDED = ("finished", "failed", "cancelled", "interrupted")
_EVERY_TIME: dict[str, Any] = {"show_progress": "hidden", "trigger_mode": "multiple"}


@dataclass
class _Viewer:
    """One page's list. Only its newest follower draws."""

    turn: int = 0
    awaited: int | None = None
    """The job that was last followed. The next follower reports its end, if this one does not."""
    in_view: bool = False
    look: int = 0
    """The number of the page's newest word on `in_view`, since requests can overtake one another."""


class JobList:
    """It follows the queue by itself for as long as it is in view.

    Below the active jobs it lists the `recent` newest ended ones of `kinds`. `idle` stands in for an empty
    list. `ended` is a State with the record of the last job that was seen to end: listen to its `change`.
    """

    def __init__(
        self, shell: Shell, elem_id: str, recent: int = 0, kinds: Sequence[Kind] = (), idle: str = ""
    ) -> None:
        self._queue, self._recent, self._kinds, self._idle = shell.queue, recent, kinds, idle
        # Never empty: Gradio hides an empty component, which then cannot notice that it is in view.
        self.html = gr.HTML("<div></div>", js_on_load=_SCRIPT, elem_id=elem_id, elem_classes="jobs")
        self.ended = gr.State(None)
        self._viewer = gr.State(_Viewer())
        self.refresh_after(self.html.looked(_note_look, self._viewer, **_EVERY_TIME).then)
        self.refresh_after(self.html.cancel(_cancel, **_EVERY_TIME).then)

    def refresh_after(self, listener: Any) -> None:
        """Look again on an event that may have added a job: pass `button.click(...).then`."""
        listener(self._follow, self._viewer, [self.html, self.ended], **_EVERY_TIME)

    def _follow(self, viewer: _Viewer) -> Iterator[tuple[Any, Any]]:
        viewer.turn += 1
        turn, shown = viewer.turn, ""
        try:
            for lives in self._news():
                if viewer.turn != turn:
                    break
                ended = _if_ended(viewer.awaited)
                viewer.awaited = next(iter(lives), None if ended else viewer.awaited)
                if (html := self._draw(lives)) != shown or ended:
                    yield (shown := html), ended or gr.skip()
                if lives and not viewer.in_view:
                    break
        except EXPECTED as error:
            yield markup.notice(one_line(error), "error"), gr.skip()
        # Gradio sends a generator's last value once more when it ends, which would undo a newer follower's.
        yield gr.skip(), gr.skip()

    def _news(self) -> Iterator[dict[int, Live]]:
        yield {}
        while active := _active():
            number = active[0].id
            with closing(self._queue.watch(number)) as news:  # type: ignore[type-var]
                for live in news:
                    # A job of another process may get the machine first.
                    if [record.id for record in _active()[:1]] != [number]:
                        break
                    yield {number: live}
        # Also when none was active: the awaited job may have ended since the first look.
        yield {}

    def _draw(self, lives: Mapping[int, Live]) -> str:
        ended = experiments.search(store.database(), statuses=_ENDED, kinds=self._kinds, limit=self._recent)
        rows = "".join(_job(record, lives.get(record.id, Live())) for record in _active() + ended)
        return rows or (markup.empty(self._idle) if self._idle else "<div></div>")


def _note_look(viewer: _Viewer, event: gr.EventData) -> None:
    if event.number > viewer.look:
        viewer.in_view, viewer.look = bool(event.in_view), event.number


def _cancel(event: gr.EventData) -> None:
    if str(event.id).isdecimal() and (record := experiments.find(db := store.database(), int(event.id))):
        store.cancel(db, record.id)


def _if_ended(number: int | None) -> ExperimentRecord | None:
    record = experiments.find(store.database(), number) if number else None
    return record if record and record.status not in ACTIVE else None


def _active() -> list[ExperimentRecord]:
    records = experiments.search(store.database(), statuses=ACTIVE)
    return sorted(records, key=lambda record: (record.status != "running", record.id))


def _job(record: ExperimentRecord, live: Live) -> str:
    active = record.status in ACTIVE
    status = "cancelling" if active and record.cancel_requested else record.status
    facts = [f"{record.ok:,} of {record.total:,} trials"] if record.total else []
    if record.failed:
        facts.append(f"{record.failed:,} failed")
    if active and record.seconds_left:
        facts.append(f"about {duration(record.seconds_left)} left")
    if live.message:
        facts.append(live.message + (f" ({live.fraction:.0%})" if live.fraction else ""))
    done = live.fraction or (record.ok + record.failed) / max(record.total, 1)
    bar = f'<progress value="{done:.4f}"></progress>'
    problems = [markup.notice(warning, "warning") for warning in live.warnings]
    if record.error and not active:
        problems.append(markup.notice(record.error, "error" if status == "failed" else "warning"))
    return (
        f'<div class="job {status}" data-job="{record.id}">'
        f'<div class="job-name"><span class="job-status">{status}</span> '
        f"#{record.id} <b>{escape(record.name)}</b></div>"
        f'{bar if active and record.total else ""}<p class="quiet">{escape(" · ".join(facts))}</p>'
        f'<div class="job-actions">{_actions(record)}</div>{"".join(problems)}</div>'
    )


def _actions(record: ExperimentRecord) -> str:
    if record.status in ACTIVE:
        return "" if record.cancel_requested else f'<button data-cancel="{record.id}">Cancel</button>'
    if record.kind == "benchmark":
        links = {"Show": link("lab", ids=record.id)} if record.status == "finished" else {}
    else:
        links = {"Compare": link("compare", ids=record.id)} if record.ok else {}
        links["Details"] = link("history", id=record.id)
    return "".join(f'<a href="{escape(address)}">{text}</a>' for text, address in links.items())
