"""What is known before any trial runs: whether each configuration can."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

from experiments.children.control import Control
from experiments.decoding.method import MAIN
from experiments.errors import InputError, TrialError
from experiments.execution.host import Executor
from experiments.execution.work import script_of
from experiments.jobs.embedding import check_embedder
from experiments.jobs.judging import check_judge
from experiments.metrics.answers.readiness import require_checks
from experiments.schema import Scope
from experiments.spec import likelihood, planning
from experiments.spec.expansion import Configuration, trials_per_configuration
from experiments.spec.experiment import Experiment
from experiments.worker.messages import Check, CheckTexts, Preflight

_ALSO_TRIED = 3


def check_all(
    executor: Executor,
    experiment: Experiment,
    configs: Sequence[Configuration],
    control: Control,
    hashes: Sequence[Mapping[str, str]] = (),
    only: Collection[int] | None = None,
    prompts: Collection[int] | None = None,
) -> dict[int, Preflight]:
    """Load each model and fit each prompt. Raises InputError for the first configuration that fails.

    `only` and `prompts` choose among the configurations and the prompts, by position.
    """
    planning.refuse_untimed(experiment, configs)
    kind = Check
    if experiment.mode == "likelihood":
        kind = CheckTexts
        for warning in likelihood.check_settings(configs, bool(experiment.latency_sample)):
            control.listener.warning(warning)
        if only is not None:
            only = {
                *only,
                *(at for each in only if (at := likelihood.baseline_of(configs, each)) is not None),
            }
    else:
        require_checks(experiment.prompts, experiment.run_code, control)
    if experiment.judge is not None:
        check_judge(executor, experiment.judge, experiment, configs[0].settings, control)
    if experiment.embedder is not None:
        check_embedder(executor, experiment.embedder, control)
    cases = [
        (number, case)
        for number, prompt in enumerate(experiment.prompts, 1)
        if prompts is None or number - 1 in prompts
        for case in script_of(prompt, 0)
    ]
    batch = experiment.batch if experiment.mode == "throughput" else None
    preflight: dict[int, Preflight] = {}
    order = sorted(
        enumerate(configs), key=lambda pair: [str(pair[1].settings.in_scope(scope)) for scope in Scope]
    )

    def checked(config: Configuration) -> Preflight | str:
        sharing = (
            (len(configs) if experiment.share else 1) * trials_per_configuration(experiment) if batch else 0
        )
        request = kind(config.settings.stored(), cases, batch, sharing)
        try:
            return executor.check(request, control)
        except (InputError, TrialError) as error:
            # A worker that dies here was brought down by the model or the settings, not by a trial.
            return str(error)

    for position, config in order:
        if only is not None and position not in only:
            continue
        if isinstance(found := checked(config), str):
            # A fault that all have is not blamed on the one that was tried first.
            others = [each for each in configs if each is not config]
            model = config.settings.in_scope(Scope.MODEL)
            is_shared = (
                not preflight
                and all(each.settings.in_scope(Scope.MODEL) == model for each in others)
                and all(checked(each) == found for each in others[-_ALSO_TRIED:])
            )
            raise InputError(found if is_shared else f"{config.name}: {found}")
        preflight[position] = found
        for role, before in hashes[position].items() if hashes else ():
            if before != found.hashes[role]:
                raise InputError(
                    f"the model {config.settings.models()[role].model} has changed since this "
                    f"experiment began (its hash was {before:.12} and is now {found.hashes[role]:.12}): "
                    "restore it, or replay the experiment"
                )
    _warn_of_idle_quant(configs, preflight, control)
    if any(found.has_gpu for found in preflight.values()) and not any(
        each.settings.gpu_layers for each in configs
    ):
        control.listener.warning(
            "llama.cpp finds a GPU, and this run leaves it unused: set gpu_layers: -1 to use it"
        )
    return preflight


def _warn_of_idle_quant(
    configs: Sequence[Configuration], preflight: Mapping[int, Preflight], control: Control
) -> None:
    """Configurations that differ in `quant` and load one and the same file."""
    quants = defaultdict(set)
    for position, found in preflight.items():
        settings = configs[position].settings
        quants[settings.model, found.hashes[MAIN]].add(settings.quant)
    for (model, _), own in quants.items():
        if len(own) > 1:
            control.listener.warning(
                f"quant has no effect on {model}, a GGUF file that keeps its own type. "
                "To compare types, vary model, as in owner/repo:Q8_0 and owner/repo:Q4_K_M"
            )
