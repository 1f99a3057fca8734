"""The History tab: every stored experiment, and what can be done with one."""

from workbench.ui.history import changes, detail, extending, listing
from workbench.ui.kit.panel import Actions, Reply

PANELS: dict[str, Actions] = {
    "history": {
        "open": detail.open_history,
        "ended": changes.ended,
        "search": lambda shell, fields: listing.rows(shell, fields.but(page=1)),
        "turn": listing.rows,
        "tick": lambda shell, fields: Reply(address={"picked": fields["picked"]}),
        "compare": listing.compare_ticked,
        "checks": detail.replay_checks,
        "filter_trials": lambda shell, fields: detail.trial_table(shell, fields.but(trial_page=1)),
        "trials": detail.trial_table,
        "save": changes.save,
        "cancel": changes.cancel,
        "delete": changes.delete,
        "export": changes.export,
        "import": changes.import_bundle,
        "replay": changes.replay,
        "replay_trial": lambda shell, fields: changes.replay(shell, fields.but(overrides="")),
        "resume": lambda shell, fields: changes.resume(shell, fields.but(sample="")),
        "time": changes.resume,
        "preview": extending.preview,
        "attach": changes.attach,
        "extend": changes.extend,
        "score": changes.score,
    }
}
