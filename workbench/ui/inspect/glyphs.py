"""From the bytes of tokens to text in which every token has a place to click."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple


class Run(NamedTuple):
    """Characters that one token wrote, or one character that several wrote between them."""

    text: str
    positions: tuple[int, ...]


def runs(pieces: Sequence[bytes]) -> list[Run]:
    # A token without bytes would have nothing to click.
    pieces = [piece or "∅".encode() for piece in pieces]
    owners = (position for position, piece in enumerate(pieces) for _ in piece)
    characters = [
        Run(
            "�" if "\udc80" <= character <= "\udcff" else character,
            tuple(dict.fromkeys(itertools.islice(owners, len(character.encode(errors="surrogateescape"))))),
        )
        for character in b"".join(pieces).decode(errors="surrogateescape")
    ]
    return [
        Run("".join(each.text for each in alike), positions)
        for positions, alike in itertools.groupby(characters, lambda each: each.positions)
    ]


def visible(piece: str) -> str:
    """A token by itself, with its white space and control characters shown."""
    marks = {" ": "␣", "\n": "↵", "\t": "⇥"}
    return "".join(marks.get(c) or (c if c.isprintable() else repr(c)[1:-1]) for c in piece) or "∅"
