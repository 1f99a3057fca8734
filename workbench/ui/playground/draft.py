"""From what is typed in the Playground to an experiment."""

from collections.abc import Mapping
from itertools import count, islice
from typing import Any

from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.experiment import Experiment
from experiments.spec.overruled import refuse_overruled
from workbench.charts.text import shorten
from workbench.ui.kit.panel import Blamed, blame
from workbench.ui.settings.form import blame_columns, from_columns
from workbench.ui.settings.seeds import parse_seeds, seeds_text

RUNS_FOR_A_VERDICT = 10
MOST_RUNS = 200
"""Seeds times repeats. The columns show every seed's output."""


def experiment_of(prompt: str, seeds: str, repeats: str, columns: Mapping[str, Any]) -> Experiment:
    if not prompt.strip():
        raise Blamed("the prompt is empty: type some text for the model to continue or answer", "prompt")
    described: dict[str, Any] = {"name": f"Playground: {shorten(prompt, 60)}", "prompts": [prompt]}
    # A key at a time, so that a refusal is that of the newest.
    with blame("prompt"):
        files.from_data(described, None)
    with blame("seeds"):
        described["seeds"] = parse_seeds(seeds) or None
        files.from_data(described, None)
    with blame("repeats"):
        described["repeats"] = repeats.strip() or None
        files.from_data(described, None)
    with blame_columns(columns):
        refuse_overruled(experiment := files.from_data(described | from_columns(columns), None))
    if (runs := len(experiment.seeds) * experiment.repeats) > MOST_RUNS:
        raise Blamed(
            f"seeds times repeats is {runs:,}, and the Playground takes {MOST_RUNS}: use the Experiment tab",
            "seeds",
        )
    return experiment


def with_error_bars(experiment: Experiment) -> tuple[str, str]:
    """The seeds and repeats that there are, and enough more for a verdict."""
    seeds, repeats = list(experiment.seeds), experiment.repeats
    # A seed changes nothing where no column draws.
    if all(config.settings.ignores_seed for config in expand(experiment)):
        repeats = max(repeats, min(RUNS_FOR_A_VERDICT, MOST_RUNS // len(seeds)))
    else:
        unused = (seed for seed in count(seeds[-1] + 1) if seed not in experiment.seeds)
        seeds += islice(unused, max(min(RUNS_FOR_A_VERDICT, MOST_RUNS // repeats) - len(seeds), 0))
    return seeds_text(seeds), str(repeats)
