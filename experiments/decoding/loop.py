"""The token loop."""

from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING

from experiments.decoding.clock import Clock
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.sequence import SequenceState
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import MAIN, Contexts, Strategy

if TYPE_CHECKING:
    from experiments.engine.context import Context


def generate(
    context: "Context",
    settings: DecodingSettings,
    prompt_tokens: Sequence[int],
    seed: int,
    watcher: Watcher,
    capacity: int,
) -> Generation:
    """Decode one sequence of at most `capacity` tokens, the prompt included, on a cleared cache."""
    context.clear()
    clock = Clock()
    with closing(SequenceState(context.model, settings, prompt_tokens, seed, capacity)) as sequence:
        while sequence.finish_reason is None:
            clock.start()
            if sequence.tokens:
                logits = context.decode(sequence.tokens[-1:], sequence.position, 0)[0]
            else:
                logits = context.prefill(prompt_tokens)
            clock.decoded()
            sequence.choose(logits)
            clock.stop()

            if len(sequence.tokens) == 1:
                watcher.prefilled()
            sequence.score(logits)
            if watcher.step():
                watcher.show(sequence.text.visible())
        return sequence.result(clock.timing())


class Plain(Strategy):
    name = "plain"
    selected_by = None
    shares_batch = True

    def generate(
        self, contexts: Contexts, prompt: Sequence[int], seed: int, watcher: Watcher, capacity: int
    ) -> Generation:
        return generate(contexts[MAIN], self.settings, prompt, seed, watcher, capacity)
