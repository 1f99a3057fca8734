"""The order of trials, and the units in which they run. It depends on the experiment alone."""

import hashlib
import itertools
import json
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from experiments.schema import Scope
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from storage.records import PlannedTrial, TrialKey

BLOCK = 8
"""Prompts that run before the worker changes process or model. Each change costs about a second."""

GROUP_BATCHES = 4
"""A group holds this many batches' worth of sequences: the batch stays full, and a kill loses little."""

Case = tuple[int, int, int]
"""A prompt's index, a seed and a repeat."""
Unit = tuple[int, list[Case], bool]
"""A configuration's position, its cases, and whether they are timed."""


def sampler_seed(seed: int, prompt: Prompt, turn: int) -> int:
    """The same in every configuration, and unrelated between prompts. libllama reserves 2**32 - 1."""
    body = (
        prompt.text or prompt.turns or [[message.role, message.content] for message in prompt.messages or ()]
    )
    digest = hashlib.sha256(json.dumps([seed, body, turn]).encode()).digest()
    return int.from_bytes(digest[:8], "big") % (2**32 - 1)


def in_rounds(experiment: Experiment, configs: Sequence[Configuration]) -> bool:
    """Whether each configuration serves all prompts in turn, instead of alternating prompt by prompt."""
    return experiment.arrivals is not None or any(config.settings.workers > 1 for config in configs)


def arrival_times_s(experiment: Experiment, repeat: int, count: int) -> Sequence[float | None]:
    """When each request of a round arrives. None: as soon as a worker is free."""
    if experiment.arrivals is None:
        return [None] * count
    draws = random.Random(f"{experiment.arrivals.seed}/{repeat}")
    return list(itertools.accumulate(draws.expovariate(experiment.arrivals.rate) for _ in range(count)))


def plan(experiment: Experiment, configs: Sequence[Configuration]) -> Iterator[PlannedTrial]:
    shuffler = random.Random(experiment.order_seed)
    units: Iterator[Unit]
    if experiment.mode == "throughput":
        sample = _pairs(experiment)[: experiment.latency_sample]
        timed = _interleaved(configs, sample, range(1, experiment.repeats + 1), shuffler)
        units = itertools.chain(_groups(experiment, configs), timed)
    elif in_rounds(experiment, configs):
        units = _rounds(experiment, configs, shuffler)
    else:
        units = _interleaved(configs, _pairs(experiment), range(experiment.repeats), shuffler)
    return _trials(experiment, units, 0)


def latency_pass(
    experiment: Experiment, configs: Sequence[Configuration], sample: int, repeat: int, first_unit: int
) -> Iterator[PlannedTrial]:
    """Timed trials to add to a throughput experiment, whose own trials are repeat 0."""
    shuffler = random.Random(experiment.order_seed + repeat)
    return _trials(
        experiment, _interleaved(configs, _pairs(experiment)[:sample], [repeat], shuffler), first_unit
    )


def blocks(experiment: Experiment) -> dict[tuple[int, int], int]:
    """The block of each prompt and seed. All timed trials of a block run before any of the next."""
    return {pair: place // BLOCK for place, pair in enumerate(_pairs(experiment))}


def _trials(experiment: Experiment, units: Iterator[Unit], first: int) -> Iterator[PlannedTrial]:
    for number, (config, cases, timed) in enumerate(units, first):
        for prompt, seed, repeat in cases:
            for turn in range(len(experiment.prompts[prompt].turns or "1")):
                yield PlannedTrial(TrialKey(config, prompt, seed, repeat, turn), number, timed)


def _cases(experiment: Experiment, repeat: int) -> list[Case]:
    return [(prompt, seed, repeat) for prompt in range(len(experiment.prompts)) for seed in experiment.seeds]


def _pairs(experiment: Experiment) -> list[tuple[int, int]]:
    """Prompts are the clusters of the statistics, so every prompt comes before any comes twice."""
    prompts = list(range(len(experiment.prompts)))
    random.Random(experiment.order_seed).shuffle(prompts)
    return [(prompt, seed) for seed in experiment.seeds for prompt in prompts]


def _by_costly_scope(configs: Sequence[Configuration]) -> list[list[int]]:
    groups = defaultdict(list)
    for position, config in enumerate(configs):
        costly = config.settings.in_scope(Scope.PROCESS) | config.settings.in_scope(Scope.MODEL)
        groups[json.dumps(costly)].append(position)
    return list(groups.values())


def _interleaved(
    configs: Sequence[Configuration],
    pairs: list[tuple[int, int]],
    repeats: Sequence[int],
    shuffler: random.Random,
) -> Iterator[Unit]:
    """The configurations of one case run close together, in a random order, so that drift hits all alike."""
    groups = _by_costly_scope(configs)
    for start, repeat in itertools.product(range(0, len(pairs), BLOCK), repeats):
        shuffler.shuffle(groups)
        for group, (prompt, seed) in itertools.product(groups, pairs[start : start + BLOCK]):
            for position in shuffler.sample(group, len(group)):
                yield position, [(prompt, seed, repeat)], True


def _rounds(
    experiment: Experiment, configs: Sequence[Configuration], shuffler: random.Random
) -> Iterator[Unit]:
    for repeat in range(experiment.repeats):
        cases = _cases(experiment, repeat)
        shuffler.shuffle(cases)
        for position in shuffler.sample(range(len(configs)), len(configs)):
            yield position, cases, True


def _groups(experiment: Experiment, configs: Sequence[Configuration]) -> Iterator[Unit]:
    """Each group has one configuration, so that adding another to the file changes no one's rounding."""
    cases = _cases(experiment, 0)
    for position in itertools.chain(*_by_costly_scope(configs)):
        strategy = configs[position].settings.strategy
        size = experiment.batch * GROUP_BATCHES if strategy.shares_batch else GROUP_BATCHES
        if strategy.deterministic:
            size *= len(experiment.seeds)
        for start in range(0, len(cases), size):
            yield position, cases[start : start + size], False
