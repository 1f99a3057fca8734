"""A second model judges stored outputs, and is checked before any output is generated."""

from collections.abc import Iterator
from time import monotonic

from experiments.children.control import Control
from experiments.decoding.prompting import Messages
from experiments.errors import InputError, WorkbenchError
from experiments.execution.host import Executor
from experiments.execution.work import case_of, messages_of
from experiments.history import store
from experiments.history.rescoring import finished_trials
from experiments.jobs.progress import tracked
from experiments.jobs.questioning import Questioning, ask, shown
from experiments.metrics.metric import METRICS
from experiments.metrics.models import questions, spoiling
from experiments.spec import planning
from experiments.spec.experiment import Experiment
from experiments.spec.judge import JudgeSettings
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.shots import with_shots
from experiments.spec.settings import Settings
from experiments.worker.messages import Judge
from storage import trials
from storage.database import Database
from storage.records import ExperimentRecord

_PROBE_WORDS = 128


def check_judge(
    executor: Executor, judge: JudgeSettings, experiment: Experiment, settings: Settings, control: Control
) -> None:
    """Load the judge, and have it score one word after the longest prompt. Raises InputError if it cannot."""
    for column in judge.questions.keys() & METRICS.all().keys():
        raise InputError(f"judge: {column} is the name of an installed metric: choose another name")
    for number, prompt in enumerate(experiment.prompts, 1):
        try:
            judge.asked_of(prompt)
        except InputError as error:
            raise InputError(f"judge: prompt {number}, {error}") from None
    longest = max(experiment.prompts, key=lambda each: (bool(each.tokens), len(planning.prefix_text(each))))
    try:
        _probe(executor, judge, longest, settings, "Yes", control)
    except WorkbenchError as error:
        raise InputError(f"judge: {error}") from None


def judging_seconds(
    executor: Executor,
    judge: JudgeSettings,
    experiment: Experiment,
    settings: Settings,
    outputs: int,
    control: Control,
) -> float:
    """For so many outputs of `max_tokens` for the first prompt, from two short probes."""
    words = min(settings.max_tokens, _PROBE_WORDS)

    def timed(text: str) -> float:
        started = monotonic()
        _probe(executor, judge, experiment.prompts[0], settings, text, control)
        return monotonic() - started

    timed(" and" * words)  # This one loads the model, and makes a context.
    long_s, short_s = timed(" the" * words), timed(" a")
    copies = len(spoiling.SPOILS) * min(outputs, spoiling.COPIES) if judge.questions else 0
    return (outputs + copies) * (short_s + max(0, long_s - short_s) * settings.max_tokens / words)


def _probe(
    executor: Executor, judge: JudgeSettings, prompt: Prompt, settings: Settings, text: str, control: Control
) -> None:
    """All that is asked about one output."""
    messages = case_of(prompt, 0).messages
    sha256, _ = _perplexity(
        executor, judge, settings.template, settings.system, messages, text, None, control
    )
    for column, question in judge.asked_of(prompt).items():
        asked = questions.about(column, shown(prompt, 0), question, text, f"{text}.")
        for answer in ask(executor, judge, sha256, asked, control):
            if isinstance(answer, str):
                raise InputError(answer)


def judge(
    db: Database,
    record: ExperimentRecord,
    judge: JudgeSettings,
    executor: Executor,
    control: Control,
    only_missing: bool = False,
) -> None:
    """Store each output's perplexity under the judge, and its ratings. The caller has reserved the executor.

    An output that the judge refuses, such as one beyond its context, is reported after all others are judged.
    """
    try:
        refusals = list(_store_perplexities(db, record, judge, executor, control, only_missing))
        if judge.questions:
            # An empty text loads the judge and gives its hash.
            sha256, _ = _perplexity(executor, judge, "raw", None, [{"role": "user"}], "", None, control)
            refusals += Questioning(db, record, judge, sha256, executor, control).rate(only_missing)
    except WorkbenchError as error:
        refusals = [str(error)]
    if refusals:
        raise InputError(f"judge: {refusals[0]}")


def _store_perplexities(
    db: Database,
    record: ExperimentRecord,
    judge: JudgeSettings,
    executor: Executor,
    control: Control,
    only_missing: bool,
) -> Iterator[str]:
    """Yields the refusals. The outputs of a prompt go together, so that the judge evaluates it once."""
    configs, sha256 = store.config_records(db, record.id), None
    wanted = sorted(
        (
            (trial.key.prompt_index, trial.key.turn, replies, trial.outcome.text or "", trial.id, prompt)
            for trial, prompt, replies in finished_trials(db, record)
            if not (only_missing and "judge_perplexity" in (trial.outcome.measures or {}))
        ),
        key=lambda each: each[:-1],
    )
    last, perplexity = None, None
    for *_, replies, text, trial_id, prompt in tracked(
        db, record.id, f"Judging with {judge.model}", wanted, len(wanted), control
    ):
        trial = store.find_trial(db, trial_id)
        evidence, system = trial.outcome.evidence or {}, configs[trial.key.config].settings["system"]
        messages = with_shots(prompt.shots, messages_of(prompt, replies))
        if (asked := (evidence["resolved"]["template"], system, messages, text)) != last:
            try:
                sha256, perplexity = _perplexity(executor, judge, *asked, sha256, control)
            except InputError as error:
                yield f"{error} (at trial {trial_id})"
                continue
            last = asked
        evidence["judge"] = {**evidence.get("judge", {}), "model": judge.model, "sha256": sha256 or ""}
        measures = (trial.outcome.measures or {}) | {"judge_perplexity": perplexity}
        trials.revise(db, {trial_id: {"measures": measures, "evidence": evidence}})


def _perplexity(
    executor: Executor,
    judge: JudgeSettings,
    template: str,
    system: str | None,
    messages: Messages,
    text: str,
    sha256: str | None,
    control: Control,
) -> tuple[str, float | None]:
    settings = Settings.parse(judge.as_model() | {"template": template, "system": system})
    return executor.ask(settings, Judge(settings.stored(), messages, text, sha256), control)
