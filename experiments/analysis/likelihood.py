"""Scored texts: means by token, values by position, and intervals for a single long text."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from experiments.analysis.intervals import Values
from experiments.analysis.tagged_trials import TaggedTrials
from experiments.analysis.tags import STRETCH, Sample
from experiments.metrics.columns import Measure
from storage.records import Likelihood, Stretch

SUMS = {
    "perplexity": ("surprise", "tokens"),
    "kl": ("kl", "compared"),
    "top1_agreement": ("agreement", "compared"),
}
"""For each measure, a stretch's sum and what that is divided by."""

MOST_BINS = 16
_AGAINST_ITSELF = {"kl": 0.0, "top1_agreement": 1.0}


class Bin(NamedTuple):
    middle: float
    """Counting a window's positions from 1, which is given and not scored."""
    sample: Sample


def reworded(measures: Mapping[str, Measure]) -> dict[str, Measure]:
    """No loop can lower the perplexity of a given text, so here lower is better."""
    definition = "exp of the mean negative log-probability of the text's tokens."
    return {
        "perplexity": replace(measures["perplexity"], better="lower", definition=definition),
        "n_tokens": replace(
            measures["n_tokens"], label="Tokens scored", definition="All but each window's first."
        ),
        "logprob": replace(
            measures["logprob"], better="higher", definition="The sum over the text's tokens."
        ),
    }


def evidence_of(samples: TaggedTrials, sample: Sample) -> list[Likelihood]:
    return [own["likelihood"] for own in samples.read(sample["row"], "evidence")]


def is_reference(samples: TaggedTrials, config: str, name: str) -> bool:
    """Whether the measure holds this configuration against itself, so that its value is perfect."""
    if name not in _AGAINST_ITSELF:
        return False
    first = evidence_of(samples, samples.tags[samples.quality_rows[config][:1]])
    return any(each["against"] is None for each in first)


def as_compared(samples: TaggedTrials, sample: Sample, name: str, is_baseline_of: str | None) -> Sample:
    """The usual sample of a measure, in which each text weighs as much as it has tokens."""
    if name not in SUMS or not len(sample):
        return sample
    sample["weight"] = np.nan_to_num(samples.column("n_tokens")[sample["row"]], nan=1)
    if sample["prompt"].min() == sample["prompt"].max():
        stretches = evidence_of(samples, sample[:1])[0]["stretches"]
        sums, counts = (np.array([sum(each[key]) for each in stretches]) for key in SUMS[name])  # type: ignore[literal-required]
        sample = _by_stretch(sample, name, sums, counts)
    if name in _AGAINST_ITSELF and is_baseline_of in samples.quality_rows:
        theirs = evidence_of(samples, samples.tags[samples.quality_rows[is_baseline_of][:1]])
        # In a sweep a baseline may have one of its own, from which its stored values are.
        config = samples.ok["config"].iat[sample["row"][0]]
        if theirs and theirs[0]["against"] in (config, config.partition(" ")[2] * config.startswith("#")):
            sample = sample.copy()
            sample["value"] = _AGAINST_ITSELF[name]
    return sample


def _by_stretch(trial: Sample, name: str, sums: Values, counts: Values) -> Sample:
    places = np.flatnonzero(counts)
    sample, values = np.repeat(trial[:1], len(places)), sums[places] / counts[places]
    sample["weight"] = counts[places]
    sample["value"] = np.exp(values) if name == "perplexity" else values
    sample["run"], sample["round"] = places, STRETCH
    return sample


def by_position(samples: TaggedTrials, name: str) -> dict[str, list[Bin]]:
    """For each configuration, the texts that reach each bin of positions, or the only one's stretches."""
    trials = {config: samples.sample_of(config, samples.column(name)) for config in samples.names}
    found = {config: evidence_of(samples, own) for config, own in trials.items()}
    every = [each for own in found.values() for each in own]
    reach = max((each["bin_width"] * len(each["stretches"][0]["tokens"]) for each in every), default=1)
    width = max(
        [2 ** int(np.ceil(np.log2(max(reach / MOST_BINS, 1)))), *(each["bin_width"] for each in every)]
    )
    count = -(-reach // width)

    def binned(text: Likelihood, stretch: Stretch) -> list[np.ndarray]:
        """Its sums, its counts, and the sum of the positions counted."""
        own = np.arange(len(stretch["tokens"])) * text["bin_width"]
        sums, counts = (np.array(stretch[key]) for key in SUMS[name])  # type: ignore[literal-required]
        middles = own + (text["bin_width"] + 3) / 2
        return [np.bincount(own // width, part, count) for part in (sums, counts, counts * middles)]

    curves: dict[str, list[Bin]] = {}
    for config, texts in found.items():
        parts = [np.array([binned(text, stretch) for stretch in text["stretches"]]) for text in texts]
        is_split = len(parts) == 1 and texts[0]["windows"] > 1
        units = parts[0] if is_split else np.array([part.sum(0) for part in parts]).reshape(-1, 3, count)
        curves[config] = []
        for sums, counts, positions in units.transpose(2, 1, 0):
            if not (reached := counts > 0).any():
                continue
            if is_split:
                sample = _by_stretch(trials[config], name, sums, counts)
            else:
                sample, means = trials[config][reached], sums[reached] / counts[reached]
                sample["weight"] = counts[reached]
                sample["value"] = np.exp(means) if name == "perplexity" else means
            curves[config].append(Bin(positions.sum() / counts.sum(), sample))
    return curves
