"""Every export, from the database. The pages, the command line and the Python API all come through here."""

import io
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from experiments.analysis.comparison import Comparison, Names, compare, metric_names
from experiments.analysis.differences import Differences, differences
from experiments.analysis.primary import primary_metrics
from experiments.analysis.samples import samples_of
from experiments.analysis.slices import Slices, compare_by
from experiments.analysis.study import Study
from experiments.errors import InputError, suggestion
from experiments.history import bench_runs, results, savings, store
from experiments.history.configs import chosen_configs
from storage.database import Database
from storage.files import replacing
from workbench.charts import tables
from workbench.charts.compact import compact
from workbench.charts.latex import latex

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

SUFFIXES = {
    "jsonl": ".jsonl",
    "csv": ".csv",
    "md": ".md",
    "latex": ".tex",
    "yaml": ".yaml",
    "llama-cli": ".sh",
    "llama-server": "-request.json",
    "transformers": "-generation_config.json",
    "html": ".html",
    "png": ".png",
    "svg": ".svg",
    "pdf": ".pdf",
    "bundle": ".zip",
    "votes": "-votes.jsonl",
}
TEXT_FORMATS = ("jsonl", "csv", "md", "latex", "yaml", "llama-cli", "llama-server", "transformers", "votes")
_IMAGES = ("png", "svg", "pdf")
_VOTES_AS_CSV = "votes-csv"


@dataclass(frozen=True)
class Selection:
    """Some experiments, and which of their configurations to take: all of them if `only` is empty."""

    db: Database
    ids: Sequence[int]
    only: Sequence[str] = ()
    baseline: str | None = None
    margin: float | None = None

    @cached_property
    def is_benchmark(self) -> bool:
        return any(store.find(self.db, number).kind == "benchmark" for number in self.ids)

    @cached_property
    def study(self) -> Study:
        return results.study(self.db, self.ids, self.only, self.baseline)

    @property
    def effective_margin(self) -> float | None:
        return self.margin or self.study.margin

    def but(self, **changes: Any) -> "Selection":
        """Itself, with the trials that it has read, unless one of these is not None."""
        given = {name: value for name, value in changes.items() if value is not None}
        return replace(self, **given) if given else self

    def comparison(self, metrics: Names = None, explore: Sequence[str] | None = None) -> Comparison:
        return compare(self.study, metrics, self.effective_margin, explore)

    def slices(self, by: str, metrics: Names = None, explore: Sequence[str] | None = None) -> Slices:
        return compare_by(self.study, by, metrics, self.effective_margin, explore)

    def differences(self, config: str, metrics: Names, most: int) -> Differences:
        """In the first of these metrics, or of the primary ones."""
        if not (names := metric_names(metrics) or primary_metrics(self.study)[0]):
            raise InputError("no trial has finished")
        return differences(self.study, config, names[0], most)

    def savings(self) -> list[str]:
        return [text for number in self.ids if (text := savings.sentence(self.db, number))]

    def bench_runs(self) -> dict[str, list[dict[str, Any]]]:
        return {
            f"#{number}": bench_runs.load(self.db, store.find(self.db, number)).rows for number in self.ids
        }

    def table(self) -> tuple[Iterable[dict[str, Any]], list[str]]:
        """The rows, streamed, and their columns."""
        if self.is_benchmark:
            rows = [
                {"experiment": int(run[1:])} | row for run, own in self.bench_runs().items() for row in own
            ]
            return rows, list(dict.fromkeys(name for row in rows for name in row))
        return results.chosen_rows(self.db, self.ids, self.only), results.columns(self.db, self.ids)

    def figure(self, chart: str | None = None, trial: int | None = None, **options: Any) -> "Figure":
        """`trial` picks the search that `beam_tree` draws; by default, the first."""
        from experiments.history.stored_trial import StoredTrial
        from workbench.charts import catalog

        if self.is_benchmark:
            return catalog.chart(chart or "bench", self.bench_runs(), **options)
        if chart == "beam_tree":
            return catalog.chart(chart, StoredTrial(self.db, trial or self._first_search()).tree(), **options)
        chart = chart or catalog.default_chart(self.study)
        if "margin" in catalog.find_chart(chart).options:
            options = {"margin": self.effective_margin} | options
        return catalog.chart(chart, self.study, **options)

    def _first_search(self) -> int:
        samples = samples_of(self.study)
        for trial in samples.ok.loc[samples.beam_counts > 0, "trial"]:
            return int(trial)
        raise InputError("the chart beam_tree needs a trial with beam_width above 1")


def format_of(path: Path | None, given: str | None) -> str:
    if given is None:
        by_suffix = {suffix: name for name, suffix in SUFFIXES.items()} | {
            ".yml": "yaml",
            ".bundle": "bundle",
        }
        if path is None or path.suffix.lower() not in by_suffix:
            raise InputError(f"give a format: one of {', '.join(SUFFIXES)}")
        return by_suffix[path.suffix.lower()]
    if given not in SUFFIXES:
        raise InputError(f"unknown format {given!r}: {suggestion(given, SUFFIXES)}")
    return given


def export_file(selection: Selection, path: Path, format: str | None = None, **options: Any) -> Path:
    """Write all or nothing: a failed export leaves an earlier file as it was."""
    format = format_of(path, format)
    if format == "votes" and path.suffix.lower() == ".csv":
        format = _VOTES_AS_CSV
    if path.is_dir():
        raise InputError(f"{path} is a folder: give a file's name")
    if not path.parent.is_dir():
        raise InputError(f"the folder {path.parent} does not exist")
    if path.resolve() == selection.db.path.resolve():
        raise InputError(f"{path} is the database itself: export to another file")
    is_pipe_or_device = path.exists() and not path.is_file()
    with (
        nullcontext(path) if is_pipe_or_device else replacing(path.resolve()) as draft,
        draft.open("wb") as stream,
    ):
        export(selection, stream, format, **options)
    return path


def export(
    selection: Selection,
    stream: IO[bytes],
    format: str,
    chart: str | None = None,
    width: int | None = None,
    height: int | None = None,
    **options: Any,
) -> None:
    """`html` is the whole report, or one chart if one is named.

    `options` are the chart's. The report, `md` and `latex` take `metrics`, `by` and `sort`. The report and
    `md` also take a `figure` to show.
    """
    options = {name: value for name, value in options.items() if value is not None}
    if format in _IMAGES or (format == "html" and (chart or selection.is_benchmark)):
        from workbench.charts.export import render

        figure = selection.figure(chart, width=width, height=height, **options)
        stream.write(render(figure, format, width, height))
        return
    metrics, by = options.pop("metrics", None) or options.pop("metric", None), options.pop("by", None)
    sort, shown = options.pop("sort", ""), options.pop("figure", None)
    if shown is not None and format not in ("html", "md"):
        raise InputError(f"a figure goes into html or md; not {format}")
    if chart or width or height or options:
        raise InputError(
            f"a chart, its size and its options need png, svg, pdf, or html with a chart; not {format}"
        )
    if format in ("html", "md", "latex") and not selection.is_benchmark:
        stream.write(_compared(selection, format, metrics, by, sort, shown).encode())
    elif metrics or by or sort:
        raise InputError(
            f"metrics, slices and sorting are for an experiment's md, latex or html; not {format}"
        )
    elif format == "bundle":
        from experiments.history import bundle

        bundle.write(selection.db, _only_one(selection, format), stream)
    elif format in ("jsonl", "csv", "votes", _VOTES_AS_CSV):
        table = _votes(selection) if format.startswith("votes") else selection.table()
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        (tables.write_csv if format.endswith("csv") else tables.write_jsonl)(*table, text)
        text.detach()
    else:
        stream.write(_text(selection, format).encode())


def _compared(
    selection: Selection, format: str, metrics: Names, by: str | None, sort: str, figure: "Figure | None"
) -> str:
    if format == "html":
        from workbench.charts.report import report

        study, margin = selection.study, selection.effective_margin
        return report(study, margin, metrics, by, selection.savings(), sort, figure)
    write = tables.markdown if format == "md" else latex
    comparison = selection.comparison(metrics)
    parts = [write(compact(comparison, sort=sort)) if metrics else write(comparison, sort)]
    if metrics and comparison.equal_cost:
        parts.append(write(tables.Table(*comparison.equal_cost.table())))
    if by:
        slices = selection.slices(by, metrics, explore=())
        sliced = [write(compact(each, slices.heading(value), sort)) for value, each in slices.items()]
        parts = sliced if metrics else parts + sliced
    if figure is not None:
        from workbench.charts.export import markdown_image

        parts.append(markdown_image(figure))
    return "\n".join(parts)


def _votes(selection: Selection) -> tuple[list[dict[str, Any]], list[str]]:
    if not (rows := list(results.vote_rows(selection.db, selection.ids, selection.only))):
        raise InputError("there are no votes on these configurations: the Rate tab takes them")
    return rows, list(rows[0])


def _text(selection: Selection, format: str) -> str:
    from workbench.other_tools import for_other_tool

    if format in ("md", "latex"):
        return (tables.markdown if format == "md" else latex)(tables.bench_table(selection.bench_runs()))
    return (
        _as_file(selection)
        if format == "yaml"
        else for_other_tool(selection.db, selection.ids, selection.only, format)
    )


def _only_one(selection: Selection, format: str) -> int:
    if len(selection.ids) != 1:
        raise InputError(f"the format {format} holds one experiment, and {len(selection.ids)} are chosen")
    return selection.ids[0]


def _as_file(selection: Selection) -> str:
    from experiments.history import searches
    from experiments.spec import files

    db, number = selection.db, _only_one(selection, "yaml")
    record = store.find(db, number)
    # Some candidates of a search, or a replay's overrides, are not in the file that it started from.
    rewritten = selection.only or record.replay_of
    experiment = (store.experiment_of if rewritten else searches.as_written)(db, record)
    if rewritten:
        chosen = chosen_configs(db, [number], selection.only).values()
        configs = {config.name: files.non_default(config.settings) for config in chosen}
        experiment = experiment.model_copy(update={"base": {}, "sweep": {}, "configs": configs})
    return files.to_yaml(experiment)
