"""Arrays that are costly to work out from an experiment's trials, kept in files beside the database.

They are not in it, so that looking at results never waits for a writer. Any of them can be deleted.
"""

import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from storage import privacy, trial_columns
from storage.database import Database
from storage.files import replacing
from storage.records import ExperimentRecord

if TYPE_CHECKING:
    from numpy.typing import NDArray

FORMAT = 2
"""Raise it when a kept value is computed in another way."""
FEWEST_TRIALS = 1000
"""A smaller experiment is read as quickly as its files would be."""

Arrays = dict[str, "NDArray[Any]"]


class Derived:
    """Make it before reading any trial: what is saved then can never pass for a later state's."""

    def __init__(self, db: Database, record: ExperimentRecord) -> None:
        self._database, self._folder = db.path, _folder(db, record.id)
        self._stamp = f"{FORMAT} {record.uuid} {trial_columns.stamp(db, record.id)}"
        self._large = record.ok >= FEWEST_TRIALS
        self._small: dict[str, Arrays] = {}

    def load(self, name: str) -> Arrays | None:
        import numpy as np

        if not self._large:
            return self._small.get(name)
        unusable = (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile)
        with suppress(*unusable), np.load(self._folder / f"{name}.npz") as file:
            if file["stamp"] == self._stamp:
                return {key: file[key] for key in file.files if key != "stamp"}
        return None

    def save(self, name: str, arrays: Arrays) -> None:
        import numpy as np

        if not self._large:
            self._small[name] = arrays
            return
        # On a full or read-only disk the values are simply worked out again next time.
        with suppress(OSError):
            privacy.folder_beside(self._database, self._folder.parent.name)
            self._folder.mkdir(exist_ok=True)
            with replacing(self._folder / f"{name}.npz") as draft, draft.open("wb") as stream:
                np.savez(stream, allow_pickle=False, stamp=self._stamp, **arrays)


def forget(db: Database, experiment_id: int) -> None:
    shutil.rmtree(_folder(db, experiment_id), ignore_errors=True)


def _folder(db: Database, experiment_id: int) -> Path:
    return db.path.parent / "derived" / str(experiment_id)
