"""Writing a file all or nothing."""

import errno
import os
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
