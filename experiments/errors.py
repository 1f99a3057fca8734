"""Errors whose message is one line that names the cause, fit to show to a user."""

import difflib
from collections.abc import Iterable

from storage.errors import StorageError


class WorkbenchError(Exception):
    """Base of every error that is shown without a traceback."""


class InputError(WorkbenchError):
    """The request cannot be honoured: a bad setting, prompt, file, model or device. Exit status 2."""


class TrialError(WorkbenchError):
    """Something went wrong while a valid trial ran. It fails that trial alone. Exit status 1."""


class CacheFull(TrialError):
    """A forward pass found no room in the KV cache, and changed nothing."""


class Cancelled(Exception):
    """Whoever asked for the work no longer wants it."""


EXPECTED = (WorkbenchError, StorageError, OSError)
"""What the command line and the pages report as a message. Anything else is a bug."""


def suggestion(name: object, known: Iterable[str]) -> str:
    """The tail of an "unknown name" message: the nearest known name, or else the list of them."""
    names = sorted(known)
    if nearest := difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.6):
        return f"did you mean {nearest[0]!r}?"
    return f"choose from {', '.join(names)}" if names else "there are none"


def one_line(error: BaseException) -> str:
    """The cause of any error, on one line."""
    text = " ".join(str(error).split())
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {error.filename}" if error.filename else error.strerror
    return text if isinstance(error, EXPECTED) else f"{type(error).__name__}: {text}"
