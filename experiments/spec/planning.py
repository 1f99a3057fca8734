"""The order of trials, and the units in which they run. It depends on the experiment alone."""

import hashlib
import itertools
import json
import math
import random
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from experiments.decoding.method import MAIN
from experiments.errors import InputError
from experiments.pinning.settings import PinningSettings
from experiments.schema import Scope
from experiments.spec import likelihood
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.settings import Settings
from storage.records import PlannedTrial, TrialKey

T = TypeVar("T")

BLOCK = 8
"""Prompts that run before the worker changes process or model. Each change costs about a second."""

GROUP_BATCHES = 4
"""A group holds this many batches' worth of sequences: the batch stays full, and a kill loses little."""

Case = tuple[int, int, int, int]
"""A configuration's position, a prompt's index, a seed and a repeat."""
Unit = tuple[list[Case], bool]
"""Its cases, and whether they are timed."""


Keep = Callable[[Iterable[Case]], list[Case]]


def sampler_seed(seed: int, prompt: Prompt, turn: int) -> int:
    """The same in every configuration, and unrelated between prompts. libllama reserves 2**32 - 1."""
    body = (
        prompt.text
        or prompt.turns
        or prompt.tokens
        or [[message.role, message.content] for message in prompt.messages or ()]
    )
    digest = hashlib.sha256(json.dumps([seed, body, turn]).encode()).digest()
    return int.from_bytes(digest[:8], "big") % (2**32 - 1)


def in_rounds(experiment: Experiment, configs: Sequence[Configuration]) -> bool:
    """Whether each configuration serves all prompts in turn, instead of alternating prompt by prompt."""
    return experiment.arrivals is not None or any(config.settings.workers > 1 for config in configs)


def refuse_untimed(experiment: Experiment, configs: Sequence[Configuration]) -> None:
    for config in configs if experiment.mode == "throughput" else ():
        if (decoder := config.settings.decoder).needs_clock:
            named = decoder.type if config.settings.method else "speculate"
            raise InputError(
                f"{config.name}: {named} changes only the time that a trial takes, and "
                "throughput mode does not time its batches: use mode: latency"
            )


def arrival_times_s(experiment: Experiment, repeat: int, count: int) -> Sequence[float | None]:
    """When each request of a round arrives. None: as soon as a worker is free."""
    if experiment.arrivals is None:
        return [None] * count
    draws = random.Random(f"{experiment.arrivals.seed}/{repeat}")
    return list(itertools.accumulate(draws.expovariate(experiment.arrivals.rate) for _ in range(count)))


def plan(
    experiment: Experiment,
    configs: Sequence[Configuration],
    wanted: Callable[[TrialKey], bool] | None = None,
    first_unit: int = 0,
) -> Iterator[PlannedTrial]:
    """`wanted` is asked about each conversation's first turn, before batches are filled."""

    def keep(cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if wanted is None or wanted(TrialKey(*case, 0))]

    shuffler = random.Random(experiment.order_seed)
    untimed: Iterable[Unit] = ()
    if experiment.mode != "latency":
        untimed = (_texts if experiment.mode == "likelihood" else _shared)(experiment, configs, keep)
        sample = _pairs(experiment)[: experiment.latency_sample]
        timed = _interleaved(configs, sample, range(1, experiment.repeats + 1), shuffler)
    elif in_rounds(experiment, configs):
        timed = _rounds(experiment, configs, shuffler)
    else:
        timed = _interleaved(configs, _pairs(experiment), range(experiment.repeats), shuffler)
    kept = ((own, True) for cases, _ in timed if (own := keep(cases)))
    return _trials(experiment, itertools.chain(untimed, kept), first_unit)


def latency_pass(
    experiment: Experiment, configs: Sequence[Configuration], sample: int, repeat: int, first_unit: int
) -> Iterator[PlannedTrial]:
    """Timed trials to add to a throughput or likelihood experiment, whose own trials are repeat 0."""
    shuffler = random.Random(experiment.order_seed + repeat)
    return _trials(
        experiment, _interleaved(configs, _pairs(experiment)[:sample], [repeat], shuffler), first_unit
    )


def blocks(experiment: Experiment) -> dict[tuple[int, int], int]:
    """The block of each prompt and seed. All timed trials of a block run before any of the next."""
    return {pair: place // BLOCK for place, pair in enumerate(_pairs(experiment))}


def _trials(experiment: Experiment, units: Iterator[Unit], first: int) -> Iterator[PlannedTrial]:
    for number, (cases, timed) in enumerate(units, first):
        for config, prompt, seed, repeat in cases:
            for turn in range(len(experiment.prompts[prompt].turns or "1")):
                yield PlannedTrial(TrialKey(config, prompt, seed, repeat, turn), number, timed)


def _cases(experiment: Experiment, repeat: int) -> list[tuple[int, int, int]]:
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
                yield [(position, prompt, seed, repeat)], True


def _rounds(
    experiment: Experiment, configs: Sequence[Configuration], shuffler: random.Random
) -> Iterator[Unit]:
    for repeat in range(experiment.repeats):
        cases = _cases(experiment, repeat)
        shuffler.shuffle(cases)
        for position in shuffler.sample(range(len(configs)), len(configs)):
            yield [(position, *case) for case in cases], True


def _texts(experiment: Experiment, configs: Sequence[Configuration], keep: Keep) -> Iterator[Unit]:
    for position, run in itertools.product(range(len(configs)), likelihood.runs_of_prompts(experiment)):
        if cases := keep((position, prompt, experiment.seeds[0], 0) for prompt in run):
            yield cases, False


def forward_pass(settings: Settings) -> str:
    """Equal for configurations that can be in one group, given the same model files.

    Plug-ins count too, so that mending one changes nothing for the trials that do not use it.
    """
    scoped = (
        settings.in_scope(Scope.PROCESS) | settings.in_scope(Scope.MODEL) | settings.in_scope(Scope.CONTEXT)
    )
    placed = {name: getattr(settings, name) for name in PinningSettings.model_fields}
    others = {role: [own.model, own.quant] for role, own in settings.models().items() if role != MAIN}
    return json.dumps([scoped | placed | {"revision": None}, sorted(settings.plugin_hashes), others])


def distinct_branches(trials: Iterable[tuple[Settings, Hashable]]) -> list[tuple[Settings, int]]:
    """How many branches these trials decode at once. Each is given by its settings, and its prompt and seed.

    Trials that differ only in their method's parameters fork alike, so they count as the widest of them.
    """
    widest: dict[Hashable, tuple[Settings, int]] = {}
    for place, (settings, case) in enumerate(trials):
        key = (settings.method.type, settings.without_method(), case) if settings.method else place
        branches = settings.decoder.branches_at_once
        widest[key] = settings, max(branches, widest.get(key, (settings, 0))[1])
    return list(widest.values())


def prefix_text(prompt: Prompt) -> str:
    """Prompts whose tokens start alike start alike here too."""
    own = "\n".join(prompt.turns or [message.content for message in prompt.messages or ()] or [prompt.label])
    return "".join(shot.text + shot.answer for shot in prompt.shots) + own


def _shared(experiment: Experiment, configs: Sequence[Configuration], keep: Keep) -> Iterator[Unit]:
    """Prompts go in the order of their texts, so that equal prefixes meet. Each stays whole if it fits."""
    families = defaultdict(list)
    for position in itertools.chain(*_by_costly_scope(configs)):
        settings = configs[position].settings
        # Without sharing a group has one configuration, so that adding another changes no one's rounding.
        families[forward_pass(settings), settings.revision, None if experiment.share else position].append(
            position
        )
    order = sorted(range(len(experiment.prompts)), key=lambda index: prefix_text(experiment.prompts[index]))
    size = experiment.batch * GROUP_BATCHES
    for family in families.values():
        fixed = [position for position in family if configs[position].settings.ignores_seed]
        drawn = [position for position in family if position not in fixed]
        # All seeds of a deterministic configuration are one trial's work. Chains with one seed agree longest.
        distinct = [(position, experiment.seeds) for position in fixed]
        distinct += [(position, (seed,)) for seed in experiment.seeds for position in drawn]
        unit: list[list[Case]] = []
        for prompt in order:
            each = (keep((config, prompt, seed, 0) for seed in seeds) for config, seeds in distinct)
            for part in _evenly(list(filter(None, each)), size):
                if len(unit) + len(part) > size:
                    yield list(itertools.chain(*unit)), False
                    unit = []
                unit += part
        if unit:
            yield list(itertools.chain(*unit)), False


def _evenly(items: list[T], most: int) -> list[list[T]]:
    """The fewest runs of at most this many, of about equal length."""
    count = math.ceil(len(items) / most)
    return [items[len(items) * run // count : len(items) * (run + 1) // count] for run in range(count)]
