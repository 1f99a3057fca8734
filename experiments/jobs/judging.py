"""A second model judges stored outputs, and is checked before any output is generated."""

from time import monotonic

from experiments.children.control import Control
from experiments.decoding.prompting import Messages
from experiments.engine.settings import ModelSettings
from experiments.errors import InputError, WorkbenchError
from experiments.execution.host import Executor
from experiments.execution.work import case_of, messages_of
from experiments.history.rescoring import finished_trials
from experiments.jobs.progress import tracked
from experiments.spec import planning
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.shots import with_shots
from experiments.spec.settings import Settings
from experiments.worker.messages import Judge
from storage import experiments, trials
from storage.database import Database
from storage.records import ExperimentRecord

_PROBE_WORDS = 128


def check_judge(
    executor: Executor, model: ModelSettings, experiment: Experiment, settings: Settings, control: Control
) -> None:
    """Load the judge, and have it score one word after the longest prompt. Raises InputError if it cannot."""
    prompts = experiment.prompts
    index = max(
        range(len(prompts)), key=lambda at: (bool(prompts[at].tokens), len(planning.prefix_text(prompts[at])))
    )
    try:
        _ask(
            executor,
            model,
            settings.template,
            settings.system,
            case_of(prompts[index], 0).messages,
            "Yes",
            control,
        )
    except WorkbenchError as error:
        raise InputError(f"judge: {error}") from None


def seconds_per_output(
    executor: Executor, model: ModelSettings, experiment: Experiment, settings: Settings, control: Control
) -> float:
    """What the judge takes for the first prompt and an output of `max_tokens`, from two short probes."""
    messages, words = case_of(experiment.prompts[0], 0).messages, min(settings.max_tokens, _PROBE_WORDS)

    def timed(count: int) -> float:
        started = monotonic()
        _ask(executor, model, settings.template, settings.system, messages, " the" * count, control)
        return monotonic() - started

    timed(words)  # This one loads the model, and makes a context.
    long_s, short_s = timed(words), timed(1)
    return short_s + max(0, long_s - short_s) * settings.max_tokens / words


def judge(
    db: Database,
    record: ExperimentRecord,
    model: ModelSettings,
    executor: Executor,
    control: Control,
    only_missing: bool = False,
) -> None:
    """Store each output's perplexity under a second model. The caller has reserved the executor.

    An output that the judge refuses, such as one beyond its context, is reported after all others are judged.
    """
    configs, refusals = experiments.configurations(db, record.id), []
    unread = [name for name in trials.RESULTS if name != "measures"]
    wanted = {
        trial.id
        for trial in trials.stream(db, record.id, unread, status="ok")
        if not (only_missing and "judge_perplexity" in (trial.outcome.measures or {}))
    }
    todo = (each for each in finished_trials(db, record) if each[0].id in wanted)
    for trial, prompt, replies in tracked(
        db, record.id, f"Judging with {model.model}", todo, len(wanted), control
    ):
        outcome, evidence = trial.outcome, trial.outcome.evidence or {}
        template, system = evidence["resolved"]["template"], configs[trial.key.config].settings["system"]
        messages = with_shots(prompt.shots, messages_of(prompt, replies))
        try:
            sha256, perplexity = _ask(
                executor, model, template, system, messages, outcome.text or "", control
            )
        except WorkbenchError as error:
            refusals.append(f"judge: {error} (at trial {trial.id})")
            if isinstance(error, InputError):
                continue
            break
        measures = (outcome.measures or {}) | {"judge_perplexity": perplexity}
        evidence["judge"] = {"model": model.model, "sha256": sha256}
        trials.revise(db, {trial.id: {"measures": measures, "evidence": evidence}})
    if refusals:
        raise InputError(refusals[0])


def _ask(
    executor: Executor,
    model: ModelSettings,
    template: str,
    system: str | None,
    messages: Messages,
    text: str,
    control: Control,
) -> tuple[str, float | None]:
    settings = Settings.parse(model.model_dump() | {"template": template, "system": system})
    return executor.ask(settings, Judge(settings.stored(), messages, text), control)
