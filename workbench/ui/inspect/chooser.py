"""The list from which a trial is chosen."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from experiments.history import store
from storage import experiments, trials
from storage.database import Database
from storage.records import ExperimentRecord, TrialRecord
from workbench.charts.text import shorten
from workbench.charts.theme import HUES
from workbench.ui.kit.panel import Actions, Fields, Reply, macros
from workbench.ui.shell import Shell, link

PAGE = 7
MOST_EXPERIMENTS = 200


class Entry(NamedTuple):
    trial: TrialRecord
    config: str
    prompt: str
    hue: str

    @property
    def searched(self) -> str:
        trial = self.trial
        text = f"#{trial.experiment_id} {trial.id} {self.config} {self.prompt} {trial.outcome.text}"
        return text.casefold()


def _entries(db: Database, record: ExperimentRecord) -> Iterator[Entry]:
    """Repeats have the same tokens, so one stands for all."""
    prompts, configs = store.experiment_of(db, record).prompts, experiments.configurations(db, record.id)
    last = None
    for trial in trials.stream(db, record.id, (*trials.BULKY, "token_ids"), status="ok"):
        key = trial.key
        if last != (case := (key.config, key.prompt_index, key.seed)):
            last, repeat = case, key.repeat
        if key.repeat == repeat:
            prompt = prompts[key.prompt_index]
            text = prompt.turns[key.turn] if prompt.turns else prompt.label
            yield Entry(trial, configs[key.config].name, text, HUES[key.config % len(HUES)])


def _with_trials(db: Database) -> list[ExperimentRecord]:
    return [each for each in store.search(db, limit=MOST_EXPERIMENTS) if each.ok and each.kind != "benchmark"]


def _list(shell: Shell, fields: Fields, page: int) -> str:
    db, words = shell.db, fields["find"].casefold().split()
    records = [store.find(db, fields["experiment"])] if fields["experiment"] else _with_trials(db)
    matching = (
        entry
        for record in records
        for entry in _entries(db, record)
        if all(word in entry.searched for word in words)
    )
    found = list(islice(matching, (page - 1) * PAGE, page * PAGE + 1))
    kept = {name: fields[name] for name in ("experiment", "find") if fields[name]} | (
        {"page": str(page)} if page > 1 else {}
    )
    linked = [(entry, link("inspect", trial=entry.trial.id, **kept)) for entry in found[:PAGE]]
    return macros("inspect/tab").trial_list(linked, fields["trial"], page, len(found) > PAGE, bool(words))


def _open(shell: Shell, fields: Fields) -> Reply:
    names = {each.id: f"#{each.id} {shorten(each.name, 50)}" for each in _with_trials(shell.db)}
    if fields["experiment"] not in map(str, names):
        fields = fields.but(experiment="")
    return Reply(
        {"all": macros("inspect/tab").chooser(fields, names, _list(shell, fields, fields.whole("page") or 1))}
    )


ACTIONS: Actions = {
    "open": _open,
    "filter": lambda shell, fields: Reply({"list": _list(shell, fields, 1)}),
    "turn": lambda shell, fields: Reply({"list": _list(shell, fields, fields.whole("page") or 1)}),
}
