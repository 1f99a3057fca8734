"""Commands on what is stored."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from experiments.errors import InputError
from workbench.cli.output import AsJson, ExperimentId, print_json, print_table, remark, say, terminal_width

if TYPE_CHECKING:
    from experiments.analysis.comparison import Comparison
    from workbench.exporting import Selection

Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Experiments' ids or UUIDs.")]
Configs = Annotated[
    list[str] | None, typer.Option("--config", metavar="NAME", help="Take only these configurations.")
]
Baseline = Annotated[
    str | None, typer.Option(metavar="NAME", help="Compare everything with this configuration.")
]
Margin = Annotated[
    float | None, typer.Option(help="Differences within this share of the baseline count as none.")
]
Metrics = Annotated[
    list[str] | None,
    typer.Option("--metric", metavar="NAME", help="Take only these metrics, as the primary ones."),
]
By = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="One comparison for each value of a prompt's column.")
]
Sort = Annotated[
    str | None, typer.Option(metavar="NAME", help="Sort the scoreboard by this metric, best first.")
]

SHOWN_DIFFERENCES = 5


def list_(
    search: Annotated[
        str, typer.Argument(help="Words in the name, notes, tags, configurations or model.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """List stored experiments, newest first."""
    from experiments.history import store
    from storage import experiments

    records = experiments.search(store.database(), search)
    if as_json:
        print_json([asdict(record) for record in records])
        return
    if not records:
        remark("No experiment matches." if search else "Nothing is stored yet. Try: workbench run dry")
    print_table(
        ["ID", "Name", "Kind", "Status", "Trials", "Failed", "Started (UTC)", "Tags"],
        (
            [
                r.id,
                r.name,
                r.kind,
                r.status,
                f"{r.ok}/{r.total}" if r.total else "",
                r.failed or "",
                r.created_at[:16].replace("T", " "),
                ", ".join(r.tags),
            ]
            for r in records
        ),
    )


def compare(
    ids: Ids,
    configs: Configs = None,
    baseline: Baseline = None,
    metrics: Metrics = None,
    margin: Margin = None,
    by: By = None,
    sort: Sort = None,
    whole: Annotated[
        bool, typer.Option("--all", help="Also every exploratory metric, the workers and the settings.")
    ] = False,
    why: Annotated[
        str | None,
        typer.Option(metavar="CONFIG", help="Show the prompts on which it differs most from its baseline."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Compare configurations: a scoreboard of estimates, changes and verdicts."""
    from workbench.charts import tables

    selection = _select(ids, configs, baseline, margin)
    explore = None if whole else ()
    if selection.is_benchmark:
        print_json(list(selection.table()[0])) if as_json else print_table(
            *tables.bench_table(selection.bench_runs())
        )
    elif why is not None:
        if by is not None:
            raise InputError("--why looks at every prompt: leave out --by")
        _print_differences(selection, why, metrics, as_json)
    elif as_json:
        print_json((selection.slices(by, metrics) if by else selection.comparison(metrics)).records())
    elif by:
        slices = selection.slices(by, metrics, explore)
        say(slices.text(terminal_width(), sort))
        for value, comparison in slices.items() if whole else ():
            say(f"\n{slices.heading(value)}")
            print_table(*tables.comparison_table(comparison))
    else:
        print_comparison(selection.comparison(metrics, explore), whole, sort)
        if not whole:
            say("\nExploratory metrics: --all. The prompts behind a difference: --why CONFIG --metric NAME.")


def print_comparison(comparison: "Comparison", whole: bool = True, sort: str | None = None) -> None:
    from experiments.history import extensions, store
    from workbench.charts import tables

    say(comparison.text(terminal_width(), sort))
    if offer := extensions.offer(store.database(), comparison):
        say(str(offer))
    if whole:
        further = [note for note in comparison.notes if note not in comparison.scoreboard_notes]
        say("\n".join(["", *(summary.text for summary in comparison.summaries), *further]))
        for table in tables.detail_tables(comparison):
            print_table(*table)


def _print_differences(selection: "Selection", config: str, metrics: list[str] | None, as_json: bool) -> None:
    from experiments.analysis.wording import amount
    from workbench.charts import outputs

    found = selection.differences(config, metrics, SHOWN_DIFFERENCES)
    records = outputs.difference_records(selection.study, found)
    if as_json:
        print_json(records)
        return
    say(f"{found.measure.label}: {config} against {found.baseline}. {outputs.how_many_differ(found)}")
    for each in records:
        texts, first = [each["baseline_text"] or "", each["text"] or ""], each["first_difference"]
        if first is not None:
            split = outputs.shared_start(*texts)
            texts = [f"{text[:split]}[token {first + 1}>]{text[split:]}" for text in texts]
        say(f"\n{outputs.ending(each['prompt'])}")
        sides = ((found.baseline, each["baseline_value"]), (config, each["value"]))
        print_table([f"{name}: {amount(value, found.measure)}" for name, value in sides], [texts], fold=True)


def export(
    ids: Ids,
    format: Annotated[
        str | None,
        typer.Option(
            "--format",
            "-f",
            metavar="FORMAT",
            help="jsonl, csv, md, latex, yaml, llama-cli, llama-server, transformers or votes, which go to "
            "standard output without -o; html, png, svg, pdf or bundle. Default: from the suffix of -o.",
        ),
    ] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The file to write.")] = None,
    chart: Annotated[
        str | None, typer.Option(metavar="NAME", help="Default: the one that suits the design.")
    ] = None,
    options: Annotated[
        list[str] | None,
        typer.Option(
            "--option", metavar="NAME=VALUE", help="A chart's option, as in metric=rep_4 or x_range=0,50."
        ),
    ] = None,
    width: Annotated[int | None, typer.Option(help="A chart's width in pixels.")] = None,
    height: Annotated[int | None, typer.Option(help="A chart's height in pixels.")] = None,
    configs: Configs = None,
    baseline: Baseline = None,
    margin: Margin = None,
    metrics: Annotated[
        list[str] | None,
        typer.Option(
            "--metric", metavar="NAME", help="With md or latex: one compact table of these metrics."
        ),
    ] = None,
    by: By = None,
    sort: Sort = None,
) -> None:
    """Export trials, tables, a report, a chart, a configuration or a bundle."""
    from workbench import exporting

    selection = _select(ids, configs, baseline, margin)
    format = exporting.format_of(output, format)
    drawing = _chart_options(options or [])
    drawing.update(chart=chart, width=width, height=height, by=by, sort=sort)
    drawing.update(metrics=metrics or drawing.get("metrics"))
    if output is None and format in exporting.TEXT_FORMATS:
        exporting.export(selection, sys.stdout.buffer, format, **drawing)
        return
    name = "-".join(["experiment", *map(str, selection.ids), *filter(None, [chart])])
    say(
        exporting.export_file(selection, output or Path(name + exporting.SUFFIXES[format]), format, **drawing)
    )


def import_(path: Annotated[Path, typer.Argument(help="A bundle.")], as_json: AsJson = False) -> None:
    """Read a bundle. Importing it twice makes no duplicate."""
    from experiments.history import bundle, store

    imported = bundle.read(store.database(), path)
    if as_json:
        print_json(imported._asdict())
    else:
        state = "imported" if imported.new else "was here already"
        say(f"Experiment {imported.experiment} {state}: {imported.trials_added} trials added.")


def delete(
    experiment: ExperimentId, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False
) -> None:
    """Delete an experiment, with its trials and votes."""
    from experiments.history import store
    from experiments.jobs import deleting

    db = store.database()
    record = store.find(db, experiment)
    for line in deleting.consequences(db, record):
        remark(line)
    if not yes:
        typer.confirm(f"Delete experiment {record.id} and its {record.total} trials?", abort=True, err=True)
    deleting.delete(db, record.id)
    say(f"Experiment {record.id} is deleted.")


def _select(
    ids: list[str], configs: list[str] | None, baseline: str | None, margin: float | None
) -> "Selection":
    from experiments.history import store
    from workbench.exporting import Selection

    db = store.database()
    numbers = list(dict.fromkeys(store.find(db, each).id for each in ids))
    return Selection(db, numbers, configs or (), baseline, margin)


def _chart_options(pairs: list[str]) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if (
            not equals
            or name in ("format", "margin", "chart", "width", "height", "by", "sort", "figure")
            or (name in ("trial", "start") and not value.isdecimal())
        ):
            raise InputError(f"--option takes NAME=VALUE, as in metric=rep_4 or trial=7; got {pair!r}")
        match name:
            case "metrics":
                options[name] = value.split(",")
            case "trial" | "start":
                options[name] = int(value)
            case "dark" | "heading" | "log_x" | "log_y":
                options[name] = value.lower() not in ("false", "no", "off", "0")
            case _:
                options[name] = value
    return options
