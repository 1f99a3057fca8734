"""What all prompt files share: named values, from a table's row or a JSON object, become a prompt."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts.prompt import Prompt

BODY_NAMES = frozenset({"prompt", "text", "messages", "turns"})
_ANSWER_NAMES = frozenset({"expected", "check"})
HEADER_SEARCH_ROWS = 100

_DECIMAL_COMMA = re.compile(r"[-+]?[0-9]+,[0-9]+")
_THOUSANDS = re.compile(r"[-+]?[1-9][0-9]{0,2},[0-9]{3}")


class Row(NamedTuple):
    where: str
    """Such as "prompts.csv, line 3"."""
    cells: Sequence[str]


def name_of(cell: str) -> str:
    """A column's or key's name, whatever its case and the spaces around it."""
    return " ".join(cell.replace("\ufeff", "").replace("\u200b", "").lower().split())


def header_score(cells: Sequence[str]) -> int:
    """0 for a row that cannot be the header; otherwise more, the more of its names are known."""
    names = set(map(name_of, cells))
    return 1 + len(names & _ANSWER_NAMES) if names & BODY_NAMES else 0


def find_header(rows: Sequence[Sequence[str]]) -> int | None:
    """The index of the header among rows that are not blank. Rows above it are a title."""
    scores = [*map(header_score, rows), 0]
    first = next((index for index, score in enumerate(scores) if score), None)
    # A title can itself be the word "Prompt".
    return first + 1 if first is not None and scores[first + 1] > scores[first] else first


def unfenced(text: str) -> str:
    """Without the Markdown fence around data copied from a chat or a page. Lines keep their numbers."""
    opening = re.match(r"\s*(```\w*) *\n", text)
    if opening is None or not text.rstrip().endswith("\n```"):
        return text
    return text[: opening.start(1)] + text[opening.end(1) :].rstrip().removesuffix("```")


def no_header(first: Row) -> InputError:
    found = ", ".join(repr(cell[:30]) for cell in first.cells[:6])
    return InputError(
        f"{first.where}: no column is named prompt or text (found {found}); "
        "add a header, or save one prompt a line as .txt"
    )


def table_prompts(rows: Iterator[Row], comma_may_be_decimal: bool = False) -> Iterator[Prompt]:
    """The prompts under a header, which is the first row."""
    header = next(rows)
    names = _without_empty_tail(list(map(name_of, header.cells)))
    # pandas writes its index under an empty name, and a table need not start in column A.
    columns = [name or f"column {number}" for number, name in enumerate(names, 1)]
    _refuse_rival_names(columns, header.where)
    for where, raw in rows:
        cells = _without_empty_tail(list(map(_unpadded, raw)))
        if not cells or (len(cells) == len(names) and list(map(name_of, cells)) == names):
            continue
        if len(cells) > len(names):
            raise InputError(
                f"{where}: {len(cells)} values under {len(names)} column names; "
                "name the column, or quote a text that holds the separator"
            )
        values: dict[str, Any] = {
            column: cell
            for column, name, cell in zip_longest(columns, names, cells, fillvalue="")
            if name or cell
        }
        for name in ("messages", "turns"):
            if values.get(name):
                values[name] = _json_cell(values[name], f"{where}: {name}")
        if name_of(values.get("check", "")) == "number" and "expected" in values:
            values["expected"] = _with_decimal_point(values["expected"], where, comma_may_be_decimal)
        yield record_prompt(values.items(), where)


def record_prompt(pairs: Iterable[tuple[str, Any]], where: str) -> Prompt:
    named = [(name_of(key), value) for key, value in pairs]
    _refuse_rival_names([name for name, _ in named], where)
    fields: dict[str, Any] = {}
    columns: dict[str, Any] = {}
    for name, value in named:
        if name == "columns" and isinstance(value, dict):
            columns |= value
        elif name not in BODY_NAMES | _ANSWER_NAMES:
            columns[name] = value
        elif value not in (None, ""):
            fields["text" if name == "prompt" else name] = value
    if not fields.keys() & BODY_NAMES:
        if any(name in BODY_NAMES for name, _ in named):
            raise InputError(f"{where}: the prompt is empty")
        found = ", ".join(repr(name[:30]) for name, _ in named[:6]) or "nothing"
        raise InputError(f"{where}: no key is named prompt, text, messages or turns (found {found})")
    return Prompt.parse({**fields, "columns": columns}, where)


def refuse_deep_nesting(value: Any, where: str) -> None:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        limits.NESTING.check(depth, f"{where}: the nesting")
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]


def _refuse_rival_names(names: Sequence[str], where: str) -> None:
    seen: set[str] = set()
    for name in names:
        if name in seen:
            raise InputError(f"{where}: the name {name[:60]!r} appears twice")
        seen.add(name)
    if {"prompt", "text"} <= seen:
        raise InputError(f"{where}: both prompt and text could be the prompt; rename one of them")


def _unpadded(cell: str) -> str:
    # Padding around one line is an accident, whereas code of several lines needs its indentation.
    return cell if "\n" in cell and not cell.isspace() else cell.strip()


def _without_empty_tail(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _json_cell(cell: str, where: str) -> Any:
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        raise InputError(f'{where}: a cell holds these as a JSON list, such as ["...", "..."]') from None
    refuse_deep_nesting(value, where)
    return value


def _with_decimal_point(number: str, where: str, comma_may_be_decimal: bool) -> str:
    if not _THOUSANDS.fullmatch(number):
        return number.replace(",", ".") if _DECIMAL_COMMA.fullmatch(number) else number
    if comma_may_be_decimal:
        readings = " or ".join(number.replace(",", mark) for mark in ("", "."))
        raise InputError(f"{where}: {number} could be {readings}; write one of those")
    return number
