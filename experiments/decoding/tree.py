"""Trials of any settings decoded as one tree, so that work which is equal is done once.

Trials with the same tokens so far are a branch: one sequence of the cache, and one row of logits. A branch
forks where their prompts part, or where their chains choose differently. Neighbours in a batch change
rounding, so the schedule depends on the requests and their tokens alone.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from experiments.decoding.guide import Guide
from experiments.decoding.logprobs import log_sum_exp
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.sequence import SequenceState
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import strategy_of
from experiments.errors import TrialError, WorkbenchError
from experiments.sampling.candidates import Logits
from storage.records import Shared

if TYPE_CHECKING:
    from experiments.engine.context import Context
    from experiments.engine.model import Model

Ending = Generation | WorkbenchError


class Request:
    """One trial. `ended` takes its result, and may return the next turn of its conversation."""

    def __init__(
        self,
        model: "Model",
        settings: DecodingSettings,
        prompt: Sequence[int],
        seed: int,
        capacity: int,
        ended: Callable[[Ending], "Request | None"],
    ) -> None:
        self.settings, self.prompt, self.seed, self.capacity = settings, prompt, seed, capacity
        self.ended = ended
        self.strategy = strategy_of(settings)
        self.tokens = Guide(model, settings, prompt).tokens
        """Those to evaluate before its first choice."""
        self.state: SequenceState | None = None
        self.work = Shared(
            prompt_tokens=len(self.tokens), prompt_tokens_evaluated=0, steps=0, steps_evaluated=0
        )

    def ahead(self, position: int, most: int) -> list[int]:
        """The tokens that it is known to have from this position on."""
        return self.state.tokens[-1:] if self.state else self.tokens[position : position + most]

    def chooses_at(self, position: int) -> bool:
        return position >= len(self.tokens)


def common_length(sequences: Sequence[Sequence[Any]]) -> int:
    """Of their beginnings. In sorted order, the first and the last part soonest."""
    first, last = min(sequences), max(sequences)  # type: ignore[type-var]
    return next((place for place, (a, b) in enumerate(zip(first, last, strict=False)) if a != b), len(first))


def distinct_tokens(prompts: Sequence[list[int]]) -> int:
    """The cells that these take when each prefix is held once."""
    ordered = sorted(prompts)
    return sum(len(pair[1]) - common_length(pair) for pair in zip([[], *ordered], ordered, strict=False))


@dataclass(eq=False)
class _Branch:
    sequence: int
    tokens: list[int]
    """Those in the cache."""
    requests: list[Request]
    """They agree on the next token too."""


class _Row:
    """A branch's logits, and the work on them that its requests would each repeat."""

    def __init__(self, logits: Logits) -> None:
        self.logits, self.normaliser = logits, log_sum_exp(logits)
        self._masked: dict[tuple[bytes, bool], Logits] = {}

    def masked(self, state: SequenceState) -> Logits:
        if (mask := state.guide.mask(len(state.tokens))) not in self._masked:
            self._masked[mask] = state.guide.masked(self.logits, len(state.tokens))
        return self._masked[mask]


def generate_tree(context: "Context", requests: Sequence[Request], width: int, watcher: Watcher) -> None:
    """Decode up to `width` branches in a pass, until every request has ended. One that fails ends alone.

    The context needs a sequence for each request. Searches work in those that it has beyond that.
    """
    tree = _Tree(context, requests, watcher)
    while tree.branches:
        tree.step(width)
        watcher.step()
    # A failed trial stores no evidence, and others may have used what was evaluated for it.
    for work in tree.failed:
        if tree.succeeded:
            tree.succeeded["prompt_tokens_evaluated"] += work["prompt_tokens_evaluated"]
            tree.succeeded["steps_evaluated"] += work["steps_evaluated"]


class _Tree:
    def __init__(self, context: "Context", requests: Sequence[Request], watcher: Watcher) -> None:
        self._context, self._watcher = context, watcher
        self._free = list(range(context.sequences))[::-1][: len(requests)]
        self.failed: list[Shared] = []
        self.succeeded: Shared | None = None
        context.clear()
        self.branches = deque(self._forks(_Branch(self._free.pop(), [], list(requests))))
        """Depth first. Attention spans every cell in use, so the first run to their ends before the rest."""

    def step(self, width: int) -> None:
        branches: list[_Branch] = []
        tokens: list[int] = []
        positions: list[int] = []
        sequences: list[int] = []
        wanted: list[bool] = []
        choosing = []
        while self.branches and len(branches) < width and (room := self._context.batch_size - len(tokens)):
            branch = self.branches.popleft()
            start, run = len(branch.tokens), self._take_run(branch, room)
            chooses = any(request.chooses_at(len(branch.tokens)) for request in branch.requests)
            branches.append(branch)
            choosing += [branch] * chooses
            tokens += run
            positions += range(start, start + len(run))
            sequences += [branch.sequence] * len(run)
            wanted += [False] * (len(run) - 1) + [chooses]
        try:
            logits = self._context.decode(tokens, positions, sequences, wanted)
        except TrialError as error:
            for branch in branches:
                for request in branch.requests:
                    self._end(request, error)
                branch.requests = []
        else:
            searching = [self._choose(branch, row) for branch, row in zip(choosing, logits, strict=True)]
            # Only now, since a search's own passes overwrite the logits.
            for branch, first in zip(choosing, searching, strict=True):
                if first is not None:
                    self._search(branch, first)
        self.branches.extendleft(reversed([fork for branch in branches for fork in self._forks(branch)]))

    def _take_run(self, branch: _Branch, room: int) -> list[int]:
        """Add the next tokens on which the branch's requests agree."""
        start, first = len(branch.tokens), branch.requests[0]
        known = [request.ahead(start, room) for request in branch.requests]
        run = known[0][: common_length(known)]
        branch.tokens += run
        first.work["steps_evaluated" if first.state else "prompt_tokens_evaluated"] += len(run)
        return run

    def _choose(self, branch: _Branch, logits: Logits) -> Logits | None:
        """Each request with a chain takes its token. Returns a copy of the logits if a search needs them."""
        row, searches = _Row(logits), False
        going: list[Request] = []
        for request in branch.requests:
            if not request.chooses_at(len(branch.tokens)):
                going.append(request)
            elif request.strategy.shares_batch:
                going += self._advance(request, row)
            else:
                searches = True
                going.append(request)
        branch.requests = going
        return logits.copy() if searches else None

    def _advance(self, request: Request, row: _Row) -> list[Request]:
        try:
            state = request.state = request.state or SequenceState(
                self._context.model, request.settings, request.prompt, request.seed, request.capacity
            )
            state.choose_among(row.masked(state))
            state.score(row.logits, row.normaliser)
        except WorkbenchError as error:
            return self._end(request, error)
        if state.finish_reason is None:
            return [request]
        request.work["steps"] = len(state.tokens) - 1
        return self._end(request, state.result(None))

    def _search(self, branch: _Branch, logits: Logits) -> None:
        going: list[Request] = []
        for request in branch.requests:
            if request.strategy.shares_batch or request.tokens != branch.tokens:
                going.append(request)
                continue
            self._context.fork(branch.sequence, 0)
            try:
                found = request.strategy.generate_from(
                    self._context, request.prompt, logits, request.seed, self._watcher, request.capacity
                )
            except WorkbenchError as error:
                going += self._end(request, error)
            else:
                assert found.timing is not None
                request.work["steps"] = request.work["steps_evaluated"] = len(found.timing.step_ms) - 1
                going += self._end(request, replace(found, timing=None))
            for sequence in range(request.strategy.size(1, 1, 1).sequences):
                self._context.drop(sequence)
        branch.requests = going

    def _end(self, request: Request, ending: Ending) -> list[Request]:
        if request.state:
            request.state.close()
        if isinstance(ending, Generation):
            ending = replace(ending, evidence=ending.evidence | {"shared": request.work})
            self.succeeded = request.work
        else:
            self.failed.append(request.work)
        return [following] if (following := request.ended(ending)) else []

    def _forks(self, branch: _Branch) -> list[_Branch]:
        """A branch for each way in which the requests go on. The first keeps the sequence."""
        context = self._context
        ways: defaultdict[tuple[int, int], list[Request]] = defaultdict(list)
        for request in branch.requests:
            kept = self._kept(branch, request)
            ways[kept, request.ahead(kept, 1)[0]].append(request)
        if not ways:
            context.drop(branch.sequence)
            self._free.append(branch.sequence)
        forks = []
        # The first comes last, since the others are made from its sequence as it stands.
        for place, ((kept, _), requests) in reversed(list(enumerate(ways.items()))):
            sequence = self._free.pop() if place else branch.sequence
            if not kept:
                context.drop(sequence)
            elif place:
                context.fork(branch.sequence, sequence)
            if 0 < kept < len(branch.tokens):
                context.take_back(sequence, kept)
            whole = not place and kept == len(branch.tokens)
            forks.append(_Branch(sequence, branch.tokens if whole else branch.tokens[:kept], requests))
        return forks[::-1]

    def _kept(self, branch: _Branch, request: Request) -> int:
        """The branch's tokens that are the request's too. A template may rewrite an earlier turn."""
        if request.state:
            return len(branch.tokens)
        kept, model = common_length([branch.tokens, request.tokens[:-1]]), self._context.model
        return kept if kept == len(branch.tokens) or (model.can_take_back and not model.sliding_window) else 0
