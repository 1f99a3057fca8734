"""Reading the records of a file, by its extension."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from pathlib import Path

from experiments import limits
from experiments.errors import InputError
from experiments.spec.prompts.csv_files import read_csv
from experiments.spec.prompts.json_files import read_json
from experiments.spec.prompts.parquet_files import read_parquet
from experiments.spec.prompts.records import Layout, Record
from experiments.spec.prompts.xlsx_files import read_xlsx
from experiments.spec.text_files import read_text

FEWEST_PARTS = 16
"""Of a text that is too long for one prompt. Intervals are over them."""


def _in_parts(text: str) -> list[str]:
    """Whole if it fits a prompt. Otherwise in about equal parts, cut at line breaks where it has them."""
    if len(text) <= limits.PROMPT.most:
        return [text]
    size = min(len(text) // FEWEST_PARTS + 1, limits.PROMPT.most // 2)
    cuts = [text.find("\n", at, at + size // 2) + 1 or at for at in range(size, len(text), size)]
    return [text[start:end] for start, end in pairwise([0, *cuts, len(text)])]


def _read_txt(path: Path, layout: Layout) -> Iterator[Record]:
    text = read_text(path, layout.encoding, layout.warn)
    # Excel gives tab-separated tables this extension.
    top = (line.split("\t") for line in text.split("\n", 10)[:10])
    known = layout if layout.body else Layout()
    if layout.header is not True or any(len(cells) > 1 and known.header_score(cells) for cells in top):
        yield from read_csv(path, layout)
        return
    if layout.one_text:
        parts = _in_parts(text)
        if len(parts) > 1:
            layout.warn(f"{path.name} is longer than a prompt may be, and is scored in {len(parts)} parts")
        yield from (Record(path.name, {"text": part}) for part in parts if part.strip())
        return
    for number, line in enumerate(re.finditer(r"^.*$", text, re.MULTILINE), 1):
        if prompt := line[0].strip():
            yield Record(f"{path.name}, line {number}", {"text": prompt})


_READERS: dict[str, Callable[[Path, Layout], Iterator[Record]]] = {
    ".txt": _read_txt,
    ".csv": read_csv,
    ".tsv": read_csv,
    ".json": read_json,
    ".jsonl": read_json,
    ".xlsx": read_xlsx,
    ".parquet": read_parquet,
}
PROMPT_FILE_TYPES = tuple(_READERS)
TABLE_TYPES = (".txt", ".csv", ".tsv", ".xlsx")
TEXT_TYPES = (".txt", ".csv", ".tsv", ".json", ".jsonl")


def type_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def refuse_other_type(path: Path) -> None:
    if type_of(path) not in _READERS:
        raise InputError(f"{path.name} is not a prompt file: save it as one of {', '.join(_READERS)}")


def read_records(path: Path, layout: Layout) -> Iterator[Record]:
    """The file's records in order, at least one, or an InputError that names the line at fault."""
    refuse_other_type(path)
    kind = type_of(path)
    if layout.header is not True and kind not in TABLE_TYPES:
        raise InputError(f"header is for tables, and {path.name} names its own fields")
    if layout.encoding and kind not in TEXT_TYPES:
        raise InputError(f"encoding is for text files, and {path.name} is none")
    count = 0
    for count, record in enumerate(_READERS[kind](path, layout), 1):
        if count > limits.TRIALS.most:
            raise InputError(f"{path.name} has more prompts than the limit of {limits.TRIALS.most:,} trials")
        yield record
    if not count:
        raise InputError(f"{path.name} holds no prompts")
