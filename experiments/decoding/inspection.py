"""One token of a stored generation in detail, recomputed by replay so that no trial pays for it."""

from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from experiments.decoding.cache import common_length
from experiments.decoding.guide import Guide
from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.method import MAIN
from experiments.decoding.records import Watcher
from experiments.decoding.scoring import logits_before
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.stepper import Contexts, generate
from experiments.decoding.trial import Request
from experiments.errors import InputError
from experiments.sampling.candidates import Logits
from experiments.sampling.constraints import Constraint
from experiments.sampling.selectors import Greedy
from experiments.sampling.trace import Alternative, StageTrace, likeliest, piece_text, softmax

if TYPE_CHECKING:
    from experiments.engine.context import Context


@dataclass(frozen=True)
class TokenDetail:
    position: int
    chosen: Alternative
    """The stored token, with its probability under the model's untouched distribution."""
    rank: int
    """Its place in that distribution, from 1."""
    entropy_nats: float
    alternatives: list[Alternative]
    """The model's likeliest tokens, before any stage."""
    allowed: list[Alternative]
    """The likeliest that a grammar, a schema and the settings do not forbid, with the same probabilities."""
    stages: list[StageTrace]
    """In the chain's order. For a beam search, the filters alone. Under a method, what the chain did with
    the logits that the method gave it: empty if the method chose this token without a draw."""
    diverged_at: int | None
    """The first position where the replay chose another token than the stored one, as other rounding can
    make it do. It goes on with the stored tokens. Always None for beams, whose search is not run again."""


def _rows(
    context: "Context", settings: DecodingSettings, guide: Guide, output: Sequence[int]
) -> Iterator[Logits]:
    tokens = [*guide.tokens, *output]
    return logits_before(context, tokens, len(guide.tokens), as_generated=True, depth=settings.depth)


def inspect_method(
    contexts: Contexts, request: Request, token_ids: Sequence[int], position: int, watcher: Watcher
) -> TokenDetail:
    """Run the method again, and watch the draw that gave the stored token at `position`."""
    detail = inspect_tokens(
        contexts[MAIN], request.settings, request.tokens, token_ids, request.seed, position, request.capacity
    )
    request.traced_at = position
    again = generate(contexts, request, watcher).token_ids
    same = common_length([again, list(token_ids)])
    stages = request.traces.get(tuple(token_ids[: position + 1]), [])
    return replace(detail, stages=stages, diverged_at=same if same <= position else None)


def inspect_tokens(
    context: "Context",
    settings: DecodingSettings,
    prompt_tokens: Sequence[int],
    token_ids: Sequence[int],
    seed: int,
    position: int,
    capacity: int,
) -> TokenDetail:
    """Replay `token_ids` up to `position`, which counts from 0, and trace the chain there."""
    model = context.model
    if not 0 <= position < len(token_ids):
        raise InputError(f"there is no token at position {position}: the output has {len(token_ids)} tokens")
    if not all(0 <= token < model.n_vocab for token in (*prompt_tokens, *token_ids)):
        raise InputError(f"the stored tokens do not fit this model's vocabulary of {model.n_vocab:,}")
    is_search, guide = settings.beam_width > 1, Guide(model, settings, prompt_tokens)

    form = tuple(stage for stage in settings.samplers if isinstance(stage, Constraint))
    formal = Guide(model, settings.model_copy(update={"samplers": (*form, Greedy())}), prompt_tokens)

    def chain_input(logits: Logits, step: int) -> Logits:
        return guide.masked(logits - np.float32(log_sum_exp(logits)) if is_search else logits, step)

    def chosen(pick: int) -> int:
        return pick if (forced := guide.forced(transcript)) is None else forced

    picked: list[int] = []
    transcript = guide.start
    with closing(guide.chain(seed, capacity)) as chain, closing(formal.chain(seed, capacity)) as rules:
        rows = _rows(context, settings, guide, token_ids)
        logits = next(rows)
        for step, token in enumerate(token_ids[:position]):
            if is_search:
                chain.filter(chain_input(logits, step))
            elif settings.method is None:
                picked.append(chosen(chain.pick(chain_input(logits, step))))
            transcript = guide.extend(transcript, token)
            for each in (chain, rules):
                each.accept(token, guide.in_thought(transcript))
            logits = next(rows)
        scores = chain_input(logits, position)
        left = rules.filter(scores)
        if is_search:
            stages = chain.trace_filters(scores)
        elif settings.method is not None:
            stages = []
        else:
            last, stages = chain.trace(scores)
            picked.append(chosen(last))

    token, probs = token_ids[position], softmax(logits)
    allowed = np.full_like(logits, -np.inf)
    allowed[left.ids] = left.logits
    return TokenDetail(
        position=position,
        chosen=Alternative(token, piece_text(model, token), float(probs[token])),
        rank=int(np.count_nonzero(logits > logits[token])) + 1,
        entropy_nats=-float((probs[probs > 0] * np.log(probs[probs > 0])).sum()),
        alternatives=likeliest(model, logits),
        allowed=[replace(each, probability=float(probs[each.token])) for each in likeliest(model, allowed)],
        stages=stages,
        diverged_at=next((step for step, pick in enumerate(picked) if pick != token_ids[step]), None),
    )
