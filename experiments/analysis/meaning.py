"""How much the outputs for one prompt differ in meaning from seed to seed."""

from contextlib import suppress
from itertools import islice

import numpy as np

from experiments.analysis.intervals import Values
from experiments.analysis.tagged_trials import Rows, TaggedTrials
from experiments.metrics.models.vectors import unpacked, vendi_score


def semantic_diversity(trials: TaggedTrials) -> Values:
    """The Vendi score of each prompt's seeds, at its first seed. It needs an embedding of every one."""

    def compute(rows: Rows) -> Values:
        groups = [group for group in trials.by_case(rows) if len(group) > 1]
        embeddings = trials.read(np.concatenate([rows[:0], *groups]), "embedding")
        scores = np.full(len(trials.ok), np.nan)
        for group in groups:
            own = list(islice(embeddings, len(group)))
            # An imported trial may hold anything.
            with suppress(ValueError), np.errstate(all="ignore"):
                if all(isinstance(each, str) and each for each in own):
                    scores[group[0]] = vendi_score(list(map(unpacked, own)))
        return scores[rows]

    return trials.kept("semantic_diversity", trials.tags["row"], compute)
