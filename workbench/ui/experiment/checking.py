"""Checking a draft against its models, and starting it. Each yields whenever the draft has news."""

import contextvars
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from time import sleep

from experiments.children.control import Control
from experiments.history import store
from experiments.jobs.extend import ExtendJob
from experiments.tuning import starting
from storage import experiments
from storage.records import ACTIVE
from workbench.ui.experiment.activity import Activity
from workbench.ui.experiment.draft import Draft
from workbench.ui.kit.panel import Blamed
from workbench.ui.shell import Shell

TYPING_PAUSE_S = 1.0


def check(shell: Shell, draft: Draft, asked: bool = True) -> Iterator[None]:
    """An edit or a start ends it."""
    experiment, configs = draft.valid(), draft.configs
    times = asked or not (draft.estimate and draft.estimate.seconds)
    own = draft.activity = Activity("check" if asked else "look", "Waiting for the jobs that came first")
    control = Control(own, lambda: draft.activity is not own or own.state != "running")
    future = shell.queue.call(
        lambda executor: draft.findings.look(executor, experiment, configs, control, times, asked)
    )
    try:
        yield from own.follow(future)
    finally:
        future.cancel()
        own.stop()
    with draft.lock:
        draft.estimate_time(shell.db)
    yield


def look_unasked(shell: Shell, draft: Draft) -> Iterator[None]:
    """Where a pace or the prompts' text is not known, once typing has paused, if no job would be held up."""
    experiment = draft.experiment
    # An edit that changed nothing leaves a check running, and takes over the reporting of it.
    while draft.activity and draft.activity.state == "running" and draft.experiment is experiment:
        sleep(TYPING_PAUSE_S)
        with draft.lock:
            draft.estimate_time(shell.db)
        yield
    if _wants_a_look(draft):
        sleep(TYPING_PAUSE_S)
        if (
            draft.experiment is experiment
            and _wants_a_look(draft)
            and not store.search(shell.db, statuses=ACTIVE)
        ):
            yield from check(shell, draft, asked=False)


def _wants_a_look(draft: Draft) -> bool:
    if not (draft.experiment and draft.estimate and draft.findings.may_load(draft.configs)):
        return False
    if draft.activity and (draft.activity.kind, draft.activity.state) != ("look", "stopped"):
        return False
    return draft.estimate.seconds is None or not draft.findings.texts(
        draft.experiment, draft.configs[0].settings
    )


def start(shell: Shell, draft: Draft) -> tuple[Activity, Iterator[None]]:
    """It goes on whatever becomes of the page, unless it is stopped."""
    experiment, extends, last = draft.valid(), draft.extends, draft.activity
    if last and last.kind == "start":
        record = experiments.find(shell.db, last.result) if last.result else None
        if last.state == "running" or (record and record.status in ACTIVE):
            where = f", as experiment {record.id}" if record else ""
            raise Blamed(f"This very experiment is already under way{where}.", "start")
    own = draft.activity = Activity("start", "Planning the trials")
    control = Control(own, lambda: own.state == "stopped")

    def submit() -> int:
        if extends:
            return shell.queue.add(ExtendJob(shell.db, extends, experiment))
        return shell.queue.add(starting.submit(shell.db, experiment, control))

    pool = ThreadPoolExecutor(1, "start")
    # The request's context says who is acting.
    future = pool.submit(contextvars.copy_context().run, submit)
    pool.shutdown(wait=False)
    return own, own.follow(future)
