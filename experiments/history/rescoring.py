"""Scoring stored trials again, without generating: on request, and when another scorer scored them."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from time import monotonic

from experiments.children.control import Control, Listener
from experiments.errors import Cancelled, InputError
from experiments.execution.scheduling.hold import give_way
from experiments.execution.scoring import scored, with_thoughts_split
from experiments.history import store
from experiments.history.derived import Derived
from experiments.metrics.answers import readiness
from experiments.metrics.scoring import SCORER
from experiments.spec.prompts.prompt import Prompt
from storage import trial_columns, trials
from storage.database import Database
from storage.errors import StorageError
from storage.records import ExperimentRecord, Outcome, TrialRecord

_PAGE_S = 0.25
"""How long scoring goes on before it stores, looks for a cancel and lets other jobs in."""
_REVISED = ("metrics", "evidence", "reasoning", "answer", "extracted", "beams")


Finished = tuple[TrialRecord, Prompt, list[str]]


def finished_trials(db: Database, record: ExperimentRecord) -> Iterator[Finished]:
    """Each successful trial, with its prompt and the replies before it."""
    prompts = store.experiment_of(db, record).prompts
    replies: list[str] = []
    for trial in trials.stream(db, record.id, ("tree", "token_ms"), status="ok"):
        replies = replies[: trial.key.turn]
        trial = replace(trial, outcome=with_thoughts_split(trial.outcome))
        yield trial, prompts[trial.key.prompt_index], list(replies)
        replies.append(trial.outcome.reply or "")


def rescore(db: Database, record: ExperimentRecord, control: Control, run_code: bool = False) -> None:
    """Run every installed metric on every output. `run_code` allows what the experiment itself does not."""
    experiment = store.experiment_of(db, record)
    run_code = run_code or experiment.run_code
    prompts = [] if experiment.mode == "likelihood" else list(experiment.prompts)
    if not run_code and any(prompt.check == "tests" for prompt in prompts):
        control.listener.warning(
            f"no code was run, and the tests keep their stored results: {readiness.ALLOW_CODE}"
        )
        prompts = [prompt for prompt in prompts if prompt.check != "tests"]
    readiness.require_checks(prompts, run_code, control)
    _score(db, record, finished_trials(db, record), control, run_code, only_update=False)


def update_scores(
    db: Database, record: ExperimentRecord, control: Control | None = None, run_code: bool = False
) -> str | None:
    """Bring the built-in scores of another version's trials up to date. Returns why some could not be.

    Looking at results passes no `run_code`, so it never runs a model's code.
    """
    derived, control, current = Derived(db, record), control or Control(), f"scorer-{SCORER}"
    if derived.load(current) is not None:
        return None
    if not (outdated := trial_columns.prompts_of_other_scorers(db, record.id, SCORER)):
        derived.save(current, {})
        return None
    experiment, cause = store.experiment_of(db, record), None
    prompts = {} if experiment.mode == "likelihood" else {n: experiment.prompts[n] for n in outdated}
    for check in {prompt.check for prompt in prompts.values()}:
        try:
            if check == "tests" and not run_code:
                flag = "" if experiment.run_code else " --run-code"
                command = f"workbench score {record.id}{flag}"
                raise InputError(f"its tests must run again, with “Score again” in History or `{command}`")
            readiness.require_checks([p for p in prompts.values() if p.check == check], run_code, control)
        except InputError as error:
            cause = str(error)
            outdated -= {number for number, prompt in prompts.items() if prompt.check == check}
    todo = (
        (trial, prompt, replies)
        for trial, prompt, replies in (finished_trials(db, record) if outdated else ())
        if trial.key.prompt_index in outdated and (trial.outcome.evidence or {}).get("scorer") != SCORER
    )
    try:
        _score(db, record, todo, control, run_code, only_update=True)
    except StorageError as error:
        cause = str(error)
    return cause and (
        f"Experiment {record.id} was scored by another version of the workbench, and its scores get no "
        f"verdict until they are brought up to date: {cause.rstrip('.')}."
    )


def _score(
    db: Database,
    record: ExperimentRecord,
    remaining: Iterator[Finished],
    control: Control,
    run_code: bool,
    only_update: bool,
) -> None:
    done = 0
    while True:
        if control.cancelled():
            raise Cancelled
        give_way()
        outcomes, until = {}, monotonic() + _PAGE_S
        for trial, prompt, replies in remaining:
            outcomes[trial.id] = scored(trial.outcome, prompt, replies, run_code, control, only_update)
            if monotonic() > until:
                break
        if not outcomes:
            return
        trials.revise(
            db, {key: {name: getattr(new, name) for name in _REVISED} for key, new in outcomes.items()}
        )
        warn_of_failed_metrics(outcomes.values(), control.listener)
        done += len(outcomes)
        control.listener.progress("Scoring", done / record.ok)


def warn_of_failed_metrics(outcomes: Iterable[Outcome], listener: Listener) -> None:
    for outcome in outcomes:
        for name, cause in (outcome.evidence or {}).get("score_errors", {}).items():
            listener.warning(f"the metric {name} failed, and is left empty: {cause}")
