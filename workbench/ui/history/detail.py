"""One experiment: its state, its trials, and for a replay how it differs from the original."""

from dataclasses import replace
from itertools import islice
from typing import get_args

from experiments.errors import InputError
from experiments.history import store
from experiments.jobs import replay
from storage import experiments, trials
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord, TrialStatus
from workbench.ui.history import listing
from workbench.ui.kit.panel import Fields, Reply, macros
from workbench.ui.shell import Shell

PAGE = 20
_LIST_STATE = (*listing.FILTERS, "page", "picked")


def open_history(shell: Shell, fields: Fields) -> Reply:
    """The experiment that `id` names, or else the list."""
    if not fields["id"]:
        return listing.whole(shell, fields)
    db = shell.db
    try:
        record = store.find(db, fields["id"])
    except InputError:
        return replace(listing.whole(shell, fields), error=f"There is no experiment {fields['id'][:40]}.")
    if fields["shown"] != str(record.id):
        fields = fields.but(shown=record.id, config="", outcome="", trial_page=1, check_page=1)
    mode = table = checks = ""
    if record.kind != "benchmark":
        mode, table = (
            experiments.definition(db, record.id)["mode"],
            trial_table(shell, fields).regions["trials"],
        )
    if record.replay_of:
        checks = replay_checks(shell, fields).regions["replay"]
    html = macros("history/detail").detail(record, mode, fields, (*_LIST_STATE, "shown"), checks, table)
    return Reply(
        {"all": html}, address={"tab": "history", "id": str(record.id)}, then=listing.awaiting([record])
    )


def trial_table(shell: Shell, fields: Fields) -> Reply:
    db = shell.db
    record, page = store.find(db, fields["id"]), fields.whole("trial_page") or 1
    equal: dict[str, int | str] = {"status": fields["outcome"]} if fields["outcome"] else {}
    if (config := fields.whole("config")) is not None:
        equal["config"] = config
    found = list(
        islice(trials.stream(db, record.id, trials.BULKY, **equal), (page - 1) * PAGE, page * PAGE + 1)
    )
    prompts = store.experiment_of(db, record).prompts
    lines = []
    for trial in found[:PAGE]:
        prompt = prompts[trial.key.prompt_index]
        lines.append((trial, prompt.turns[trial.key.turn] if prompt.turns else prompt.label))
    configs = dict(enumerate(config.name for config in experiments.configurations(db, record.id)))
    statuses = {status: status for status in get_args(TrialStatus)}
    return Reply(
        {"trials": macros("history/detail").trials(lines, configs, statuses, fields, page, len(found) > PAGE)}
    )


def replay_checks(shell: Shell, fields: Fields) -> Reply:
    return Reply(
        {"replay": _report(shell.db, store.find(shell.db, fields["id"]), fields.whole("check_page") or 1)}
    )


def _report(db: Database, record: ExperimentRecord, page: int) -> str:
    draw = macros("history/detail")
    if record.status in ACTIVE:
        return draw.no_replay("Its tokens are checked against the original's once it has ended.")
    if experiments.find(db, record.replay_of or "") is None:
        return draw.no_replay("The experiment that this one replays is not in this database.")
    report = replay.report(db, record.id)
    checks = sorted(report.trials, key=lambda check: check.verdict == "identical")
    return draw.replay(report, checks[(page - 1) * PAGE : page * PAGE], page, len(checks) > page * PAGE)
