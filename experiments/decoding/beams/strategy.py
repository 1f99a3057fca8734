"""Beam search as a way of decoding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from experiments.decoding.beams.generation import cells_needed, generate_beams, search_from
from experiments.decoding.guide import Guide
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import MAIN, Contexts, Size, Strategy
from experiments.sampling.candidates import Logits
from experiments.sampling.selectors import Greedy, Sample

if TYPE_CHECKING:
    from experiments.engine.context import Context


class Beams(Strategy):
    name = "beam"
    selected_by = "beam_width"
    shares_prompt = is_search = True

    def __init__(self, settings: DecodingSettings) -> None:
        super().__init__(settings)
        if type(settings.selector) not in (Greedy, Sample):
            raise ValueError(
                f"{settings.selector.type} cannot work with beams: it picks one token for one sequence, "
                "and a beam step picks several from all the beams at once; end the chain in greedy or sample"
            )
        if settings.forced_tokens:
            raise ValueError("forced_tokens need beam_width 1")

    @property
    def outputs(self) -> int:
        return min(self.settings.beam_width, self.settings.n_best or self.settings.beam_width)

    def size(self, prompt_length: int, new_tokens: int, capacity: int) -> Size:
        # A fork takes the sequence of a beam that has just died, so none is spare.
        width = self.settings.beam_width
        return Size(cells_needed(prompt_length, new_tokens, width), width)

    def generate(
        self, contexts: Contexts, prompt: Sequence[int], seed: int, watcher: Watcher, capacity: int
    ) -> Generation:
        return generate_beams(contexts[MAIN], self.settings, prompt, seed, watcher, capacity)

    def generate_from(
        self,
        context: "Context",
        prompt: Sequence[int],
        logits: Logits,
        seed: int,
        watcher: Watcher,
        capacity: int,
    ) -> Generation:
        guide = Guide(context.model, self.settings, prompt)
        return search_from(lambda: logits, context, self.settings, guide, seed, watcher, capacity)
