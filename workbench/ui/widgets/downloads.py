"""Exports as files for the browser. They are removed after an hour, or when the server ends."""

import functools
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from gradio.utils import get_upload_folder

from workbench import exporting
from workbench.exporting import Selection
from workbench.ui.widgets.panel import Fields, Reply, served
from workbench.ui.widgets.selection import selection_of

KEPT_S = 3600
_IDS_IN_A_NAME = 8


@functools.cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    # Gradio serves what is in its own folder as it stands. It would copy any other file, and keep the copy.
    Path(get_upload_folder()).mkdir(parents=True, exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="exports-", dir=get_upload_folder())


def write(selection: Selection, format: str, **options: Any) -> Path:
    """`options` are those of `exporting.export`. A Gradio file component can take the path."""
    suffix = exporting.SUFFIXES[exporting.format_of(None, format)]
    root = Path(_folder().name)
    root.mkdir(parents=True, exist_ok=True)
    for old in root.iterdir():
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > KEPT_S:
                shutil.rmtree(old)
    parts = ["experiment", *selection.ids[:_IDS_IN_A_NAME], options.get("chart")]
    path = Path(tempfile.mkdtemp(dir=root)) / ("-".join(str(part) for part in parts if part) + suffix)
    return exporting.export_file(selection, path, format, **options)


def export(fields: Fields) -> Reply:
    """A panel's action: download the selection in the format that `format` names."""
    return Reply(download=served(write(selection_of(fields), fields["format"])))
