"""Which configurations look varied only because their outputs have degenerated."""

import numpy as np

from experiments.analysis.tagged_trials import TaggedTrials
from experiments.metrics.columns import Measure

WITHIN_OUTPUTS = frozenset({"rep_2", "rep_3", "rep_4", "diversity", "longest_repeat", "ends_in_loop", "echo"})
ACROSS_SEEDS = frozenset({"distinct_1", "distinct_2", "distinct_3", "self_bleu", "semantic_diversity"})
TOLERATED = 0.05
"""The share of sound text that `degenerate` may flag."""
_PLAIN_LOOP = 0.2
"""A degenerate output whose rep_4 is above this already pays for it in the measures of repetition."""


def flattered(samples: TaggedTrials, measure: Measure) -> set[str]:
    """The configurations that may not be preferred on this measure.

    Noise wins on every measure of variety, and so does a loop that words do not show. Plain loops can differ
    from seed to seed, so they flatter only the measures across seeds.
    """
    if measure.name not in WITHIN_OUTPUTS | ACROSS_SEEDS:
        return set()
    flagged = samples.column("degenerate") == 1
    hidden = flagged & ~(samples.column("rep_4") > _PLAIN_LOOP)
    rows = {name: own for name, own in samples.quality_rows.items() if len(own)}
    shares = {name: float(np.mean(hidden[own])) for name, own in rows.items()}
    least = min(shares.values(), default=0)
    found = {name for name, share in shares.items() if share > min(least + TOLERATED, 0.5)}
    for config in samples.configs if measure.name in ACROSS_SEEDS else ():
        mostly = config.name in rows and flagged[rows[config.name]].mean() > 0.5
        if mostly and not samples.source.deterministic(config):
            found.add(config.name)
    return found
