"""From an experiment's base, overrides and sweep to its configurations."""

import itertools
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from experiments import limits
from experiments.errors import InputError, suggestion
from experiments.plugins import is_built_in
from experiments.sampling.foreign.hints import axis_for
from experiments.spec import likelihood
from experiments.spec.experiment import Experiment
from experiments.spec.judge import JudgeSettings
from experiments.spec.prompts.next_example import next_example_stops
from experiments.spec.settings import Settings, not_reached, reaches, with_overrides
from storage.records import ConfigRecord


@dataclass(frozen=True)
class Configuration:
    name: str
    family: str
    point: dict[str, Any]
    settings: Settings
    baseline: str | None

    def overridden(self, overrides: Mapping[str, Any]) -> "Configuration":
        return replace(
            self, settings=Settings.parse(with_overrides(self.settings.stored(), overrides), self.name)
        )

    def record(self) -> ConfigRecord:
        return ConfigRecord(self.name, self.family, self.point, self.settings.stored(), self.baseline)

    @classmethod
    def of(cls, record: ConfigRecord) -> "Configuration":
        settings = Settings.parse(record.settings, record.name)
        return cls(record.name, record.family, record.point, settings, record.baseline)


def loaded_by(experiment: Experiment, configs: Sequence[Configuration]) -> list[dict[str, Any]]:
    """The settings of every model that a run loads, the judge and the embedder included."""
    scoring = [model.model_dump() for model in (experiment.judge, experiment.embedder) if model]
    return [*(each for config in configs for each in config.settings.loads()), *scoring]


def may_record_columns(configs: Sequence[Configuration]) -> bool:
    """Whether one has a user's method, whose `branch.record` makes columns that no one knows beforehand."""
    methods = (config.settings.method for config in configs)
    return any(method and not is_built_in(type(method)) for method in methods)


def trials_per_configuration(experiment: Experiment) -> int:
    once = sum(len(prompt.turns or "1") for prompt in experiment.prompts) * len(experiment.seeds)
    if experiment.mode == "latency":
        return once * experiment.repeats
    return once + trials_in_latency_pass(experiment, experiment.latency_sample) * experiment.repeats


def trials_in_latency_pass(experiment: Experiment, sample: int) -> int:
    """For one configuration. An upper bound, since the sampled conversations differ in length."""
    pairs = min(sample, len(experiment.prompts) * len(experiment.seeds))
    return pairs * max(len(prompt.turns or "1") for prompt in experiment.prompts)


def expand(experiment: Experiment) -> list[Configuration]:
    """Every configuration, validated. The limits are checked before anything is multiplied out."""
    # First the count that needs no chain parsed. An axis into a stage multiplies only some configurations.
    plain = [len(values) for axis, values in experiment.sweep.items() if axis in Settings.model_fields]
    limits.CONFIGURATIONS.check(max(len(experiment.configs), 1) * math.prod(plain), "the sweep")
    families = _families(experiment)
    axes = _axes(experiment, families)
    count = sum(math.prod(len(experiment.sweep[axis]) for axis in own) for own in axes.values())
    limits.CONFIGURATIONS.check(count, "the sweep")
    limits.TRIALS.check(count * trials_per_configuration(experiment), "the experiment")

    result: list[Configuration] = []
    stops = next_example_stops(experiment.prompts)
    for family, settings in families.items():
        for point in _points(experiment, settings, axes[family]):
            name = point_name(family if experiment.configs or not point else "", point)
            # A chain may come from the model's files, so a swept model is named before the chain is read.
            model = {key: point[key] for key in ("model", "revision") if key in point}
            own = with_overrides({}, experiment.base | experiment.configs.get(family, {}) | model)
            parsed = Settings.parse(with_overrides(own, point), name)
            if experiment.mode == "likelihood":
                parsed = likelihood.for_scoring(name, parsed)
            elif "raw_stop" not in parsed.model_fields_set:
                parsed = _ending_at(stops, parsed)
            parsed = _with_judge(name, parsed, experiment.judge)
            result.append(Configuration(name, family, point, parsed, baseline_among(result, family, point)))
    if len({config.name for config in result}) < len(result):
        raise InputError("two configurations have the same name once the sweep is expanded")
    refuse_for_mode(experiment, result)
    return result


def _with_judge(name: str, settings: Settings, judge: JudgeSettings | None) -> Settings:
    """For a method that rates, the experiment's judge is a further model of the configuration."""
    if settings.method_judge or not settings.decoder.uses_judge:
        return settings
    if judge is None and is_built_in(type(settings.decoder)):
        raise InputError(f"{name}: by: judge needs a judge, as in judge: HuggingFaceTB/SmolLM2-1.7B-Instruct")
    return settings.model_copy(update={"method_judge": judge and judge.model_copy(update={"prefer": None})})


def _ending_at(stops: Sequence[str], settings: Settings) -> Settings:
    """Under `template: auto` only the model tells whether prompts are raw, so `raw_stop` takes them."""
    lacking = [stop for stop in stops if not any(own in stop for own in settings.stops(chat=False))]
    if not lacking or settings.ignore_eos or settings.template == "chat" or settings.chat_only:
        return settings
    name = "stop" if settings.template == "raw" else "raw_stop"
    return settings.model_copy(update={name: (*getattr(settings, name), *lacking)[:64]})


def ending_as(stored: Settings, addition: Experiment) -> Experiment:
    """An experiment whose outputs ran on into the next example is extended in the same way."""
    if addition.mode == "likelihood" or _ending_at(next_example_stops(addition.prompts), stored) is stored:
        return addition
    return addition.model_copy(update={"base": {"raw_stop": list(stored.raw_stop)} | addition.base})


def refuse_for_mode(experiment: Experiment, configs: Sequence[Configuration]) -> None:
    """Settings that cannot act in the experiment's mode, wherever the configurations came from."""
    if experiment.mode == "likelihood":
        likelihood.check_settings(configs)
    for config in configs if experiment.mode == "throughput" else ():
        if config.settings.workers > 1:
            raise InputError(f"{config.name}: workers above 1 need mode: latency")


def _families(experiment: Experiment) -> dict[str, dict[str, Any]]:
    families = {}
    for name, overrides in (experiment.configs or {"default": {}}).items():
        try:
            families[name] = with_overrides({}, experiment.base | overrides)
            for path in overrides:
                if "." in path and not reaches(families[name], path):
                    raise not_reached(path, [families[name]])
        except InputError as error:
            raise InputError(f"{name}: {error}") from None
    for path in experiment.base:
        if "." in path and not any(reaches(settings, path) for settings in families.values()):
            raise not_reached(path, list(families.values()))
    return families


def _axes(experiment: Experiment, families: Mapping[str, dict[str, Any]]) -> dict[str, list[str]]:
    """The axes that reach each family."""
    variants = {name: _variants(experiment, settings) for name, settings in families.items()}
    axes: dict[str, list[str]] = {name: [] for name in families}
    for axis, values in experiment.sweep.items():
        if "." not in axis and axis not in Settings.model_fields:
            hint = axis_for(axis) or suggestion(axis, Settings.model_fields)
            raise InputError(f"sweep: unknown setting {axis!r}: {hint}")
        if len(set(map(_spelled_alike, values))) < len(values):
            raise InputError(f"sweep: {axis} lists a value twice")
        reached = [
            name
            for name in families
            if "." not in axis or any(reaches(each, axis) for each in variants[name])
        ]
        if not reached:
            raise not_reached(axis, list(itertools.chain(*variants.values())))
        for name in reached:
            axes[name].append(axis)
    return axes


def _spelled_alike(value: Any) -> str:
    """1 and 1.0 are one value."""
    plain = json.loads(json.dumps(value), parse_float=lambda text: _whole_if_it_is(float(text)))
    return json.dumps(plain, sort_keys=True)


def _whole_if_it_is(number: float) -> float:
    return int(number) if number.is_integer() else number


def _variants(experiment: Experiment, settings: dict[str, Any]) -> list[dict[str, Any]]:
    """The settings with each chain and each method that is swept."""
    swept = [
        settings | {axis: value}
        for axis in ("samplers", "method")
        for value in experiment.sweep.get(axis, ())
    ]
    return swept or [settings]


def _points(experiment: Experiment, settings: dict[str, Any], axes: list[str]) -> list[dict[str, Any]]:
    """The chain or the method may be an axis, and then a parameter's axis reaches only some points."""
    points: dict[str, dict[str, Any]] = {}
    for values in itertools.product(*(experiment.sweep[axis] for axis in axes)):
        point = dict(zip(axes, values, strict=True))
        point = {
            axis: value for axis, value in point.items() if "." not in axis or reaches(settings | point, axis)
        }
        points.setdefault(json.dumps(point), point)
    return list(points.values())


def baseline_among(earlier: Sequence[Configuration], family: str, point: Mapping[str, Any]) -> str | None:
    """The first of the first family that agrees with `point` on the axes that they share."""
    for config in earlier:
        agrees = all(config.point.get(axis, value) == value for axis, value in point.items())
        if config.family == earlier[0].family and (agrees or config.family == family):
            return config.name
    return None


def point_name(family: str, point: Mapping[str, Any]) -> str:
    values = ", ".join(f"{axis}={v if isinstance(v, str) else json.dumps(v)}" for axis, v in point.items())
    return f"{family} [{values}]" if family and point else family or values
