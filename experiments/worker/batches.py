"""Throughput mode inside the worker: many trials in one request, and no clock."""

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from experiments.decoding import batch, tree
from experiments.decoding.records import Generation
from experiments.decoding.strategy import MAIN, Size
from experiments.engine.model import Model
from experiments.errors import InputError, WorkbenchError
from experiments.spec.settings import Settings
from experiments.worker import sizing
from experiments.worker.evidence import environment_of, evidence_of
from experiments.worker.messages import Case, GenerateBatch, Generated, GenerateGroup
from experiments.worker.monitors import Heartbeat
from experiments.worker.placement import Observed
from experiments.worker.resources import Resources
from experiments.worker.sizing import Fitted
from experiments.worker.trials import placed_contexts
from storage.records import Shared


def generate_batch(resources: Resources, request: GenerateBatch) -> list[Generated | str]:
    """The cases of one configuration."""
    setup = request.setup
    settings = Settings.parse(setup.settings)
    model = resources.model(settings, setup.preflight.hashes, setup.placement)
    prompts = [sizing.fit_case(model, settings, case) for case in request.cases]
    requests = [
        batch.Request(
            tuple(fitted.tokens), 0 if settings.strategy.deterministic else case.sampler_seed, fitted.capacity
        )
        for fitted, case in zip(prompts, request.cases, strict=True)
    ]
    link, watcher = resources.rope(settings), Heartbeat(resources.channel)
    if link:
        link.reset()
    parts = defaultdict(list)
    for place, (fitted, case) in enumerate(zip(prompts, request.cases, strict=True)):
        parts[model.rope_regime(fitted.capacity), settings.for_prompt(case.columns).model_dump_json()].append(
            place
        )
    endings: dict[int, Generation | WorkbenchError] = {}
    for places in parts.values():
        own = settings.for_prompt(request.cases[places[0]].columns)
        distinct = list(dict.fromkeys(requests[place] for place in places))
        longest = max((prompts[place] for place in places), key=lambda fitted: len(fitted.tokens))
        contexts = placed_contexts(resources, own, setup, longest, request.width)
        if own.strategy.shares_batch:
            results = batch.generate_batch(contexts[MAIN], own, distinct, watcher)
        else:
            results = batch.generate_in_turn(contexts, own.strategy, distinct, watcher)
        endings |= {place: results[requests[place]] for place in places}
    answer = _answerer(resources, settings, resources.pinner.observe())
    return [answer(fitted, endings[place]) for place, fitted in enumerate(prompts)]


def _answerer(
    resources: Resources, settings: Settings, observed: Observed
) -> Callable[[Fitted, tree.Ending], Generated | str]:
    for held in resources.in_use(settings).values():
        held.refuse_if_rewritten()
    link, environment = resources.rope(settings), environment_of(resources, settings)
    # The calls of the whole group: each one rotates all its sequences.
    values = {"rope_calls": link.totals().calls if link else 0}

    def answer(fitted: Fitted, ending: tree.Ending) -> Generated | str:
        if isinstance(ending, WorkbenchError):
            return str(ending)
        return Generated(
            ending, fitted.tokens, evidence_of(resources, settings, fitted, observed), environment, values
        )

    return answer


class _Script:
    """A prompt and seed under one configuration, as far as it has got."""

    def __init__(self, model: Model, settings: Settings, cases: list[Case]) -> None:
        self._model, self.settings, self._cases = model, settings, cases
        self.results: list[tuple[Fitted, tree.Ending]] = []
        self.next = sizing.fit_case(model, settings, cases[0])
        self.waiting = True
        """Its next turn needs a tree of its own."""
        self._reach = 0

    def reserve(self) -> int:
        """The cells to keep for the prompts of later turns, which may have to start afresh."""
        model, settings = self._model, self.settings
        if len(self.results) + 1 == len(self._cases):
            return 0
        last = sizing.fit_case(model, settings, self._cases[-1])
        self._reach = sizing.last_prompt_length(model, settings, last, len(self._cases))
        return self._reach

    def request(self) -> tree.Request:
        self.waiting, case = False, self._cases[len(self.results)]
        return tree.Request(
            self._model, self.settings, self.next.tokens, case.sampler_seed, self.next.capacity, self._ended
        )

    def _ended(self, ending: tree.Ending) -> tree.Request | None:
        model, before = self._model, self.next
        self.results.append((before, ending))
        replies = [result for _, result in self.results if isinstance(result, Generation)]
        if len(replies) < len(self.results) or len(replies) == len(self._cases):
            return None
        try:
            self.next = sizing.fit_case(model, self.settings, self._cases[len(replies)].after(replies))
        except InputError as error:
            self.results.append((before, error))
            return None
        # A reply can take more tokens when it is read back than it did to write.
        outgrown = self.settings.depth + len(self.next.tokens) > self._reach
        self.waiting = outgrown or model.rope_regime(self.next.capacity) != model.rope_regime(before.capacity)
        return None if self.waiting else self.request()


def generate_group(resources: Resources, request: GenerateGroup) -> list[list[Generated | str]]:
    """The scripts of several configurations, as one tree."""
    settings = {config: Settings.parse(setup.settings) for config, setup in request.setups.items()}
    setup, first = next(zip(request.setups.values(), settings.values(), strict=True))
    model = resources.model(first, setup.preflight.hashes, setup.placement)
    deterministic = {config for config, own in settings.items() if own.strategy.deterministic}
    distinct: dict[tuple[int, str], _Script] = {}
    scripts = []
    for config, cases in request.scripts:
        key = (
            config,
            json.dumps(
                [case._replace(sampler_seed=0) for case in cases] if config in deterministic else cases
            ),
        )
        if key not in distinct:
            distinct[key] = _Script(model, settings[config].for_prompt(cases[0].columns), cases)
        scripts.append((config, distinct[key]))

    if link := resources.rope(first):
        link.reset()
    while waiting := [script for script in distinct.values() if script.waiting]:
        capacity = waiting[0].next.capacity
        ready = [
            each for each in waiting if model.rope_regime(each.next.capacity) == model.rope_regime(capacity)
        ]
        requests = [script.request() for script in ready]
        context = resources.contexts(first, _size(model, ready, requests), capacity)[MAIN]
        resources.place(first, setup.placement)
        tree.generate_tree(context, requests, request.width, Heartbeat(resources.channel))

    observed = resources.pinner.observe()
    answerers = {config: _answerer(resources, own, observed) for config, own in settings.items()}
    answers, answered = [], set()
    for config, script in scripts:
        turns = [answerers[config](*result) for result in script.results]
        answers.append(list(map(_as_copy, turns)) if script in answered else turns)
        answered.add(script)
    return answers


def _size(model: Model, scripts: Sequence[_Script], requests: Sequence[tree.Request]) -> Size:
    """Enough for every trial to part from all others at its first token."""
    cells = tree.distinct_tokens([request.tokens for request in requests])
    searches = [Size(0, 0)]
    for script, request in zip(scripts, requests, strict=True):
        own = Size(sizing.output_cells(model, script.settings), request.strategy.size(1, 1, 1).sequences)
        cells += script.reserve()
        if request.strategy.shares_batch:
            cells += own.cells
        else:
            searches.append(own)
    # Searches run one at a time, in the same room.
    room = Size(*map(max, zip(*searches, strict=True)))
    return Size(sizing.whole_batches(cells + room.cells), len(requests) + room.sequences)


def _as_copy(turn: Generated | str) -> Generated | str:
    """The same result for another seed of a deterministic configuration, for which nothing was evaluated."""
    if isinstance(turn, str):
        return turn
    evidence = turn.generation.evidence
    work: Shared = evidence["shared"] | {"prompt_tokens_evaluated": 0, "steps_evaluated": 0}
    return replace(turn, generation=replace(turn.generation, evidence=evidence | {"shared": work}))
