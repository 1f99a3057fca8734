"""The base class of quality metrics, built in or plugged in, and what they are given to score."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol, get_args

from experiments import plugins
from experiments.errors import InputError
from experiments.metrics.columns import RESERVED, Better, Bounds
from experiments.registry import Registry
from storage.metric_names import new_name


class Beam(Protocol):
    """One of the n best results of a beam search."""

    @property
    def text(self) -> str: ...
    @property
    def token_ids(self) -> Sequence[int]: ...
    @property
    def score(self) -> float: ...
    @property
    def logprob(self) -> float: ...


@dataclass(frozen=True)
class Output:
    """One generated text, with what is known about it."""

    text: str
    prompt: str = ""
    expected: str | None = None
    check: str | None = None
    columns: Mapping[str, Any] = field(default_factory=dict)
    """The prompt's other columns."""
    token_ids: Sequence[int] = ()
    logprobs: Sequence[float] = ()
    """Of each token, under the model's untouched distribution."""
    beams: Sequence[Beam] = ()
    """The n best results, best first. Empty unless a beam search or a method returned several."""
    earlier_replies: Sequence[str] = ()
    """What the assistant said before in this conversation."""
    finish_reason: str | None = None
    reasoning: str | None = None
    """The model's thoughts, if the text holds any."""
    answer: str | None = None
    """The text without those thoughts. None if a thought never ended."""
    pieces: Sequence[str] = ()
    entropies: Sequence[float] = ()
    ranks: Sequence[int] = ()
    """Each token's text, and the entropy and its rank from 1 under the model's untouched distribution."""

    def __post_init__(self) -> None:
        if self.reasoning is None:
            object.__setattr__(self, "answer", self.text)


class Metric(ABC):
    """Subclass it with a `name`, a `definition` and `better`, and every trial gains that column."""

    name: ClassVar[str]
    definition: ClassVar[str]
    better: ClassVar[Better]
    label: ClassVar[str] = ""
    """Shown in place of the name."""
    unit: ClassVar[str] = ""
    bounds: ClassVar[Bounds] = (None, None)
    """The least and the most that a score can be. Intervals stay inside them."""
    ratio: ClassVar[bool] = False
    """For positive, skewed scores: compare by ratio, and summarise by the geometric mean."""
    binary: ClassVar[bool] = False
    """For scores of 0 or 1, whose mean is a proportion."""

    def __init_subclass__(cls) -> None:
        if "name" not in vars(cls):
            return
        if not isinstance(cls.name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", cls.name):
            raise InputError(f"a metric's name is letters, digits and underscores, got {cls.name!r}")
        if cls.name in RESERVED:
            plugins.refuse(
                f"the metric name {cls.name!r} is already a column of every trial: "
                f"call it {new_name(cls.name)!r}"
            )
            return
        if not isinstance(definition := getattr(cls, "definition", None), str) or not definition.strip():
            raise InputError(f"the metric {cls.name!r} needs a definition: one line that says what it is")
        if getattr(cls, "better", None) not in get_args(Better):
            raise InputError(f"the metric {cls.name!r} must set better to 'higher', 'lower' or 'neither'")
        METRICS.add(cls.name, cls)

    @abstractmethod
    def score(self, output: Output) -> float | None:
        """The value for one output, or None where the metric does not apply."""


METRICS: Registry[Metric] = Registry(
    "metric",
    "experiments.metrics",
    modules="answers.correctness text.quality text.degeneration",
)
