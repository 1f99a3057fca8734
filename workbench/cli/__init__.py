"""The workbench command. Its modules import what is slow to load only inside the command that needs it."""

import os
import signal
import sys
from collections.abc import Sequence

import typer

from experiments.errors import EXPECTED, TrialError, one_line
from workbench.cli import bench, doctor, history, models, pin_plan, running, serve

app = typer.Typer(
    help="Compare samplers, beam widths, CPU pinning and RoPE backends on llama.cpp, with error bars.",
    epilog="Exit status: 0 success, 1 a trial failed or a replay differed, 2 bad input, 130 interrupted.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    serve.ui,
    running.run,
    running.presets,
    running.resume,
    running.replay,
    running.score,
    running.cancel,
    history.list_,
    history.compare,
    history.export,
    history.import_,
    history.delete,
    models.models,
    pin_plan.pin_plan,
    doctor.doctor,
):
    app.command(command.__name__.strip("_").replace("_", "-"))(command)
app.add_typer(bench.app, name="bench")


def main(arguments: Sequence[str] | None = None) -> None:
    # A batch system's polite kill then stores and cleans up as Ctrl-C does. A shell ignores SIGINT for a
    # command that it starts in the background, and that would be inherited.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    try:
        app(arguments, prog_name="workbench")
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        # The reader, such as head, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except EXPECTED as error:
        # A compiler's log is the one message that has several lines.
        print(f"Error: {one_line(error) if isinstance(error, OSError) else error}", file=sys.stderr)
        sys.exit(1 if isinstance(error, TrialError) else 2)
