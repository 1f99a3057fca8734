"""From what is typed in the Playground to an experiment."""

from collections.abc import Mapping
from typing import Any

from experiments.errors import InputError
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from workbench.charts.text import shorten
from workbench.ui.settings.form import from_columns, to_columns
from workbench.ui.settings.seeds import parse_seeds

EXAMPLE_PROMPT = "The old lighthouse keeper looked out at the sea and"
"""The default model's greedy continuation of it loops from its third sentence."""
EXAMPLE_COLUMNS = to_columns(
    {"template": "raw"}, {"greedy": {}, "DRY": {"samplers": [{"type": "dry"}, {"type": "greedy"}]}}
)

RUNS_FOR_A_VERDICT = 10
MOST_RUNS = 200
"""Seeds times repeats. The columns show every seed's output."""


def experiment_of(prompt: str, seeds: str, repeats: str, columns: Mapping[str, Any]) -> Experiment:
    if not prompt.strip():
        raise InputError("the prompt is empty: type some text for the model to continue or answer")
    described = {
        "name": f"Playground: {shorten(prompt, 60)}",
        "prompts": [prompt],
        "seeds": parse_seeds(seeds) or None,
        "repeats": repeats.strip() or None,
    }
    experiment = files.from_data(described | from_columns(columns), None)
    if (runs := len(experiment.seeds) * experiment.repeats) > MOST_RUNS:
        raise InputError(
            f"seeds times repeats is {runs:,}, and the Playground takes {MOST_RUNS}: use the Experiment tab"
        )
    return experiment


def with_error_bars(experiment: Experiment) -> tuple[str, str]:
    """Seeds and repeats that are enough for a verdict. A seed changes nothing where no column draws."""
    first = experiment.seeds[0]
    if all(config.settings.deterministic for config in expand(experiment)):
        return str(first), str(max(experiment.repeats, RUNS_FOR_A_VERDICT))
    return f"{first}-{first + max(len(experiment.seeds), RUNS_FOR_A_VERDICT) - 1}", str(experiment.repeats)
