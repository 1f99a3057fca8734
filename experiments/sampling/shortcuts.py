"""libllama's own choices over a whole vocabulary, reached sooner.

Its samplers visit each token in scalar code, which costs up to a sixth of a small model's forward pass, and
as much as a sequence's whole share of a batch. These do the bulk in NumPy. Wherever rounding or a tie could
make libllama decide otherwise, they leave the decision to it, so stored runs keep their tokens.
"""

import math

import numpy as np
from numpy.typing import NDArray

from experiments.sampling.candidates import Candidates, Logits, Positions

MANY = 2048
"""Up to this many candidates, libllama is as fast."""

DOUBT = 2e-6
"""A share of the probability, several times what two implementations of exp can differ by in a sum."""

LIKELY = 1e-4
"""A draw is settled by the short cut when it falls on a token of at least this probability."""


def _weights(logits: Logits) -> NDArray[np.float32]:
    weights = logits - logits.max()
    return np.exp(weights, out=weights)


def near_the_best(candidates: Candidates, share: float) -> Candidates:
    """All that min-p could keep, and perhaps a few more, in their order."""
    best = float(candidates.logits.max())
    floor = best + math.log(share) - 1e-3 * (1 + abs(best))
    return candidates.keep((candidates.logits >= floor).nonzero()[0])


def nucleus(candidates: Candidates, p: float, exact: bool = True) -> Candidates | None:
    """What top-p keeps, best first. If it must be `exact`, None where a tie or rounding leaves a doubt."""
    logits = candidates.logits
    weights = _weights(logits)
    # libllama adds in float32 from first to last, which loses much of the tail. Only cumsum does the same.
    total = weights.cumsum()[-1]
    head = (weights >= (1 - p) * total / len(weights)).nonzero()[0]
    falling = np.sort(weights.take(head))[::-1]
    shares = (falling / total).cumsum()
    last, surely = shares.searchsorted(np.array([p - DOUBT, p + DOUBT], np.float32))
    if (exact and last != surely) or last == len(head):
        return None
    # With the next few, so that a tie across the cut shows.
    kept = head[weights.take(head) >= falling[last] * (1 - DOUBT)]
    ranked = candidates.keep(kept.take(logits.take(kept).argsort()[::-1]))
    if not exact:
        ranked = ranked.keep(slice(last + 1))
    elif len(kept) != last + 1 or (ranked.logits[1:] == ranked.logits[:-1]).any():
        return None
    ranked.is_sorted = True
    return ranked


def outline(logits: Logits) -> tuple[Positions, Logits] | None:
    """The likely tokens, and logits for a draw that falls where it would among all. None if it is flat.

    Entry 2n + 1 is likely token n. Each even entry is all that lies between two, and a sliver of both.
    """
    weights = _weights(logits)
    total = float(weights.sum())
    likely = (weights >= LIKELY * total).nonzero()[0]
    own = weights.take(likely).astype(np.float64)
    if own.sum() < total / 2:
        return None
    weights[likely] = 0
    sliver, masses = DOUBT * total, np.empty(2 * len(likely) + 1)
    masses[1::2] = own - 2 * sliver
    masses[2::2] = np.add.reduceat(weights, likely) + 2 * sliver
    masses[0] = weights[: likely[0]].sum() + sliver
    masses[-1] -= sliver
    return likely, np.log(masses / total).astype(np.float32)
