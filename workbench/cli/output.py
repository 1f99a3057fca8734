"""Printing results. Names and outputs are the user's and the model's, so they are never read as markup."""

import json
import re
import shutil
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


def terminal_width() -> int | None:
    """A pipe has none, and a folded line would defeat grep."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else None


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], fold: bool = False) -> None:
    """With `fold`, prose is wrapped even in a pipe."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for title in header:
        table.add_column(Text(plain(title)), overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain("" if cell is None else cell)) for cell in row))
    if table.row_count:
        Console(width=terminal_width() or (120 if fold else 10_000)).print(table)
