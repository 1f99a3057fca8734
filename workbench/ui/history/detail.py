"""One experiment: its state, its trials, and for a replay how it differs from the original."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import get_args

from experiments.errors import InputError
from experiments.history import searches, store
from experiments.jobs import deleting, replay
from experiments.jobs.extend import why_not_extendable
from experiments.spec.experiment import Experiment
from storage import experiments, trials
from storage.database import Database
from storage.records import ACTIVE, ExperimentRecord, TrialStatus
from workbench.ui.history import about, extending, listing, origin
from workbench.ui.kit.panel import Call, Fields, Reply, macros
from workbench.ui.shell import Shell

PAGE = 20
_LIST_STATE = (*listing.FILTERS, "page", "picked")
_OWN_STATE = ("config", "outcome", "trial_page", "check_page", *extending.STATE)


def open_history(shell: Shell, fields: Fields) -> Reply:
    """The experiment that `id` names, or else the list."""
    if not fields["id"]:
        return listing.whole(shell, fields)
    db = shell.db
    try:
        record = store.find(db, fields["id"])
    except InputError:
        return replace(listing.whole(shell, fields), error=f"There is no experiment {fields['id'][:40]}.")
    if fields["shown"] not in ("", str(record.id)):
        fields = fields.but(**dict.fromkeys((*_OWN_STATE, "run_code"), ""))
    fields = fields.but(shown=record.id)
    view = _view(shell, record, fields)
    html = macros("history/detail").detail(view, fields, (*_LIST_STATE, "shown"))
    awaited = listing.awaiting([record]) or (_outlook() if view.cards.get("extend") else None)
    return Reply({"all": html}, address={"tab": "history"} | _address(fields, record), then=awaited)


@dataclass(frozen=True)
class _View:
    record: ExperimentRecord
    about: dict[str, str]
    consequences: list[str]
    """Of deleting it."""
    mode: str = ""
    result: ExperimentRecord | None = None
    """What its Compare button opens."""
    lines: Sequence[str] = ()
    needs_consent: bool = False
    extendable: bool = False
    cards: dict[str, str] = field(default_factory=dict)


def _view(shell: Shell, record: ExperimentRecord, fields: Fields) -> _View:
    db = shell.db
    view = _View(record, about.as_typed(vars(record)), deleting.consequences(db, record))
    if record.kind == "benchmark":
        return view
    stored = store.experiment_of(db, record)
    extendable = record.status not in ACTIVE and not why_not_extendable(db, record)
    cards = {
        "extend": extending.form(db, record, stored, fields) if extendable and fields["grow"] else "",
        "tuning": origin.search_card(db, record),
        "replay": replay_checks(shell, fields).regions["replay"] if record.replay_of else "",
        "trials": _trials(db, record, stored, fields),
    }
    return replace(
        view,
        mode=stored.mode,
        result=searches.confirmation_of(db, record) if record.kind == "search" else record,
        lines=origin.lines(db, record),
        needs_consent=not stored.run_code and any(prompt.check == "tests" for prompt in stored.prompts),
        extendable=extendable,
        cards=cards,
    )


def _outlook() -> Call:
    """What the form adds is known only once the browser has put its draft back."""
    return Call("history", "preview", {})


def _address(fields: Fields, record: ExperimentRecord) -> dict[str, str]:
    first_pages = {name: "" for name in ("trial_page", "check_page") if fields[name] == "1"}
    return {"id": str(record.id)} | {name: fields[name] for name in _OWN_STATE} | first_pages


def trial_table(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["id"])
    html = _trials(shell.db, record, store.experiment_of(shell.db, record), fields)
    return Reply({"trials": html}, address=_address(fields, record))


def _trials(db: Database, record: ExperimentRecord, stored: Experiment, fields: Fields) -> str:
    configs = dict(enumerate(config.name for config in experiments.configurations(db, record.id)))
    statuses = {status: status for status in get_args(TrialStatus)}
    # A filter that no control can show would hide rows without saying why.
    page, config = fields.whole("trial_page") or 1, fields.whole("config")
    equal: dict[str, int | str] = {"status": fields["outcome"]} if fields["outcome"] in statuses else {}
    if config is not None and config in configs:
        equal["config"] = config
    found = list(
        islice(trials.stream(db, record.id, trials.BULKY, **equal), (page - 1) * PAGE, page * PAGE + 1)
    )
    lines = []
    for trial in found[:PAGE]:
        prompt = stored.prompts[trial.key.prompt_index]
        lines.append((trial, prompt.turns[trial.key.turn] if prompt.turns else prompt.label))
    return macros("history/detail").trials(lines, configs, statuses, fields, page, len(found) > PAGE)


def replay_checks(shell: Shell, fields: Fields) -> Reply:
    record = store.find(shell.db, fields["id"])
    html = _report(shell.db, record, fields.whole("check_page") or 1)
    return Reply({"replay": html}, address=_address(fields, record))


def _report(db: Database, record: ExperimentRecord, page: int) -> str:
    draw = macros("history/detail")
    if record.status in ACTIVE:
        return draw.no_replay("Its tokens are checked against the original's once it has ended.")
    if experiments.find(db, record.replay_of or "") is None:
        return draw.no_replay(
            "The experiment that this one replays is not in this database. "
            "If it was deleted here, the notes above have the verdict."
        )
    report = replay.report(db, record.id)
    checks = sorted(
        report.trials, key=lambda check: (check.verdict == "not run", check.verdict == "identical")
    )
    return draw.replay(report, checks[(page - 1) * PAGE : page * PAGE], page, len(checks) > page * PAGE)
