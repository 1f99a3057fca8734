"""Beam search on a model: one batched forward pass a step, over a KV cache that the beams share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from experiments.decoding.beams.ranking import Offer, best, drawn
from experiments.decoding.beams.search import BeamSearch, Candidate, Finished, Rules
from experiments.decoding.clock import Clock
from experiments.decoding.guide import Guide, Transcript
from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.loop import begin
from experiments.decoding.records import FinishReason, Generation, Hypothesis, Timing, TreeNode, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.errors import TrialError
from experiments.sampling.candidates import NoCandidates
from experiments.sampling.chain import Chain

if TYPE_CHECKING:
    from experiments.engine.context import Context


def cells_needed(prompt_length: int, new_tokens: int, width: int) -> int:
    """The most KV cells that a search can use: the prompt once, and beams that part at the first token."""
    return prompt_length + width * new_tokens


def generate_beams(
    context: "Context",
    settings: DecodingSettings,
    prompt_tokens: Sequence[int],
    seed: int,
    watcher: Watcher,
    capacity: int,
) -> Generation:
    """Search with sequences of at most `capacity` tokens, the prompt included, on a cleared cache."""
    if context.sequences < settings.beam_width:
        raise TrialError(f"{settings.beam_width} beams do not fit a context of {context.sequences} sequences")
    guide = Guide(context.model, settings, prompt_tokens)
    return search_from(
        begin(context, guide.tokens, settings.depth), context, settings, guide, seed, watcher, capacity
    )


def search_from(
    prefill: Callable[[], NDArray[np.float32]],
    context: "Context",
    settings: DecodingSettings,
    guide: Guide,
    seed: int,
    watcher: Watcher,
    capacity: int,
) -> Generation:
    """`prefill` leaves the prompt in sequence 0. Sequences from the beam width up are not touched."""
    clock = Clock()
    beams = _Beams(context, settings, guide, seed, capacity)
    while not beams.search.done:
        clock.start()
        logits = beams.decode() if beams.search.length else prefill()[np.newaxis]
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
    transcript: Transcript


class _Beams:
    """Keeps the KV cache, the sampler chains and the texts in step with a search."""

    def __init__(
        self, context: "Context", settings: DecodingSettings, guide: Guide, seed: int, capacity: int
    ) -> None:
        self._context, self._model, self._settings, self._guide = context, context.model, settings, guide
        room = capacity - len(guide.tokens)
        self._limit_reason: FinishReason = "length" if settings.max_tokens <= room else "context"
        max_length = min(settings.max_tokens, room)
        rules = Rules(settings.beam_width, max_length, settings.length_penalty, settings.early_stopping)
        self.search = BeamSearch(rules)
        self._rng = np.random.default_rng(seed) if settings.selector.type == "sample" else None
        self._logprobs: dict[int, float] = {}
        self._endings: dict[int, tuple[Transcript, FinishReason]] = {}
        self._dead_end = "every token is ruled out"
        self._free_sequences = list(range(1, settings.beam_width))
        chain = guide.chain(seed, capacity)
        self._is_plain = chain.is_plain
        self._beams = [_Beam(0, chain, guide.start)]

    def decode(self) -> NDArray[np.float32]:
        """A row of logits for each running beam."""
        tokens = [self.search.nodes[node].token for node in self.search.running]
        position = len(self._guide.tokens) + self.search.length - 1
        return self._context.decode(tokens, position, [beam.sequence for beam in self._beams])

    def advance(self, logits: NDArray[np.float32]) -> None:
        search = self.search
        normalisers = [log_sum_exp(row) for row in logits]
        allowed = self._guide.masked(logits, search.length)
        offers = list(map(self._offer, self._beams, search.scores, allowed, normalisers))
        if self._rng is None:
            ranked = best(offers, search.rules.candidates(len(self._model.end_tokens)))
        else:
            # Drawing more for each end token would leave the best of the draw all but certain.
            ranked = drawn(offers, search.rules.candidates(1), self._rng)
        parents = search.running
        added = search.advance(ranked, self._ends)
        for node, candidate in added.items():
            self._logprobs[node] = logits.item(candidate.beam, candidate.token) - normalisers[candidate.beam]
            if node not in search.running:
                self._endings[node] = self._ending(candidate)
        if not search.done:
            self._branch([added[node] for node in search.running], parents)
        elif not search.finished:
            raise TrialError(f"no beam could go on at token {search.length + 1}: {self._dead_end}")

    def _offer(self, beam: _Beam, score: float, logits: NDArray[np.float32], normaliser: float) -> Offer:
        if (forced := self._guide.forced(beam.transcript)) is not None:
            return Offer(score - normaliser, logits[[forced]], np.array([forced], np.int32))
        if self._is_plain:
            return Offer(score - normaliser, logits)
        try:
            kept = beam.chain.filter(logits - np.float32(normaliser))
        except NoCandidates as dead_end:
            self._dead_end = str(dead_end)
            return Offer(score, np.empty(0, np.float32))
        return Offer(score, kept.logits, kept.ids)

    def _transcript(self, candidate: Candidate) -> Transcript:
        return self._guide.extend(self._beams[candidate.beam].transcript, candidate.token)

    def _ends(self, candidate: Candidate) -> bool:
        if candidate.token in self._model.end_tokens:
            return True
        return bool(self._settings.stop) and self._transcript(candidate).text.stopped

    def _ending(self, candidate: Candidate) -> tuple[Transcript, FinishReason]:
        if candidate.token in self._model.end_tokens:
            return self._beams[candidate.beam].transcript, "eos"
        last = self._transcript(candidate)
        return last, "stop" if last.text.stopped else self._limit_reason

    def _branch(self, survivors: list[Candidate], parent_nodes: list[int]) -> None:
        """A beam's first child inherits its sequence and chain. Its other children fork them."""
        parents = {candidate.beam for candidate in survivors}
        ended = {
            beam.sequence: parent_nodes[index]
            for index, beam in enumerate(self._beams)
            if index not in parents
        }
        self._free_sequences += ended
        beams, inherited = [], set()
        for candidate in survivors:
            parent = self._beams[candidate.beam]
            child = _Beam(parent.sequence, parent.chain, self._transcript(candidate))
            if candidate.beam in inherited:
                child.sequence = self._free_sequences.pop()
                common = 0
                if (node := ended.pop(child.sequence, None)) is not None:
                    apart = self.search.steps_apart(node, parent_nodes[candidate.beam])
                    common = len(self._guide.tokens) + self.search.length - 1 - apart
                self._context.fork(parent.sequence, child.sequence, common)
                child.chain = parent.chain if self._is_plain else parent.chain.fork()
            inherited.add(candidate.beam)
            beams.append(child)
        for sequence in ended:
            self._context.drop(sequence)
        self._beams = beams
        if not self._is_plain:
            # Only now, since a fork must copy its parent's history without a sibling's token.
            for beam, candidate in zip(beams, survivors, strict=True):
                self._guide.accept(beam.chain, candidate.token, beam.transcript)

    def leading_text(self) -> str:
        if self.search.done:
            return self._endings[self.search.finished[0].node][0].text.final()
        return self._beams[0].transcript.text.visible()

    def result(self, timing: Timing) -> Generation:
        hypotheses = [self._hypothesis(result) for result in self.search.finished[: self._settings.n_best]]
        winner, winning_node = hypotheses[0], self.search.finished[0].node
        logprobs = [self._logprobs[node] for node in self.search.path(winning_node)]
        tree = self._tree(winning_node)
        return Generation(
            winner.token_ids,
            winner.text,
            winner.finish_reason,
            logprobs,
            timing,
            hypotheses,
            tree,
            winner.thought,
            self._guide.measures(self._endings[winning_node][0]),
        )

    def _hypothesis(self, result: Finished) -> Hypothesis:
        path = self.search.path(result.node)
        last, reason = self._endings[result.node]
        text = last.text.final()
        logprob = sum(self._logprobs[node] for node in path)
        return Hypothesis(
            [self.search.nodes[node].token for node in path],
            text,
            result.score,
            logprob,
            reason,
            self._guide.thought(text),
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
