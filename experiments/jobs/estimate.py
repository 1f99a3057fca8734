"""How long a study will take on this machine, and whether throughput mode would do."""

import json
import math
import os
import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from experiments.children.control import Control
from experiments.decoding.prompting import raw_text
from experiments.engine.files.resolve import names_a_gguf
from experiments.execution.environment import machine
from experiments.execution.host import Executor
from experiments.execution.work import case_of
from experiments.jobs.outline import Outline
from experiments.jobs.preflight import check_all
from experiments.metrics.measures import known_measures
from experiments.pinning.plan import make_plan
from experiments.pinning.topology import read_topology
from experiments.spec import planning
from experiments.spec.expansion import Configuration, trials_in_latency_pass, trials_per_configuration
from experiments.spec.experiment import Experiment
from experiments.spec.settings import Settings, with_defaults
from experiments.worker.messages import Setup, WarmUp
from storage import paces as stored
from storage.database import Database

# In decode steps of one sequence, on a CPU.
_FURTHER_SEQUENCE = 0.19
_PROMPT_TOKEN = 0.14
_BYTES_A_TOKEN = 3.5
_LONG_PROMPT = 64
"""A shorter prompt's time is mostly the cost of a step, and says little of a long one's."""

_MODEL_SETTINGS = ("model", "quant", "gpu_layers", "cpu_moe")
_PACE_SETTINGS = (*_MODEL_SETTINGS, "rope", "threads", "workers", "beam_width", "speculate", "method")


class Pace(NamedTuple):
    step_ms: float
    prompt_token_ms: float


Paces = Mapping[str, Pace]
"""By `pace_key`."""


@dataclass(frozen=True)
class Estimate:
    seconds: float | None
    """If every output runs to max_tokens. None if a model has not been timed here."""
    untimed: list[str]
    """Those models, each with its quantisation."""
    suggests_throughput: bool
    throughput_seconds: float | None
    """The same estimate in throughput mode, where that is suggested."""


def pace_key(settings: Mapping[str, Any]) -> str:
    """Configurations with the same key take about the same time for a step."""
    return json.dumps([settings.get(name) for name in _PACE_SETTINGS])


def stored_paces(db: Database, configs: Sequence[Configuration]) -> dict[str, Pace]:
    """From this machine's newest trials with the same settings, or else with the same model file."""
    wanted = {pace_key(settings): settings for settings in (config.settings.stored() for config in configs)}
    widths = {pace_key(each.settings.stored()): each.settings.decoder.branches_at_once for each in configs}
    exact: dict[str, Pace] = {}
    near: dict[str, Pace] = {}
    for model in {settings["model"] for settings in wanted.values()}:
        for experiment_id, position, old in stored.configurations(db, model):
            old = with_defaults(old)
            alike = [
                key
                for key, settings in wanted.items()
                if key not in near and all(settings[name] == old[name] for name in _MODEL_SETTINGS)
            ]
            key = pace_key(old)
            # How wide another method's steps were is not known without its code.
            if not (alike or (key in wanted and key not in exact)) or (old["method"] and key not in wanted):
                continue
            if timings := stored.timings(db, experiment_id, position, machine()["id"]):
                step_cost = _step_cost(widths.get(key, old["beam_width"]))
                exact.setdefault(key, _pace(timings, step_cost))
                for other in alike:
                    scale = _step_cost(widths[other]) / step_cost
                    near[other] = exact[key]._replace(step_ms=exact[key].step_ms * scale)
    return {key: exact.get(key, pace) for key, pace in near.items()}


def _pace(timings: Sequence[stored.Timing], step_cost: float) -> Pace:
    step_ms = statistics.median(timing.step_ms for timing in timings)
    long = [each.prefill_ms / each.prompt_tokens for each in timings if each.prompt_tokens >= _LONG_PROMPT]
    return Pace(step_ms, statistics.median(long) if long else step_ms / step_cost * _PROMPT_TOKEN)


def measured_paces(
    executor: Executor,
    experiment: Experiment,
    configs: Sequence[Configuration],
    control: Control,
    prompts: Collection[int] | None = None,
) -> dict[str, Pace]:
    """Check everything as a run would, and time a few steps. The caller has reserved the executor."""
    paces: dict[str, Pace] = {}
    for position, preflight in check_all(executor, experiment, configs, control, prompts=prompts).items():
        settings = configs[position].settings
        if (key := pace_key(settings.stored())) not in paces:
            case = case_of(experiment.prompts[0], 0)
            setup = Setup(settings.stored(), make_plan(read_topology(), settings).placements[0], preflight)
            step_ms = executor.ask(settings, WarmUp(setup, case), control)
            paces[key] = Pace(
                step_ms, step_ms / _step_cost(settings.decoder.branches_at_once) * _PROMPT_TOKEN
            )
    return paces


def estimate(planned: Outline, paces: Paces) -> Estimate:
    lacking = (each.settings for each in planned.configs if pace_key(each.settings.stored()) not in paces)
    untimed = _described(lacking)
    suggests = planned.mode_is_free and _needs_no_clock(planned.experiment, planned.configs)
    if untimed:
        return Estimate(None, untimed, suggests, None)
    seconds = batched_seconds = 0.0
    for experiment, configs, trials in planned.parts:
        load, share = _load(experiment), trials / (len(configs) * trials_per_configuration(experiment))
        seconds += share * _seconds(experiment, configs, paces, load)
        if suggests:
            batched = experiment.model_copy(update={"mode": "throughput"})
            batched_seconds += share * _seconds(batched, configs, paces, load)
    return Estimate(seconds, [], suggests, batched_seconds if suggests else None)


def _described(lacking: Iterable[Settings]) -> list[str]:
    quants: defaultdict[str, set[str]] = defaultdict(set)
    for settings in lacking:
        own = quants[os.path.basename(settings.model)]
        # A GGUF file has its own quantisation.
        if not names_a_gguf(settings.model, settings.revision):
            own.add(settings.quant)
    return [f"{name} at {', '.join(sorted(own))}" if own else name for name, own in quants.items()]


def _needs_no_clock(experiment: Experiment, configs: Sequence[Configuration]) -> bool:
    """Whether every trial is timed, though nothing says that the study is about time."""
    if experiment.mode != "latency" or experiment.repeats > 1 or planning.in_rounds(experiment, configs):
        return False
    if len(experiment.prompts) * len(experiment.seeds) * len(configs) == 1:
        return False
    if any(config.settings.decoder.needs_clock for config in configs):
        return False
    if named := (*experiment.primary, *(experiment.tune.metrics if experiment.tune else ())):
        measures = known_measures()
        return not any(name in measures and measures[name].kind == "latency" for name in named)
    # Late, since the analysis takes a second to import.
    from experiments.analysis.primary import is_machinery

    first, *others = (config.settings.stored() for config in configs)
    return not any(is_machinery(name) and own[name] != first[name] for own in others for name in first)


def _step_cost(sequences: float) -> float:
    return 1 + _FURTHER_SEQUENCE * (sequences - 1)


class _Load(NamedTuple):
    """What the prompts ask of one configuration and one seed."""

    turns: int
    tokens: float
    common_tokens: float
    """The start that all prompts have."""


def _load(experiment: Experiment) -> _Load:
    prompts = experiment.prompts
    some = [raw_text(case_of(prompt, 0).messages).encode() for prompt in prompts[:: len(prompts) // 200 + 1]]
    turns = sum(len(prompt.turns or "1") for prompt in prompts)
    mean = statistics.fmean(map(len, some)) / _BYTES_A_TOKEN
    common = os.path.commonprefix(some)  # noqa: RUF071 (these are no paths)
    return _Load(turns, turns * mean, len(common) / _BYTES_A_TOKEN)


def _seconds(experiment: Experiment, configs: Sequence[Configuration], paces: Paces, load: _Load) -> float:
    seeds, total_ms = len(experiment.seeds), 0.0
    sharing: defaultdict[str, list[tuple[Pace, int, float]]] = defaultdict(list)
    batched_ms: defaultdict[object, float] = defaultdict(float)
    candidates: Counter[str] = Counter()
    for config in configs:
        # A search lists a configuration once for each of its candidates, which draw samples of their own.
        candidates[config.name] += 1
        settings, pace = config.settings, paces[pace_key(config.settings.stored())]
        prefill_ms = (load.tokens / load.turns + settings.depth) * pace.prompt_token_ms
        decode_ms = settings.max_tokens * pace.step_ms
        timed = trials_in_latency_pass(experiment, experiment.latency_sample) * experiment.repeats
        if experiment.mode == "latency":
            arriving_ms = 1e3 / experiment.arrivals.rate if experiment.arrivals else 0
            each_ms = max((prefill_ms + decode_ms) / settings.workers, arriving_ms)
            total_ms += load.turns * seeds * experiment.repeats * each_ms
        elif experiment.mode == "throughput":
            total_ms += timed * (prefill_ms + decode_ms)
            sequences = load.turns * (1 if settings.ignores_seed else seeds)
            width = settings.decoder.branches_at_once
            together = min(experiment.batch, sequences * width * (len(configs) if experiment.share else 1))
            # Configurations that differ only in their method's parameters draw the same samples.
            method = settings.method if experiment.share else None
            kind = (method.type, settings.without_method()) if method else config.name
            alike = kind, candidates[config.name]
            each_ms = decode_ms / _step_cost(width) * _step_cost(together) / together
            batched_ms[alike] = max(batched_ms[alike], sequences * width * each_ms)
            family = planning.forward_pass(settings) if experiment.share else config.name
            sharing[family].append((pace, sequences, prefill_ms))
        else:
            # The baseline's model reads each text again beside any other.
            total_ms += load.turns * prefill_ms * (2 if config.baseline else 1) + timed * decode_ms
    for members in sharing.values():
        # Each prompt is evaluated once, and the start that all have once in each group.
        pace, _, prefill_ms = members[0]
        groups = math.ceil(sum(each[1] for each in members) / (experiment.batch * planning.GROUP_BATCHES))
        common_ms = load.common_tokens * pace.prompt_token_ms
        total_ms += max(load.turns, groups) * (prefill_ms - common_ms) + groups * common_ms
    return (total_ms + sum(batched_ms.values())) / 1e3
