"""Which tokens of a speculative trial were drafted, and what became of the drafts."""

from typing import NamedTuple

from storage.records import Speculation


class Drafts(NamedTuple):
    accepted: set[int]
    """The positions of the tokens that were drafted and kept."""
    rejected: dict[int, list[int]]
    """For a token of the model's own, the drafted ones that it replaced."""


def drafts_of(steps: Speculation) -> Drafts:
    drafts, position = Drafts(set(), {}), 1
    for drafted, accepted in zip(steps["drafted"], steps["accepted"], strict=True):
        drafts.accepted.update(range(position, position + accepted))
        if drafted[accepted:]:
            drafts.rejected[position + accepted] = drafted[accepted:]
        position += accepted + 1
    return drafts
