"""Records in CSV and TSV files. The header decides the separator, whatever the file is called."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts import records
from experiments.spec.prompts.records import Layout, NoSuchField, Record, Row
from experiments.spec.text_files import read_text

_SEPARATORS = ",;\t|"
# read_text refuses NUL, so as a separator it leaves each line of a one-column file whole.
_NO_SEPARATOR = "\0"


def read_csv(path: Path, layout: Layout) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), limits.SPREADSHEET_UNPACKED.most + 1))
    text = records.unfenced(read_text(path, layout.encoding, layout.warn))
    # str.splitlines would also break at form feeds and Unicode's line separator, which are text here.
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    filled = (index for index, line in enumerate(lines) if line.strip(_SEPARATORS + ' "\n'))
    top = list(itertools.islice(filled, records.HEADER_SEARCH_ROWS))
    if top and re.fullmatch(r"sep=.\n", lines[top[0]]):
        del top[0]
    if not top:
        return iter(())
    readings = [_as_header(lines[index], layout) for index in top] if layout.header is True else []
    if (found := layout.find_header([cells for _, cells in readings])) is not None:
        start, (separator, first) = top[found], readings[found]
    else:
        separator, starts, rows = _most_regular(lines, top)
        found = records.below_title(rows) if layout.header is True else 0
        start, first = starts[found], rows[found]
        if layout.header is True and layout.body:
            raise NoSuchField(f"{path.name}, line {start + 1}", first, is_table=True)
    if len(first) == 1:
        separator = _NO_SEPARATOR
    try:
        table = list(_rows(path.name, lines, start, separator, quoted=True))
    except InputError:
        # Many programs write TSV with no quoting at all, and then every line has every column.
        if separator != "\t" or any(
            line.count("\t") != lines[start].count("\t") for line in lines[start:] if line.strip()
        ):
            raise
        table = list(_rows(path.name, lines, start, separator, quoted=False))
    return records.table_records(iter(table), layout, separator)


def _as_header(line: str, layout: Layout) -> tuple[str, list[str]]:
    """The separator that makes this line most like a header, and the cells that it gives."""
    readings = [
        (mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True))) for mark in _SEPARATORS
    ]
    return max(readings, key=lambda reading: (layout.header_score(reading[1]), len(reading[1])))


def _most_regular(lines: list[str], top: list[int]) -> tuple[str, list[int], list[list[str]]]:
    """Where no name is known: the separator that gives most rows one width, their lines and their cells."""

    def reading(mark: str) -> tuple[float, str, list[int], list[list[str]]]:
        reader = csv.reader(lines[top[0] : top[-1] + 1], delimiter=mark, skipinitialspace=True)
        starts, rows, start = [], [], top[0]
        for cells in reader:
            if any(map(str.strip, cells)):
                starts.append(start)
                rows.append(cells)
            start = top[0] + reader.line_num
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        share = max(widths.values(), default=0) / max(len(rows), 1)
        # Prose has commas and semicolons too, but with a space after them.
        if mark in ",;" and all(_splits_prose(lines[start], mark) for start in starts):
            share *= 0.9
        return 0.49 if mark == _NO_SEPARATOR else share, mark, starts, rows

    return max(map(reading, "\t;,|" + _NO_SEPARATOR), key=lambda each: each[0])[1:]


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
