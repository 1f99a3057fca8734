"""The rules of beam search, as Transformers has them. No model, no text and no arrays."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

ROOT = -1
"""The node that stands for the prompt."""


class Candidate(NamedTuple):
    beam: int
    """An index into the running beams."""
    token: int
    score: float
    """Cumulative, with this token."""


class Node(NamedTuple):
    parent: int
    token: int
    score: float


class Finished(NamedTuple):
    node: int
    score: float
    """With the length penalty."""


@dataclass(frozen=True)
class Rules:
    width: int
    max_length: int
    length_penalty: float = 1.0
    early_stopping: Literal[False, True, "never"] = False

    def candidates(self, end_tokens: int) -> int:
        """How many to rank in a step, so that `width` go on even if every beam offers every end token."""
        return max(2, 1 + end_tokens) * self.width

    def penalised(self, score: float, length: int) -> float:
        return float(score / length**self.length_penalty)


class BeamSearch:
    """Call `advance` with each step's candidates until `done`. `finished` holds the results, best first."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.nodes: list[Node] = []
        self.running = [ROOT]
        self.finished: list[Finished] = []
        self.length = 0
        self.done = False

    @property
    def scores(self) -> list[float]:
        """Of the running beams, best first."""
        return [0.0 if node == ROOT else self.nodes[node].score for node in self.running]

    def advance(self, ranked: Iterable[Candidate], ends: Callable[[Candidate], bool]) -> dict[int, Candidate]:
        """Take one step, given candidates in falling order. Returns the new nodes, with their origins."""
        self.length += 1
        width, at_limit = self.rules.width, self.length >= self.rules.max_length
        parents, self.running = self.running, []
        added = {}
        for rank, candidate in enumerate(ranked):
            if rank >= width and (at_limit or len(self.running) == width):
                break
            node = len(self.nodes)
            if not (at_limit or ends(candidate)):
                self.running.append(node)
            elif rank < width:
                self.finished.append(Finished(node, self.rules.penalised(candidate.score, self.length)))
            else:
                # The ranks past `width` only stand in for beams that have just finished.
                continue
            self.nodes.append(Node(parents[candidate.beam], candidate.token, candidate.score))
            added[node] = candidate
        self.finished = sorted(self.finished, key=lambda result: -result.score)[:width]
        self.done = not self.running or self._is_settled()
        return added

    def _is_settled(self) -> bool:
        rules = self.rules
        if len(self.finished) < rules.width:
            return False
        if rules.early_stopping is True:
            return True
        longer_may_win = rules.early_stopping == "never" and rules.length_penalty > 0
        best_hope = rules.penalised(self.scores[0], rules.max_length if longer_may_win else self.length)
        return best_hope <= self.finished[-1].score
