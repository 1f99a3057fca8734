"""Records in JSON and JSON Lines. People give either one the other's name, so one reader takes both."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts import records
from experiments.spec.prompts.conversations import is_conversation
from experiments.spec.prompts.records import Layout, Record
from experiments.spec.text_files import read_text

_SPACE = re.compile(r"\s*")
_PUNCTUATION = re.compile(r"[\s,:]*")


def read_json(path: Path, layout: Layout) -> Iterator[Record]:
    source = _Source(path.name, records.unfenced(read_text(path, layout.encoding, layout.warn)), layout)
    for start, value in source.items():
        where = source.where(start)
        if not isinstance(value, dict | str):
            raise InputError(f"{where}: a prompt is a text or an object, got {value!r:.60}")
        yield records.object_record(value if isinstance(value, dict) else {"text": value}, where)


class _Source:
    """Decodes value by value, to know the line on which each prompt starts."""

    def __init__(self, name: str, text: str, layout: Layout) -> None:
        self._name, self._text, self._layout = name, text, layout
        self._counted, self._line = 0, 1
        # Python and pandas write a missing value as NaN.
        self._decoder = json.JSONDecoder(
            object_pairs_hook=_object, parse_constant=lambda word: None if word == "NaN" else math.inf
        )

    def where(self, position: int) -> str:
        """Positions must not go backwards: counting from the top each time would be quadratic."""
        self._line += self._text.count("\n", self._counted, position)
        self._counted = position
        return f"{self._name}, line {self._line}"

    def items(self) -> Iterator[tuple[int, Any]]:
        start, first = self._skip(_SPACE, 0), True
        while start < len(self._text):
            value, end = self._decode(start)
            end = self._skip(_SPACE, end)
            if first and end == len(self._text):
                yield from self._document(start, value)
            elif isinstance(value, list):
                raise InputError(f"{self.where(start)}: a list among other values could be prompts or turns")
            else:
                yield start, value
            start, first = end, False

    def _document(self, start: int, value: Any) -> Iterator[tuple[int, Any]]:
        """The prompts of a file that is one value: a list, an object around a list, or a single prompt."""
        if isinstance(value, dict) and not self._layout.holds_prompt(value):
            members = list(self._children(start))
            lists = {
                records.name_of(key): member
                for (_, key), member in zip(members[::2], members[1::2], strict=True)
                if isinstance(member[1], list) and not is_conversation(member[1])
            }
            if self._layout.body != records.BODY_NAMES:
                # Fields are mapped, so the prompts are objects, and another list is one record's field.
                lists = {
                    key: each for key, each in lists.items() if key == "prompts" or _has_objects(each[1])
                }
            if "prompts" not in lists and len(lists) > 1:
                raise InputError(f"{self.where(start)}: several lists could be the prompts; name one prompts")
            start, value = lists.get("prompts") or next(iter(lists.values()), (start, value))
        return self._children(start) if isinstance(value, list) else iter([(start, value)])

    def _children(self, start: int) -> Iterator[tuple[int, Any]]:
        """The elements of a list, or the keys and values of an object, that is known to be well formed."""
        end = start + 1
        while self._text[start := self._skip(_PUNCTUATION, end)] not in "]}":
            value, end = self._decoder.raw_decode(self._text, start)
            yield start, value

    def _decode(self, start: int) -> tuple[Any, int]:
        where = self.where(start)
        try:
            value, end = self._decoder.raw_decode(self._text, start)
        except json.JSONDecodeError as error:
            # A line that breaks off is noticed only on the next one, so both are named.
            origin = f", in the value that starts on line {self._line}" if error.lineno > self._line else ""
            cause = error.msg.removesuffix(" at").removesuffix(" starting")
            raise InputError(f"{self._name}, line {error.lineno}: not valid JSON ({cause}{origin})") from None
        except RecursionError:
            raise InputError(f"{where}: nested more than {limits.NESTING.most} levels deep") from None
        except ValueError as error:
            raise InputError(f"{where}: {str(error).partition(';')[0]}") from None
        records.refuse_deep_nesting(value, where)
        return value, end

    def _skip(self, pattern: re.Pattern[str], position: int) -> int:
        match = pattern.match(self._text, position)
        return match.end() if match else position


def _has_objects(values: list[Any]) -> bool:
    return any(isinstance(value, dict) for value in values)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key[:60]!r} appears twice in one object")
    return members
