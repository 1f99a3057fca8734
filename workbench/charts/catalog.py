"""Every chart by name. The pages, the command line and the Python API all draw through here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from plotly.graph_objects import Figure

from experiments.analysis import likelihood
from experiments.analysis.comparison import metric_names
from experiments.analysis.costs import methods_differ
from experiments.analysis.primary import primary_metrics
from experiments.analysis.samples import samples_of
from experiments.analysis.study import Study, differing_settings
from experiments.decoding.records import TreeNode
from experiments.errors import InputError, suggestion
from workbench.charts import benchmarks, by_config, curves, speculation, sweeps, timing
from workbench.charts.axes import Choice
from workbench.charts.beam_tree import beam_tree
from workbench.charts.canvas import WIDTH, Frame, fit
from workbench.charts.export import check_size
from workbench.charts.frontier import COST_AXES, compute, frontier, weighs_kl_against_speed
from workbench.charts.likelihood import likelihood_by_position
from workbench.charts.methods import is_numeric
from workbench.charts.over_seeds import over_seeds
from workbench.charts.theme import DARK, LIGHT, swept_axes
from workbench.charts.tradeoff import MOST_UNNUMBERED, tradeoff
from workbench.charts.tuning import is_a_search, tuning
from workbench.charts.view import View

Source = Study | Sequence[TreeNode] | benchmarks.Runs
SourceKind = Literal["study", "tree", "benchmark"]
FRAME_OPTIONS = ("log_x", "log_y", "x_range", "y_range", "panels")
"""Those that every chart takes."""
_SOURCES = {"study": "an experiment's trials", "tree": "one beam search", "benchmark": "a benchmark run"}


@dataclass(frozen=True)
class Need:
    met: Callable[[Study], object]
    what: str


@dataclass(frozen=True)
class Chart:
    title: str
    draw: Callable[..., Figure]
    options: tuple[str, ...] = ()
    need: Need | None = None
    source: SourceKind = "study"
    leads: Callable[[Study], object] | None = None
    """Whether it is a study's own chart. The last in the catalogue that says so is drawn by default."""
    metrics: tuple[str, ...] = ("metric", "metrics", "latency", "quality")
    """The options that name a metric."""
    only: Collection[str] = ()
    """The metrics that it can draw, if not all."""

    def lacks(self, source: Source) -> str | None:
        """What it needs and this source does not have."""
        kind = (
            "study" if isinstance(source, Study) else "benchmark" if isinstance(source, Mapping) else "tree"
        )
        if kind != self.source:
            return _SOURCES[self.source]
        if not isinstance(source, Study):
            return None
        if samples_of(source).ok.empty:
            return "a finished trial"
        return self.need.what if self.need and not self.need.met(source) else None

    def applies(self, source: Source) -> bool:
        return self.lacks(source) is None


def _has(name: str) -> Callable[[Study], bool]:
    return lambda study: name in samples_of(study).measures


_TIMED = Need(_has("total_ms"), "latency, which throughput mode does not measure: try the metric chart")
_STEPS = Need(_has("ms_per_token"), "timed outputs of several tokens")
_TWO = Need(lambda study: len(samples_of(study).measures) > 1, "two metrics")
_TRIES = Need(
    lambda study: _has("correct")(study) and samples_of(study).attempts.counts,
    "checked answers, and several seeds or beams for a prompt",
)
_PAIRS = Need(
    lambda study: {config.baseline for config in study.configs} & {config.name for config in study.configs},
    "a configuration and a baseline to compare it with",
)
_AXIS = Need(lambda study: swept_axes(study.configs), "a sweep")
_AXES = Need(lambda study: len(swept_axes(study.configs)) > 1, "a sweep over two parameters")
_WORDS = Need(_has("rep_4"), "outputs of four words or more")
_TURNS = Need(
    lambda study: _has("echo")(study) and samples_of(study).tags["turn"].any(), "prompts with turns"
)
_SEARCH = Need(lambda study: study.search, "a search, or the experiment that confirms one")
_WIDTHS = Need(lambda study: "beam_width" in differing_settings(study.configs), "several beam widths")
_COSTS = Need(
    lambda study: _has("tokens_spent")(study) or (methods_differ(study.configs) and _has("total_ms")(study)),
    "what each trial spent, which trials from before that was recorded lack: replay them",
)
_ROUNDS = Need(
    lambda study: "worker" in study.trials and samples_of(study).tags["round"].max() >= 0,
    "a run with several workers or with arrivals",
)


def _is_a_crowded_sweep(study: Study) -> bool:
    swept = any(map(is_numeric, swept_axes(study.configs).values()))
    return swept and (len(study.configs) > MOST_UNNUMBERED or not _TIMED.met(study))


CHARTS = {
    "tradeoff": Chart("Latency against quality", tradeoff, ("latency", "quality", "machine"), _TIMED),
    "frontier": Chart(
        "Any two metrics",
        frontier,
        ("x", "y", "axis", "machine"),
        _TWO,
        leads=lambda study: _is_a_crowded_sweep(study) or weighs_kl_against_speed(study),
        metrics=("x", "y"),
    ),
    "compute": Chart(
        "Quality against compute",
        compute,
        ("metric", "cost", "machine"),
        _COSTS,
        leads=lambda study: methods_differ(study.configs) and _has("tokens_spent")(study),
        metrics=("metric", "cost"),
    ),
    "metric": Chart("One metric by configuration", by_config.by_metric, ("metric", "machine")),
    "forest": Chart("Change from the baseline", by_config.forest, ("metrics", "margin"), _PAIRS),
    "sweep": Chart("Along a swept parameter", sweeps.sweep, ("metrics", "axis", "machine"), _AXIS),
    "heatmap": Chart("Over two swept parameters", sweeps.heatmap, ("metric", "x", "y", "machine"), _AXES),
    "beam_width": Chart("Beam width", sweeps.beam_width, ("metrics", "machine"), _WIDTHS),
    "over_seeds": Chart("Pass@K and majority@K", over_seeds, (), _TRIES),
    "speed": Chart("Time per token and in total", by_config.speed, ("machine",), _TIMED),
    "token_latency": Chart("Distribution of per-token latency", timing.token_latency, ("machine",), _STEPS),
    "latency_by_position": Chart("Latency by position", curves.latency_by_position, ("machine",), _STEPS),
    "time_split": Chart("Where the time goes", timing.time_split, ("machine",), _TIMED),
    "repetition_by_position": Chart("Repetition by position", curves.repetition_by_position, (), _WORDS),
    "likelihood_by_position": Chart(
        "Likelihood by position",
        likelihood_by_position,
        ("metric",),
        Need(lambda study: study.mode == "likelihood", "an experiment with mode: likelihood"),
        leads=lambda study: not weighs_kl_against_speed(study),
        only=likelihood.SUMS,
    ),
    "echo_by_turn": Chart("Echo by turn", curves.by_turn, ("metric", "machine"), _TURNS),
    "speculation": Chart(
        "Speed-up against draft length",
        speculation.draw,
        ("machine",),
        Need(speculation.plain_twins, "a configuration that speculates, and the same one without"),
    ),
    "workers": Chart("Latency of each worker", timing.workers, (), _ROUNDS),
    "tuning": Chart("Best so far, against the budget", tuning, (), _SEARCH, leads=is_a_search),
    "beam_tree": Chart("Beam search tree", beam_tree, ("start",), source="tree"),
    "bench": Chart("Benchmark latency", benchmarks.latency, source="benchmark"),
    "bench_saved": Chart("Percentage saved", benchmarks.saved, source="benchmark"),
    "bench_bandwidth": Chart("Memory bandwidth", benchmarks.bandwidth, source="benchmark"),
}


def find_chart(name: str) -> Chart:
    if name not in CHARTS:
        raise InputError(f"unknown chart {name!r}: {suggestion(name, CHARTS)}")
    return CHARTS[name]


def default_chart(study: Study) -> str:
    leading = [
        name for name, entry in CHARTS.items() if entry.leads and entry.applies(study) and entry.leads(study)
    ]
    return leading[-1] if leading else "tradeoff" if CHARTS["tradeoff"].applies(study) else "metric"


def chart(
    name: str,
    source: Source,
    *,
    dark: bool = False,
    heading: bool = True,
    width: int | None = None,
    height: int | None = None,
    log_x: bool | None = None,
    log_y: bool | None = None,
    x_range: str | Sequence[Any] | None = None,
    y_range: str | Sequence[Any] | None = None,
    panels: str | int | Sequence[int] | None = None,
    **options: Any,
) -> Figure:
    """Draw a chart, laid out for this size in pixels. An option that is None takes its default."""
    entry = find_chart(name)
    check_size(width, height)
    given = {option: value for option, value in options.items() if value is not None}
    if "metric" in given and "metrics" in entry.options:
        given["metrics"] = given.pop("metric")
    if "metrics" in given:
        given["metrics"] = metric_names(given["metrics"])
        if "metric" in entry.options and len(given["metrics"]) == 1:
            (given["metric"],) = given.pop("metrics")
    for option in given:
        if option not in entry.options:
            hint = suggestion(option, (*entry.options, *FRAME_OPTIONS))
            raise InputError(f"the chart {name} has no option {option!r}: {hint}")
    if lacking := entry.lacks(source):
        raise InputError(f"the chart {name} needs {lacking}")
    axes = Choice.parse("x", log_x, x_range), Choice.parse("y", log_y, y_range)
    frame = Frame(
        DARK if dark else LIGHT, int(width or WIDTH), height, heading, *axes, _panel_numbers(panels)
    )
    if isinstance(source, Study):
        figure = entry.draw(View(source, frame, given.pop("machine", None)), **given)
    else:
        figure = entry.draw(source, frame, **given)
    fit(figure, frame)
    return figure


def _panel_numbers(given: str | int | Sequence[int] | None) -> list[int]:
    listed = given if isinstance(given, list | tuple | range) else [] if given is None else [given]
    texts = metric_names([str(each) for each in listed])
    if not all(text.isdecimal() and len(text) < 9 for text in texts):
        raise InputError(f"panels takes their numbers, counted from 1, as in 1,3; got {given!r:.40}")
    return list(dict.fromkeys(map(int, texts)))


def choices(name: str, study: Study) -> dict[str, list[str]]:
    """For each of a chart's options that is chosen from a list, what this study offers."""
    samples, entry = samples_of(study), find_chart(name)
    measures = samples.measures | {name: samples.measure(name) for name in primary_metrics(study)[0]}
    timed = [metric for metric, measure in measures.items() if measure.kind == "latency"]
    offered = {option: list(swept_axes(study.configs)) for option in ("axis", "x", "y")}
    offered |= {
        option: [each for each in measures if each in (entry.only or measures)] for option in entry.metrics
    }
    offered |= {"latency": timed, "quality": [metric for metric in measures if metric not in timed]}
    offered["cost"] = [metric for metric in COST_AXES if metric in measures]
    offered["machine"] = samples.machines if len(samples.machines) > 1 else []
    return {option: offered[option] for option in entry.options if offered.get(option)}
