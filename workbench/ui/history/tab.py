"""The History tab: every stored experiment, and what can be done with one."""

from functools import partial
from pathlib import Path
from typing import Any

import gradio as gr

from experiments.errors import EXPECTED, one_line
from experiments.history import bundle, store
from workbench.ui.history import changes, detail, listing
from workbench.ui.shell import Shell
from workbench.ui.widgets.jobs import JobList
from workbench.ui.widgets.panel import REFRESH, Action, opening, tab_panel


def build(shell: Shell) -> None:
    jobs = JobList(shell, "history-jobs")
    actions: dict[str, Action] = {
        "open": detail.open_history,
        "search": lambda fields: listing.rows(fields.but(page=1)),
        "turn": listing.rows,
        "compare": listing.compare_ticked,
        "checks": detail.replay_checks,
        "filter_trials": lambda fields: detail.trial_table(fields.but(trial_page=1)),
        "trials": detail.trial_table,
        "save": changes.save,
        "cancel": changes.cancel,
        "delete": changes.delete,
        "export": changes.export,
        "replay": partial(changes.replay, shell.queue),
        "replay_trial": lambda fields: changes.replay(shell.queue, fields.but(overrides="")),
        "resume": lambda fields: changes.resume(shell.queue, fields.but(sample="")),
        "time": partial(changes.resume, shell.queue),
        "score": partial(changes.score, shell.queue),
    }
    history = tab_panel(shell, "history", actions)
    upload = gr.UploadButton(elem_id="history-import")
    upload.upload(_import, upload, history, show_progress="hidden")

    def follow_jobs(*arguments: Any, **options: Any) -> None:
        # A job that ends before the list has seen it fires no `ended`.
        history.submit(*arguments, **options).then(None, None, history, js=REFRESH)

    jobs.refresh_after(follow_jobs)
    jobs.ended.change(lambda: opening(None), None, history, show_progress="hidden")


def _import(upload: str) -> dict[str, Any]:
    try:
        imported = bundle.read(store.database(), Path(upload))
    except EXPECTED as error:
        return opening(None, error=one_line(error))
    state = "was imported" if imported.new else "was here already"
    told = f"Experiment {imported.experiment} {state}: {imported.trials_added:,} trials added."
    return opening({"id": str(imported.experiment)}, told)
