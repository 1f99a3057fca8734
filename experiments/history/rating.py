"""Blind rating: which pair of outputs to show next, and the votes cast on them."""

import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import get_args

from experiments.analysis.study import Study
from experiments.errors import InputError
from storage import votes
from storage.database import Database
from storage.records import VoteRecord, Winner

Exchange = tuple[str, str]
"""What the user said, and the reply."""


@dataclass(frozen=True)
class Side:
    """Nothing here names a configuration."""

    trial_uuid: str
    text: str
    earlier: tuple[Exchange, ...]
    """The turns of its conversation that came before."""


@dataclass(frozen=True)
class Pair:
    prompt: str
    left: Side
    right: Side


@dataclass(frozen=True)
class Ballot:
    pair: Pair | None
    """None once all are rated."""
    votes: int


def next_ballot(
    db: Database, study: Study, chance: random.Random, passed: frozenset[str] = frozenset()
) -> Ballot:
    """Two configurations' outputs for one prompt and seed, in a random order.

    Intervals are taken over prompts, so those with the fewest votes come first. Texts that were rated under
    one seed do not come again under another. The pair of trials in `passed` comes only if no other is left.
    """
    cases = _cases(study)
    # Repeats and seeds that give one text make one output.
    outputs = {
        side.trial_uuid: (prompts[0], (config, prompts, side.earlier, side.text))
        for (prompts, _), sides in cases.items()
        for config, side in sides.items()
    }
    stored = votes.touching(db, study.experiment_ids)
    ours = [vote for vote in stored if vote.left in outputs and vote.right in outputs]
    rated = {frozenset((outputs[vote.left][1], outputs[vote.right][1])) for vote in ours}
    counts = Counter(outputs[vote.left][0] for vote in ours)

    order = chance.sample(list(cases), len(cases))
    last_resort = None
    for prompts, seed in sorted(order, key=lambda case: counts[case[0][0]]):
        pairs = list(itertools.permutations(cases[prompts, seed].values(), 2))
        chance.shuffle(pairs)
        for left, right in pairs:
            if frozenset(outputs[side.trial_uuid][1] for side in (left, right)) not in rated:
                last_resort = Pair(prompts[-1], left, right)
                if {left.trial_uuid, right.trial_uuid} != passed:
                    return Ballot(last_resort, len(ours))
    return Ballot(last_resort, len(ours))


def _cases(study: Study) -> dict[tuple[tuple[str, ...], int], dict[str, Side]]:
    """Each configuration's output, by all that the user has said so far and by seed."""
    finished = study.trials[study.trials["status"] == "ok"].sort_values(["repeat", "turn"], kind="stable")
    columns = ["config", "prompt_index", "seed", "repeat", "prompt", "text", "trial_uuid"]
    conversations: dict[tuple[object, ...], tuple[Exchange, ...]] = defaultdict(tuple)
    cases: dict[tuple[tuple[str, ...], int], dict[str, Side]] = defaultdict(dict)
    for config, index, seed, repeat, prompt, text, uuid in finished[columns].itertuples(index=False):
        earlier = conversations[config, index, seed, repeat]
        conversations[config, index, seed, repeat] += ((prompt, text),)
        prompts = (*(said for said, _ in earlier), prompt)
        cases[prompts, seed].setdefault(config, Side(uuid, text, earlier))
    return cases


def cast(db: Database, study: Study, left: str, right: str, winner: str) -> str | None:
    """Vote on two trials, by UUID, and return the vote's. A second, as from another window, is dropped."""
    choices: dict[str, Winner] = {choice: choice for choice in get_args(Winner)}
    if winner not in choices:
        raise InputError(f"a vote is left, right or tie, got {winner[:40]!r}")
    both = study.trials[study.trials["trial_uuid"].isin([left, right]) & (study.trials["status"] == "ok")]
    if both["config"].nunique() != 2 or both["prompt"].nunique() != 1:
        raise InputError("a vote is on two configurations' outputs for one prompt")
    if any({vote.left, vote.right} == {left, right} for vote in votes.touching(db, study.experiment_ids)):
        return None
    vote = VoteRecord(left, right, choices[winner])
    votes.add(db, [vote])
    return vote.uuid


def undo(db: Database, study: Study, vote_uuid: str) -> Ballot:
    """Take a vote back, and offer its pair again as it stood."""
    vote = next((each for each in votes.touching(db, study.experiment_ids) if each.uuid == vote_uuid), None)
    cases = _cases(study)
    shown = {
        side.trial_uuid: (prompts[-1], side)
        for (prompts, _), sides in cases.items()
        for side in sides.values()
    }
    if vote is None or not {vote.left, vote.right} <= shown.keys():
        raise InputError("that vote is not among these, or has been taken back already")
    votes.remove(db, vote.uuid)
    (prompt, left), (_, right) = shown[vote.left], shown[vote.right]
    return Ballot(Pair(prompt, left, right), next_ballot(db, study, random.Random()).votes)
