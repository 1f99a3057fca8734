"""Running trials inside the worker."""

import json
import statistics
from contextlib import closing
from time import monotonic, perf_counter
from typing import Any, NamedTuple

from experiments.decoding import batch
from experiments.decoding.guide import Guide
from experiments.decoding.prompting import fit, uses_chat
from experiments.decoding.records import Generation
from experiments.decoding.strategy import MAIN, Contexts
from experiments.engine import library
from experiments.engine.context_params import kv_type, uses_flash_attention
from experiments.engine.model import Model
from experiments.errors import InputError, WorkbenchError
from experiments.spec.settings import Settings
from experiments.worker import sizing, timing
from experiments.worker.messages import (
    Case,
    Check,
    Generate,
    GenerateBatch,
    Generated,
    Preflight,
    Setup,
    WarmUp,
)
from experiments.worker.monitors import Heartbeat, TrialMonitor
from experiments.worker.placement import Observed
from experiments.worker.probes import drift_from_native
from experiments.worker.resources import Resources
from storage.records import Evidence

WARM_UP_PROMPT, WARM_UP_STEPS = 32, 4


class _Fitted(NamedTuple):
    tokens: list[int]
    forgotten_turns: int
    capacity: int


def _fit(model: Model, settings: Settings, case: Case) -> _Fitted:
    tokens, forgotten = fit(
        model, settings, case.messages, sizing.length_limit(model, settings), case.scripted
    )
    return _Fitted(tokens, forgotten, sizing.capacity(model, settings, len(tokens)))


def check(resources: Resources, request: Check) -> Preflight:
    settings = Settings.parse(request.settings)
    model = resources.model(settings, {})
    sizing.length_limit(model, settings)
    longest: list[int] = []
    for number, case in request.cases:
        try:
            longest = max(longest, _fit(model, settings, case).tokens, key=len)
        except InputError as error:
            raise InputError(f"prompt {number}: {error}" if len(request.cases) > 1 else str(error)) from None
        resources.channel.beat()
    loaded = resources.in_use(settings)
    settings.strategy.check({role: held.model for role, held in loaded.items()})
    for token in settings.forced_tokens:
        model.piece(token)
    with closing(Guide(model, settings, longest).chain(0, sizing.capacity(model, settings, len(longest)))):
        pass
    resources.reread_kernel(settings)
    size = sizing.context_size(model, settings, len(longest), request.batch)
    context = resources.contexts(settings, size, settings.workers)[MAIN]
    if settings.rope_kernel:
        # The first forward pass builds the kernel and checks its results, so a wrong one is bad input.
        context.clear()
        context.prefill(longest[:2])
    return Preflight({role: held.file.sha256 for role, held in loaded.items()}, len(longest))


def _placed_contexts(
    resources: Resources,
    model: Model,
    settings: Settings,
    setup: Setup,
    prompt_length: int,
    width: int | None = None,
) -> Contexts:
    longest = max(setup.preflight.longest_prompt, prompt_length)
    contexts = resources.contexts(settings, sizing.context_size(model, settings, longest, width))
    resources.place(settings, setup.placement)
    return contexts


def _warm(
    resources: Resources, contexts: Contexts, settings: Settings, setup: Setup, fitted: _Fitted
) -> Generation:
    """A few steps, so that a trial pays for no page fault, kernel build or first call."""
    brief = settings.model_copy(
        update={"max_tokens": min(WARM_UP_STEPS, settings.max_tokens), "stop": (), "depth": 0}
    )
    generation = brief.strategy.generate(
        contexts, fitted.tokens[-WARM_UP_PROMPT:], 0, Heartbeat(resources.channel), fitted.capacity
    )
    resources.warmed.add(json.dumps(setup.settings))
    # An OpenCL runtime may have started its threads only now.
    resources.place(settings, setup.placement)
    return generation


def warm_up(resources: Resources, request: WarmUp) -> float:
    setup = request.setup
    settings = Settings.parse(setup.settings)
    model = resources.model(settings, setup.preflight.hashes, setup.placement)
    fitted = _fit(model, settings, request.case)
    contexts = _placed_contexts(resources, model, settings, setup, len(fitted.tokens))
    times = _warm(resources, contexts, settings, setup, fitted).timing
    assert times is not None
    return statistics.median(times.step_ms[1:] or times.step_ms)


def generate_one(resources: Resources, request: Generate) -> Generated:
    started_at, setup = monotonic(), request.setup
    settings = Settings.parse(setup.settings)
    model = resources.model(settings, setup.preflight.hashes, setup.placement)
    before = perf_counter()
    fitted = _fit(model, settings, request.case)
    tokenize_ms = (perf_counter() - before) * 1e3
    contexts = _placed_contexts(resources, model, settings, setup, len(fitted.tokens))
    if json.dumps(setup.settings) not in resources.warmed:
        _warm(resources, contexts, settings, setup, fitted)

    link = resources.rope(settings)
    watcher = TrialMonitor(resources.channel, link, setup.placement.cpus, request.stream)
    resources.pinner.start()
    generation = settings.strategy.generate(
        contexts, fitted.tokens, request.case.sampler_seed, watcher, fitted.capacity
    )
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
    evidence = _evidence(resources, model, settings, fitted, observed)
    environment = _environment(resources, settings)
    return Generated(
        generation, fitted.tokens, evidence, environment, values, started_at, watcher.first_token_at
    )


def generate_many(resources: Resources, request: GenerateBatch) -> list[Generated | str]:
    setup = request.setup
    settings = Settings.parse(setup.settings)
    model = resources.model(settings, setup.preflight.hashes, setup.placement)
    prompts = [_fit(model, settings, case) for case in request.cases]
    requests = [
        batch.Request(
            tuple(fitted.tokens), 0 if settings.strategy.deterministic else case.sampler_seed, fitted.capacity
        )
        for fitted, case in zip(prompts, request.cases, strict=True)
    ]
    longest = max(len(fitted.tokens) for fitted in prompts)
    contexts = _placed_contexts(resources, model, settings, setup, longest, request.width)
    link, watcher = resources.rope(settings), Heartbeat(resources.channel)
    if link:
        link.reset()
    if settings.strategy.shares_batch:
        results = batch.generate_batch(contexts[MAIN], settings, list(dict.fromkeys(requests)), watcher)
    else:
        results = batch.generate_in_turn(contexts, settings.strategy, list(dict.fromkeys(requests)), watcher)
    for held in resources.in_use(settings).values():
        held.refuse_if_rewritten()

    observed, environment = resources.pinner.observe(), _environment(resources, settings)
    # The calls of the whole group: each one rotates all its sequences.
    values = {"rope_calls": link.totals().calls if link else 0}
    return [
        str(result)
        if isinstance(result := results[key], WorkbenchError)
        else Generated(
            result,
            fitted.tokens,
            _evidence(resources, model, settings, fitted, observed),
            environment,
            values,
        )
        for key, fitted in zip(requests, prompts, strict=True)
    ]


def _evidence(
    resources: Resources, model: Model, settings: Settings, fitted: _Fitted, observed: Observed
) -> Evidence:
    link = resources.rope(settings)
    healed = fitted.tokens[len(Guide(model, settings, fitted.tokens).prompt) :] if settings.heal else []
    evidence: Evidence = {
        "resolved": {
            "revision": resources.loaded[MAIN].file.revision,
            "quant": resources.loaded[MAIN].file.quant,
            "template": "chat" if uses_chat(model, settings) else "raw",
            "context": fitted.capacity,
            "kv_type": kv_type(model, settings),
            "flash_attention": uses_flash_attention(model, settings),
        },
        "thread_cpus": observed.thread_cpus,
        "runtime_cpus": observed.runtime_cpus,
        "rope_device": link.device if link else None,
        "forgotten_turns": fitted.forgotten_turns,
    }
    if settings.heal:
        evidence["healed"] = healed
    return evidence


def _environment(resources: Resources, settings: Settings) -> dict[str, Any]:
    link, models = resources.rope(settings), resources.in_use(settings)
    others = {role: held.describe() for role, held in models.items() if role != MAIN}
    return {
        MAIN: models[MAIN].describe(),
        **({"other_models": others} if others else {}),
        "llama_build": library.build_info(),
        "rope": {"device": link.device, "kernel_sha256": link.kernel_sha256} if link else {},
        "samplers": settings.plugin_hashes,
    }
