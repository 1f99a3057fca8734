"""The n best results of a beam search, with their scores."""

from collections.abc import Sequence

from storage.records import BeamRecord
from workbench.ui.kit.panel import macros


def _common_length(one: str, other: str) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def best_beams(beams: Sequence[BeamRecord]) -> str:
    """Beams mostly differ near their ends, so each is shown from where it leaves the first."""
    shared = [_common_length(beam["text"], beams[0]["text"]) for beam in beams]
    shared[0] = min(shared[1:], default=0)
    return macros("kit/beams").best(list(zip(beams, shared, strict=True)))
