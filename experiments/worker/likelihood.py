"""Likelihood mode inside the worker: scoring texts, with the baseline's model beside the trial's own."""

from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from experiments.decoding import likelihood
from experiments.decoding.likelihood import Reader
from experiments.decoding.method import MAIN
from experiments.decoding.prompting import as_text, prompt_tokens, raw_text
from experiments.decoding.records import Generation
from experiments.engine import library
from experiments.engine.rope_overrides import layers_reached
from experiments.errors import InputError, WorkbenchError
from experiments.sampling.trace import piece_text
from experiments.spec.settings import Settings
from experiments.worker import sizing
from experiments.worker.evidence import environment_of, evidence_of
from experiments.worker.messages import Case, CheckTexts, Generated, Preflight, ScoreTexts, Size
from experiments.worker.resources import Resources
from storage.records import Likelihood, TokenDetails

OPENING = 256
"""A timed trial goes on from this many of a text's tokens, if that leaves it half of the window."""


class _Side:
    """One configuration's model, loaded."""

    def __init__(self, resources: Resources, stored: dict[str, Any], preflight: Preflight) -> None:
        self.resources, self.settings = resources, Settings.parse(stored)
        self.model = resources.model(self.settings, preflight.hashes)
        self.window = sizing.length_limit(self.model, self.settings)
        self.longest = preflight.longest_prompt

    def tokens(self, case: Case) -> list[int]:
        tokens = prompt_tokens(self.model, self.settings, as_text(case.messages))
        if len(tokens) < 2:
            raise InputError("the text is a single token, and the first token of a text is not scored")
        return tokens

    def length(self, tokens: list[int]) -> int:
        return self.settings.context or min(self.window, len(tokens))

    def reader(self, tokens: list[int]) -> Reader:
        size = Size(sizing.whole_batches(min(self.window, max(self.longest, len(tokens)))))
        context = self.resources.contexts(self.settings, size, self.length(tokens))[MAIN]
        return Reader(context, tokens, self.window, tokens[:1] == self.model.tokenize("")[:1])


def check(resources: Resources, request: CheckTexts) -> Preflight:
    side = _Side(resources, request.settings, Preflight({}, 0))
    longest: list[int] = []
    for number, case in request.cases:
        try:
            longest = max(longest, side.tokens(case), key=len)
        except InputError as error:
            raise InputError(f"prompt {number}: {error}") from None
        resources.channel.beat()
    layers_reached(side.model, side.settings)
    resources.reread_kernel(side.settings)
    context = side.reader(longest).context
    # The first forward pass builds a user's kernel and checks its results.
    context.clear()
    context.prefill(longest[:2])
    hashes = {role: held.file.sha256 for role, held in resources.in_use(side.settings).items()}
    return Preflight(hashes, len(longest), opening=min(OPENING, side.window // 2), has_gpu=library.has_gpu())


def score_texts(resources: Resources, request: ScoreTexts) -> list[Generated | str]:
    own, baseline = _Side(resources, request.setup.settings, request.setup.preflight), None
    results: list[Generated | str] = []
    with ExitStack() as held:
        if request.baseline:
            second = held.enter_context(closing(Resources(resources.channel, resources.pinner)))
            baseline = _Side(second, request.baseline.settings, request.baseline.preflight)
        for case in request.cases:
            try:
                results.append(_score(own, baseline, request, case))
            except WorkbenchError as error:
                results.append(str(error))
    return results


def _score(own: _Side, baseline: _Side | None, request: ScoreTexts, case: Case) -> Generated:
    resources, settings = own.resources, own.settings
    tokens = own.tokens(case)
    sides = [own, baseline] if baseline and baseline.tokens(case) == tokens else [own]
    reader, *others = (side.reader(tokens) for side in sides)
    # Only now, since making a context unpins the threads.
    for side in sides:
        side.resources.place(side.settings, request.setup.placement)
    if link := resources.rope(settings):
        link.reset()
    scored = likelihood.score(reader, others[0] if others else None)
    for side in sides:
        side.resources.loaded[MAIN].refuse_if_rewritten()
    if baseline is None:
        scored.kl[:], scored.agreement[:] = 0, 1

    compared = ~np.isnan(scored.kl)
    measures = {
        name: float(values[compared].mean()) if compared.any() else None
        for name, values in (("kl", scored.kl), ("top1_agreement", scored.agreement))
    }
    evidence = evidence_of(
        resources, settings, sizing.Fitted(tokens, 0, own.length(tokens)), resources.pinner.observe()
    )
    width, stretches = likelihood.stretches(reader, scored)
    evidence["likelihood"] = Likelihood(
        against=request.baseline and request.baseline.name,
        windows=len(reader.starts),
        bin_width=width,
        stretches=stretches,
    )
    ids = [tokens[index] for index in scored.indices.tolist()]
    details = TokenDetails(
        pieces=[piece_text(own.model, token) for token in ids],
        entropies=scored.entropies.round(4).tolist(),
        ranks=scored.ranks.astype(int).tolist(),
    )
    return Generated(
        Generation(ids, raw_text(case.messages), "eos", scored.logprobs.tolist(), None, details=details),
        tokens[:1],
        evidence,
        environment_of(resources, settings),
        measures
        | {"tokens_spent": 0, "gflops": 2 * own.model.n_parameters * len(ids) / 1e9}
        | {"rope_calls": link.totals().calls if link else 0},
    )
