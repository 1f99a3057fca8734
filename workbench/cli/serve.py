"""`workbench ui`."""

from typing import Annotated

import typer

from workbench.cli.output import Scheduler


def ui(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="Default: the first free one from 7860.")
    ] = None,
    scheduler: Scheduler = None,
) -> None:
    """Serve the browser UI."""
    from workbench.ui.server import serve

    serve(port=port, scheduler=scheduler)
