"""DRY's breaker strings as token sequences, found as libllama finds them."""

from collections import defaultdict
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from experiments.engine.native_samplers import token_texts, tokenize_bytes
from experiments.sampling.per_model import per_model

if TYPE_CHECKING:
    from experiments.engine.model import Model

LONGEST_TAIL = 20
"""libllama keeps this many tokens of a breaker after its first."""


@dataclass(frozen=True)
class Breakers:
    inside: NDArray[np.bool_]
    """For each token, whether it holds a whole breaker."""
    heads: dict[tuple[int, ...], set[int]]
    """For breakers that span tokens: the tokens after the first, and the first tokens that they complete."""
    tail_lengths: list[int]

    def latest(self, tokens: NDArray[np.int32], known: int, span: tuple[int, int]) -> tuple[int, int]:
        """The first and last position of the last breaker, given that `span` for `tokens[:known]`."""
        for end in range(known, len(tokens)):
            if self.inside[tokens[end]]:
                span = (end, end)
                continue
            for length in self.tail_lengths:
                start = end - length
                tail = tuple(tokens[start + 1 : end + 1].tolist())
                if start >= max(span[0], 0) and int(tokens[start]) in self.heads.get(tail, ()):
                    span = (start, end)
        return span


@per_model
def find_breakers(model: "Model", strings: tuple[str, ...]) -> Breakers:
    inside = np.zeros(model.n_vocab, bool)
    heads: dict[tuple[int, ...], set[int]] = defaultdict(set)
    for breaker in map(str.encode, strings):
        beginnings = tuple(breaker[:size] for size in range(1, len(breaker)))
        tails = [tuple(tokenize_bytes(model, breaker[len(part) :])[:LONGEST_TAIL]) for part in beginnings]
        for token, text in enumerate(token_texts(model)):
            if breaker in text:
                inside[token] = True
            elif text.endswith(beginnings):
                for beginning, tail in zip(beginnings, tails, strict=True):
                    if text.endswith(beginning):
                        heads[tail].add(token)
    # The rest of a breaker can tokenise to nothing, and then its beginning counts as all of it.
    inside[list(heads.pop((), ()))] = True
    return Breakers(inside, dict(heads), sorted({len(tail) for tail in heads}))
