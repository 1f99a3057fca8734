"""What those who log in to a shared server are not shown."""

import re

from experiments.history import users

_PATH = re.compile(r"(?<![\w.)\]])(~?/|[A-Za-z]:[\\/]|\\\\)\S")


def unless_it_has_a_path(text: str) -> str:
    """A path may hold spaces, so the whole text goes."""
    return (
        "Whoever runs this server can see the details, with workbench doctor."
        if users.logged_in() and _PATH.search(text)
        else text
    )
