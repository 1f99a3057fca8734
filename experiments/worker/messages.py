"""What a worker process is asked and what it answers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from experiments.decoding.prompting import Messages
from experiments.decoding.records import Generation
from experiments.decoding.token_scores import Wanted
from experiments.metrics.models.questions import Question
from experiments.pinning.plan import Placement
from experiments.plugin_transfer import Packed
from experiments.spec.planning import GROUP_BATCHES
from storage.records import Evidence, Outcome

Reply = Generation | Outcome
"""An earlier turn, just generated or stored."""


class Case(NamedTuple):
    """One generation."""

    messages: Messages
    sampler_seed: int
    scripted: bool
    """A turn of a scripted conversation, which may forget its oldest exchanges."""
    columns: dict[str, Any]
    check: str | None = None
    withheld: tuple[str, ...] = ()
    """The columns that give the answer away."""
    precedent: Evidence | None = None
    """In a replay, what the original decided from timings."""

    def after(self, replies: Sequence[Reply]) -> "Case":
        """With these as the model's earlier turns."""
        messages = [dict(message) for message in self.messages]
        for message, earlier in zip(messages[::-1][1::2], replies[::-1], strict=False):
            message["content"] = earlier.reply or ""
            # Where templates look for it. Most leave out the thoughts of earlier turns, and some keep them.
            if earlier.reasoning:
                message["reasoning_content"] = earlier.reasoning
        return self._replace(messages=messages)


MOST_SEQUENCES = 256
"""llama.cpp's limit."""
FULL_ENOUGH = 8


class Size(NamedTuple):
    """Of a context."""

    cells: int
    sequences: int = 1

    def times(self, factor: int) -> "Size":
        return Size(self.cells * factor, self.sequences)


class GroupLimits(NamedTuple):
    """What a shared group of this model may hold, so that a kill loses little and memory suffices."""

    cells: int
    sequences: int

    def fewest(self, batch: int) -> int:
        """Sequences that go together however long they are: in smaller batches a token costs much more."""
        return min(FULL_ENOUGH, batch, self.sequences)

    def largest(self, cells_each: int, width: int, batch: int, trials: int) -> Size:
        """Of at most this many trials, each with this many branches at once."""
        trials = min(trials, GROUP_BATCHES * batch, self.sequences)
        together = max(1, self.fewest(batch) // width)
        cells = min(trials * cells_each, max(self.cells, together * cells_each))
        return Size(cells, min(max(width, min(trials * width, self.sequences)), MOST_SEQUENCES))


class Preflight(NamedTuple):
    """What checking a configuration found, and all its trials then rely on."""

    hashes: dict[str, str]
    """The SHA-256 of each model, by role."""
    longest_prompt: int
    """Contexts are sized for it, so that one serves every prompt and a replay builds the same one."""
    group: GroupLimits | None = None
    lengths: Sequence[int] = ()
    """If there are groups: the tokens of each prompt, and for a script the most that it can reach."""
    opening: int | None = None
    """In likelihood mode: the most tokens of a text that a timed trial takes as its prompt."""
    has_gpu: bool = False


@dataclass(frozen=True)
class Setup:
    settings: dict[str, Any]
    placement: Placement
    preflight: Preflight
    patience_s: float = math.inf
    """How long a method's own code may run without asking for a forward pass."""


@dataclass(frozen=True)
class UsePlugins:
    """The users' classes for the requests that follow. Raises InputError if one does not load."""

    classes: tuple[Packed, ...]


@dataclass(frozen=True)
class Check:
    """Raise InputError if any trial of this configuration could not start. Answered with Preflight."""

    settings: dict[str, Any]
    cases: list[tuple[int, Case]]
    """Each with the number of its prompt."""
    batch: int | None
    sharing_trials: int = 0
    """If its trials run in shared groups, the most that there can be to share with."""


class CheckTexts(Check):
    """The same in likelihood mode."""


class Baseline(NamedTuple):
    name: str
    settings: dict[str, Any]
    preflight: Preflight


@dataclass(frozen=True)
class ScoreTexts:
    """Answered with a Generated, or the cause of its failure, for each case's own text."""

    setup: Setup
    cases: list[Case]
    baseline: Baseline | None


@dataclass(frozen=True)
class Render:
    """Answered with the text of each case as the model gets it."""

    settings: dict[str, Any]
    cases: list[Case]


@dataclass(frozen=True)
class WarmUp:
    """Answered with the milliseconds that a decode step takes."""

    setup: Setup
    case: Case


@dataclass(frozen=True)
class Generate:
    """Answered with Generated."""

    setup: Setup
    case: Case
    drift: bool = False
    stream: bool = False


@dataclass(frozen=True)
class GenerateGroup:
    """Answered, for each script, with a Generated for every turn up to the cause of a failure."""

    setups: dict[int, Setup]
    """By configuration. All have the same forward pass."""
    scripts: list[tuple[int, list[Case]]]
    """A configuration, and a case for each turn, in which the earlier replies are still empty."""
    width: int


@dataclass(frozen=True)
class Recorded:
    """A stored generation, to be gone over again."""

    settings: dict[str, Any]
    hashes: dict[str, str]
    prompt_tokens: list[int]
    tokens: list[int]


@dataclass(frozen=True)
class Inspect:
    """Answered with a TokenDetail."""

    recorded: Recorded
    case: Case
    position: int
    patience_s: float


@dataclass(frozen=True)
class Pieces:
    """Answered with the bytes of each generated token."""

    recorded: Recorded


@dataclass(frozen=True)
class DetailTokens:
    """Answered with TokenDetails."""

    recorded: Recorded


@dataclass(frozen=True)
class ScoreTokens:
    """Answered with TokenScores."""

    recorded: Recorded
    logprobs: list[float]
    wanted: Wanted


@dataclass(frozen=True)
class MeasureDrift:
    """Answered with a Drift."""

    recorded: Recorded


@dataclass(frozen=True)
class Judge:
    """Answered with the judge's hash and the text's perplexity, which is None for an empty text."""

    settings: dict[str, Any]
    messages: Messages
    text: str
    sha256: str | None = None
    """The judge's, once it is known."""


@dataclass(frozen=True)
class Rate:
    """Answered with a list, for as many of the first questions as the worker had time for, and at least one.

    Each item is the first answer's share of the probability of the two, or the reason for a refusal.
    """

    settings: dict[str, Any]
    questions: Sequence[Question]
    sha256: str


@dataclass(frozen=True)
class Generated:
    generation: Generation
    prompt_tokens: list[int]
    evidence: Evidence
    environment: dict[str, Any]
    """The worker's part of it: the model file, the build, the device, plug-ins."""
    measures: dict[str, Any] = field(default_factory=dict)
    started_at: float = 0.0
    first_token_at: float = 0.0
    """On the machine's monotonic clock."""
