"""Prompts in CSV and TSV files. The header decides the separator, whatever the file is called."""

import csv
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts import records
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.prompts.records import Row
from experiments.spec.text_files import read_text

_SEPARATORS = ",;\t|"
# read_text refuses NUL, so as a separator it leaves each line of a one-column file whole.
_NO_SEPARATOR = "\0"


def read_csv(path: Path) -> Iterator[Prompt]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.INPUT_FILE.most + 1))
    # str.splitlines would also break at form feeds and Unicode's line separator, which are text here.
    lines = re.findall(r"[^\n]*\n|[^\n]+", records.unfenced(read_text(path)))
    filled = (index for index, line in enumerate(lines) if line.strip(_SEPARATORS + ' "\n'))
    top = list(itertools.islice(filled, records.HEADER_SEARCH_ROWS))
    if not top:
        return iter(())
    readings = [_as_header(lines[index]) for index in top]
    found = records.find_header([cells for _, cells in readings])
    if found is None:
        raise records.no_header(Row(f"{path.name}, line {top[0] + 1}", readings[0][1]))
    start, (separator, header) = top[found], readings[found]
    if len(header) == 1:
        separator = _NO_SEPARATOR
    try:
        rows = list(_rows(path.name, lines, start, separator, quoted=True))
    except InputError:
        # Many programs write TSV with no quoting at all, and then every line has every column.
        if separator != "\t" or any(
            line.count("\t") != len(header) - 1 for line in lines[start:] if line.strip()
        ):
            raise
        rows = list(_rows(path.name, lines, start, separator, quoted=False))
    return records.table_prompts(iter(rows), comma_may_be_decimal=separator == ";")


def _as_header(line: str) -> tuple[str, list[str]]:
    """The separator that makes this line most like a header, and the cells that it gives."""
    readings = [
        (mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS
    ]
    return max(readings, key=lambda reading: (records.header_score(reading[1]), len(reading[1])))


def _rows(name: str, lines: list[str], start: int, separator: str, quoted: bool) -> Iterator[Row]:
    reader = csv.reader(
        lines[start:],
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    width = 0
    while True:
        index = start + reader.line_num
        where = f"{name}, line {index + 1}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            raise InputError(
                f"{where}: a quote opens a value and does not close at its end; "
                'put the whole value in quotes and double those inside it ("")'
            ) from None
        width = width or len(cells)
        # `Hello, world,` under two names is not the text Hello with the answer world and a spare comma.
        if (
            len(cells) > width
            and _splits_prose(lines[index], separator)
            and not _splits_prose(lines[start], separator)
        ):
            raise InputError(
                f"{where}: {len(cells)} values under {width} names; quote a text that holds {separator!r}"
            )
        if any(cells):
            yield Row(where, cells)


def _splits_prose(line: str, separator: str) -> bool:
    return re.search(rf"{re.escape(separator)} \w", re.sub(r'"[^"]*("|$)', '""', line)) is not None
