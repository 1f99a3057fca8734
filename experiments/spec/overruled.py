"""Settings that an experiment gives and that would never take effect. A new experiment is refused for them.

A stored experiment is never checked, so that one from an earlier release still resumes and replays.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from experiments.errors import InputError
from experiments.sampling import reshaping, truncation
from experiments.sampling.base import Sampler
from experiments.sampling.selectors import Greedy
from experiments.sampling.settings import SamplingSettings
from experiments.sampling.top_h import TopH
from experiments.sampling.top_k import TopKFilter
from experiments.spec.expansion import Configuration, expand
from experiments.spec.experiment import Experiment
from experiments.spec.settings import stages_at, with_overrides
from experiments.spec.tuning import Axis, Range

KEEP_THE_BEST: tuple[type[Sampler], ...] = (
    *(reshaping.Temperature, reshaping.DynamicTemperature, reshaping.QuadraticSmoothing),
    *(truncation.TopP, truncation.MinP, truncation.TopNSigma, truncation.Epsilon, truncation.Eta),
    *(truncation.TopA, truncation.TailFree, truncation.PLess, TopH, TopKFilter),
)
"""The likeliest token is still the likeliest after these stages, so they change nothing before greedy."""


def refuse_overruled(experiment: Experiment, stored: Experiment | None = None) -> None:
    """`stored` is the experiment that this one extends. What it has already is let through."""
    old = set(_faults(stored)) if stored else set()
    for fault in _faults(experiment):
        if fault not in old:
            raise InputError(fault)


def never_run(experiment: Experiment) -> list[str]:
    """A warning for each value that an axis is allowed to replace, and that no trial will have."""
    base, said = experiment.base, []
    for path, axis in experiment.sweep.items():
        if any(value not in axis for value in ([base[path]] if path in base else _typed_at(base, path))):
            said.append(f"the sweep replaces the shared value of {path}, so no trial runs with that value")
    for path in experiment.tune.space if experiment.tune else ():
        # The baseline also runs untuned, with its own values.
        for name, own in list(experiment.configs.items())[1:]:
            for value in _typed_at(own, path):
                said.append(f"tune searches for {path}, so {name!r} does not run with its own {value}")
    return said


def without_paths(experiment: Experiment) -> Experiment:
    """The same configurations, with each dotted path of `base` and `configs` written out."""

    def written(own: Mapping[str, Any], under: Mapping[str, Any]) -> dict[str, Any]:
        plain = {name: value for name, value in own.items() if "." not in name}
        if any(name.startswith("method.") for name in {**under, **own}) and (
            method := with_overrides({}, {**under, **own}).get("method")
        ):
            plain["method"] = method
        if not any(name.startswith("samplers.") for name in ({**under, **own} if "samplers" in own else own)):
            return plain
        chain = {"samplers": with_overrides({"samplers": "greedy"}, {**under, **own})["samplers"]}
        stages = SamplingSettings.parse(chain).samplers
        return plain | {
            "samplers": [stage.model_dump(mode="json", exclude_defaults=True) for stage in stages]
        }

    base = written(experiment.base, {})
    if "samplers" not in experiment.base:
        base.pop("samplers", None)
    configs = {name: written(own, experiment.base) for name, own in experiment.configs.items()}
    return experiment.model_copy(update={"base": base, "configs": configs})


def _faults(experiment: Experiment) -> Iterator[str]:
    configs = expand(experiment)
    for position, (name, own) in enumerate(experiment.configs.items()):
        yield from _replaced(name, own, "sweep", experiment.sweep)
        # The baseline also runs untuned, with its own values.
        if experiment.tune and position:
            yield from _replaced(name, own, "tune", experiment.tune.space)
        for path, value in experiment.base.items():
            for typed in _typed_at(own, path):
                if typed != value and path not in own:
                    yield f"{name}: it has {typed}, and {path}: {value} in base would replace that"
    for path in experiment.sweep:
        own_values = {
            repr(value): name for name, own in experiment.configs.items() for value in _typed_at(own, path)
        }
        if len(own_values) > 1:
            one, other, *_ = own_values.values()
            yield (
                f"sweep: {path} would replace the different values that {one!r} and {other!r} set: "
                "remove it from those configurations, or from the sweep"
            )
    yield from _idle_stages(configs)


def _replaced(name: str, own: Mapping[str, Any], key: str, axes: Mapping[str, Axis]) -> Iterator[str]:
    for path, axis in axes.items():
        given = {each: value for each, value in own.items() if path in (each, each.partition(".")[0])}
        # A stage may keep a value that the axis covers, since stages are often copied with all their values.
        for value in _typed_at(own, path):
            if not _covers(axis, value):
                given[path] = value
        for each, value in given.items():
            if axis != [value]:
                shown = f"{each}: {value}" if isinstance(value, str | int | float) else each
                yield (
                    f"{key}: {path} would replace what {name!r} sets itself ({shown}): "
                    f"remove it from that configuration, or from the {key}"
                )


def _covers(axis: Axis, value: Any) -> bool:
    return axis.low <= float(value) <= axis.high if isinstance(axis, Range) else value in axis


def _typed_at(own: Mapping[str, Any], path: str) -> Iterator[Any]:
    """The values that a configuration's own method or stages give for a path."""
    if path.startswith("method."):
        method, parameter = own.get("method"), path.removeprefix("method.")
        if isinstance(method, Mapping) and parameter in method:
            yield method[parameter]
    elif "." in path and isinstance(own.get("samplers"), list):
        stages, parameter = SamplingSettings.parse({"samplers": own["samplers"]}).samplers, path.split(".")[2]
        for position in stages_at(own, path):
            typed = stages[position].model_dump(mode="json", exclude_defaults=True)
            if parameter in typed:
                yield typed[parameter]


def _idle_stages(configs: Sequence[Configuration]) -> Iterator[str]:
    """Configurations may share a chain that only some of them need, as when one of them searches."""
    by_chain = defaultdict(list)
    for config in configs:
        by_chain[tuple(stage.type for stage in config.settings.samplers)].append(config)
    for alike in by_chain.values():
        if all(idle := [_idle_stage(config) for config in alike]):
            yield (
                f"{alike[0].family}: samplers: {idle[0]} changes nothing before greedy, which takes the "
                f"likeliest token anyway: end the chain with sample, or remove {idle[0]}"
            )


def _idle_stage(config: Configuration) -> str | None:
    *filters, selector = config.settings.samplers
    if type(selector) is not Greedy or config.settings.rewrites_text:
        return None
    for stage in reversed(filters):
        if type(stage) not in KEEP_THE_BEST:
            return None
        # Top-k's implementations are there to be timed, and temperature 0 says what greedy says.
        if type(stage) is not TopKFilter and not stage.leaves_one:
            return stage.type
    return None
