"""Adding prompts, seeds or configurations to a stored experiment, and running only what is new."""

from dataclasses import dataclass
from itertools import islice
from typing import Any

from experiments import limits
from experiments.analysis.wording import count
from experiments.children.control import Control, Listener
from experiments.decoding.method import MAIN
from experiments.errors import InputError
from experiments.execution.host import Executor
from experiments.execution.scheduling.claims import Claim, claiming
from experiments.history import ownership, searches, store
from experiments.jobs.job import Job
from experiments.jobs.preflight import check_all
from experiments.spec.expansion import expand, loaded_by
from experiments.spec.experiment import Experiment
from experiments.spec.extension import Extension, extension
from experiments.spec.model_chains import fetch_model_chains
from experiments.spec.tuning_plan import body_of
from storage import growth, jobs, trials
from storage.database import Database
from storage.growth import ExtensionRecord, Size
from storage.records import ExperimentRecord, PlannedTrial


@dataclass(frozen=True)
class Addition:
    extension: Extension
    trials: list[PlannedTrial]
    entry: ExtensionRecord
    warnings: list[str]


def plan_addition(db: Database, record: ExperimentRecord, asked: Experiment) -> Addition:
    """What extending would do. It refuses all that can be known to fail without a model."""
    if refusal := why_not_extendable(db, record):
        raise InputError(refusal)
    stored, configs = store.experiment_of(db, record), store.configurations_of(db, record.id)
    try:
        asked, warnings = _held_out(db, record, stored, asked)
        grown = extension(stored, configs, asked)
        first_unit = trials.last_unit_and_repeat(db, record.id)[0] + 1
        lacking = grown.lacking(growth.conversations(db, record.id), first_unit)
        planned = list(islice(lacking, limits.TRIALS.most + 1))
        limits.TRIALS.check(record.total + len(planned), "the extended experiment")
    except InputError as error:
        raise InputError(f"cannot extend experiment {record.id}: {error}") from None
    if not planned:
        warnings.append(f"nothing is new: experiment {record.id} has all of these trials")
        if grown.restated:
            warnings.append(f"{' and '.join(grown.restated)} can change only along with new trials")
    checked = [bool(prompt.check or prompt.expected) for prompt in grown.experiment.prompts]
    if all(checked[: len(stored.prompts)]) and (unchecked := checked.count(False)):
        warnings.append(f"`correct` leaves out the {count(unchecked, 'new prompts')} with no expected answer")
    examples = [len(prompt.shots) for prompt in grown.experiment.prompts]
    if set(examples) != set(examples[: len(stored.prompts)]):
        warnings.append("the new prompts have another number of examples (shots) than the stored ones")
    before = Size(len(stored.prompts), len(stored.seeds), len(configs), stored.repeats, record.ok)
    return Addition(grown, planned, ExtensionRecord(first_unit, before, grown.restated), warnings)


def why_not_extendable(db: Database, record: ExperimentRecord) -> str | None:
    if record.kind == "search":
        result = searches.confirmation_of(db, record)
        instead = f"extend its confirmation, experiment {result.id}" if result else "resume it first"
        return f"experiment {record.id} is a search, whose budget and prompts are fixed: {instead}"
    if record.kind == "replay":
        return f"experiment {record.id} is a replay, which has its original's trials: extend the original"
    if record.kind == "benchmark":
        return f"experiment {record.id} is a benchmark, which has no trials"
    return None


def _held_out(
    db: Database, record: ExperimentRecord, stored: Experiment, asked: Experiment
) -> tuple[Experiment, list[str]]:
    """A search's confirmation takes the search's own file, and never a prompt that the search saw."""
    search = searches.search_of(db, record)
    if asked.tune is not None:
        if search is None:
            raise InputError("tune starts a search of its own: leave out tune, or run it anew")
        request = searches.as_written(db, search)
        if (request.tune, expand(request)) != (asked.tune, expand(asked)):
            raise InputError(f"tune or the configurations differ from those of search {search.id}")
        asked = asked.model_copy(
            update={key: getattr(stored, key) for key in ("base", "configs", "sweep", "tune")}
        )
    if search is None:
        if record.confirms and not set(map(body_of, stored.prompts)).issuperset(map(body_of, asked.prompts)):
            raise InputError(
                "its search is not stored here, so new prompts cannot be shown to be held out. Import the "
                "search's bundle, or run the tuned configurations as a new experiment"
            )
        return asked, []
    seen = set(map(body_of, store.experiment_of(db, search).prompts))
    unseen = tuple(prompt for prompt in asked.prompts if body_of(prompt) not in seen)
    if not unseen:
        raise InputError(f"search {search.id} saw all of these prompts, so none can judge its winners")
    left_out = len(asked.prompts) - len(unseen)
    warnings = [f"left out {count(left_out, 'prompts')} that search {search.id} saw"] * bool(left_out)
    return asked.model_copy(update={"prompts": unseen}), warnings


class ExtendJob(Job):
    """It stores nothing until the addition has passed every check, so a refusal spoils no experiment."""

    def __init__(self, db: Database, experiment: int | str, asked: Experiment) -> None:
        fetch_model_chains(asked, Listener().progress)
        with ownership.taking(db, record := store.find(db, experiment)) as lock:
            self.addition = plan_addition(db, store.find(db, record.id), asked)
            jobs.add(db, record.id, "extend")
        super().__init__(db, record.id, lock)
        self._is_stored, self.run_code = False, self.addition.extension.experiment.run_code

    def loads(self) -> list[dict[str, Any]]:
        return loaded_by(self.addition.extension.experiment, self.addition.extension.configs)

    def _run(self, executor: Executor, listener: Listener) -> str | None:
        grown = self.addition.extension
        control = Control(listener, self.cancelled, grown.experiment.stall_timeout_s)
        for warning in self.addition.warnings:
            listener.warning(warning)
        with executor.reserved(control):
            jobs.change(self.db, self.id, status="running")
            configs, hashes = self._as_already_run(grown.configs)
            check_all(executor, grown.experiment, configs, control, hashes, grown.positions)
            self._check_judge(executor, control)
        self._store_addition()
        # Its place in the machine's line goes by its size, which has changed.
        with claiming(Claim.of(store.find(self.db, self.id))):
            return super()._run(executor, listener)

    def _check_judge(self, executor: Executor, control: Control) -> None:
        """New outputs that another file judged could not be compared with the stored ones."""
        if (judge := self.addition.extension.experiment.judge) is None:
            return
        first = next(trials.stream(self.db, self.id, trials.BULKY, status="ok"), None)
        used = (first.outcome.evidence or {}).get("judge", {}) if first else {}
        alone = Experiment.parse({"prompts": ["-"], "base": judge.as_model() | {"max_tokens": 1}})
        hashes = {MAIN: used["sha256"]} if used.get("model") == judge.model else {}
        check_all(executor, alone, expand(alone), control, [hashes])

    def _store_addition(self) -> None:
        db, addition, grown = self.db, self.addition, self.addition.extension
        if addition.trials:
            growth.extend(
                db,
                self.id,
                grown.experiment.model_dump(mode="json"),
                [config.record() for config in grown.configs],
                [*growth.extensions_of(db, self.id), addition.entry],
                (trial.record() for trial in addition.trials),
            )
        else:
            jobs.change(db, self.id, kind="run")
        self._is_stored = True
        trials.reopen(db, self.id)

    def _cancel_the_rest(self) -> None:
        if self._is_stored:
            super()._cancel_the_rest()
