"""Where the workbench keeps its files."""

import os
from pathlib import Path

import platformdirs

APP = "decoding-workbench"


def home() -> Path:
    """The folder of the database and the plug-ins."""
    return Path(os.environ.get("WORKBENCH_HOME") or platformdirs.user_data_dir(APP)).expanduser().absolute()


def cache() -> Path:
    """The folder of converted models and tuning results. Everything in it can be made again."""
    return Path(os.environ.get("WORKBENCH_CACHE") or platformdirs.user_cache_dir(APP)).expanduser().absolute()
