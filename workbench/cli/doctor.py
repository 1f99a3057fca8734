"""`workbench doctor`: what this machine offers, and how to get what it lacks."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from workbench.cli.output import AsJson, print_json, print_table

if TYPE_CHECKING:
    from workbench.checkup import Finding


def doctor(
    verify: Annotated[
        bool,
        typer.Option(
            "--verify",
            help="Check a real trial against a plain decode, and every RoPE backend against native.",
        ),
    ] = False,
    model: Annotated[
        str | None, typer.Option(help="The model to verify with. Default: the default model.")
    ] = None,
    quant: Annotated[str, typer.Option(help="Its type, if it is a checkpoint.")] = "q8_0",
    gpu_layers: Annotated[int, typer.Option(help="Its layers to put on the GPU.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Show what this machine offers, and how to get what it lacks."""
    from workbench import checkup

    findings = checkup.findings()
    if verify:
        findings += _verified(
            {"quant": quant, "gpu_layers": gpu_layers} | ({"model": model} if model else {})
        )
    if as_json:
        print_json([finding._asdict() for finding in findings])
    else:
        print_table(["Check", "State", "Detail"], findings)
    raise typer.Exit(int(any(finding.state == "failed" for finding in findings)))


def _verified(settings: dict[str, object]) -> Iterator["Finding"]:
    from experiments.children.control import Control
    from experiments.engine.settings import ModelSettings
    from experiments.execution.scheduling.hold import machine
    from experiments.execution.self_check import verify_decoding
    from experiments.worker.verify import verify_backends
    from workbench.checkup import Finding
    from workbench.progress import progress_on_stderr

    model = ModelSettings.parse(settings)
    with progress_on_stderr() as listener, machine(Control(listener)):
        decoding = verify_decoding(model, Control(listener))
        rows = verify_backends(model, listener.progress)
    yield Finding("Decoding", "ok" if decoding.passed else "failed", decoding.note)
    for row in rows:
        parts = [row.device, row.note]
        if row.op_error is not None:
            parts.append(f"{row.calls} calls, largest error {row.op_error:.1e} of the output")
        if row.drift is not None:
            parts.append(
                f"logits moved by up to {row.drift.max_logit:.2g}, top-1 agreement {row.drift.top1:.0%}"
            )
        state = {True: "ok", False: "failed", None: "missing"}[row.passed]
        yield Finding(f"RoPE {row.backend}", state, "; ".join(filter(None, parts)))
