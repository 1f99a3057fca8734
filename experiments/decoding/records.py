"""What a generation returns, and how it is watched while it runs."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from storage.records import TokenDetails

FinishReason = Literal["eos", "stop", "length", "context"]


class Watcher:
    """Told of a generation's progress, with the clock paused. This one does nothing."""

    patience_s = math.inf
    """How long a method's own code may run without asking for a forward pass."""

    def alive(self) -> None:
        """Work is going on. May raise Cancelled."""

    def prefilled(self) -> None:
        """The prompt has been evaluated."""

    def step(self) -> bool:
        """A step has ended. May raise Cancelled. True asks for a call of `show`."""
        return False

    def show(self, text: str) -> None:
        """The whole text so far; with several branches, that of the leading one."""


class Thought(NamedTuple):
    """An output that holds thoughts, split."""

    reasoning: str
    answer: str | None
    """None if the thought never ended."""


@dataclass(frozen=True)
class Hypothesis:
    """One of the results that a beam search or a method returned."""

    token_ids: list[int]
    text: str
    score: float
    logprob: float
    finish_reason: FinishReason
    thought: Thought | None = None


@dataclass(frozen=True)
class TreeNode:
    """A candidate of a beam search. `parent` indexes the list of nodes, and is -1 at the first step."""

    parent: int
    token: int
    piece: str
    score: float
    """The cumulative score, before any length penalty."""
    state: Literal["continued", "pruned", "finished", "winner"]


@dataclass(frozen=True)
class Timing:
    """Milliseconds on the clock, which covers decoding only."""

    prefill_ms: float
    step_ms: list[float]
    """Each step, sampling included. The first one includes the prefill: it is the time to first token."""
    sampling_ms: float


@dataclass(frozen=True)
class Generation:
    token_ids: list[int]
    text: str
    finish_reason: FinishReason
    logprobs: list[float]
    """Of each token, under the model's untouched distribution."""
    timing: Timing | None
    beams: list[Hypothesis] = field(default_factory=list)
    tree: list[TreeNode] = field(default_factory=list)
    thought: Thought | None = None
    measures: dict[str, float | None] = field(default_factory=dict)
    evidence: dict[str, Any] = field(default_factory=dict)
    """These two are what the way of decoding adds to the trial's own."""
    details: TokenDetails | None = None

    @property
    def reasoning(self) -> str | None:
        return self.thought.reasoning if self.thought else None

    @property
    def reply(self) -> str | None:
        return self.thought.answer if self.thought else self.text
