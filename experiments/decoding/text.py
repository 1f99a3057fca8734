"""From token bytes to text, with stop strings that may span tokens."""

import codecs
from collections.abc import Sequence
from typing import NamedTuple


class Text(NamedTuple):
    """The text of one sequence. Immutable, so that beams share it without copying."""

    stops: Sequence[str] = ()
    decoded: str = ""
    pending: bytes = b""
    """The start of a character whose remaining bytes have not come yet."""
    stopped: bool = False

    def extend(self, piece: bytes) -> "Text":
        """Add one token."""
        data = self.pending + piece
        fresh, used = codecs.utf_8_decode(data, "replace", False)
        return Text(self.stops, self.decoded + fresh, data[used:])

    def until_stop(self, start: int, searched: int) -> "Text":
        """Cut before the first stop string that begins at `start` or later, and ends after `searched`."""
        starts = [self.decoded.find(stop, max(start, searched - len(stop) + 1)) for stop in self.stops]
        if found := [start for start in starts if start >= 0]:
            return Text(self.stops, self.decoded[: min(found)], b"", True)
        return self

    def visible(self) -> str:
        """What is safe to stream: all but an ending that may yet grow into a stop string."""
        held = max(
            (
                size
                for stop in self.stops
                for size in range(1, len(stop))
                if self.decoded.endswith(stop[:size])
            ),
            default=0,
        )
        return self.decoded if self.stopped else self.decoded[: len(self.decoded) - held]

    def final(self) -> str:
        return self.decoded + self.pending.decode(errors="replace")
