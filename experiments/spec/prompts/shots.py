"""Few-shot examples: worked answers that come before a prompt."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar

from experiments.schema import Schema, setting

LEAKED = (
    "of the prompts are also examples, so the model sees their answers; "
    "`shots` without a file sets the first records aside"
)

_LABELS = re.compile(r"\A[^\W\d]+ ?\d*:\s|(\n|(?<=[?.] ))[^\W\d]+:\Z")
"""Such as `Q:` before a question, and `A:` after it."""
_WORD = re.compile(r"\w+|\S")
_SEARCHED = 64
"""So many examples are looked for inside each prompt. The rest must equal it."""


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


def count_leaks(texts: Iterable[str], shots: Sequence[Shot]) -> int:
    """How many of these prompts an example asks too, whatever its case, spacing, labels or added words."""
    examples = [_question(shot.text) for shot in shots]
    known = {each.rstrip("?. ") for each in examples}
    # A few words, such as one to translate, are part of many other questions.
    longer = [each for each in examples[:_SEARCHED] if _is_long(each)]

    def leaks(asked: str) -> bool:
        if asked.rstrip("?. ") in known:
            return True
        return any(each in asked or (asked in each and _is_long(asked)) for each in longer)

    return sum(leaks(_question(text)) for text in texts)


def _question(text: str) -> str:
    bare = _LABELS.sub("", text.strip()).strip() or text
    return f" {' '.join(_WORD.findall(bare.casefold()))} "


def _is_long(question: str) -> bool:
    return len(re.findall(r"\w+", question)) > 3
