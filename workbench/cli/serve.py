"""`workbench ui`."""

from pathlib import Path
from typing import Annotated

import typer

from workbench.cli.output import Scheduler


def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: the first free one from 7860.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Where to listen. Beyond loopback it needs a login.")
    ] = "127.0.0.1",
    models: Annotated[
        list[Path] | None,
        typer.Option(metavar="FOLDER", help="Load local models only from this folder. May be repeated."),
    ] = None,
    login_file: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Require a login: name:password lines. Or set WORKBENCH_LOGIN."),
    ] = None,
    scheduler: Scheduler = None,
    session_hours: Annotated[
        float, typer.Option(min=0.0001, max=8760, metavar="HOURS", help="How long a login lasts.")
    ] = 168,
    allow_code: Annotated[
        bool, typer.Option("--allow-code", help="Let a shared server run experiments that have run_code.")
    ] = False,
) -> None:
    """Serve the browser UI, and the APIs for gradio_client and OpenAI's clients."""
    from workbench.server.lifetime import serve

    serve(host, port, scheduler, models or [], login_file, session_hours * 3600, allow_code)
