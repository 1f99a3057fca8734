"""What goes into the database and comes out of it."""

import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Literal, NamedTuple, NotRequired

# Bundles are checked against these records by pydantic, which needs this TypedDict before Python 3.12.
from typing_extensions import TypedDict

Kind = Literal["experiment", "playground", "api", "replay", "benchmark", "search"]
JobKind = Literal["run", "score", "extend"]
JobStatus = Literal["queued", "running", "finished", "failed", "cancelled", "interrupted"]
TrialStatus = Literal["planned", "ok", "failed", "cancelled"]
Winner = Literal["left", "right", "tie"]

ACTIVE: tuple[JobStatus, ...] = ("queued", "running")


def new_uuid() -> str:
    return str(uuid.uuid4())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


@dataclass(frozen=True)
class ExperimentRecord:
    """With the state of its active job, or else the one that its last run ended in."""

    name: str
    kind: Kind
    id: int = 0
    uuid: str = field(default_factory=new_uuid)
    status: JobStatus = "queued"
    error: str | None = None
    created_at: str = field(default_factory=now)
    cancel_requested: bool = False
    notes: str = ""
    tags: list[str] = field(default_factory=list, hash=False)
    replay_of: str | None = None
    """The UUID of the experiment that this one repeats."""
    total: int = 0
    ok: int = 0
    failed: int = 0
    seconds_left: int | None = None
    user: str = ""
    """Who started it. Empty if nobody was named."""
    confirms: str | None = None
    """The UUID of the search whose winners this one runs on held-out prompts."""


@dataclass(frozen=True)
class ConfigRecord:
    name: str
    family: str
    point: dict[str, Any]
    settings: dict[str, Any]
    baseline: str | None


class TrialKey(NamedTuple):
    """Unique within an experiment. `config` is a position in its list of configurations."""

    config: int
    prompt_index: int
    seed: int
    repeat: int
    turn: int


class PlannedTrial(NamedTuple):
    key: TrialKey
    unit: int
    """Units run in this order. One is a conversation, a round of several workers, or a batched group."""
    timed: bool
    precedent: "Evidence | None" = None
    """In a replay, what the original decided from timings."""

    def record(self) -> "TrialRecord":
        return TrialRecord(self.key, self.unit, self.timed, Outcome("planned", evidence=self.precedent))


class Shared(TypedDict):
    """A trial's work in a shared group. What several trials share is counted for the first of them."""

    prompt_tokens: int
    prompt_tokens_evaluated: int
    steps: int
    steps_evaluated: int


class Speculation(TypedDict):
    """Each list has an entry for every step after the first token."""

    asked: list[int]
    """The most tokens that the step asked the drafter for. A replay asks for the same."""
    drafted: list[list[int]]
    accepted: list[int]
    """How many of them the step gave before its last token, which is the model's own."""
    draft_ms: list[float]
    verify_ms: list[float]
    batch_costs: list[float]
    """Not by step: a forward pass over 1, 2, 3... tokens, in passes over one."""


class MethodRun(TypedDict):
    """What a trial's method did."""

    branches: int
    rewinds: int
    notes: list[str]
    data: dict[str, Any]
    """What it kept."""


class TokenDetails(TypedDict):
    """Each list has an entry for every token of the output, under the model's untouched distribution."""

    pieces: list[str]
    entropies: list[float]
    ranks: list[int]
    """From 1, for the likeliest token."""


class Stretch(TypedDict):
    """A part of a scored text. Each list has a sum for every bin of positions in a window."""

    tokens: list[float]
    surprise: list[float]
    compared: list[float]
    """The tokens that the baseline scored too, which the next two are over."""
    kl: list[float]
    agreement: list[float]


class Likelihood(TypedDict):
    against: str | None
    """The configuration that `kl` is from. None for a baseline, which is held against itself."""
    windows: int
    bin_width: int
    stretches: list[Stretch]


class Rating(TypedDict):
    """How one of a judge's ratings came about. Its value is among the trial's metrics."""

    model: str
    sha256: str
    question: str
    test: dict[str, list[int]]
    """For each kind of spoiled copy: how many the judge rated lower than the original, and of how many."""
    against: NotRequired[str]
    """For a win rate: the configuration whose output was the rival."""


class Judged(TypedDict, total=False):
    model: str
    sha256: str
    """Of the model that gave the perplexity."""
    ratings: dict[str, Rating]
    """By column."""


class Evidence(TypedDict, total=False):
    """What took effect in a trial."""

    resolved: dict[str, Any]
    """The settings that the worker chose or filled in."""
    thread_cpus: list[list[int]] | None
    prefill_cpus: list[list[int]]
    """The same for the threads of `prefill_threads`."""
    runtime_cpus: list[list[int]] | None
    rope_device: str | None
    forgotten_turns: int
    healed: list[int]
    """The token that was taken back from the prompt. Empty if it had none that could be."""
    rope_layers: dict[str, list[int]]
    """The layers that each RoPE override reached."""
    cpu_moe_layers: list[int]
    """The layers whose experts lay in the CPU's memory."""
    lora_weights: int
    """How many of the model's weight matrices the adapter changed."""
    shared: Shared
    speculation: Speculation
    method: MethodRun
    likelihood: Likelihood
    opening: int
    """A timed trial in likelihood mode went on from this many of its text's tokens."""
    notes: list[str]
    score_errors: dict[str, str]
    scorer: int
    """The version of the scorer that made the built-in scores. The first releases stored none."""
    judge: Judged
    embedder: dict[str, str]
    embedding: str
    """Of the output, as base64 of half floats."""


class BeamRecord(TypedDict):
    token_ids: list[int]
    text: str
    score: float
    logprob: float
    finish_reason: Literal["eos", "stop", "length", "context"]
    reasoning: NotRequired[str]
    answer: NotRequired[str | None]
    """Both are present if the text holds thoughts."""
    correct: NotRequired[float | None]
    extracted: NotRequired[str | None]


@dataclass(frozen=True)
class Outcome:
    """All that running a trial adds to its plan."""

    status: TrialStatus
    error: str | None = None
    environment: str | None = None
    sampler_seed: int | None = None
    finish_reason: str | None = None
    text: str | None = None
    measures: dict[str, float | int | bool | None] | None = None
    """Times, counts and drift."""
    metrics: dict[str, float | None] | None = None
    evidence: Evidence | None = None
    prompt_token_ids: list[int] | None = None
    token_ids: list[int] | None = None
    logprobs: list[float] | None = None
    token_ms: list[float] | None = None
    beams: list[BeamRecord] | None = None
    tree: list[tuple[int, int, str, float, str]] | None = None
    reasoning: str | None = None
    answer: str | None = None
    """Kept only beside reasoning: read `reply`."""
    extracted: str | None = None
    """What the prompt's check took as the answer."""
    token_details: TokenDetails | None = None

    @property
    def reply(self) -> str | None:
        """The text without the model's thoughts. None if a thought never ended."""
        return self.text if self.reasoning is None else self.answer


@dataclass(frozen=True)
class TrialRecord:
    key: TrialKey
    unit: int
    timed: bool
    outcome: Outcome = Outcome("planned")
    uuid: str = field(default_factory=new_uuid)
    id: int = 0
    experiment_id: int = 0


@dataclass(frozen=True)
class VoteRecord:
    left: str
    right: str
    """The UUIDs of the two trials."""
    winner: Winner
    uuid: str = field(default_factory=new_uuid)
    created_at: str = field(default_factory=now)
    user: str = ""
