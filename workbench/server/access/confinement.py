"""Keeping Gradio to the routes and the files that the page needs."""

import os
import re
from pathlib import Path

from gradio.blocks import Block
from gradio.exceptions import InvalidPathError
from gradio.utils import is_static_file
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench.server.endpoints import NAMES
from workbench.server.refusals import Refusal

_FILE = "/gradio_api/file="

# Among those left out: a proxy for other addresses, a video converter, and calls to any handler by name.
_ROUTES = re.compile(
    rf"""/ | /config/? | /theme\.css | /manifest\.json | /favicon\.ico | /robots\.txt
    | /(assets|static|svelte|v1)/.*
    | /gradio_api/(
        info/? | app_id | queue/(join|data) | run/predict | cancel | reset/? | heartbeat/[^/]+
        | component_server/? | upload | upload_progress | call/(v2/)?({"|".join(NAMES)})(/[^/]*)?
    )""",
    re.VERBOSE,
)


class Confinement:
    """Of all files, only uploads, exports and the page's own scripts are served."""

    def __init__(self, app: ASGIApp, transfers: Path) -> None:
        self._app, self._transfers = app, transfers

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope.get("path", "/")
        if path.startswith(_FILE):
            file = path.removeprefix(_FILE)
            if not _is_in(file, self._transfers) and not _is_a_script(file):
                raise Refusal(403, "this file is not served")
        elif not _ROUTES.fullmatch(path):
            raise Refusal(404, "there is no such route")
        await self._app(scope, receive, send)


def stop_copying(transfers: Path) -> None:
    """Gradio takes any value shaped like its record of a file, even one that a handler merely hands back,
    and copies the file or downloads the address to where it is served. No setting turns that off."""

    async def in_place(block: Block, path: str | Path | None) -> str | None:
        if path is not None and not _is_in(str(path), transfers):
            raise InvalidPathError("only uploads and exports pass between the server and a browser")
        return None if path is None else str(path)

    Block.async_move_resource_to_block_cache = in_place


def _is_in(file: str, folder: Path) -> bool:
    return _is_plain(file) and Path(file).is_relative_to(folder)


def _is_a_script(file: str) -> bool:
    return _is_plain(file) and file.endswith(".js") and os.path.isfile(file) and is_static_file(file)


def _is_plain(file: str) -> bool:
    return os.path.isabs(file) and ".." not in Path(file).parts
