"""From what is typed in the Playground to an experiment."""

import re
from collections.abc import Mapping
from typing import Any

from experiments.analysis.verdicts import FEWEST_FOR_NO_DIFFERENCE
from experiments.errors import InputError
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from workbench.charts.text import shorten
from workbench.ui.widgets.settings_form import from_columns, to_columns

EXAMPLE_PROMPT = "The old lighthouse keeper looked out at the sea and"
"""The default model's greedy continuation of it loops from its third sentence."""
EXAMPLE_COLUMNS = to_columns(
    {"template": "raw"}, {"greedy": {}, "DRY": {"samplers": [{"type": "dry"}, {"type": "greedy"}]}}
)

MOST_RUNS = 200
"""Seeds times repeats. The columns show every seed's output."""


def experiment_of(prompt: str, seeds: str, repeats: str, columns: Mapping[str, Any]) -> Experiment:
    if not prompt.strip():
        raise InputError("the prompt is empty: type some text for the model to continue or answer")
    described = {
        "name": f"Playground: {shorten(prompt, 60)}",
        "prompts": [prompt],
        "seeds": _seeds(seeds) or None,
        "repeats": repeats.strip() or None,
    }
    experiment = files.from_data(described | from_columns(columns), None)
    _check_runs(len(experiment.seeds) * experiment.repeats)
    return experiment


def with_error_bars(experiment: Experiment) -> tuple[str, str]:
    """Seeds and repeats that are enough for a verdict. A seed changes nothing where no column draws."""
    first, enough = experiment.seeds[0], FEWEST_FOR_NO_DIFFERENCE
    if all(config.settings.deterministic for config in expand(experiment)):
        return str(first), str(max(experiment.repeats, enough))
    return f"{first}-{first + max(len(experiment.seeds), enough) - 1}", str(experiment.repeats)


def _seeds(text: str) -> list[int]:
    seeds: list[int] = []
    for item in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split():
        match = re.fullmatch(r"([0-9]{1,19})(?:-([0-9]{1,19}))?", item)
        if not match or (last := int(match[2] or match[1])) < int(match[1]):
            raise InputError(f"seeds: write whole numbers such as 1, 2, 3 or 1-5, got {item[:40]!r}")
        _check_runs(len(seeds) + last - int(match[1]) + 1)
        seeds += range(int(match[1]), last + 1)
    return seeds


def _check_runs(runs: int) -> None:
    if runs > MOST_RUNS:
        raise InputError(
            f"seeds times repeats is {runs:,}, and the Playground takes {MOST_RUNS}: use the Experiment tab"
        )
