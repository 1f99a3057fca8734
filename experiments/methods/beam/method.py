"""Beam search, as a method. Each step is one forward pass over all running beams."""

from typing import ClassVar, Literal

import numpy as np

from experiments.decoding.branch import Branch, Filtered, NoCandidates
from experiments.decoding.method import Method
from experiments.decoding.records import TreeNode
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.tasks import gather
from experiments.errors import TrialError
from experiments.methods.beam.ranking import Offer, best, drawn
from experiments.methods.beam.search import ROOT, BeamSearch, Candidate, Rules


class Beam(Method):
    """Keep the likeliest partial outputs at each step."""

    type = "beam"
    selected_by: ClassVar[str] = "beam_width"
    is_random = False

    beam_width: int = 4
    length_penalty: float = 1.0
    early_stopping: Literal[False, True, "never"] = False
    n_best: int | None = None

    @property
    def branches_at_once(self) -> int:
        return self.beam_width

    def check(self, settings: DecodingSettings) -> None:
        if settings.selector.type not in ("greedy", "sample"):
            raise ValueError(
                f"{settings.selector.type} cannot work with beams: it picks one token for one sequence, "
                "and a beam step picks several from all the beams at once; end the chain in greedy or sample"
            )

    async def decode(self, branch: Branch) -> list[Branch]:
        search = BeamSearch(Rules(self.beam_width, branch.room, self.length_penalty, self.early_stopping))
        rng = branch.rng if branch.settings.selector.type == "sample" else None
        running, finished, ends = {ROOT: branch}, dict[int, Branch](), len(branch.end_tokens)
        ended: set[int] = set()
        del branch  # The first beam may be pruned like any other.
        while not search.done:
            await gather(*(beam.prefetch() for beam in running.values()))
            running = _step(search, list(running.values()), finished, ends, rng)
            ended |= finished.keys()
            finished = {result.node: finished[result.node] for result in search.finished}
        for result in search.finished:
            finished[result.node].score = result.score
        results = list(finished.values())[: self.n_best]
        results[0].keep("tree", _tree(search, ended, results[0]))
        return results


def _step(
    search: BeamSearch,
    beams: list[Branch],
    finished: dict[int, Branch],
    ends: int,
    rng: np.random.Generator | None,
) -> dict[int, Branch]:
    """Returns the beams that go on, by their nodes, and adds those that end to `finished`."""
    offers, dead_end = [], "every token is ruled out"
    for beam, score in zip(beams, search.scores, strict=True):
        try:
            left = beam.filter()
        except NoCandidates as error:
            left, dead_end = Filtered(np.empty(0, np.int32), np.empty(0, np.float32)), str(error)
        offers.append(Offer(score + left.offset, left.scores, left.ids))
    # Drawing more for each end token would leave the best of the draw all but certain.
    ranked = (
        drawn(offers, search.rules.candidates(1), rng) if rng else best(offers, search.rules.candidates(ends))
    )
    added = search.advance(ranked, lambda candidate: beams[candidate.beam].would_end(candidate.token))
    if search.done and not search.finished:
        raise TrialError(f"no beam could go on at token {search.length + 1}: {dead_end}")
    children = _children(beams, added)
    for node in children.keys() - search.running:
        finished[node] = children.pop(node)
        finished[node].release()
    return children


def _children(beams: list[Branch], added: dict[int, Candidate]) -> dict[int, Branch]:
    """A beam's last child is the beam itself, so that most steps copy few."""
    heirs = {candidate.beam: node for node, candidate in added.items()}
    children = {}
    for node, (parent, token, _) in added.items():
        children[node] = beams[parent] if heirs[parent] == node else beams[parent].copy()
        children[node].append(token)
    return children


def _tree(search: BeamSearch, ended: set[int], winner: Branch) -> list[TreeNode]:
    states: dict[int, Literal["continued", "pruned", "finished", "winner"]] = {}
    states |= dict.fromkeys((node.parent for node in search.nodes), "continued")
    states |= dict.fromkeys(ended, "finished")
    states[search.finished[0].node] = "winner"
    pieces = {node.token: winner.piece(node.token).decode(errors="backslashreplace") for node in search.nodes}
    return [
        TreeNode(parent, token, pieces[token], score, states.get(index, "pruned"))
        for index, (parent, token, score) in enumerate(search.nodes)
    ]
