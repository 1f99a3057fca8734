"""Going over stored generations again inside the worker. Nothing here is timed."""

from collections.abc import Sequence

from experiments.decoding import token_scores
from experiments.decoding.guide import Guide
from experiments.decoding.inspection import TokenDetail, inspect_method, inspect_tokens
from experiments.decoding.logprobs import Row, TokenScore, details_of
from experiments.decoding.method import MAIN
from experiments.decoding.prompting import prompt_text
from experiments.decoding.scoring import logits_before
from experiments.engine.context import Context
from experiments.errors import InputError
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from experiments.pinning.topology import read_topology
from experiments.spec.settings import Settings
from experiments.worker import sizing
from experiments.worker.drift import Drift, measure_drift
from experiments.worker.messages import (
    DetailTokens,
    Inspect,
    MeasureDrift,
    Pieces,
    Recorded,
    Render,
    ScoreTokens,
    Size,
)
from experiments.worker.monitors import Heartbeat
from experiments.worker.requests import request_of
from experiments.worker.resources import Resources
from storage.records import TokenDetails


def _context(
    resources: Resources, settings: Settings, prompt: int, new_tokens: int, threads: int | None = None
) -> tuple[Context, int]:
    """An unpinned context for one sequence, and its thread count."""
    cells = sizing.whole_batches(max(settings.depth + prompt + new_tokens, settings.context or 0))
    capacity = sizing.capacity(resources.loaded[MAIN].model, settings, prompt)
    context = resources.contexts(settings, Size(cells), capacity)[MAIN]
    return context, unpin(resources, settings, threads)


def unpin(resources: Resources, settings: Settings, threads: int | None = None) -> int:
    """Give the present contexts threads that may run anywhere. Returns how many."""
    plan = make_plan(
        read_topology(), PinningSettings(pinning="none", threads=threads, waiting=settings.waiting)
    )
    resources.place(settings, plan.placements[0])
    return plan.threads


def _reopen(resources: Resources, recorded: Recorded) -> Settings:
    settings = Settings.parse(recorded.settings)
    model = resources.model(settings, recorded.hashes)
    if not all(0 <= token < model.n_vocab for token in (*recorded.prompt_tokens, *recorded.tokens)):
        raise InputError(f"the stored tokens are not in the vocabulary of {settings.model}")
    return settings


def pieces(resources: Resources, request: Pieces) -> list[bytes]:
    recorded = request.recorded
    model = resources.model(_reopen(resources, recorded), recorded.hashes)
    return [model.piece(token, special=True) for token in recorded.tokens]


def inspect(resources: Resources, request: Inspect) -> TokenDetail:
    recorded = request.recorded
    settings = _reopen(resources, recorded)
    prompt, tokens = recorded.prompt_tokens, recorded.tokens
    model, case = resources.loaded[MAIN].model, request.case
    capacity = sizing.capacity(model, settings, len(prompt))
    if settings.method is None:
        context, _ = _context(resources, settings, len(prompt), len(tokens))
        return inspect_tokens(
            context, settings, prompt, tokens, case.sampler_seed, request.position, capacity
        )

    def run(factor: int) -> TokenDetail:
        size = sizing.context_size(model, settings, len(prompt)).times(factor)
        contexts = resources.contexts(settings, size, capacity)
        unpin(resources, settings)
        asked = request_of(model, settings, case, sizing.Fitted(prompt, 0, capacity))
        watcher = Heartbeat(resources.channel, request.patience_s)
        return inspect_method(contexts, asked, tokens, request.position, watcher)

    return sizing.with_room(run)


def detail_tokens(resources: Resources, request: DetailTokens) -> TokenDetails:
    settings, tokens = _reopen(resources, request.recorded), request.recorded.tokens
    context, _ = _context(resources, settings, len(request.recorded.prompt_tokens), len(tokens))
    prompt = Guide(context.model, settings, request.recorded.prompt_tokens).tokens
    rows = logits_before(context, prompt + tokens, len(prompt))
    return details_of(
        context.model,
        [TokenScore(token, Row(row)).settled() for token, row in zip(tokens, rows, strict=True)],
    )


def score_tokens(resources: Resources, request: ScoreTokens) -> token_scores.TokenScores:
    settings, recorded = _reopen(resources, request.recorded), request.recorded
    guide = Guide(model := resources.loaded[MAIN].model, settings, recorded.prompt_tokens)
    output = recorded.tokens, request.logprobs
    if not request.wanted.needs_logits:
        return token_scores.spelled(model, guide.prompt, *output)
    context, _ = _context(
        resources, settings, len(recorded.prompt_tokens), len(recorded.tokens), settings.threads
    )
    return token_scores.scored(context, guide.tokens, settings.depth, *output, request.wanted)


def drift(resources: Resources, request: MeasureDrift) -> Drift:
    recorded = request.recorded
    settings = _reopen(resources, recorded)
    context, threads = _context(resources, settings, len(recorded.prompt_tokens), len(recorded.tokens))
    return drift_from_native(context, settings, threads, recorded.prompt_tokens, recorded.tokens)


def drift_from_native(
    hooked: Context, settings: Settings, threads: int, prompt: Sequence[int], tokens: Sequence[int]
) -> Drift:
    with Context(hooked.model, settings, cells=hooked.cells, length=hooked.length, threads=threads) as native:
        native.between_batches = hooked.between_batches
        return measure_drift(hooked, native, Guide(hooked.model, settings, prompt).tokens, tokens)


def render(resources: Resources, request: Render) -> list[str]:
    settings = Settings.parse(request.settings)
    return [prompt_text(resources.model(settings, {}), settings, case.messages) for case in request.cases]
