"""The experiment that judges a search: its winners beside the untuned baseline, on the held-out prompts."""

from dataclasses import replace
from typing import Any

from experiments.analysis.candidates import Search
from experiments.errors import InputError
from experiments.history.searches import tuned_name
from experiments.spec.expansion import Configuration
from experiments.spec.experiment import Experiment
from experiments.spec.overruled import without_paths
from experiments.spec.tuning_plan import TuningPlan

_LONGEST_STEM = 190
"""A sweep's names can be longer than those that a file may give."""


def confirmation(plan: TuningPlan, search: Search) -> tuple[Experiment, list[Configuration]]:
    """A method none of whose candidates can win is left out."""
    entries: list[tuple[Configuration, str, dict[str, Any], str | None]]
    entries = [(config, config.name, {}, config.baseline) for config in plan.untuned]
    for method in plan.methods:
        if (best := search.best(method.config.name)) is not None:
            config = method.config
            baseline = config.name if config in plan.untuned else config.baseline
            entries.append((config, tuned_name(config.name), best.point, baseline))
    if len(entries) == len(plan.untuned):
        raise InputError(f"tune: {' '.join(why_no_winner(search, name) for name in search.methods)}")

    overrides: dict[str, dict[str, Any]] = {}
    renamed: dict[str | None, str] = {}
    configs = []
    for place, (config, name, point, baseline) in enumerate(entries, 1):
        unique = (
            name
            if len(name) <= _LONGEST_STEM and name not in overrides
            else f"{name[:_LONGEST_STEM]} {place}"
        )
        renamed.setdefault(name, unique)
        overrides[unique] = plan.held_out.configs.get(config.family, {}) | config.point | point
        configs.append(
            replace(
                config.overridden(point), name=unique, family=unique, point={}, baseline=renamed.get(baseline)
            )
        )
    return without_paths(plan.held_out.model_copy(update={"configs": overrides, "sweep": {}})), configs


def why_no_winner(search: Search, method: str) -> str:
    scored = [candidate for candidate in search.of(method) if candidate.score is not None]
    if not scored:
        return f"no candidate of {method} finished with a value of each metric."
    if not (scored := [candidate for candidate in scored if not candidate.degenerates]):
        return f"every candidate of {method} gains its score from loops or noise: search lower temperatures."
    nearest = min(scored, key=lambda candidate: candidate.excess)
    return f"no candidate of {method} kept {search.bound}: the nearest had {nearest.bounded:.4g}."
