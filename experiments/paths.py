"""Where the workbench keeps its files."""

import functools
import os
from contextlib import suppress
from pathlib import Path

import platformdirs

from storage import privacy

APP = "decoding-workbench"


def home() -> Path:
    """The folder of the database and the plug-ins."""
    return Path(os.environ.get("WORKBENCH_HOME") or platformdirs.user_data_dir(APP)).expanduser().absolute()


def cache() -> Path:
    """The folder of converted models and tuning results. Everything in it can be made again."""
    given = os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir(APP)
    return _private_cache(Path(given).expanduser().absolute())


@functools.cache
def _private_cache(folder: Path) -> Path:
    """It is closed to other users once, so an owner who opens it again has the last word."""
    # Whoever writes to it reports a folder that cannot be written.
    with suppress(OSError):
        if not (marker := folder / ".made-private").exists():
            folder.mkdir(0o700, parents=True, exist_ok=True)
            privacy.close_to_others(folder, "models", ["rope-tuning"])
            marker.touch()
    return folder
