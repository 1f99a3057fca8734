"""What statistics, charts and reports are made from: trials, their configurations, and votes."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Config:
    name: str
    family: str
    """The name before the sweep."""
    point: dict[str, Any]
    """The swept values, by axis."""
    settings: dict[str, Any]
    baseline: str | None
    """The name of the configuration that this one is compared with."""


@dataclass(frozen=True)
class Vote:
    """One blind choice between the outputs of two configurations for a prompt."""

    left: str
    right: str
    winner: Literal["left", "right", "tie"]
    prompt: str


@dataclass(frozen=True, eq=False)
class Study:
    """Results are cached for each instance, so make a new one rather than change its trials."""

    title: str
    configs: list[Config]
    trials: DataFrame
    """One row a trial, failed ones included."""
    votes: list[Vote] = field(default_factory=list)
    environments: list[dict[str, Any]] = field(default_factory=list)
    experiment_ids: list[int] = field(default_factory=list)
