"""Exports as files for the browser. They are removed after an hour, or when the server ends."""

import functools
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench import exporting
from workbench.exporting import Selection
from workbench.ui.gradio_internals import served, transfers
from workbench.ui.kit.panel import Fields, Reply
from workbench.ui.kit.selection import selection_of
from workbench.ui.shell import Shell

KEPT_S = 3600
_IDS_IN_A_NAME = 8


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    transfers().mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="exports-", dir=transfers())


def new_path(name: str) -> Path:
    root = Path(_folder().name)
    root.mkdir(parents=True, exist_ok=True)
    for old in root.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > KEPT_S:
                shutil.rmtree(old)
    return Path(tempfile.mkdtemp(dir=root)) / name


def named(selection: Selection, format: str, chart: str | None = None) -> Path:
    suffix = exporting.SUFFIXES[exporting.format_of(None, format)]
    parts = ["experiment", *selection.ids[:_IDS_IN_A_NAME], chart]
    return new_path("-".join(str(part) for part in parts if part) + suffix)


def write(selection: Selection, format: str, **options: Any) -> Path:
    """`options` are those of `exporting.export`."""
    return exporting.export_file(selection, named(selection, format, options.get("chart")), format, **options)


def offer(path: Path) -> Reply:
    return Reply(download=served(path))


def export(shell: Shell, fields: Fields) -> Reply:
    """A panel's action: download the selection in the format that `format` names."""
    return offer(write(selection_of(shell.db, fields), fields["format"]))
