"""Beam search on a model: one batched forward pass a step, over a KV cache that the beams share."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from experiments.decoding.beams.ranking import Offer, best, drawn
from experiments.decoding.beams.search import BeamSearch, Candidate, Finished, Rules
from experiments.decoding.clock import Clock
from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.mask import masked
from experiments.decoding.records import FinishReason, Generation, Hypothesis, Timing, TreeNode, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.text import Text
from experiments.errors import InputError, TrialError
from experiments.sampling.candidates import NoCandidates
from experiments.sampling.chain import Chain

if TYPE_CHECKING:
    from experiments.engine.context import Context
    from experiments.engine.model import Model


def cells_needed(prompt_length: int, new_tokens: int, width: int) -> int:
    """The most KV cells that a search can use: the prompt once, and beams that part at the first token."""
    return prompt_length + width * new_tokens


def refuse_unless_forkable(model: "Model") -> None:
    if not model.can_fork:
        raise InputError(
            f"beam search needs a KV cache that can fork, and this model ({model.architecture}) "
            "keeps a recurrent state: use beam_width 1"
        )


def generate_beams(
    context: "Context",
    settings: DecodingSettings,
    prompt_tokens: Sequence[int],
    seed: int,
    watcher: Watcher,
    capacity: int,
) -> Generation:
    """Search with sequences of at most `capacity` tokens, the prompt included, on a cleared cache."""
    refuse_unless_forkable(context.model)
    if context.sequences < settings.beam_width:
        raise TrialError(f"{settings.beam_width} beams do not fit a context of {context.sequences} sequences")
    context.clear()
    clock = Clock()
    beams = _Beams(context, settings, prompt_tokens, seed, capacity)
    while not beams.search.done:
        clock.start()
        logits = beams.decode()
        clock.decoded()
        beams.advance(logits)
        clock.stop()

        if beams.search.length == 1:
            watcher.prefilled()
        if watcher.step():
            watcher.show(beams.leading_text())
    return beams.result(clock.timing())


@dataclass
class _Beam:
    """What a running beam owns."""

    sequence: int
    chain: Chain
    text: Text


class _Beams:
    """Keeps the KV cache, the sampler chains and the texts in step with a search."""

    def __init__(
        self, context: "Context", settings: DecodingSettings, prompt: Sequence[int], seed: int, capacity: int
    ) -> None:
        self._context, self._model, self._settings, self._prompt = context, context.model, settings, prompt
        room = capacity - len(prompt)
        self._limit_reason: FinishReason = "length" if settings.max_tokens <= room else "context"
        max_length = min(settings.max_tokens, room)
        rules = Rules(settings.beam_width, max_length, settings.length_penalty, settings.early_stopping)
        self.search = BeamSearch(rules)
        self._rng = np.random.default_rng(seed) if settings.selector.type == "sample" else None
        self._logprobs: dict[int, float] = {}
        self._endings: dict[int, tuple[str, FinishReason]] = {}
        self._dead_end = "every token is ruled out"
        self._free_sequences = list(range(1, settings.beam_width))
        chain = Chain(settings.samplers, self._model, prompt, seed, capacity)
        self._is_plain = chain.is_plain
        self._beams = [_Beam(0, chain, Text(settings.stop))]

    def decode(self) -> NDArray[np.float32]:
        """A row of logits for each running beam."""
        if self.search.length == 0:
            return self._context.prefill(self._prompt)[np.newaxis]
        tokens = [self.search.nodes[node].token for node in self.search.running]
        position = len(self._prompt) + self.search.length - 1
        return self._context.decode(tokens, position, [beam.sequence for beam in self._beams])

    def advance(self, logits: NDArray[np.float32]) -> None:
        search = self.search
        normalisers = [log_sum_exp(row) for row in logits]
        logits = masked(self._model, self._settings, logits, search.length)
        offers = list(map(self._offer, self._beams, search.scores, logits, normalisers))
        if self._rng is None:
            ranked = best(offers, search.rules.candidates(len(self._model.end_tokens)))
        else:
            # Drawing more for each end token would leave the best of the draw all but certain.
            ranked = drawn(offers, search.rules.candidates(1), self._rng)
        added = search.advance(ranked, self._ends)
        for node, candidate in added.items():
            self._logprobs[node] = logits.item(candidate.beam, candidate.token) - normalisers[candidate.beam]
            if node not in search.running:
                self._endings[node] = self._ending(candidate)
        if not search.done:
            self._branch([added[node] for node in search.running])
        elif not search.finished:
            raise TrialError(f"no beam could go on at token {search.length + 1}: {self._dead_end}")

    def _offer(self, beam: _Beam, score: float, logits: NDArray[np.float32], normaliser: float) -> Offer:
        if self._is_plain:
            return Offer(score - normaliser, logits)
        try:
            kept = beam.chain.filter(logits - np.float32(normaliser))
        except NoCandidates as dead_end:
            self._dead_end = str(dead_end)
            return Offer(score, np.empty(0, np.float32))
        return Offer(score, kept.logits, kept.ids)

    def _text(self, candidate: Candidate) -> Text:
        return self._beams[candidate.beam].text.extend(self._model.piece(candidate.token))

    def _ends(self, candidate: Candidate) -> bool:
        if candidate.token in self._model.end_tokens:
            return True
        return bool(self._settings.stop) and self._text(candidate).stopped

    def _ending(self, candidate: Candidate) -> tuple[str, FinishReason]:
        if candidate.token in self._model.end_tokens:
            return self._beams[candidate.beam].text.final(), "eos"
        text = self._text(candidate)
        return text.final(), "stop" if text.stopped else self._limit_reason

    def _branch(self, survivors: list[Candidate]) -> None:
        """A beam's first child inherits its sequence and chain. Its other children fork them."""
        childless = set(range(len(self._beams))) - {candidate.beam for candidate in survivors}
        for index in sorted(childless):
            self._context.drop(self._beams[index].sequence)
            self._free_sequences.append(self._beams[index].sequence)
        beams, inherited = [], set()
        for candidate in survivors:
            parent = self._beams[candidate.beam]
            child = _Beam(parent.sequence, parent.chain, self._text(candidate))
            if candidate.beam in inherited:
                child.sequence = self._free_sequences.pop()
                self._context.fork(parent.sequence, child.sequence)
                child.chain = parent.chain if self._is_plain else parent.chain.fork()
            inherited.add(candidate.beam)
            beams.append(child)
        self._beams = beams
        if not self._is_plain:
            # Only now, since a fork must copy its parent's history without a sibling's token.
            for beam, candidate in zip(beams, survivors, strict=True):
                beam.chain.accept(candidate.token)

    def leading_text(self) -> str:
        if self.search.done:
            return self._endings[self.search.finished[0].node][0]
        return self._beams[0].text.visible()

    def result(self, timing: Timing) -> Generation:
        hypotheses = [self._hypothesis(result) for result in self.search.finished[: self._settings.n_best]]
        winner, winning_node = hypotheses[0], self.search.finished[0].node
        logprobs = [self._logprobs[node] for node in self.search.path(winning_node)]
        tree = self._tree(winning_node)
        return Generation(
            winner.token_ids, winner.text, winner.finish_reason, logprobs, timing, hypotheses, tree
        )

    def _hypothesis(self, result: Finished) -> Hypothesis:
        path = self.search.path(result.node)
        text, reason = self._endings[result.node]
        logprob = sum(self._logprobs[node] for node in path)
        return Hypothesis(
            [self.search.nodes[node].token for node in path], text, result.score, logprob, reason
        )

    def _tree(self, winner: int) -> list[TreeNode]:
        states: dict[int, Literal["continued", "pruned", "finished", "winner"]] = {}
        states |= dict.fromkeys((node.parent for node in self.search.nodes), "continued")
        states |= dict.fromkeys(self._endings, "finished")
        states[winner] = "winner"
        tree = []
        for index, (parent, token, score) in enumerate(self.search.nodes):
            piece = self._model.piece(token, special=True).decode(errors="backslashreplace")
            tree.append(TreeNode(parent, token, piece, score, states.get(index, "pruned")))
        return tree
