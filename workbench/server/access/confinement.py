"""Keeping Gradio to the routes and the files that the page needs."""

import os
from pathlib import Path

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from workbench.server.endpoints import NAMES
from workbench.server.refusals import Refusal
from workbench.ui.gradio_internals import FILE_ROUTE, is_published, needed_routes, stop_copying

_ROUTES = needed_routes(NAMES)


class Confinement:
    """Of all files, only uploads, exports and the page's own scripts are served."""

    def __init__(self, app: ASGIApp, transfers: Path) -> None:
        self._app, self._transfers = app, transfers
        stop_copying(self._is_a_transfer)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "/")
        if path.startswith(FILE_ROUTE):
            file = path.removeprefix(FILE_ROUTE)
            if _is_plain(file) and is_published(file):
                send = _revalidated(send)
            elif not self._is_a_transfer(file):
                raise Refusal(403, "this file is not served")
        elif path == "/":
            # The address belongs to our scripts. Gradio would take `page` for the name of one of its pages.
            scope = {**scope, "query_string": b""}
        elif not (path.startswith("/v1/") or _ROUTES.fullmatch(path)):
            raise Refusal(404, "there is no such route")
        await self._app(scope, receive, send)

    def _is_a_transfer(self, file: str) -> bool:
        return _is_plain(file) and Path(file).is_relative_to(self._transfers)


def _is_plain(file: str) -> bool:
    return os.path.isabs(file) and ".." not in Path(file).parts


def _revalidated(send: Send) -> Send:
    """A script keeps its address through an upgrade, so a browser must not go on using its copy."""

    async def send_with_header(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message)["cache-control"] = "no-cache"
        await send(message)

    return send_with_header
