"""Running actions, and holding their replies until the page fetches them.

A browser has six connections to a server for all its tabs. So only a few fetches may wait for news, and
not for long. The others are answered at once, and told to pause before they ask again.
"""

import contextvars
import logging
import secrets
import threading
from collections.abc import Callable, Mapping
from contextlib import closing
from time import monotonic
from typing import Any

from experiments.errors import EXPECTED, InputError, one_line
from experiments.history import users
from workbench.ui.kit.panel import Actions, Blamed, Fields, Replies, Reply
from workbench.ui.shell import Shell

WAIT_S = 2.0
MOST_WAITING = 3
PAUSE_MS = 700
ABANDONED_S = 20.0
"""A page that has not fetched for this long was closed or reloaded."""

_LOST = Reply(error="The page lost touch with the server. Jobs go on: see History.")


class _Stream:
    def __init__(self, replies: Replies) -> None:
        self.wanted_until = monotonic() + ABANDONED_S
        self._unfetched: list[Reply] = []
        self._ended = False
        self._changed = threading.Condition()
        # The request's context says who is acting.
        run = contextvars.copy_context().run
        threading.Thread(target=run, args=(self._run, replies), name="action", daemon=True).start()

    @property
    def is_abandoned(self) -> bool:
        return monotonic() > self.wanted_until

    def _run(self, replies: Replies) -> None:
        last = None
        try:
            with closing(replies):
                for reply in replies:
                    if self.is_abandoned:
                        break
                    if reply != last:
                        self._add(last := reply)
        except EXPECTED as error:
            self._add(Reply(error=one_line(error), cause=error.cause if isinstance(error, Blamed) else ""))
        except Exception:
            logging.getLogger(__name__).exception("An action of the page failed")
            self._add(Reply(error="Something went wrong on the server. Its log says more."))
        with self._changed:
            self._ended = True
            self._changed.notify_all()

    def _add(self, reply: Reply) -> None:
        with self._changed:
            self._unfetched.append(reply)
            self._changed.notify_all()

    def fetch(self, wait_s: float) -> tuple[list[Reply], bool]:
        """The new replies, and whether they are the last."""
        self.wanted_until = monotonic() + ABANDONED_S
        with self._changed:
            self._changed.wait_for(lambda: self._unfetched or self._ended, wait_s)
            replies, self._unfetched = self._unfetched, []
            return replies, self._ended


_streams: dict[str, _Stream] = {}
_may_wait = threading.Semaphore(MOST_WAITING)


def server_functions(shell: Shell, panels: Mapping[str, Actions]) -> list[Callable[..., Any]]:
    """What panel.js calls."""

    def replies(panel: str, action: str, fields: dict[str, Any]) -> Replies:
        if action not in panels.get(panel, ()):
            raise InputError(f"unknown action {action!r}")
        # A tab that stayed open would otherwise vote and start jobs under the name of whoever logged in next.
        if fields.get("page_user", users.logged_in()) != users.logged_in():
            raise InputError("Someone else has logged in since this page was opened. Reload it to go on.")
        outcome = panels[panel][action](shell, Fields().but(**fields))
        yield from [outcome] if isinstance(outcome, Reply) else outcome

    def act(request: dict[str, Any]) -> dict[str, Any]:
        for key, stream in list(_streams.items()):
            if stream.is_abandoned:
                close(key)
        _streams[key := secrets.token_hex(16)] = _Stream(replies(**request))
        return _fetch(key, WAIT_S)

    return [act, more, close]


def more(key: str) -> dict[str, Any]:
    if not _may_wait.acquire(blocking=False):
        answer = _fetch(key, 0)
        return answer | {"pause_ms": PAUSE_MS if answer["stream"] else 0}
    try:
        return _fetch(key, WAIT_S)
    finally:
        _may_wait.release()


def _fetch(key: str, wait_s: float) -> dict[str, Any]:
    if (stream := _streams.get(key)) is None or stream.is_abandoned:
        close(key)
        return {"replies": [vars(_LOST)], "stream": None, "lost": True}
    replies, ended = stream.fetch(wait_s)
    if ended:
        close(key)
    return {"replies": [vars(reply) for reply in replies], "stream": None if ended else key}


def close(key: str) -> None:
    if stream := _streams.pop(key, None):
        stream.wanted_until = 0
