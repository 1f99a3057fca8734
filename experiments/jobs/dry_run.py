"""What a run would do, with nothing generated or stored."""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass

from experiments import registry
from experiments.children.control import Control, Listener
from experiments.execution.host import Executor
from experiments.execution.work import case_of
from experiments.jobs.estimate import Estimate, estimate, stored_paces
from experiments.jobs.judging import judging_seconds
from experiments.jobs.outline import outline
from experiments.jobs.preflight import check_all
from experiments.metrics.answers.equal_answers import DEFAULT_CHECK
from experiments.plugin_transfer import held_for_a_job
from experiments.spec import files, planning
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.model_chains import fetch_model_chains
from experiments.worker.messages import Render
from storage.database import Database

SHOWN = 3
_LONGEST = 8


@dataclass(frozen=True)
class DryRun:
    """What `workbench run --dry-run --json` prints."""

    name: str
    mode: str
    trials: int
    terms: str
    configs: list[str]
    prompt_count: int
    seeds: list[int]
    prompts: list[str]
    """The first few, as the first configuration's model gets them."""
    expected: list[str | None]
    checks: list[str | None]
    estimate: Estimate
    judge_seconds: float | None
    """What judging adds, if every output runs to max_tokens. None without a judge."""
    warnings: list[str]


class _Keeping(Listener):
    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self.warnings: list[str] = []

    def progress(self, message: str, fraction: float | None = None) -> None:
        self._listener.progress(message, fraction)

    def warning(self, message: str) -> None:
        self.warnings.append(message)
        self._listener.warning(message)


def rehearse(
    db: Database,
    source: files.Source,
    executor: Executor,
    listener: Listener,
    limit: int | None = None,
    extend: int | str | None = None,
) -> DryRun:
    """Raises InputError as a run would at its start, but tokenises only the first and the longest prompts."""
    control = Control(kept := _Keeping(listener))
    fetch_model_chains(asked := files.load(source, kept, limit), kept.progress)
    planned = outline(db, asked, extend)
    experiment, configs, first = planned.experiment, planned.configs, planned.experiment.prompts[:SHOWN]
    for warning in (*planned.warnings, *registry.warnings()):
        kept.warning(warning)
    with held_for_a_job(), executor.reserved(control):
        check_all(executor, experiment, configs, control, prompts=telling_prompts(experiment))
        texts = rendered(executor, experiment, configs, control)
        judge_seconds = None
        if experiment.judge is not None:
            judge_seconds = judging_seconds(
                executor, experiment.judge, experiment, configs[0].settings, planned.trials, control
            )
    return DryRun(
        experiment.name,
        experiment.mode,
        planned.trials,
        planned.terms,
        [config.name for config in configs],
        len(experiment.prompts),
        list(experiment.seeds),
        texts,
        [prompt.expected for prompt in first],
        [prompt.check or (None if prompt.expected is None else DEFAULT_CHECK) for prompt in first],
        estimate(planned, stored_paces(db, configs)),
        judge_seconds,
        list(dict.fromkeys(kept.warnings)),
    )


def telling_prompts(experiment: Experiment) -> set[int]:
    """The places of the first and the longest ones. To tokenise thousands would take most of a minute."""
    sizes = [len(planning.prefix_text(prompt).encode()) for prompt in experiment.prompts]
    return {*range(SHOWN), *heapq.nlargest(_LONGEST, range(len(sizes)), key=sizes.__getitem__)}


def rendered(
    executor: Executor, experiment: Experiment, configs: Sequence[Configuration], control: Control
) -> list[str]:
    settings = configs[0].settings
    cases = [case_of(prompt, 0) for prompt in experiment.prompts[:SHOWN]]
    return list(executor.ask(settings, Render(settings.stored(), cases), control))
