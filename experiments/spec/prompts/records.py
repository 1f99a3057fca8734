"""What all prompt files share: a table's row or a JSON object is a record of named values."""

import functools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, zip_longest
from typing import Any, NamedTuple

from experiments import limits
from experiments.errors import InputError

BODY_NAMES = frozenset({"prompt", "text", "messages", "turns"})
ANSWER_NAMES = frozenset({"expected", "check"})
HEADER_SEARCH_ROWS = 100


class Row(NamedTuple):
    where: str
    """Such as "prompts.csv, line 3"."""
    cells: Sequence[str]


class Record(NamedTuple):
    where: str
    fields: dict[str, Any]
    """By `name_of`."""
    separator: str | None = None
    """For a table's row, whose values are all text: what stood between them, or "" in a workbook."""


class NoSuchField(InputError):
    """A file lacks the field that its prompts should be in. `found` is what it has, as it is written."""

    def __init__(self, where: str, found: Sequence[str], is_table: bool) -> None:
        super().__init__(where)
        self.where, self.found, self.is_table = where, found, is_table


@dataclass(frozen=True)
class Layout:
    """What is known of a file before it is read."""

    body: frozenset[str] = BODY_NAMES
    """Fields that hold the prompt, as `identifier`s: a header has one of them. Empty: any header will do."""
    others: frozenset[str] = ANSWER_NAMES
    header: bool | tuple[str, ...] = True
    """False or the names, for a table whose first row is data."""
    encoding: str | None = None
    warn: Callable[[str], None] = lambda message: None
    one_text: bool = False
    """Whether a .txt file is a single text, as in likelihood mode, or has a prompt on each line."""

    def holds_prompt(self, names: Iterable[str]) -> bool:
        return not self.body.isdisjoint(map(identifier, names))

    def header_score(self, cells: Sequence[str]) -> int:
        """0 for a row that cannot be the header; otherwise more, the more of its names are known."""
        names = set(map(identifier, cells))
        return 1 + len(names & self.others) if names & self.body else 0

    def find_header(self, rows: Sequence[Sequence[str]]) -> int | None:
        """The index of the header among rows that are not blank. Rows above it are a title."""
        scores = [*map(self.header_score, rows), 0]
        first = next((index for index, score in enumerate(scores) if score), None)
        # A title can itself be the word "Prompt".
        return first + 1 if first is not None and scores[first + 1] > scores[first] else first


@functools.lru_cache(maxsize=256)
def _short_name(cell: str) -> str:
    return " ".join(cell.replace("\ufeff", "").replace("\u200b", "").lower().split())


def name_of(cell: str) -> str:
    """A column's or key's name, whatever its case and the spaces around it."""
    return _short_name(cell) if len(cell) < 100 else _short_name.__wrapped__(cell)


def identifier(cell: str) -> str:
    """A name as a template can write it: `Best Answer` is best_answer."""
    return re.sub(r"\W", "_", name_of(cell))


def below_title(rows: Sequence[Sequence[str]]) -> int:
    """The index of the first row that is about as full as most are, where no name is known."""
    filled = [sum(1 for cell in row if cell.strip()) for row in rows]
    usual = max(Counter(filled).items(), key=lambda pair: pair[::-1])[0]
    return next(index for index, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2)))


def unfenced(text: str) -> str:
    """Without the Markdown fence around data copied from a chat or a page. Lines keep their numbers."""
    opening = re.match(r"\s*(```\w*) *\n", text)
    if opening is None or not text.rstrip().endswith("\n```"):
        return text
    return text[: opening.start(1)] + text[opening.end(1) :].rstrip().removesuffix("```")


def table_records(rows: Iterator[Row], layout: Layout, separator: str = "") -> Iterator[Record]:
    """The records of a table. Its first row is the header, unless the layout says that it has none."""
    first = next(rows)
    if layout.header is True:
        names = _without_empty_tail(list(map(name_of, first.cells)))
    else:
        numbered = (f"column {number}" for number, _ in enumerate(first.cells, 1))
        names, rows = list(map(name_of, layout.header or numbered)), chain([first], rows)
    # pandas writes its index under an empty name, and a table need not start in column A.
    columns = [name or f"column {number}" for number, name in enumerate(names, 1)]
    _refuse_twice(columns, first.where)
    if layout.body == BODY_NAMES:
        refuse_two_prompts(columns, first.where)
    for where, raw in rows:
        cells = _without_empty_tail(list(map(_unpadded, raw)))
        if not cells or (len(cells) == len(names) and list(map(name_of, cells)) == names):
            continue
        if len(cells) > len(names):
            raise InputError(
                f"{where}: {len(cells)} values under {len(names)} column names; "
                "name the column, or quote a text that holds the separator"
            )
        named = zip_longest(columns, names, cells, fillvalue="")
        yield Record(where, {column: cell for column, name, cell in named if name or cell}, separator)


def object_record(members: dict[str, Any], where: str) -> Record:
    fields = {name_of(key): value for key, value in members.items()}
    if len(fields) < len(members):
        _refuse_twice(list(map(name_of, members)), where)
    return Record(where, fields)


def refuse_deep_nesting(value: Any, where: str) -> None:
    level, depth = [value], 0
    while level := [item for item in level if isinstance(item, list | dict)]:
        depth += 1
        limits.NESTING.check(depth, f"{where}: the nesting")
        level = [child for item in level for child in (item.values() if isinstance(item, dict) else item)]


def refuse_two_prompts(names: Iterable[str], where: str) -> None:
    if {"prompt", "text"}.issubset(names):
        raise InputError(
            f"{where}: both prompt and text could be the prompt; choose under prompts, as in `text: prompt`"
        )


def json_cell(cell: str, where: str) -> Any:
    try:
        value = json.loads(cell)
    except (ValueError, RecursionError):
        raise InputError(f'{where}: a cell holds these as a JSON list, such as ["...", "..."]') from None
    refuse_deep_nesting(value, where)
    return value


def _refuse_twice(names: Sequence[str], where: str) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{where}: the name {name[:60]!r} appears twice")


def _unpadded(cell: str) -> str:
    # Padding around one line is an accident, whereas code of several lines needs its indentation.
    return cell if "\n" in cell and not cell.isspace() else cell.strip()


def _without_empty_tail(cells: list[str]) -> list[str]:
    while cells and not cells[-1]:
        cells.pop()
    return cells
