"""Uploads that a form goes on using, after a reload and after a restart of the server.

They are kept compressed, so that none can be named as a model or a kernel, and are unpacked among the
uploads again when they are wanted.
"""

import gzip
import hashlib
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

from experiments import paths
from experiments.errors import InputError
from experiments.history import store
from storage import privacy
from storage.files import replacing
from workbench.ui.gradio_internals import transfers

KEPT_DAYS = 30
"""Since it was last used."""


def keep(upload: Path) -> str:
    """Returns a token for `find`, which ends in the file's name."""
    folder = privacy.folder_beside(store.database().path, "uploads")
    for old in folder.glob("*.gz"):
        with suppress(FileNotFoundError):
            if time.time() - old.stat().st_mtime > KEPT_DAYS * 86_400:
                old.unlink()
    with upload.open("rb") as source:
        digest = hashlib.file_digest(source, "sha256").hexdigest()
        source.seek(0)
        with replacing(folder / f"{digest}.gz") as draft, gzip.open(draft, "wb", compresslevel=1) as packed:
            shutil.copyfileobj(source, packed)
    return f"{digest}/{upload.name}"


def find(token: str) -> Path:
    found = re.fullmatch(r"([0-9a-f]{64})/([^/\\:\0]+)", token)
    if not found or found[2] in (".", ".."):
        raise InputError("the upload is not on the server: choose the file again")
    kept, unpacked = paths.home() / "uploads" / f"{found[1]}.gz", transfers() / "kept" / token
    if not kept.is_file():
        raise InputError(f"{found[2]} is no longer on the server: choose the file again")
    kept.touch()
    if not unpacked.is_file():
        unpacked.parent.mkdir(parents=True, exist_ok=True)
        with gzip.open(kept) as packed, replacing(unpacked) as draft, draft.open("wb") as file:
            shutil.copyfileobj(packed, file)
    return unpacked
