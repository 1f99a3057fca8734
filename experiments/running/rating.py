"""Blind rating: which pair of outputs to show next, and the votes cast on them."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass

from experiments.analysis.study import Study
from storage import votes
from storage.database import Database
from storage.records import VoteRecord, Winner


@dataclass(frozen=True)
class Pair:
    """Nothing here names a configuration."""

    prompt: str
    left_text: str
    right_text: str
    left: str
    right: str
    """The UUIDs of the trials."""


def next_pair(db: Database, study: Study, chance: random.Random) -> Pair | None:
    """Two configurations' outputs for one prompt and seed, in a random order. None once all are rated.

    Intervals are taken over prompts, so prompts with the fewest votes come first.
    """
    rated = {frozenset((vote.left, vote.right)) for vote in votes.touching(db, study.experiment_ids)}
    counts = Counter(vote.prompt for vote in study.votes)
    outputs = study.trials[study.trials["status"] == "ok"].drop_duplicates(
        ["config", "prompt", "turn", "seed"]
    )
    cases = list(outputs.groupby(["prompt", "turn", "seed"]).indices.items())
    chance.shuffle(cases)
    for (prompt, _, _), rows in sorted(cases, key=lambda case: counts[case[0][0]]):
        case = outputs.iloc[rows][["trial_uuid", "text"]].itertuples(index=False)
        unrated = [(a, b) for a, b in itertools.permutations(case, 2) if frozenset((a[0], b[0])) not in rated]
        if unrated:
            left, right = chance.choice(unrated)
            return Pair(prompt, left.text, right.text, left.trial_uuid, right.trial_uuid)
    return None


def cast(db: Database, pair: Pair, winner: Winner) -> None:
    votes.add(db, [VoteRecord(pair.left, pair.right, winner)])
