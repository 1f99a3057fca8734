"""What statistics, charts and reports are made from: trials, their configurations, and votes."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from experiments.errors import InputError, suggestion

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
    selected_from: list[Config] = field(default_factory=list)
    """The configurations before `select`, so that each keeps its colour."""

    def select(self, names: Collection[str] | None = None, baseline: str | None = None) -> Study:
        """Only these configurations, all against `baseline` if one is given.

        One whose own baseline is left out is compared with the first that remains.
        """
        known = [config.name for config in self.configs]
        wanted = {*(names or known), *([] if baseline is None else [baseline])}
        for name in wanted.difference(known):
            raise InputError(f"unknown configuration {name!r}: {suggestion(name, known)}")
        kept = [config for config in self.configs if config.name in wanted]
        configs = []
        for config in kept:
            against = baseline or (config.baseline if config.baseline in {*wanted, None} else kept[0].name)
            configs.append(replace(config, baseline=None if against == config.name else against))
        trials = self.trials[self.trials["config"].isin(wanted)] if len(self.trials) else self.trials
        return replace(self, configs=configs, trials=trials, selected_from=self.selected_from or self.configs)
