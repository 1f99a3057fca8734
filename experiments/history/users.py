"""Whose work is being done. Experiments and votes record it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

VARIABLE = "WORKBENCH_USER"

_logged_in: ContextVar[str] = ContextVar("user", default="")


@contextmanager
def acting_as(name: str) -> Iterator[None]:
    token = _logged_in.set(name)
    try:
        yield
    finally:
        _logged_in.reset(token)


def logged_in() -> str:
    """The name behind the present request. Empty without a login."""
    return _logged_in.get()


def current() -> str:
    """Never the system's account name, which would travel unnoticed in a published bundle."""
    return logged_in() or plain(os.environ.get(VARIABLE, ""))


def plain(name: str) -> str:
    return " ".join("".join(filter(str.isprintable, name)).split())[:100]
