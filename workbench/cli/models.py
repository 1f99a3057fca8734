"""`workbench models`: the models on this machine."""

from dataclasses import asdict
from typing import Annotated

import typer

from workbench.cli.output import AsJson, print_json, print_table, say


def models(
    remove: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Delete our conversions of this checkpoint, or the conversion at this path."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the models in our cache, the hub's, llama.cpp's, Ollama's and LM Studio's."""
    from experiments.engine.files.converted import remove_conversions
    from experiments.engine.files.inventory import list_models
    from experiments.engine.files.store import size_text

    if remove is not None:
        removed = remove_conversions(remove)
        if as_json:
            print_json([{"path": str(path), "size_bytes": size} for path, size in removed.items()])
        else:
            say("\n".join(f"Removed {path} ({size_text(size)})" for path, size in removed.items()))
    elif as_json:
        print_json([asdict(model) for model in list_models()])
    elif found := list_models():
        rows = (
            [each.name, each.source, each.format, each.quant, size_text(each.size_bytes)] for each in found
        )
        print_table(["Model", "Source", "Format", "Quantisation", "Size"], rows)
    else:
        say("No models were found on this machine. A model on the hub is downloaded when a run names it.")
