"""All that we rely on in Gradio beyond its documented API.

tests/ui/test_gradio_internals.py fails when one of these moves: run it before allowing a newer Gradio.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import gradio as gr
from gradio.blocks import Block
from gradio.exceptions import InvalidPathError
from gradio.utils import get_upload_folder, is_static_file

FILE_ROUTE = "/gradio_api/file="

SELECT_TAB = "(tab) => ({ __type__: 'update', selected: tab })"
"""JavaScript for an event whose output is the tabs: what gr.Tabs(selected=tab) sends, without a request."""

IS_DARK = "() => document.body.classList.contains('dark')"
SET_DARK = "(dark) => document.body.classList.toggle('dark', dark)"

STYLES = """
.gradio-container { width: 100% !important; max-width: 1560px !important; margin: 0 auto !important; }
/* Hidden overflow would keep anything from being sticky. */
.gradio-container { overflow: clip !important; }
.html-container { padding: 0; }
.main.app { padding-inline: clamp(0.6rem, 2.4vw, 2rem) !important; }
"""


def needed_routes(endpoints: Sequence[str]) -> re.Pattern[str]:
    """Among those left out: a proxy for other addresses, a video converter, and calls to any handler."""
    return re.compile(
        rf"""/ | /config/? | /theme\.css | /manifest\.json | /favicon\.ico | /robots\.txt
        | /(assets|static|svelte)/.*
        | /gradio_api/(
            info/? | app_id | queue/(join|data) | run/predict | cancel | reset/? | heartbeat/[^/]+
            | component_server/? | upload | upload_progress | call/(v2/)?({"|".join(endpoints)})(/[^/]*)?
        )""",
        re.VERBOSE,
    )


def transfers() -> Path:
    """Where uploads arrive. Gradio serves what is here as it stands, and would copy any other file."""
    return Path(get_upload_folder())


def served(path: Path) -> str:
    """The address of a file that Gradio may serve, relative to the page."""
    return FILE_ROUTE.lstrip("/") + path.as_uri().removeprefix("file://")


def publish(script: Path) -> str:
    gr.set_static_paths([script])
    return served(script)


def is_published(file: str) -> bool:
    return file.endswith(".js") and Path(file).is_file() and is_static_file(file)


def stop_copying(may_pass: Callable[[str], bool]) -> None:
    """Gradio takes any value shaped like its record of a file, even one that a handler merely hands back,
    and copies the file or downloads the address to where it is served. No setting turns that off."""

    async def in_place(block: Block, path: str | Path | None) -> str | None:
        if path is not None and not may_pass(str(path)):
            raise InvalidPathError("only uploads and exports pass between the server and a browser")
        return None if path is None else str(path)

    Block.async_move_resource_to_block_cache = in_place
