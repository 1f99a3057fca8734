"""Throughput mode inside the worker: the trials of a group on one stepper, and no clock."""

import json
from collections.abc import Callable, Sequence
from dataclasses import replace

from experiments.decoding.cache import distinct_tokens
from experiments.decoding.guide import Guide
from experiments.decoding.stepper import generate_together
from experiments.decoding.trial import Ending
from experiments.engine.model import Model
from experiments.errors import WorkbenchError
from experiments.spec import planning
from experiments.spec.settings import Settings
from experiments.worker import sizing
from experiments.worker.evidence import environment_of, evidence_of
from experiments.worker.messages import Generated, GenerateGroup, Size
from experiments.worker.monitors import Heartbeat
from experiments.worker.placement import Observed
from experiments.worker.resources import Resources
from experiments.worker.scripts import Script
from experiments.worker.sizing import Fitted
from storage.records import Shared


def generate_group(resources: Resources, request: GenerateGroup) -> list[list[Generated | str]]:
    settings = {config: Settings.parse(setup.settings) for config, setup in request.setups.items()}
    scripts = sizing.with_room(lambda factor: _run(resources, request, settings, factor))
    observed = resources.pinner.observe()
    answerers = {config: _answerer(resources, own, observed) for config, own in settings.items()}
    answers, answered = [], set()
    for (config, _), script in zip(request.scripts, scripts, strict=True):
        turns = [answerers[config](*result) for result in script.results]
        answers.append(list(map(_as_copy, turns)) if script in answered else turns)
        answered.add(script)
    return answers


def _run(
    resources: Resources, request: GenerateGroup, settings: dict[int, Settings], factor: int
) -> list[Script]:
    """The seeds of a configuration that ignores its seed are one script."""
    setup, first = next(zip(request.setups.values(), settings.values(), strict=True))
    model = resources.model(first, setup.preflight.hashes, setup.placement)
    seedless = {config for config, own in settings.items() if own.ignores_seed}
    distinct: dict[tuple[int, str], Script] = {}
    scripts = []
    for config, cases in request.scripts:
        key = config, json.dumps([c._replace(sampler_seed=0) for c in cases] if config in seedless else cases)
        if key not in distinct:
            distinct[key] = Script(model, settings[config].for_prompt(cases[0].columns), cases)
        scripts.append(distinct[key])

    if link := resources.rope(first):
        link.reset()
    watcher = Heartbeat(resources.channel, setup.patience_s)
    while waiting := [script for script in distinct.values() if script.waiting]:
        capacity = waiting[0].next.capacity
        ready = [
            each for each in waiting if model.rope_regime(each.next.capacity) == model.rope_regime(capacity)
        ]
        contexts = resources.contexts(first, _size(model, ready).times(factor), capacity)
        resources.place(first, setup.placement)
        generate_together(contexts, [script.request() for script in ready], request.width, watcher)
    return scripts


def _size(model: Model, scripts: Sequence[Script]) -> Size:
    """Enough for every branch to part from all others at its first token."""
    prompts = [Guide(model, script.settings, script.next.tokens).tokens for script in scripts]
    cells, sequences = distinct_tokens(prompts) + sum(script.reserve() for script in scripts), 0
    draws = ((script.settings, json.dumps(script.cases[0])) for script in scripts)
    for settings, branches in planning.distinct_branches(draws):
        cells += branches * sizing.new_tokens(model, settings)
        sequences += branches
    spare = max(sizing.spare_room(model, script.settings, max(map(len, prompts))) for script in scripts)
    return sizing.fitting(cells + spare.cells, sequences + spare.sequences)


def _answerer(
    resources: Resources, settings: Settings, observed: Observed
) -> Callable[[Fitted, Ending], Generated | str]:
    for held in resources.in_use(settings).values():
        held.refuse_if_rewritten()
    link, environment = resources.rope(settings), environment_of(resources, settings)
    # The calls of the whole group: each one rotates all its sequences.
    values = {"rope_calls": link.totals().calls if link else 0}

    def answer(fitted: Fitted, ending: Ending) -> Generated | str:
        if isinstance(ending, WorkbenchError):
            return str(ending)
        return Generated(
            ending, fitted.tokens, evidence_of(resources, settings, fitted, observed), environment, values
        )

    return answer


def _as_copy(turn: Generated | str) -> Generated | str:
    """The same result for another seed of a deterministic configuration, for which nothing was evaluated."""
    if isinstance(turn, str):
        return turn
    evidence = turn.generation.evidence
    work: Shared = evidence["shared"] | {"prompt_tokens_evaluated": 0, "steps_evaluated": 0}
    return replace(turn, generation=replace(turn.generation, evidence=evidence | {"shared": work}))
