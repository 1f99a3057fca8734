"""Checking a configuration, and running its timed trials, inside the worker."""

import json
import statistics
from collections import Counter
from functools import partial
from time import monotonic, perf_counter
from typing import Any

from experiments.decoding.guide import Guide
from experiments.decoding.method import MAIN, refuse_other_vocabulary
from experiments.decoding.prompting import as_text, prompt_tokens
from experiments.decoding.records import Generation
from experiments.decoding.stepper import Contexts, generate
from experiments.engine import library
from experiments.engine.context_params import refuse_beyond_memory
from experiments.engine.model import Model
from experiments.engine.rope_overrides import layers_reached
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from experiments.plugins import is_built_in
from experiments.spec.settings import Settings
from experiments.worker import sizing, timing
from experiments.worker.evidence import environment_of, evidence_of
from experiments.worker.messages import (
    Case,
    Check,
    Generate,
    Generated,
    Preflight,
    Setup,
    WarmUp,
)
from experiments.worker.monitors import Heartbeat, TrialMonitor
from experiments.worker.probes import drift_from_native
from experiments.worker.requests import request_of
from experiments.worker.resources import Resources
from experiments.worker.sizing import Fitted

WARM_UP_PROMPT, WARM_UP_STEPS = 32, 4
_NEVER_ENDING: dict[str, Any] = {"ignore_eos": True, "stop": ()}


def check(resources: Resources, request: Check) -> Preflight:
    settings = Settings.parse(request.settings)
    model = resources.model(settings, {})
    sizing.length_limit(model, settings)
    longest: list[int] = []
    lengths, turns = {}, Counter[int]()
    for number, case in request.cases:
        try:
            fitted = sizing.fit_case(model, settings, case)
            if settings.reads_columns:
                guide = Guide(model, settings.for_prompt(case.columns), fitted.tokens)
                guide.chain(0, fitted.capacity).close()
            if settings.method is not None:
                request_of(model, settings, case, fitted)
        except InputError as error:
            raise InputError(f"prompt {number}: {error}" if len(request.cases) > 1 else str(error)) from None
        longest = max(longest, fitted.tokens, key=len)
        turns[number] += 1
        lengths[number] = sizing.last_prompt_length(model, settings, fitted, turns[number])
        resources.channel.beat()
    loaded = resources.in_use(settings)
    settings.decoder.check_models({role: held.model for role, held in loaded.items()})
    for role in settings.decoder.other_models(settings):
        refuse_other_vocabulary(model, loaded[role].model, "draft_model" if role == "draft" else role)
    for token in settings.forced_tokens:
        model.piece(token)
    capacity = sizing.capacity(model, settings, len(longest))
    if not settings.reads_columns:
        Guide(model, settings, longest).chain(0, capacity).close()
    layers_reached(model, settings)
    resources.reread_kernel(settings)
    found = Preflight(
        {role: held.file.sha256 for role, held in loaded.items()}, len(longest), has_gpu=library.has_gpu()
    )
    size = sizing.context_size(model, settings, len(longest))
    context = resources.contexts(settings, size, capacity, settings.workers)[MAIN]
    if request.sharing_trials and request.batch:
        limits = sizing.group_limits(model, request.batch)
        branches = settings.decoder.branches_at_once
        each = max(lengths.values()) + branches * sizing.new_tokens(model, settings)
        largest = limits.largest(each, branches, request.batch, request.sharing_trials)
        others = [(held.model, ContextSettings()) for role, held in loaded.items() if role != MAIN]
        refuse_beyond_memory([(model, settings), *others], *largest)
        found = found._replace(group=limits, lengths=list(lengths.values()))
    if settings.rope_kernel:
        # The first forward pass builds the kernel and checks its results, so a wrong one is bad input.
        context.clear()
        context.prefill(longest[:2])
    return found


def placed_contexts(
    resources: Resources, settings: Settings, setup: Setup, fitted: Fitted, factor: int
) -> Contexts:
    longest = max(setup.preflight.opening or setup.preflight.longest_prompt, len(fitted.tokens))
    size = sizing.context_size(resources.loaded[MAIN].model, settings, longest).times(factor)
    contexts = resources.contexts(settings, size, fitted.capacity)
    resources.place(settings, setup.placement)
    return contexts


def _settings_of(setup: Setup, case: Case) -> Settings:
    settings = Settings.parse(setup.settings).for_prompt(case.columns)
    # A whole text tends to end at once, and every configuration is to take the same number of steps.
    return settings.model_copy(update=_NEVER_ENDING) if setup.preflight.opening else settings


def _fit(model: Model, settings: Settings, setup: Setup, case: Case) -> Fitted:
    if setup.preflight.opening is None:
        return sizing.fit_case(model, settings, case)
    tokens = prompt_tokens(model, settings, as_text(case.messages))[: setup.preflight.opening]
    return Fitted(tokens, 0, sizing.capacity(model, settings, len(tokens)))


def _warm(
    resources: Resources, contexts: Contexts, settings: Settings, setup: Setup, case: Case, fitted: Fitted
) -> Generation:
    """A few steps, so that a trial pays for no page fault, kernel build or first call."""
    changes = {"max_tokens": min(WARM_UP_STEPS, settings.max_tokens), "stop": (), "depth": 0}
    if not is_built_in(type(settings.decoder)):
        # A user's method runs only on the prompts and settings that the user gave.
        changes["method"] = None
        for context in contexts.values():
            context.clear()
            context.prefill([0, 0])
    shortened = fitted._replace(tokens=fitted.tokens[-WARM_UP_PROMPT:])
    asked = request_of(contexts[MAIN].model, settings.model_copy(update=changes), case, shortened)
    generation = generate(contexts, asked, Heartbeat(resources.channel, setup.patience_s))
    resources.warmed.add(json.dumps(setup.settings))
    # An OpenCL runtime may have started its threads only now.
    resources.place(settings, setup.placement)
    return generation


def warm_up(resources: Resources, request: WarmUp) -> float:
    return sizing.with_room(partial(_warm_up, resources, request))


def _warm_up(resources: Resources, request: WarmUp, factor: int) -> float:
    setup = request.setup
    settings = _settings_of(setup, request.case)
    model = resources.model(settings, setup.preflight.hashes, setup.placement)
    fitted = _fit(model, settings, setup, request.case)
    contexts = placed_contexts(resources, settings, setup, fitted, factor)
    times = _warm(resources, contexts, settings, setup, request.case, fitted).timing
    assert times is not None
    return statistics.median(times.step_ms[1:] or times.step_ms)


def generate_one(resources: Resources, request: Generate) -> Generated:
    return sizing.with_room(partial(_generate_one, resources, request))


def _generate_one(resources: Resources, request: Generate, factor: int) -> Generated:
    started_at, setup = monotonic(), request.setup
    settings = _settings_of(setup, request.case)
    model = resources.model(settings, setup.preflight.hashes, setup.placement)
    before = perf_counter()
    fitted = _fit(model, settings, setup, request.case)
    tokenize_ms = (perf_counter() - before) * 1e3
    contexts = placed_contexts(resources, settings, setup, fitted, factor)
    if json.dumps(setup.settings) not in resources.warmed:
        _warm(resources, contexts, settings, setup, request.case, fitted)

    link, asked = resources.rope(settings), request_of(model, settings, request.case, fitted)
    stream = Guide(model, settings, fitted.tokens) if request.stream else None
    watcher = TrialMonitor(resources.channel, link, setup, stream)
    resources.pinner.start()
    generation = generate(contexts, asked, watcher)
    observed = resources.pinner.observe()
    for held in resources.in_use(settings).values():
        held.refuse_if_rewritten()

    assert generation.timing is not None
    values = timing.latency_measures(generation.timing, len(generation.token_ids))
    values |= watcher.finish(len(generation.timing.step_ms) - 1)
    values |= {
        "load_ms": sum(held.load_ms for held in resources.in_use(settings).values()),
        "tokenize_ms": tokenize_ms,
    }
    values |= {"context_switches": observed.context_switches, "migrations": observed.migrations}
    if request.drift and link is not None:
        drift = drift_from_native(
            contexts[MAIN], settings, setup.placement.threads, fitted.tokens, generation.token_ids
        )
        values |= {f"drift_{name}": value for name, value in drift._asdict().items()}
    evidence = evidence_of(resources, settings, fitted, observed)
    if setup.preflight.opening:
        evidence["opening"] = len(fitted.tokens)
        evidence["resolved"] |= _NEVER_ENDING
    environment = environment_of(resources, settings)
    return Generated(
        generation, fitted.tokens, evidence, environment, values, started_at, watcher.first_token_at
    )
