"""`workbench bench`: interleaved races, whose rows are stored like any experiment."""

from pathlib import Path
from typing import Annotated, Any

import typer

from workbench.cli.output import AsJson, print_json, print_table, remark

app = typer.Typer(
    help="Race implementations against each other.", no_args_is_help=True, rich_markup_mode=None
)

Quick = Annotated[bool, typer.Option("--quick", help="Every case, with fewer repeats.")]
Rounds = Annotated[int | None, typer.Option(min=1, metavar="N", help="How often each contender runs.")]


@app.command()
def topk(quick: Quick = False, as_json: AsJson = False) -> None:
    """Top-k implementations, and the cost of a sampler chain against a token."""
    _bench("topk", quick, as_json)


@app.command()
def rope(
    device: Annotated[str | None, typer.Option(help="An OpenCL device's index, kind or name.")] = None,
    shape: Annotated[str | None, typer.Option(metavar="B,S,H,D[,R]", help="Your own shape.")] = None,
    layouts: Annotated[list[str] | None, typer.Option("--layout", help="Only these layouts.")] = None,
    dtypes: Annotated[list[str] | None, typer.Option("--dtype", help="Only f32 or f16.")] = None,
    kernel: Annotated[Path | None, typer.Option(metavar="FILE.cl", help="Race your own kernel too.")] = None,
    quick: Quick = False,
    as_json: AsJson = False,
) -> None:
    """RoPE kernels in each layout and type, and the backends inside generation."""
    chosen = {"layouts": layouts or (), "dtypes": dtypes or (), "kernel": kernel and str(kernel)}
    _bench("rope", quick, as_json, device=device, shape=shape, **chosen)


@app.command()
def structured(quick: Quick = False, as_json: AsJson = False) -> None:
    """The cost of json_schema, and of a grammar for the same text, against a token."""
    _bench("structured", quick, as_json)


@app.command()
def beam(quick: Quick = False, as_json: AsJson = False) -> None:
    """Beam steps and batched searches against bare batches, and a search against Transformers."""
    _bench("beam", quick, as_json)


@app.command()
def methods(quick: Quick = False, rounds: Rounds = None, as_json: AsJson = False) -> None:
    """Decoding methods against bare batches, a sweep against its largest point, and Transformers."""
    _bench("methods", quick, as_json, rounds=rounds)


@app.command()
def loop(quick: Quick = False, as_json: AsJson = False) -> None:
    """The token loop and throughput mode, with all logging on, against llama_cpp.Llama."""
    _bench("loop", quick, as_json)


@app.command()
def judge(
    model: Annotated[str | None, typer.Option(help="The judge. By default, the default model.")] = None,
    quick: Quick = False,
    as_json: AsJson = False,
) -> None:
    """Judging a study, against a bare prefill of its distinct tokens."""
    _bench("judge", quick, as_json, model=model)


@app.command()
def share(quick: Quick = False, rounds: Rounds = None, as_json: AsJson = False) -> None:
    """Shared studies against share: false, llama_cpp.Llama, llama-server and their floor."""
    _bench("share", quick, as_json, rounds=rounds)


@app.command()
def speculation(
    large: Annotated[
        bool, typer.Option("--large", help="Race a draft model for SmolLM2-1.7B, a download of 3.4 GB.")
    ] = False,
    quick: Quick = False,
    rounds: Rounds = None,
    as_json: AsJson = False,
) -> None:
    """Speculation against plain decoding, fixed lengths, and llama-cpp-python's lookup."""
    _bench("speculation", quick, as_json, large=large, rounds=rounds)


@app.command()
def pinning(quick: Quick = False, as_json: AsJson = False) -> None:
    """Two workers on one core against partitioned ones, and one worker pinned against unpinned."""
    _bench("pinning", quick, as_json)


def _bench(name: str, quick: bool, as_json: bool, **options: Any) -> None:
    from experiments.benchmarks.catalog import run_benchmark
    from experiments.children.control import Control
    from experiments.history import bench_runs, store
    from workbench.progress import progress_on_stderr

    db = store.database()
    with progress_on_stderr() as listener:
        number = run_benchmark(db, name, quick, Control(listener), **options)
    rows = bench_runs.load(db, store.find(db, number)).rows
    if as_json:
        print_json(rows)
    else:
        from workbench.charts.tables import bench_table

        print_table(*bench_table({name: rows}))
    remark(f"Stored as experiment {number}.")
