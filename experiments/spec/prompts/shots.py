"""Few-shot examples: worked answers that come before a prompt."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from experiments.schema import Schema, setting


class Shot(Schema):
    key_noun: ClassVar[str] = "example key"

    text: str = setting(help="What is asked.", min_length=1)
    answer: str = setting(
        help="What follows it directly, so in plain text it needs its own space.", min_length=1
    )

    @property
    def gap(self) -> str:
        """What only parts the answer from the text. More than one space is indentation."""
        return self.answer[0] if self.answer[0] in " \n" and self.answer[:2] != "  " else ""


def with_shots(shots: Sequence[Shot], messages: Sequence[Mapping[str, str]]) -> list[dict[str, str]]:
    """A conversation with the examples as its first exchanges. `then` follows a message in a raw prompt."""
    own = [dict(message) for message in messages]
    start = 1 if own[0]["role"] == "system" else 0
    own[start:start] = [
        message
        for shot in shots
        for message in (
            {"role": "user", "content": shot.text, "then": shot.gap},
            {"role": "assistant", "content": shot.answer.removeprefix(shot.gap), "then": "\n\n"},
        )
    ]
    return own
