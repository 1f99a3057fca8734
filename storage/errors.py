"""The one error that storage raises."""

DAMAGED = "is damaged, and was left as it is: restore a backup, or move it away to start afresh"


class StorageError(Exception):
    """The database cannot be used. The message is one line that names the cause."""
