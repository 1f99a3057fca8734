"""Every export, from the database. The pages, the command line and the Python API all come through here."""

import io
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from experiments.analysis.comparison import Comparison, compare
from experiments.analysis.study import Study
from experiments.errors import InputError, suggestion
from experiments.history import bench_runs, bundle, results, store
from experiments.history.stored_trial import StoredTrial
from experiments.spec import files
from experiments.spec.llama_cli import llama_cli
from experiments.spec.settings import Settings
from storage import trials
from storage.database import Database
from storage.files import replacing
from workbench.charts import tables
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
    "html": ".html",
    "png": ".png",
    "svg": ".svg",
    "pdf": ".pdf",
    "bundle": ".zip",
}
TEXT_FORMATS = ("jsonl", "csv", "md", "latex", "yaml", "llama-cli")
_IMAGES = ("png", "svg", "pdf")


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

    @cached_property
    def effective_margin(self) -> float | None:
        return self.margin or results.margin_of(self.db, self.ids)

    def comparison(self, metrics: Sequence[str] | None = None) -> Comparison:
        return compare(self.study, metrics, self.effective_margin)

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
        from workbench.charts import catalog

        if self.is_benchmark:
            return catalog.chart(chart or "bench", self.bench_runs(), **options)
        if chart == "beam_tree":
            return catalog.chart(chart, StoredTrial(self.db, trial or self._first_search()).tree(), **options)
        if chart is None:
            timed = catalog.CHARTS[catalog.DEFAULT_CHART].applies(self.study)
            chart = catalog.DEFAULT_CHART if timed else "metric"
        if "margin" in catalog.find_chart(chart).options:
            options = {"margin": self.effective_margin} | options
        return catalog.chart(chart, self.study, **options)

    def _first_search(self) -> int:
        for row in self.table()[0]:
            if row["beams"]:
                return int(row["trial"])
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
    """`html` is the whole report, or one chart if one is named. `options` are the chart's."""
    if format in _IMAGES or (format == "html" and (chart or selection.is_benchmark)):
        from workbench.charts.export import render

        stream.write(render(selection.figure(chart, **options), format, width, height))
    elif chart or width or height or any(value is not None for value in options.values()):
        raise InputError(
            f"a chart, its size and its options need png, svg, pdf, or html with a chart; not {format}"
        )
    elif format == "bundle":
        bundle.write(selection.db, _only_one(selection, format), stream)
    elif format in ("jsonl", "csv"):
        text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
        (tables.write_jsonl if format == "jsonl" else tables.write_csv)(*selection.table(), text)
        text.detach()
    else:
        stream.write(_text(selection, format).encode())


def _text(selection: Selection, format: str) -> str:
    if format == "html":
        from workbench.charts.report import report

        return report(selection.study, selection.effective_margin)
    if format in ("md", "latex"):
        source = (
            tables.bench_table(selection.bench_runs()) if selection.is_benchmark else selection.comparison()
        )
        return tables.markdown(source) if format == "md" else latex(source)
    return _as_file(selection) if format == "yaml" else _as_commands(selection)


def _only_one(selection: Selection, format: str) -> int:
    if len(selection.ids) != 1:
        raise InputError(f"the format {format} holds one experiment, and {len(selection.ids)} are chosen")
    return selection.ids[0]


def _as_file(selection: Selection) -> str:
    db, number = selection.db, _only_one(selection, "yaml")
    experiment = store.experiment_of(db, store.find(db, number))
    # A replay's overrides are in its configurations, and not in the file that it started from.
    if selection.only or store.find(db, number).replay_of:
        chosen = results.chosen_configs(db, [number], selection.only).values()
        configs = {config.name: files.non_default(config.settings) for config in chosen}
        experiment = experiment.model_copy(update={"base": {}, "sweep": {}, "configs": configs})
    return files.to_yaml(experiment)


def _as_commands(selection: Selection) -> str:
    db, blocks = selection.db, []
    store.experiment_of(db, store.find(db, selection.ids[0]))
    for (number, position), config in results.chosen_configs(db, selection.ids, selection.only).items():
        trial = next(trials.stream(db, number, trials.BULKY, config=position, status="ok"), None)
        evidence = (trial and trial.outcome.evidence) or {}
        resolved = evidence.get("resolved", {})
        settings = config.settings | {
            name: resolved[name]
            for name in ("template", "kv_type", "flash_attention", "threads")
            if name in resolved
        }
        pinned = resolved.get("pinning", "none") != "none"
        cpus = [cpu for own in evidence.get("thread_cpus") or () for cpu in own] if pinned else []
        settings["context"] = settings["context"] or max(4096, resolved.get("context", 0))
        blocks.append(f"# {' '.join(config.name.split())}\n{llama_cli(Settings.parse(settings), cpus)}")
    return "\n".join(blocks)
