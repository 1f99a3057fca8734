"""What a file's fields probably hold. A guess is only ever offered to the user, never acted on."""

import json
import re
from collections.abc import Mapping, Sequence
from typing import Any

from experiments.errors import InputError
from experiments.spec.prompts.fields import BODIES, FieldMap, listed
from experiments.spec.prompts.prompt import ANSWER_COLUMNS, Prompt
from experiments.spec.prompts.records import NoSuchField, identifier, name_of

# Each with the likeliest first.
_TEXTS = ("prompt", "text", "question", "problem", "instruction", "query", "input", "context", "sentence")
_CONVERSATIONS = ("messages", "turns", "conversations", "conversation", "dialogue", "chat")


def _likeliest(names: Sequence[str], usual: Sequence[str]) -> str | None:
    """A whole name goes before one that only has the word, as `Best Answer` and `answerKey` do."""
    for pattern in ("{}", r"(?!in|wrong|has_|is_)(\w+_)?{}(_\w+|key)?"):
        for word in usual:
            for name in names:
                if re.fullmatch(pattern.format(word), identifier(name)):
                    return name
    return None


def are_names(cells: Sequence[str]) -> bool:
    """Whether a table's first row looks like a header."""
    return not any(
        len(cell) > 40 or len(cell.split()) > 4 or re.search(r"[.?!。？！]$|^[-+$]?[\d.,]+$", cell.strip())
        for cell in cells
    )


def mapping_for(found: Sequence[str], is_table: bool) -> dict[str, Any]:
    """The keys of `prompts` that would probably read a file with these fields, or with this first row."""
    if is_table and not are_names(found):
        longest = max(range(len(found)), key=lambda place: len(found[place])) + 1
        answer = {"expected": longest + 1} if any(found[longest : longest + 1]) else {}
        return {"header": False, "text": longest, **answer}
    answer_field = _likeliest(found, ANSWER_COLUMNS)
    others = [name for name in found if name != answer_field and name.strip()]
    talk, text = _likeliest(others, _CONVERSATIONS), _likeliest(others, _TEXTS)
    if talk and not text:
        return {"messages" if name_of(talk) == "messages" else "turns": talk}
    text = text or next((name for name in others if identifier(name) not in ("id", "index")), None)
    return {"text": text or "FIELD", **({"expected": answer_field} if answer_field else {})}


def _lines(keys: Mapping[str, Any]) -> str:
    def written(value: Any) -> str:
        is_plain = isinstance(value, str) and re.fullmatch(r"(?!(true|false|null)$)[^\W\d][\w ]*\w", value)
        return value if is_plain else json.dumps(value, ensure_ascii=False)

    return " and ".join(f"`{key}: {written(value)}`" for key, value in keys.items())


class Unmapped(InputError):
    def __init__(self, message: str, guess: Mapping[str, Any]) -> None:
        super().__init__(message)
        self.guess = guess


def unmapped(error: NoSuchField, fields: FieldMap) -> Unmapped:
    """The refusal of a file that lacks the prompt's field, with the lines that would map it."""
    guess = mapping_for([name.strip()[:200] for name in error.found] or [""], error.is_table)
    if fields.maps_body:
        names = " or ".join(repr(name[:30]) for name in fields.needs(*BODIES)[:3])
    else:
        names = "prompt or text" if error.is_table else "prompt, text, messages or turns"
    lead = f"{error.where}: no {'column' if error.is_table else 'key'} is named {names}"
    advice = f"under prompts, {'write' if fields.maps_body else 'add'} {_lines(guess)}"
    if "header" in guess:
        advice = f"if that row is data, then {advice} (`header: [question, answer]` would name the columns)"
    return Unmapped(f"{lead} (found {listed(error.found)}); {advice}", guess)


def unscored_answers(prompts: Sequence[Prompt]) -> str | None:
    """For prompts without a check: a warning, if a column looks like their answers."""
    columns = [c for c in prompts[0].columns if any(p.columns.get(c) not in (None, "") for p in prompts)]
    if (answer := _likeliest(columns, ANSWER_COLUMNS)) is None:
        return None
    return (
        f"the column {answer[:60]!r} is not scored; "
        f"to check outputs against it, add {_lines({'expected': answer})} under prompts"
    )
