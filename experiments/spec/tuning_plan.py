"""What a `tune` key comes to: the prompts of each half, and what each configuration may vary."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from experiments import limits
from experiments.errors import InputError, suggestion
from experiments.metrics.columns import ACROSS_SEEDS, MEANING, SEMANTIC_DIVERSITY, WIN_RATE
from experiments.metrics.measures import at_k, check_metric, known_measures
from experiments.sampling.foreign.hints import axis_for
from experiments.spec import planning
from experiments.spec.expansion import (
    Configuration,
    expand,
    may_record_columns,
    point_name,
    refuse_for_mode,
    trials_per_configuration,
)
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings, not_reached, reaches, value_at
from experiments.spec.tuning import Axis, Range, Tune


@dataclass(frozen=True)
class Method:
    """A configuration that has something to tune."""

    config: Configuration
    space: dict[str, Axis]
    whole: frozenset[str]
    """The paths whose range holds whole numbers only."""

    def candidate(self, point: dict[str, Any]) -> Configuration:
        name = point_name(self.config.name, point)
        return Configuration(name, self.config.name, point, self.config.settings, None).overridden(point)


@dataclass(frozen=True)
class TuningPlan:
    tune: Tune
    configs: list[Configuration]
    """As the file gives them, untuned."""
    methods: list[Method]
    searching: Experiment
    """What candidates run as. It does not hold the held-out prompts."""
    held_out: Experiment

    @property
    def candidates(self) -> int:
        """At most: a space of few choices may run out before the budget does."""
        return len(self.methods) * self.tune.budget

    @property
    def untuned(self) -> list[Configuration]:
        """Those that run as they are beside the winners: the baselines, and those with nothing to tune."""
        tuned = {method.config.name for method in self.methods}
        first = self.configs[0].family
        return [config for config in self.configs if config.family == first or config.name not in tuned]

    @property
    def search_trials(self) -> int:
        return self.candidates * trials_per_configuration(self.searching)

    @property
    def confirmation_trials(self) -> int:
        return (len(self.untuned) + len(self.methods)) * trials_per_configuration(self.held_out)


def plan_tuning(experiment: Experiment) -> TuningPlan:
    """Refuses all that can be known to fail without a model."""
    tune = experiment.tune
    assert tune is not None
    configs = expand(experiment)
    try:
        methods = _methods(experiment, tune, configs)
        seen, unseen = split(experiment.prompts, tune.holdout, experiment.order_seed)
        for name in tune.metrics:
            if not may_record_columns(configs):
                check_metric(name, experiment.rating_columns)
            _check_metric(name, experiment, seen, unseen)
    except InputError as error:
        raise InputError(f"tune: {error}") from None
    searching: dict[str, Any] = {"prompts": seen, "tune": None, "primary": tuple(tune.metrics)}
    measures = known_measures()
    timed = [name for name in tune.metrics if name in measures and measures[name].kind == "latency"]
    if timed and experiment.mode != "latency":
        raise InputError(f"tune: {timed[0]} is a time, and needs mode: latency")
    variants = [*configs, *(variant for method in methods for variant in _variants(method))]
    refuse_for_mode(experiment, variants)
    planning.refuse_untimed(experiment, variants)
    needs_clock = timed or any(config.settings.decoder.needs_clock for config in variants)
    if not needs_clock and experiment.mode == "latency" and not planning.in_rounds(experiment, configs):
        searching["mode"] = "throughput"
    if not needs_clock and searching.get("mode", experiment.mode) == "throughput":
        searching |= {"repeats": 1, "latency_sample": 0}
    primary = experiment.primary or tuple(tune.metrics)
    plan = TuningPlan(
        tune,
        configs,
        methods,
        experiment.model_copy(update=searching),
        experiment.model_copy(update={"prompts": unseen, "tune": None, "primary": primary}),
    )
    limits.CONFIGURATIONS.check(plan.candidates, "the search")
    limits.TRIALS.check(plan.search_trials, "the search")
    limits.TRIALS.check(plan.confirmation_trials, "the search's confirmation")
    return plan


def split(
    prompts: Sequence[Prompt], holdout: float, seed: int
) -> tuple[tuple[Prompt, ...], tuple[Prompt, ...]]:
    """Those to search on, and those held out. Copies of a prompt stay together, whatever the file's order."""
    keys = [hashlib.sha256(f"{seed} {body_of(prompt)}".encode()).digest() for prompt in prompts]
    distinct = sorted(set(keys))
    if len(distinct) < 2:
        raise InputError("it needs two or more different prompts: some to search on, and some to hold out")
    unseen = set(distinct[: min(max(round(holdout * len(distinct)), 1), len(distinct) - 1)])
    pairs = list(zip(prompts, keys, strict=True))
    return (
        tuple(prompt for prompt, key in pairs if key not in unseen),
        tuple(prompt for prompt, key in pairs if key in unseen),
    )


def body_of(prompt: Prompt) -> str:
    """What the model is given, without what its output is checked against."""
    return prompt.model_dump_json(include={"text", "messages", "turns", "tokens"})


def _methods(experiment: Experiment, tune: Tune, configs: Sequence[Configuration]) -> list[Method]:
    if "workers" in tune.space:
        raise InputError("space: workers change how every trial is planned: sweep them instead")
    if "samplers" in tune.space and any("." in path for path in tune.space):
        raise InputError("space: give each chain a configuration of its own, and tune its stages there")
    chains = [config.settings.stored() for config in configs]
    for path in tune.space:
        if "." not in path and path not in Settings.model_fields:
            hint = axis_for(path) or suggestion(path, Settings.model_fields)
            raise InputError(f"space: unknown setting {path!r}: {hint}")
        if path in experiment.sweep:
            raise InputError(f"space: {path} is swept as well: leave it out of one of the two")
        if "." in path and not any(reaches(chain, path) for chain in chains):
            raise not_reached(path, chains)
    methods = []
    for config, chain in zip(configs, chains, strict=True):
        if space := {p: axis for p, axis in tune.space.items() if "." not in p or reaches(chain, p)}:
            whole = frozenset(path for path in space if _takes_whole_numbers(config, path, space))
            methods.append(Method(config, space, whole))
    return methods


def _variants(method: Method) -> Iterator[Configuration]:
    """One for each end of a range and each choice, where that is valid alone."""
    for path, axis in method.space.items():
        for value in _extremes(axis):
            with suppress(InputError):
                yield method.candidate({path: value})


def _takes_whole_numbers(config: Configuration, path: str, space: Mapping[str, Axis]) -> bool:
    """As the setting itself reads each end of its range. Every end and choice is checked on the way."""
    axis = space[path]
    read = [_as_read(config, path, value, space) for value in _extremes(axis)]
    return isinstance(axis, Range) and all(type(value) is int for value in read)


def _extremes(axis: Axis) -> list[Any]:
    if isinstance(axis, Range):
        return [int(end) if end.is_integer() else end for end in (axis.low, axis.high)]
    return axis


def _as_read(config: Configuration, path: str, value: Any, space: Mapping[str, Axis]) -> Any:
    """A value may be valid only beside another of the space's, as a kv_type is beside flash_attention."""
    others = [{}, *({p: _extremes(axis)[end] for p, axis in space.items()} for end in (0, -1))]
    refusals = []
    for beside in others:
        try:
            stored = config.overridden(beside | {path: value}).settings.stored()
        except InputError as error:
            refusals.append(error)
        else:
            return value_at(stored, path)
    raise InputError(f"space: {path} cannot be {json.dumps(value)[:60]}: {refusals[0]}")


def _check_metric(
    name: str, experiment: Experiment, seen: Sequence[Prompt], unseen: Sequence[Prompt]
) -> None:
    over_seeds = at_k(name)
    if name == WIN_RATE.name:
        raise InputError("win_rate comes from votes, which a search cannot wait for")
    if name in ("kl", "top1_agreement"):
        raise InputError(f"{name} is measured against a baseline, which a search does not run: sweep instead")
    if name == "judge_perplexity" and experiment.judge is None:
        raise InputError("judge_perplexity needs a judge, as in judge: gpt2")
    measure = known_measures().get(name)
    if measure in MEANING.values() and experiment.embedder is None:
        raise InputError(f"{name} needs an embedder, as in embedder: true")
    if measure == MEANING["similarity"] and not all(any(p.expected for p in half) for half in (seen, unseen)):
        raise InputError("similarity needs expected answers, among both the search and the held-out prompts")
    seeds = over_seeds.k if over_seeds else 2 if measure in (*ACROSS_SEEDS, SEMANTIC_DIVERSITY) else 1
    if len(experiment.seeds) < seeds:
        raise InputError(f"{name} needs {seeds} or more seeds, got {len(experiment.seeds)}")
    if name == "correct" or over_seeds:
        for half, prompts in {"search": seen, "held-out": unseen}.items():
            if not any(prompt.check or prompt.expected for prompt in prompts):
                raise InputError(f"{name} needs an expected answer or a check, and no {half} prompt has one")
