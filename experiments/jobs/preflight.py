"""What is known before any trial runs: whether each configuration can, and how long it all may take."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from experiments.children.control import Control
from experiments.decoding.strategy import STRATEGIES
from experiments.errors import InputError, TrialError
from experiments.execution.host import Executor
from experiments.execution.work import case_of, script_of
from experiments.pinning.plan import make_plan
from experiments.pinning.topology import read_topology
from experiments.schema import Scope
from experiments.spec import planning
from experiments.spec.expansion import Configuration, trials_per_configuration
from experiments.spec.experiment import Experiment
from experiments.worker.messages import Check, Preflight, Setup, WarmUp
from storage import experiments, trials
from storage.database import Database

_PACE_SETTINGS = ("model", "quant", "gpu_layers", "rope", "threads", "workers")


def check_all(
    executor: Executor,
    experiment: Experiment,
    configs: Sequence[Configuration],
    control: Control,
    hashes: Sequence[Mapping[str, str]] = (),
    only: Collection[int] | None = None,
) -> dict[int, Preflight]:
    """Load each model and fit each prompt. Raises InputError for the first configuration that fails."""
    planning.refuse_untimed(experiment, configs)
    cases = [
        (number, case) for number, prompt in enumerate(experiment.prompts, 1) for case in script_of(prompt, 0)
    ]
    batch = experiment.batch if experiment.mode == "throughput" else None
    preflight = {}
    order = sorted(
        enumerate(configs), key=lambda pair: [str(pair[1].settings.in_scope(scope)) for scope in Scope]
    )
    for position, config in order:
        if only is not None and position not in only:
            continue
        try:
            request = Check(
                config.settings.stored(), cases, batch, planning.shares(experiment, config.settings)
            )
            found = preflight[position] = executor.check(request, control)
        except (InputError, TrialError) as error:
            # A worker that dies here was brought down by the model or the settings, not by a trial.
            raise InputError(f"{config.name}: {error}" if len(configs) > 1 else str(error)) from None
        for role, before in hashes[position].items() if hashes else ():
            if before != found.hashes[role]:
                raise InputError(
                    f"the model {config.settings.models()[role].model} has changed since this "
                    f"experiment began (its hash was {before:.12} and is now {found.hashes[role]:.12}): "
                    "restore it, or replay the experiment"
                )
    return preflight


def pace_key(settings: Mapping[str, Any]) -> str:
    """Configurations with the same key take about the same time for a step."""
    selecting = [cls.selected_by for cls in STRATEGIES.loaded().values() if cls.selected_by]
    return json.dumps([settings.get(name) for name in (*_PACE_SETTINGS, *selecting)])


def measured_paces(
    executor: Executor, experiment: Experiment, configs: Sequence[Configuration], control: Control
) -> dict[str, float]:
    """Check everything as a run would, and time a few steps: milliseconds a step, by `pace_key`."""
    paces: dict[str, float] = {}
    with executor.reserved(control):
        for position, preflight in check_all(executor, experiment, configs, control).items():
            settings = configs[position].settings
            if (key := pace_key(settings.stored())) not in paces:
                setup = Setup(
                    settings.stored(), make_plan(read_topology(), settings).placements[0], preflight
                )
                paces[key] = executor.ask(settings, WarmUp(setup, case_of(experiment.prompts[0], 0)), control)
    return paces


def recent_paces(db: Database) -> dict[str, float]:
    """The same from the newest stored trials, which needs no model."""
    recent = [trial for trial in trials.latest(db, 200) if (trial.outcome.measures or {}).get("ms_per_token")]
    configs = {number: experiments.configurations(db, number) for number in {t.experiment_id for t in recent}}
    return {
        pace_key(configs[trial.experiment_id][trial.key.config].settings): float(ms)
        for trial in reversed(recent)
        if (ms := (trial.outcome.measures or {})["ms_per_token"])
    }


def estimated_seconds(
    experiment: Experiment, configs: Sequence[Configuration], paces: Mapping[str, float]
) -> float | None:
    """Decoding time if every output runs to max_tokens, one at a time. None if a pace is unknown."""
    total = 0.0
    for config in configs:
        if (ms := paces.get(pace_key(config.settings.stored()))) is None:
            return None
        count = trials_per_configuration(experiment)
        seconds = count * config.settings.max_tokens * ms / 1e3 / config.settings.workers
        total += max(seconds, count / experiment.arrivals.rate) if experiment.arrivals else seconds
    return total
