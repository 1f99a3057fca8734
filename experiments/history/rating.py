"""Blind rating: which pair of outputs to show next, and the votes cast on them."""

import functools
import itertools
import random
from collections import Counter, defaultdict
from dataclasses import dataclass
from typing import NamedTuple, get_args

from experiments.analysis.study import Study
from experiments.errors import InputError
from storage import votes
from storage.database import Database
from storage.records import VoteRecord, Winner
from storage.trials import find as find_trial

Exchange = tuple[str, str]
"""What the user said, and the reply."""


@dataclass(frozen=True)
class Side:
    """Nothing here names a configuration."""

    trial_uuid: str
    answer: str | None
    """None if its thought never ended."""
    reasoning: str | None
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
    """None once this rater has rated all."""
    votes: int
    """This rater's."""
    others_votes: int = 0


class _Output(NamedTuple):
    """Repeats and seeds that give one text make one output."""

    config: str
    prompts: tuple[str, ...]
    """All that the user has said so far."""
    earlier: tuple[Exchange, ...]
    answer: str | None
    reasoning: str | None


class _Outputs:
    def __init__(self, study: Study) -> None:
        finished = study.trials[study.trials["status"] == "ok"]
        finished = study.read(finished, "trial_uuid", "answer", "reasoning")
        finished = finished.sort_values(["repeat", "turn", "seed"], kind="stable")
        columns = ["config", "prompt_index", "seed", "repeat", "prompt", "trial_uuid", "answer", "reasoning"]
        conversations: dict[tuple[object, ...], tuple[Exchange, ...]] = defaultdict(tuple)
        self.of_trial: dict[str, _Output] = {}
        self.cases: dict[tuple[str, ...], dict[int, dict[str, str]]] = defaultdict(lambda: defaultdict(dict))
        """The UUID of a trial, by its prompts, its seed and its configuration."""
        for config, index, seed, repeat, prompt, uuid, *texts in finished[columns].itertuples(index=False):
            answer, reasoning = (text if isinstance(text, str) else None for text in texts)
            earlier = conversations[config, index, seed, repeat]
            conversations[config, index, seed, repeat] += ((prompt, answer or ""),)
            prompts = (*(said for said, _ in earlier), prompt)
            self.of_trial[uuid] = _Output(config, prompts, earlier, answer, reasoning)
            self.cases[prompts][seed].setdefault(config, uuid)

    def key(self, left: str, right: str) -> frozenset[_Output]:
        return frozenset((self.of_trial[left], self.of_trial[right]))

    def pair(self, left: str, right: str) -> Pair:
        sides = [(uuid, self.of_trial[uuid]) for uuid in (left, right)]
        shown = (Side(uuid, output.answer, output.reasoning, output.earlier) for uuid, output in sides)
        return Pair(self.of_trial[left].prompts[-1], *shown)

    def first_alike(self, left: str, right: str) -> tuple[str, str]:
        """The trials of the first seed that gave these two outputs, so that all raters vote on the same."""
        wanted = self.of_trial[left], self.of_trial[right]
        for trials in self.cases[wanted[0].prompts].values():
            found = trials.get(wanted[0].config, ""), trials.get(wanted[1].config, "")
            if tuple(map(self.of_trial.get, found)) == wanted:
                return found
        return left, right


_outputs_of = functools.lru_cache(maxsize=2)(_Outputs)


def _votes(db: Database, study: Study) -> list[VoteRecord]:
    known = _outputs_of(study).of_trial
    return [
        vote
        for vote in votes.touching(db, study.experiment_ids)
        if vote.left in known and vote.right in known
    ]


def next_ballot(
    db: Database, study: Study, chance: random.Random, passed: frozenset[str] = frozenset(), rater: str = ""
) -> Ballot:
    """Two configurations' outputs for one prompt and seed, in a random order.

    Intervals are taken over prompts, so those with the fewest of this rater's votes come first. Among them
    come first the pairs that others have rated, which show their agreement. Texts that were rated under one
    seed do not come again under another. The pair of trials in `passed` comes only if no other is left.
    """
    outputs, stored = _outputs_of(study), _votes(db, study)
    own = [vote for vote in stored if vote.user == rater]
    rated = {outputs.key(vote.left, vote.right) for vote in own}
    counts = Counter(outputs.of_trial[vote.left].prompts[0] for vote in own)
    theirs = defaultdict(list)
    for vote in stored:
        if outputs.key(vote.left, vote.right) not in rated:
            theirs[outputs.of_trial[vote.left].prompts].append((vote.left, vote.right))

    order = chance.sample(list(outputs.cases), len(outputs.cases))
    last_resort = None
    for prompts in sorted(order, key=lambda prompts: (counts[prompts[0]], not theirs.get(prompts))):
        seeds = chance.sample(list(outputs.cases[prompts].values()), len(outputs.cases[prompts]))
        groups = itertools.chain(
            [theirs[prompts]], (itertools.combinations(each.values(), 2) for each in seeds)
        )
        for pairs in map(list, groups):
            for both in chance.sample(pairs, len(pairs)):
                if outputs.key(*both) not in rated:
                    both = both if both in theirs[prompts] else outputs.first_alike(*both)
                    last_resort = outputs.pair(*chance.sample(both, 2))
                    if set(both) != passed:
                        return Ballot(last_resort, len(own), len(stored) - len(own))
    return Ballot(last_resort, len(own), len(stored) - len(own))


def cast(db: Database, study: Study, left: str, right: str, winner: str, rater: str = "") -> str | None:
    """Vote on two trials, by UUID, and return the vote's. None if this rater has voted on them already."""
    choices: dict[str, Winner] = {choice: choice for choice in get_args(Winner)}
    if winner not in choices:
        raise InputError(f"a vote is left, right or tie, got {winner[:40]!r}")
    one, other = map(_outputs_of(study).of_trial.get, (left, right))
    if not one or not other or one.config == other.config or one.prompts != other.prompts:
        raise InputError("a vote is on two configurations' outputs for one prompt")
    vote = VoteRecord(left, right, choices[winner], user=rater)
    if votes.cast(db, vote):
        return vote.uuid
    if not (find_trial(db, left) and find_trial(db, right)):
        raise InputError("the vote was not stored, because the experiment has been deleted")
    return None


def undo(db: Database, study: Study, vote_uuid: str, rater: str = "") -> Ballot:
    """Take one's own vote back, and offer its pair again as it stood."""
    stored = _votes(db, study)
    own = {vote.uuid: vote for vote in stored if vote.user == rater}
    if (vote := own.get(vote_uuid)) is None:
        raise InputError("that vote is not among yours, or has been taken back already")
    votes.remove(db, vote.uuid)
    return Ballot(_outputs_of(study).pair(vote.left, vote.right), len(own) - 1, len(stored) - len(own))
