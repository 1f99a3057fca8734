"""The probability that a model gives to tokens that were generated elsewhere."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from experiments.decoding.logprobs import log_sum_exp

if TYPE_CHECKING:
    from experiments.engine.context import Context

ROWS = 64
"""Tokens in one pass. Each needs a row of logits."""


def forced_logprobs(context: "Context", prompt: Sequence[int], tokens: Sequence[int]) -> list[float]:
    context.clear()
    first = context.prefill(prompt)
    logprobs = [float(first[tokens[0]]) - log_sum_exp(first)]
    for start in range(0, len(tokens) - 1, ROWS):
        fed = tokens[start : min(start + ROWS, len(tokens) - 1)]
        rows = context.decode(fed, np.arange(len(fed)) + len(prompt) + start, 0)
        logprobs += [
            float(row[token]) - log_sum_exp(row)
            for row, token in zip(rows, tokens[start + 1 :], strict=False)
        ]
    return logprobs
