"""What a reader must know about a comparison of scored texts."""

from collections.abc import Sequence

import numpy as np

from experiments.analysis.likelihood import evidence_of
from experiments.analysis.rows import Row
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study
from experiments.analysis.wording import listed


def scored_texts(study: Study, rows: Sequence[Row]) -> list[str]:
    samples = samples_of(study)
    firsts = {
        name: own[:1]
        for name, own in samples.quality_rows.items()
        if name in samples.scoring_texts and len(own)
    }
    against = {name: evidence_of(samples, samples.tags[row])[0]["against"] for name, row in firsts.items()}
    baselines = list(dict.fromkeys(own or name for name, own in against.items()))
    told = []
    if baselines:
        each = ", as each configuration's own baseline when it ran" * (len(baselines) > 1)
        told.append(f"KL divergence and the likeliest token are held against {listed(baselines, 4)}{each}.")
    if any(len(samples.quality_rows[name]) > 1 for name in firsts):
        told.append("Means are over tokens, so a long text weighs more than a short one.")
    if apart := [name for name, row in firsts.items() if np.isnan(samples.values("kl")[row]).all()]:
        told.append(
            f"The text has other tokens for {listed(apart, 4)} than for the baseline, so there is no "
            "divergence to take. Perplexity is by the token, and does not compare either: see logprob."
        )
    return told
