"""What a worker process is asked and what it answers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from experiments.decoding.prompting import Messages
from experiments.decoding.records import Generation
from experiments.pinning.plan import Placement
from storage.records import Evidence


class Case(NamedTuple):
    """One generation."""

    messages: Messages
    sampler_seed: int
    scripted: bool
    """A turn of a scripted conversation, which may forget its oldest exchanges."""
    columns: dict[str, Any]


class Preflight(NamedTuple):
    """What checking a configuration found, and all its trials then rely on."""

    hashes: dict[str, str]
    """The SHA-256 of each model, by role."""
    longest_prompt: int
    """Contexts are sized for it, so that one serves every prompt and a replay builds the same one."""


@dataclass(frozen=True)
class Setup:
    settings: dict[str, Any]
    placement: Placement
    preflight: Preflight


@dataclass(frozen=True)
class Check:
    """Raise InputError if any trial of this configuration could not start. Answered with Preflight."""

    settings: dict[str, Any]
    cases: list[tuple[int, Case]]
    """Each with the number of its prompt."""
    batch: int | None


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
class GenerateBatch:
    """Answered with a Generated, or the cause of its failure, for each case."""

    setup: Setup
    cases: list[Case]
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
    sampler_seed: int
    position: int


@dataclass(frozen=True)
class Pieces:
    """Answered with the bytes of each generated token."""

    recorded: Recorded


@dataclass(frozen=True)
class TopLogprobs:
    """Answered with the model's leading Alternatives at each generated token."""

    recorded: Recorded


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
