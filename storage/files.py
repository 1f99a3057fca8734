"""Writing a file all or nothing."""

import errno
import glob
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write, which then takes the target's place. It lies alone in the folder TARGET.*.partial."""
    try:
        with tempfile.TemporaryDirectory(".partial", f"{target.name}.", target.parent) as scratch:
            draft = Path(scratch, target.name)
            yield draft
            with draft.open("rb+") as file:
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        # A write that finds no room names no file, or only the draft.
        if error.errno in (errno.EFBIG, errno.ENOSPC, errno.EDQUOT):
            error.filename = str(target)
        raise


def remove_drafts(folder: Path, name: str) -> None:
    """Those that a killed `replacing` left, of files whose names begin with `name`. None may be in use."""
    for draft in folder.glob(f"{glob.escape(name)}*.partial"):
        shutil.rmtree(draft, ignore_errors=True)
