"""Printing results. Names and outputs are the user's and the model's, so they are never read as markup."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Annotated, Any

import typer
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ExperimentId = Annotated[str, typer.Argument(metavar="ID", help="An experiment's id or UUID.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run trials on this Dask cluster.")]

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """Without the characters that would command a terminal."""
    return _CONTROLS.sub("\ufffd", str(text))


def say(text: object) -> None:
    print(plain(text))


def remark(text: object) -> None:
    print(plain(text), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(Text(plain(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain("" if cell is None else cell)) for cell in row))
    if table.row_count:
        # A pipe has no width, and a folded line would defeat grep.
        Console(width=None if sys.stdout.isatty() else 10_000).print(table)
