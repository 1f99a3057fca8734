"""What starting an experiment comes to, be it a plain run, a search or an extension. It needs no model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from experiments.analysis.wording import count
from experiments.history import store
from experiments.jobs.extend import plan_addition
from experiments.metrics.measures import check_primary
from experiments.spec import likelihood, planning
from experiments.spec.expansion import Configuration, expand, may_record_columns, trials_per_configuration
from experiments.spec.experiment import Experiment
from experiments.spec.overruled import never_run, refuse_overruled
from experiments.spec.tuning_plan import plan_tuning
from storage.database import Database


class Part(NamedTuple):
    experiment: Experiment
    configs: Sequence[Configuration]
    trials: int
    """Those of its trials that will run."""


@dataclass(frozen=True)
class Outline:
    experiment: Experiment
    configs: list[Configuration]
    parts: list[Part]
    terms: str
    """How the count of trials comes about."""
    warnings: Sequence[str] = ()
    mode_is_free: bool = True

    @property
    def trials(self) -> int:
        """For a search, at most."""
        return sum(part.trials for part in self.parts)


def outline(db: Database, experiment: Experiment, extend: int | str | None = None) -> Outline:
    """Raises InputError for all that is known to fail."""
    configs = expand(experiment)
    if not may_record_columns(configs):
        check_primary(experiment.primary, experiment.rating_columns)
    if extend is not None:
        addition = plan_addition(db, record := store.find(db, extend), experiment)
        grown = addition.extension
        configs = [grown.configs[position] for position in sorted(grown.positions)]
        terms = f"Those that experiment {record.id} lacks, of {_product(grown.asked, configs)}"
        part = Part(grown.asked, configs, len(addition.trials))
        return Outline(grown.asked, configs, [part], terms, addition.warnings, mode_is_free=False)
    refuse_overruled(experiment)
    planning.refuse_untimed(experiment, configs)
    warnings = never_run(experiment)
    if experiment.mode == "likelihood":
        warnings += likelihood.check_settings(configs, bool(experiment.latency_sample))
    if experiment.tune is None:
        part = Part(experiment, configs, len(configs) * trials_per_configuration(experiment))
        return Outline(experiment, configs, [part], _product(experiment, configs), warnings)
    plan = plan_tuning(experiment)
    tuned = [method.config for method in plan.methods]
    parts = [
        Part(plan.searching, tuned * plan.tune.budget, plan.search_trials),
        Part(plan.held_out, plan.untuned + tuned, plan.confirmation_trials),
    ]
    terms = (
        f"A search of {_product(plan.searching, parts[0].configs, 'candidates')} "
        f"Then, on held-out prompts, {_product(plan.held_out, parts[1].configs)}"
    )
    return Outline(experiment, configs, parts, terms, warnings)


def _product(experiment: Experiment, configs: Sequence[Configuration], noun: str = "configurations") -> str:
    prompts = count(len(experiment.prompts), "prompts")
    turns = sum(len(prompt.turns or "1") for prompt in experiment.prompts)
    factors = [
        count(len(configs), noun),
        f"{count(turns, 'turns')} ({prompts})" if turns > len(experiment.prompts) else prompts,
    ]
    if experiment.mode != "likelihood":
        factors.append(count(len(experiment.seeds), "seeds"))
    if experiment.repeats > 1 and experiment.mode == "latency":
        factors.append(count(experiment.repeats, "repeats"))
    return " × ".join(factors) + (", and a timed sample." if experiment.latency_sample else ".")
