"""The one way to score tokens that are already known: for a judge, likelihood mode, echo and drift."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from experiments.decoding.logprobs import log_sum_exp
from experiments.sampling.candidates import Logits

if TYPE_CHECKING:
    from experiments.engine.context import Context

ROWS = 64
"""Tokens in one pass. Only that many rows of logits exist at a time, however long the text is."""


def logits_before(
    context: "Context",
    tokens: Sequence[int],
    first: int,
    *,
    as_generated: bool = False,
    depth: int = 0,
    kept: int = 0,
) -> Iterator[Logits]:
    """The logits that predict each token from index `first` on.

    The cache is cleared, unless `kept` says that its first sequence holds so many of the tokens already.
    A row is valid until the next one is asked for. `as_generated` makes the passes that a timed trial made,
    after `depth` filler tokens: that is slower, and rounds as the trial did.
    """
    if first >= len(tokens):
        return
    if not kept:
        context.clear()
    if as_generated:
        if depth:
            context.prefill(tokens[:depth])
        yield context.prefill(tokens[depth:first], start=depth)
    elif first - 1 > kept:
        context.prefill(tokens[kept : first - 1], start=kept)
    size = 1 if as_generated else min(ROWS, context.batch_size)
    for start in range(first if as_generated else first - 1, len(tokens) - 1, size):
        end = min(start + size, len(tokens) - 1)
        yield from context.decode(tokens[start:end], range(start, end), 0)
        if context.between_batches:
            context.between_batches()


def logprobs_after(
    context: "Context", prompt: Sequence[int], tokens: Sequence[int], kept: int = 0
) -> list[float]:
    rows = logits_before(context, [*prompt, *tokens], len(prompt), kept=kept)
    return [float(row[token]) - log_sum_exp(row) for row, token in zip(rows, tokens, strict=True)]
