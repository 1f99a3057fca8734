"""Each token of a stored generation, with its log-probability and the model's likeliest alternatives."""

import codecs
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from experiments.decoding.logprobs import RULED_OUT, log_sum_exp
from experiments.decoding.scoring import logits_before
from experiments.sampling.candidates import Logits

if TYPE_CHECKING:
    from experiments.engine.context import Context
    from experiments.engine.model import Model


class Wanted(NamedTuple):
    alternatives: int = 0
    prompt: bool = False
    """Whether the prompt's tokens are scored too."""

    @property
    def needs_logits(self) -> bool:
        return bool(self.alternatives or self.prompt)


class ScoredToken(NamedTuple):
    piece: bytes
    logprob: float | None = None
    """Under the model's untouched distribution. The first token of all has none."""
    rivals: tuple["ScoredToken", ...] = ()
    """The likeliest at its position, which may include itself."""

    @property
    def text(self) -> str:
        return self.piece.decode(errors="backslashreplace")


class TokenScores(NamedTuple):
    prompt: list[ScoredToken]
    output: list[ScoredToken]

    @property
    def prompt_text(self) -> str:
        return b"".join(token.piece for token in self.prompt).decode(errors="replace")


def offsets(tokens: Sequence[ScoredToken]) -> list[int]:
    """Where each starts in their text, in characters, and then where the last one ends."""
    found, decoder = [0], codecs.getincrementaldecoder("utf-8")("replace")
    for token in tokens:
        found.append(found[-1] + len(decoder.decode(token.piece)))
    return found


def spelled(
    model: "Model", prompt: Sequence[int], output: Sequence[int], logprobs: Sequence[float]
) -> TokenScores:
    """All that needs no forward pass. `logprobs` are the output's, from its run."""
    pairs = zip(output, logprobs, strict=True)
    return TokenScores(
        [ScoredToken(model.piece(token, special=True)) for token in prompt],
        [ScoredToken(model.piece(token, special=True), logprob) for token, logprob in pairs],
    )


def scored(
    context: "Context",
    evaluated: Sequence[int],
    depth: int,
    output: Sequence[int],
    logprobs: Sequence[float],
    wanted: Wanted,
) -> TokenScores:
    """`evaluated` is `depth` filler tokens, and then the prompt."""
    model, tokens = context.model, [*evaluated, *output]
    first = max(1, depth) if wanted.prompt else len(evaluated)
    found = spelled(model, evaluated, output, logprobs)
    every = [*found.prompt, *found.output]
    asked = tokens if wanted.alternatives else evaluated
    rows = logits_before(context, asked, first, as_generated=not wanted.prompt, depth=depth)
    for position, row in enumerate(rows, first):
        normaliser, own = log_sum_exp(row), every[position]
        logprob = float(row[tokens[position]]) - normaliser if own.logprob is None else own.logprob
        rivals = (
            ScoredToken(
                model.piece(token, special=True),
                logprob if token == tokens[position] else float(row[token]) - normaliser,
            )
            for token in _likeliest(row, wanted.alternatives)
        )
        # JSON has no infinity, and some models rule tokens out with it.
        every[position] = ScoredToken(own.piece, max(logprob, RULED_OUT), tuple(rivals))
    return TokenScores(every[depth : len(evaluated)], every[len(evaluated) :])


def _likeliest(row: Logits, count: int) -> list[int]:
    if not count:
        return []
    tokens = np.argpartition(row, -count)[-count:].tolist()
    return sorted((token for token in tokens if row[token] > -np.inf), key=lambda token: (-row[token], token))
