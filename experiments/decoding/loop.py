"""The token loop."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING

from experiments.decoding.clock import Clock
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.sequence import SequenceState
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import MAIN, Contexts, Strategy
from experiments.sampling.candidates import Logits

if TYPE_CHECKING:
    from experiments.engine.context import Context


def begin(context: "Context", tokens: Sequence[int], depth: int) -> Callable[[], Logits]:
    """Clear the cache and fill it to its depth. What is returned evaluates the rest, on the clock."""
    context.clear()
    if depth:
        context.prefill(tokens[:depth])
    return partial(context.prefill, tokens[depth:], start=depth)


def generate(
    context: "Context",
    settings: DecodingSettings,
    prompt_tokens: Sequence[int],
    seed: int,
    watcher: Watcher,
    capacity: int,
) -> Generation:
    """Decode one sequence of at most `capacity` tokens, the prompt included, on a cleared cache."""
    clock = Clock()
    with closing(SequenceState(context.model, settings, prompt_tokens, seed, capacity)) as sequence:
        prefill = begin(context, sequence.guide.tokens, settings.depth)
        while sequence.finish_reason is None:
            clock.start()
            if sequence.tokens:
                logits = context.decode(sequence.tokens[-1:], sequence.position, 0)[0]
            else:
                logits = prefill()
            clock.decoded()
            sequence.choose(logits)
            clock.stop()

            if len(sequence.tokens) == 1:
                watcher.prefilled()
            sequence.score(logits)
            if watcher.step():
                watcher.show(sequence.transcript.text.visible())
        return sequence.result(clock.timing())


class Plain(Strategy):
    name = "plain"
    selected_by = None
    shares_batch = True

    def generate(
        self, contexts: Contexts, prompt: Sequence[int], seed: int, watcher: Watcher, capacity: int
    ) -> Generation:
        return generate(contexts[MAIN], self.settings, prompt, seed, watcher, capacity)
