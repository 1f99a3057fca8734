"""Scoring stored trials again, without generating."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from time import monotonic

from experiments.children.control import Control, Listener
from experiments.engine.settings import ModelSettings
from experiments.errors import Cancelled, InputError, WorkbenchError
from experiments.execution import locks
from experiments.execution.host import Executor
from experiments.execution.scoring import scored, with_thoughts_split
from experiments.execution.work import messages_of
from experiments.history import store
from experiments.metrics.answers import readiness
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.shots import with_shots
from experiments.spec.settings import Settings
from experiments.worker.messages import Judge
from storage import experiments, trials
from storage.database import Database
from storage.records import ExperimentRecord, Outcome, TrialRecord

_PAGE_S = 0.25
"""How long scoring goes on before it stores, looks for a cancel and lets other jobs in."""
_REVISED = ("metrics", "evidence", "reasoning", "answer", "extracted", "beams")


def _finished(db: Database, record: ExperimentRecord) -> Iterator[tuple[TrialRecord, Prompt, list[str]]]:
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
    remaining, done = _finished(db, record), 0
    while True:
        if control.cancelled():
            raise Cancelled
        locks.give_way()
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


def judge(
    db: Database,
    record: ExperimentRecord,
    model: ModelSettings,
    executor: Executor,
    control: Control,
    only_missing: bool = False,
) -> None:
    """Store each output's perplexity under a second model. The caller has reserved the executor."""
    configs, total = experiments.configurations(db, record.id), store.find(db, record.id).ok
    for done, (trial, prompt, replies) in enumerate(_finished(db, record)):
        outcome = trial.outcome
        if only_missing and "judge_perplexity" in (outcome.measures or {}):
            continue
        if control.cancelled():
            raise Cancelled
        control.listener.progress(f"Judging with {model.model}", done / total)
        evidence = outcome.evidence or {}
        prompting = {
            "template": evidence["resolved"]["template"],
            "system": configs[trial.key.config].settings["system"],
        }
        settings = Settings.parse(model.model_dump() | prompting)
        request = Judge(
            settings.stored(), with_shots(prompt.shots, messages_of(prompt, replies)), outcome.text or ""
        )
        try:
            sha256, perplexity = executor.ask(settings, request, control)
        except WorkbenchError as error:
            raise InputError(f"judge: {error} (at trial {trial.id})") from None
        measures = (outcome.measures or {}) | {"judge_perplexity": perplexity}
        evidence["judge"] = {"model": model.model, "sha256": sha256}
        trials.revise(db, {trial.id: {"measures": measures, "evidence": evidence}})
