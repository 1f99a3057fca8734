"""What statistics, charts and reports are made from: trials, their configurations, and votes."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal

from experiments.errors import InputError, suggestion

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray
    from pandas import DataFrame

    from experiments.analysis.candidates import Search

OUTPUT, BEAMS = "_output", "_beams"
"""Columns that stand in for bulky ones: a hash of the text, and the number of n best beams."""


@dataclass(frozen=True)
class Design:
    """What an experiment asks. Its configurations keep it when several experiments are joined."""

    experiment: int
    mode: str
    primary: tuple[str, ...]
    margin: float | None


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
    design: Design | None = None
    """Only in a study of several experiments."""
    tuned: dict[str, Any] = field(default_factory=dict)
    """The values that a search chose for it, by path."""


@dataclass(frozen=True)
class Vote:
    """One blind choice between the outputs of two configurations for a prompt."""

    left: str
    right: str
    winner: Literal["left", "right", "tie"]
    prompt: str
    rater: str = ""
    pair: str = ""
    """The two trials, whichever side each was on."""
    trials: tuple[int, int] = (-1, -1)
    """The ids of the left and the right trial."""


class Source:
    """What a study's table leaves out. This one is for a table that is whole; history has a stored one."""

    def read(self, trials: DataFrame, columns: Sequence[str]) -> DataFrame:
        return trials.assign(**{name: None for name in columns if name not in trials})

    def kept(
        self, name: str, trials: DataFrame, compute: Callable[[DataFrame], NDArray[np.float64]]
    ) -> NDArray[np.float64]:
        """Costly values, a row for each trial. `compute` is asked for those that were not kept before."""
        return compute(trials)

    def deterministic(self, config: Config) -> bool:
        """Whether every seed is known to give the same output."""
        return False


@dataclass(frozen=True, eq=False)
class Study:
    """Results are cached for each instance, so make a new one rather than change its trials."""

    title: str
    configs: list[Config]
    trials: DataFrame
    """One row a trial, failed ones included. Texts, lists and settings come from `read`."""
    votes: list[Vote] = field(default_factory=list)
    environments: list[dict[str, Any]] = field(default_factory=list)
    experiment_ids: list[int] = field(default_factory=list)
    selected_from: list[Config] = field(default_factory=list)
    """The configurations before `select`, so that each keeps its colour."""
    primary: Sequence[str] = ()
    """The metrics that the experiment names as its subject."""
    mode: str = "latency"
    margin: float | None = None
    notes: list[str] = field(default_factory=list)
    """What a reader must know about how these trials came to be."""
    warnings: list[str] = field(default_factory=list)
    """The same, where it must be read before any result."""
    withheld: Mapping[str, str] = field(default_factory=dict)
    """Metrics whose values cannot be compared, each with the reason as a sentence. They get no verdict."""
    search: Callable[[], Search] | None = None
    """The search over settings that this is, or that it confirms."""
    source: Source = field(default_factory=Source)

    def read(self, trials: DataFrame, *columns: str) -> DataFrame:
        """Some rows of `trials`, with these further columns of a trial's row, or its `evidence`."""
        return self.source.read(trials, columns)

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
        trials = self.trials
        if len(trials) and len(kept) < len(known):
            trials = trials[trials["config"].isin(wanted)]
        return replace(self, configs=configs, trials=trials, selected_from=self.selected_from or self.configs)


def differing_settings(configs: Sequence[Config]) -> dict[str, dict[str, Any]]:
    """Setting -> configuration -> value, for the settings that are not the same in all."""
    table = {}
    for key in dict.fromkeys(key for config in configs for key in config.settings):
        values = {config.name: config.settings.get(key) for config in configs}
        if any(value != values[configs[0].name] for value in values.values()):
            table[key] = values
    return table
