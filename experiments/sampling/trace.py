"""What each stage of a chain did to one distribution."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from experiments.sampling.base import Sampler
from experiments.sampling.candidates import Candidates, Positions

if TYPE_CHECKING:
    from experiments.engine.model import Model

LISTED_TOKENS = 10


@dataclass(frozen=True)
class Alternative:
    token: int
    piece: str
    probability: float


@dataclass(frozen=True)
class Change:
    """What a stage did to one token. Probabilities are among the candidates before it and after it."""

    token: int
    piece: str
    logit_taken: float | None
    """How far its logit fell, negative if it rose. None if the token was ruled out."""
    probability_before: float
    probability_after: float


@dataclass(frozen=True)
class StageTrace:
    type: str
    candidates: int
    """How many survived."""
    probability: float
    """The survivors' share of the probability that entered the chain."""
    time_us: float
    changed: int
    """How many tokens it ruled out or gave another logit. A selector changes none."""
    changes: list[Change]
    """The likeliest of those."""
    leaders: list[Alternative]
    """The likeliest survivors, with their probabilities among the survivors."""


def piece_text(model: "Model", token: int) -> str:
    """A token for display. Bytes that are only part of a character are shown as escapes."""
    return model.piece(token, special=True).decode(errors="backslashreplace")


def softmax(logits: NDArray[np.floating]) -> NDArray[np.float64]:
    weights = np.exp(logits.astype(np.float64) - logits.max())
    return weights / weights.sum()


def likeliest(model: "Model", logits: NDArray[np.floating]) -> list[Alternative]:
    """The leading tokens of a row of logits over the whole vocabulary."""
    probs = softmax(logits)
    tokens = _leading(np.flatnonzero(logits > -np.inf), logits)
    return [Alternative(token, piece_text(model, token), float(probs[token])) for token in tokens]


def _leading(tokens: Positions, logits: NDArray[np.floating]) -> list[int]:
    return tokens[np.argsort(-logits[tokens], kind="stable")[:LISTED_TOKENS]].tolist()


class Tracer:
    """Compares the candidates after each stage with those before it."""

    def __init__(self, model: "Model", whole: Candidates) -> None:
        self._model = model
        self._logits = whole.logits.astype(np.float64)
        self._entered = softmax(self._logits)

    def after(self, sampler: Sampler, candidates: Candidates, time_us: float) -> StageTrace:
        before, after = self._logits, np.full_like(self._logits, -np.inf)
        after[candidates.ids] = candidates.logits
        self._logits = after
        probs_before, probs_after = softmax(before), softmax(after)
        changed = np.flatnonzero((before != after) & (not sampler.is_selector))
        changes = [
            Change(
                token,
                piece_text(self._model, token),
                float(before[token] - after[token]) if after[token] > -np.inf else None,
                float(probs_before[token]),
                float(probs_after[token]),
            )
            for token in _leading(changed, before)
        ]
        alive = after > -np.inf
        return StageTrace(
            type=sampler.type,
            candidates=int(np.count_nonzero(alive)),
            probability=min(float(self._entered[alive].sum()), 1.0),
            time_us=time_us,
            changed=len(changed),
            changes=changes,
            leaders=likeliest(self._model, after),
        )
