"""The one error that storage raises."""


class StorageError(Exception):
    """The database cannot be used. The message is one line that names the cause."""
