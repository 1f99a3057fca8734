"""How far several raters agree on the same pairs of outputs."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from experiments.analysis.intervals import ALPHA, effective_size, pseudo_values, share_interval
from experiments.analysis.rows import Row
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study, Vote
from experiments.analysis.wording import count

RESAMPLES = 2000
FEWEST_PROMPTS = 5
"""Resampling fewer says nothing."""


class Agreement(NamedTuple):
    raters: int
    pairs: int
    """Those that at least two of them rated."""
    share: float
    """How often two raters of one pair chose alike. Each pair counts once."""
    share_interval: tuple[float, float]
    alpha: float | None
    """Krippendorff's, for nominal data. None if all votes are the same."""
    alpha_interval: tuple[float, float] | None


def agreement(votes: Sequence[Vote]) -> Agreement | None:
    """None unless some pair has two raters. Intervals are over prompts. Unnamed raters count as one."""
    chosen: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
    for vote in votes:
        # By configuration, since each rater saw the two on sides drawn at random.
        choice = 2 if vote.winner == "tie" else int(getattr(vote, vote.winner) == max(vote.left, vote.right))
        chosen[vote.prompt, vote.pair].setdefault(vote.rater, choice)
    shared = {pair: choices for pair, choices in chosen.items() if len(choices) > 1}
    if not shared:
        return None
    # For each prompt: the votes for each choice, and then how many of them another rater matched.
    totals: dict[str, NDArray[np.float64]] = defaultdict(lambda: np.zeros(4))
    agreed: dict[str, list[float]] = defaultdict(list)
    for (prompt, _), choices in shared.items():
        counts = np.bincount(list(choices.values()), minlength=3)
        matched = float(counts @ (counts - 1)) / (len(choices) - 1)
        totals[prompt] += [*counts, matched]
        agreed[prompt].append(matched / len(choices))
    table = np.array(list(totals.values()))
    pairs = np.array([len(own) for own in agreed.values()], float)
    shares = pseudo_values(np.array([np.mean(own) for own in agreed.values()]), pairs)
    alpha, interval = float(_alpha(table.sum(axis=0))), None
    if len(table) >= FEWEST_PROMPTS and not np.isnan(alpha):
        drawn = np.random.default_rng(0).multinomial(len(table), [1 / len(table)] * len(table), RESAMPLES)
        low, high = np.nanquantile(_alpha(drawn @ table), [ALPHA / 2, 1 - ALPHA / 2])
        # Raters who always agreed give one value in every resample, which is no precision.
        interval = (float(low), float(high)) if high > low else None
    return Agreement(
        len({rater for choices in shared.values() for rater in choices}),
        len(shared),
        float(shares.mean()),
        share_interval(shares, len(shared), effective_size(pairs)),
        None if np.isnan(alpha) else alpha,
        interval,
    )


def _alpha(totals: NDArray[np.float64]) -> NDArray[np.float64]:
    votes = totals[..., :3].sum(axis=-1)
    unlike_by_chance = (votes**2 - (totals[..., :3] ** 2).sum(axis=-1)) / (votes - 1)
    return 1 - (votes - totals[..., 3]) / np.where(unlike_by_chance > 0, unlike_by_chance, np.nan)


def raters(study: Study, rows: Sequence[Row] = ()) -> list[str]:
    """The comparison's note on them."""
    votes = samples_of(study).votes
    if (found := agreement(votes)) is None:
        named = len({vote.rater for vote in votes})
        return [f"The {named} raters have no pair in common, so their agreement is unknown."] * (named > 1)
    low, high = found.share_interval
    text = (
        f"Agreement between {found.raters} raters, on the {count(found.pairs, 'pairs')} that more than one "
        f"rated: {found.share:.0%} [{low:.0%}, {high:.0%}]."
    )
    if found.alpha is not None:
        interval = " [{:.2f}, {:.2f}]".format(*found.alpha_interval) if found.alpha_interval else ""
        text += f" Krippendorff's alpha is {found.alpha:.2f}{interval}, where 0 is chance and 1 is unanimity."
    return [text]
