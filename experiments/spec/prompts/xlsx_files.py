"""Records in an Excel workbook."""

import datetime
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

from experiments import limits
from experiments.errors import InputError, one_line
from experiments.spec.prompts import records
from experiments.spec.prompts.records import Layout, NoSuchField, Record, Row
from experiments.spec.text_files import read_bytes

_EXCEL_ROWS = 1 << 20


class _Sheet(NamedTuple):
    title: str
    rows: list[Row]
    faults: dict[str, str]
    """By the row's place: why one of its cells has no usable value."""


def read_xlsx(path: Path, layout: Layout) -> Iterator[Record]:
    data = read_bytes(path)
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            unpacked = sum(member.file_size for member in archive.infolist())
        limits.SPREADSHEET_UNPACKED.check(unpacked, f"{path.name}, unpacked,")
        with warnings.catch_warnings(action="ignore"):
            sheets = [sheet for sheet in _sheets(path.name, data) if sheet.rows]
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zip, zlib, XML or openpyxl, in many ways.
        raise InputError(
            f"{path.name} cannot be read as an XLSX workbook ({one_line(error)[:200]})"
        ) from None
    if not sheets:
        return iter(())
    tables = [
        sheet._replace(rows=sheet.rows[start:])
        for sheet in sheets
        if (start := layout.find_header(_top(sheet)) if layout.header is True else 0) is not None
    ]
    if not tables:
        sheet = max(sheets, key=lambda each: len(each.rows))
        tables = [sheet._replace(rows=sheet.rows[records.below_title(_top(sheet)) :])]
        if layout.body:
            raise NoSuchField(*tables[0].rows[0], is_table=True)
    if len(tables) > 1:
        raise InputError(
            f"{tables[1].rows[0].where}: sheet {tables[0].title!r} has prompts too; delete or hide one"
        )
    _, rows, faults = tables[0]
    for row in rows:
        if row.where in faults:
            raise InputError(f"{row.where}: {faults[row.where]}")
    return records.table_records(iter(rows), layout)


def _top(sheet: _Sheet) -> list[Sequence[str]]:
    return [row.cells for row in sheet.rows[: records.HEADER_SEARCH_ROWS]]


def _sheets(name: str, data: bytes) -> Iterator[_Sheet]:
    import openpyxl

    # openpyxl gives a cell's saved value or its formula, never both.
    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=only) for only in (True, False)
    )
    for shown, typed in zip(values.worksheets, formulas.worksheets, strict=True):
        if shown.sheet_state != "visible":
            continue
        # Some programs declare a smaller range than they fill.
        shown.reset_dimensions()
        typed.reset_dimensions()
        sheet = _Sheet(shown.title, [], {})
        pairs = itertools.islice(zip(shown.rows, typed.rows, strict=True), _EXCEL_ROWS)
        for number, (cells, sources) in enumerate(pairs, 1):
            where = f"{name}, sheet {shown.title!r}, row {number}"
            for cell, source in zip(cells, sources, strict=True):
                if cell.data_type == "e":
                    sheet.faults[where] = f"cell {cell.coordinate} holds the error {cell.value}"
                elif source.data_type == "f" and cell.value is None and cell.data_type != "str":
                    sheet.faults[where] = (
                        f"cell {source.coordinate} is a formula with no saved value; "
                        "open the file in a spreadsheet program and save it"
                    )
            texts = list(map(_text, cells))
            if where in sheet.faults or any(map(str.strip, texts)):
                sheet.rows.append(Row(where, texts))
        yield sheet


def _text(cell: Any) -> str:
    """The cell as it would be typed."""
    value = cell.value
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        # Excel keeps 15 digits, and the rest of a computed float is noise.
        number = Decimal(value if isinstance(value, int) else f"{value:.15g}")
        return f"{(number * 100).normalize():f}%" if cell.number_format.endswith("%") else f"{number:f}"
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return re.sub(r"_x000D_\n?|\r\n?", "\n", str(value))
