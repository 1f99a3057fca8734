"""Penalties on tokens and n-grams that have been seen. DRY has its own module."""

import numpy as np

from experiments.engine import native_samplers
from experiments.engine.native_samplers import NativeSampler
from experiments.sampling.base import Sampler, Step
from experiments.sampling.candidates import Candidates, Ids
from experiments.sampling.history import History
from experiments.sampling.stage import Setup, SparseStage, Stage, Stateful
from experiments.schema import setting

WHOLE_CONTEXT = -1
INCLUDE_PROMPT_HELP = "Count the prompt as history, and not only what was generated."
LAST_N_HELP = "How many recent tokens count. -1: the whole context. 0: none."


def window_size(last_n: int, setup: Setup) -> int:
    """libllama takes -1 to mean "off", and allocates the whole window, so it gets a number that fits."""
    return setup.context_size if last_n == WHOLE_CONTEXT else min(last_n, setup.context_size)


class WindowStage(Stateful, SparseStage):
    """A libllama sampler that penalises only tokens in a window of the history."""

    def __init__(self, sampler: NativeSampler, setup: Setup, window: int, include_prompt: bool) -> None:
        super().__init__(sampler, setup)
        self._window, self._include_prompt = window, include_prompt
        for token in self.window(setup.history).tolist():
            sampler.accept(token)

    def window(self, history: History) -> Ids:
        tokens = history.tokens(self._include_prompt)
        return tokens[max(len(tokens) - self._window, 0) :]

    def reach(self, history: History) -> Ids:
        return self.window(history)


def followers(tokens: Ids, length: int) -> Ids:
    """The token after each earlier copy of the last `length` tokens."""
    if not length or len(tokens) <= length:
        return tokens[:0] if length else tokens
    ends = (tokens[length - 1 : -1] == tokens[-1]).nonzero()[0] + length
    for back in range(2, length + 1):
        if not len(ends):
            break
        ends = ends[tokens.take(ends - back) == tokens[-back]]
    return tokens.take(ends)


class Penalties(Sampler):
    """Repetition, frequency and presence penalties on the tokens seen recently."""

    type = "penalties"

    repeat: float = setting(
        1.1, "Divides a seen token's logit, or multiplies it if negative. 1 is off.", ge=0.01, le=100
    )
    frequency: float = setting(0.0, "Taken from a token's logit for each time it was seen.", ge=-100, le=100)
    presence: float = setting(0.0, "Taken from a token's logit once if it was seen.", ge=-100, le=100)
    last_n: int = setting(64, LAST_N_HELP, ge=WHOLE_CONTEXT, le=1 << 24)
    include_prompt: bool = setting(True, INCLUDE_PROMPT_HELP)

    def start(self, setup: Setup) -> Stage:
        window = window_size(self.last_n, setup)
        arguments = (setup.model.n_vocab, window, self.repeat, self.frequency, self.presence)
        return WindowStage(
            native_samplers.create("penalties", *arguments), setup, window, self.include_prompt
        )


class NoRepeatNgram(Sampler):
    """Rule out every token that would complete an n-gram that has already occurred."""

    type = "no_repeat_ngram"

    n: int = setting(3, "The length of the n-grams, in tokens.", ge=1, le=1024)
    include_prompt: bool = setting(True, INCLUDE_PROMPT_HELP)

    def apply(self, candidates: Candidates, step: Step) -> Candidates:
        repeating = followers(step.tokens(self.include_prompt), self.n - 1)
        candidates.logits[candidates.find(repeating)] = -np.inf
        return candidates
