"""Short ways to run a chain on a small distribution."""

import numpy as np

from experiments.sampling.chain import Chain
from experiments.sampling.settings import SamplingSettings

FOUR = np.log([0.4, 0.3, 0.2, 0.1])


def make_chain(model, stages, prompt=(), seed=0, context_size=4096):
    return Chain(SamplingSettings.parse({"samplers": stages}).samplers, model, prompt, seed, context_size)


def padded(model, logits):
    """A row in which only the first tokens are possible."""
    row = np.full(model.n_vocab, -np.inf, np.float32)
    row[: len(logits)] = logits
    return row


def filtered(chain, row):
    """The row after the chain's filters, with -inf for what they dropped."""
    candidates, result = chain.filter(row), np.full_like(row, -np.inf)
    result[candidates.ids] = candidates.logits
    return result


def after(model, stages, logits, prompt=()):
    return filtered(make_chain(model, stages, prompt), padded(model, logits))[: len(logits)]


def survivors(model, stages, logits, prompt=()):
    return np.flatnonzero(after(model, stages, logits, prompt) > -np.inf).tolist()


def noise(model, rows, seed=0):
    return 2 * np.random.default_rng(seed).standard_normal((rows, model.n_vocab), np.float32)


def walk(chain, rows):
    tokens = []
    for row in rows:
        tokens.append(chain.pick(row))
        chain.accept(tokens[-1])
    return tokens
