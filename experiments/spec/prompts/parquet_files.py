"""Records in a Parquet file."""

import datetime
import io
import math
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import Any

from experiments import limits
from experiments.errors import InputError, one_line
from experiments.spec.prompts import records
from experiments.spec.prompts.records import Layout, Record
from experiments.spec.text_files import read_bytes


def read_parquet(path: Path, layout: Layout) -> Iterator[Record]:
    import pyarrow.parquet

    data, number, unpacked, subject = read_bytes(path), 0, 0, f"{path.name}, unpacked,"
    try:
        file = pyarrow.parquet.ParquetFile(io.BytesIO(data), page_checksum_verification=True)
        sizes = [file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups)]
        limits.SPREADSHEET_UNPACKED.check(sum(sizes), subject)
        # A value that repeats is stored once, so any row may be as large as its whole group.
        rows_at_once = min(1024, 4 * limits.SPREADSHEET_UNPACKED.most // max([1, *sizes]))
        for batch in file.iter_batches(rows_at_once, use_threads=False):
            limits.SPREADSHEET_UNPACKED.check(unpacked := unpacked + batch.nbytes, subject)
            for row in batch.to_pylist(maps_as_pydicts="strict"):
                where = f"{path.name}, row {(number := number + 1)}"
                records.refuse_deep_nesting(row, where)
                yield records.object_record(_as_json(row), where)
    except (pyarrow.ArrowException, OSError, ValueError, KeyError, OverflowError) as error:
        place = f", after row {number}," if number else ""
        raise InputError(f"{path.name}{place} cannot be read as Parquet ({one_line(error)[:200]})") from None


def _as_json(value: Any) -> Any:
    match value:
        case dict():
            return {str(key): _as_json(item) for key, item in value.items()}
        case list():
            return list(map(_as_json, value))
        case float() if math.isnan(value):
            return None
        case Decimal():
            return format(value, "f")
        case bytes():
            # Older programs store text without saying so. Pictures and sound have no place in a prompt.
            try:
                return value.decode()
            except UnicodeDecodeError:
                return None
        case datetime.date() | datetime.time():
            return value.isoformat()
    return value if isinstance(value, str | int | float | None) else str(value)
