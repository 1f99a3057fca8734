"""The n best results of a beam search, with their scores."""

from collections.abc import Sequence
from os.path import commonprefix

from storage.records import BeamRecord
from workbench.ui.widgets.panel import macros


def best_beams(beams: Sequence[BeamRecord]) -> str:
    """Beams mostly differ near their ends, so each is shown from where it leaves the first."""
    shared = [len(commonprefix([beam["text"], beams[0]["text"]])) for beam in beams]
    if len(beams) > 1:
        shared[0] = min(shared[1:])
    return macros("beams").best(list(zip(beams, shared, strict=True)))
