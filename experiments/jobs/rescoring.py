"""Scoring stored trials again, without generating."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from time import monotonic

from experiments.children.control import Control, Listener
from experiments.errors import Cancelled
from experiments.execution.scheduling.hold import give_way
from experiments.execution.scoring import scored, with_thoughts_split
from experiments.history import store
from experiments.metrics.answers import readiness
from experiments.spec.prompts.prompt import Prompt
from storage import trials
from storage.database import Database
from storage.records import ExperimentRecord, Outcome, TrialRecord

_PAGE_S = 0.25
"""How long scoring goes on before it stores, looks for a cancel and lets other jobs in."""
_REVISED = ("metrics", "evidence", "reasoning", "answer", "extracted", "beams")


def finished_trials(
    db: Database, record: ExperimentRecord
) -> Iterator[tuple[TrialRecord, Prompt, list[str]]]:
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
    remaining, done = finished_trials(db, record), 0
    while True:
        if control.cancelled():
            raise Cancelled
        give_way()
        outcomes, until = {}, monotonic() + _PAGE_S
        for trial, prompt, replies in remaining:
            outcomes[trial.id] = scored(trial.outcome, prompt, replies, run_code, control)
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
