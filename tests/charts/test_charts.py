import dataclasses
import html
import json

import numpy as np
import pytest
from scipy import stats

from experiments.analysis.comparison import compare
from experiments.analysis.study import Config, Vote
from experiments.errors import InputError
from experiments.metrics.measures import known_measures
from tests.analysis.synthetic import configs, full_study, study_of, swept
from tests.charts.sources import HOSTILE, OF_OTHER_STUDIES, beam_nodes, bench_rows, hostile_sources
from workbench.charts.catalog import CHARTS, chart, choices
from workbench.charts.text import labels
from workbench.charts.theme import DARK, looks
from workbench.charts.tradeoff import frontier


@pytest.fixture(scope="module")
def study():
    return full_study(configs("a", "b", "c"), prompts=4, turns=3, tokens=21, workers=2)


@pytest.fixture(scope="module")
def grid():
    return full_study(swept(["a"], beam_width=[4, 1, 2], rope=["native", "opencl"]), prompts=3)


def means(study, column, geometric=False):
    """The design is balanced, so the mean over prompts or rounds is the mean over rows."""
    by_config = study.trials.dropna(subset=column).groupby("config", sort=False)[column]
    return by_config.agg(stats.gmean if geometric else "mean")


def dots(figure, axis="x"):
    return [trace for trace in figure.data if trace.xaxis == axis and trace.error_x.array is not None]


def ends(values, bars):
    return [values[0] - bars.arrayminus[0], values[0] + bars.array[0]]


def notes(figure):
    return html.unescape(figure.layout.title.subtitle.text).replace("<br>", " ")


def test_tradeoff_plots_the_rows_and_the_comparisons_intervals(study):
    points = dots(chart("tradeoff", study, quality="rep_4"))
    assert [trace.x[0] for trace in points] == pytest.approx(means(study, "ms_per_token", True).tolist())
    assert [trace.y[0] for trace in points] == pytest.approx(means(study, "rep_4").tolist())
    latency, quality = compare(study, ["ms_per_token", "rep_4"]).rows[-2:]
    assert ends(points[-1].x, points[-1].error_x) == pytest.approx([latency.low, latency.high])
    assert ends(points[-1].y, points[-1].error_y) == pytest.approx([quality.low, quality.high])


def test_the_frontier_follows_each_direction(study):
    measures = known_measures()
    points = {"a": (1, 0.5), "twin": (1, 0.5), "b": (2, 0.1), "slow": (3, 0.1), "c": (3, 0.9)}
    assert frontier(points, measures["total_ms"], measures["rep_4"]) == ["a", "twin", "b"]
    assert frontier(points, measures["total_ms"], measures["correct"]) == ["a", "twin", "c"]
    figure = chart("tradeoff", study, quality="perplexity")
    assert "no Pareto frontier" in notes(figure) and len(figure.data) == 3


def test_a_flat_share_is_not_the_default_and_keeps_to_its_bounds(study):
    flat = dataclasses.replace(study, trials=study.trials.assign(echo=0.0))
    assert "Echo" in chart("tradeoff", study).layout.yaxis.title.text
    assert "Repeated" in chart("tradeoff", flat).layout.yaxis.title.text
    limits = chart("tradeoff", flat, quality="echo").layout.yaxis.autorangeoptions
    assert (limits.clipmin, limits.clipmax) == (-0.05, 1.05)
    assert chart("echo_by_turn", study).layout.xaxis.tickvals == (2, 3)


def test_a_sweep_without_named_configurations_is_labelled_by_its_points():
    setups = swept(["default"], t=[1.0, 2.0, 3.0], k=[5, 40])
    unnamed = full_study(
        [dataclasses.replace(c, name=c.name[9:-1], baseline=None) for c in setups], prompts=2
    )
    assert [trace.name for trace in chart("sweep", unnamed).data if trace.showlegend] == ["k=5", "k=40"]
    assert chart("heatmap", unnamed).layout.xaxis.ticktext == ("1", "2", "3")


def test_win_rate_is_a_quality_axis(study):
    votes = [Vote("a", "b", winner, f"p{i}") for i, winner in enumerate(["left", "tie", "right", "right"])]
    voted = dataclasses.replace(study, votes=votes)
    figure = chart("tradeoff", voted, quality="win_rate")
    assert [trace.y[0] for trace in dots(figure)] == [0.375, 0.625]
    assert "for lack of one of the two metrics: c." in notes(figure)
    assert [trace.x[0] for trace in dots(chart("metric", voted, metric="win_rate"))] == [0.375, 0.625]


def test_metric_and_speed_plot_estimates_and_every_raw_value(study):
    figure = chart("metric", study, metric="rep_4")
    assert [x for trace in figure.data[::2] for x in trace.x] == study.trials["rep_4"].tolist()
    assert [trace.x[0] for trace in dots(figure)] == pytest.approx(means(study, "rep_4").tolist())
    totals = [trace.x[0] for trace in dots(chart("speed", study), "x2")]
    assert totals == pytest.approx(means(study, "total_ms", True).tolist())


def test_forest_plots_paired_changes_filled_as_the_table_rules(study):
    figure = chart("forest", study, metrics=["ms_per_token", "perplexity", "rep_4"])
    speeds, repeats = means(study, "ms_per_token", True), means(study, "rep_4")
    assert [trace.x[0] for trace in dots(figure)] == pytest.approx((speeds / speeds["a"]).tolist()[1:])
    assert [trace.x[0] for trace in dots(figure, "x3")] == pytest.approx(
        (repeats - repeats["a"]).tolist()[1:]
    )
    verdicts = compare(study).frame().query("config != 'a'").set_index("metric")["verdict"]
    found = verdicts[["ms_per_token", "perplexity", "rep_4"]].isin(["better", "worse", "higher", "lower"])
    assert [trace.marker.color != "#ffffff" for trace in figure.data] == found.tolist()


def test_forest_gives_the_change_of_a_share_in_points(study):
    axis = chart("forest", study, metrics=["rep_4"]).layout.xaxis
    assert len(axis.tickvals) > 1
    assert [float(text.replace("−", "-")) for text in axis.ticktext] == pytest.approx(
        [100 * tick for tick in axis.tickvals]
    )


def test_sweep_and_heat_map_put_each_value_at_its_point(grid):
    expected = means(grid, "rep_4")
    table = [
        [expected[f"a [beam_width={w}, rope={rope}]"] for w in (1, 2, 4)] for rope in ("native", "opencl")
    ]
    lines = chart("sweep", grid, metric="rep_4").data[1::2]
    np.testing.assert_allclose(np.mean([trace.x for trace in lines], axis=0), (1, 2, 4))
    assert 0 < lines[1].x[0] - lines[0].x[0] < 0.05
    np.testing.assert_allclose([trace.y for trace in lines], table)
    np.testing.assert_allclose(chart("heatmap", grid, metric="rep_4").data[0].z, table)
    np.testing.assert_allclose(
        chart("heatmap", grid, metric="rep_4", x="rope").data[0].z, np.transpose(table)
    )


def test_beam_widths_named_one_by_one_make_one_line():
    study = full_study([Config(f"beam {w}", f"beam {w}", {}, {"beam_width": w}, None) for w in (1, 2, 8)])
    points = chart("beam_width", study).data[1::2]
    assert [trace.x for trace in points] == [(1, 2, 8)] * 3
    assert points[1].y == pytest.approx(means(study, "logprob").tolist())


def test_step_charts_plot_the_stored_steps(study):
    steps = np.array(study.trials.query("config == 'c'")["token_ms"].tolist())
    box = chart("token_latency", study).data[-2]
    assert box.lowerfence + box.median + box.upperfence == pytest.approx(np.percentile(steps, (5, 50, 95)))
    curve = chart("latency_by_position", study).data[-1]
    assert curve.x == tuple(range(2, 22)) and curve.y == pytest.approx(steps.mean(axis=0))


def test_the_parts_of_the_time_add_up(study):
    parts = {trace.name: np.array(trace.x) for trace in chart("time_split", study).data}
    assert sum(parts.values()) == pytest.approx(means(study, "total_ms").tolist())
    assert parts["Sampling"] == pytest.approx(means(study, "sampling_ms").tolist())
    assert parts["RoPE"] == pytest.approx([0, 1.5 * 20, 0])


def test_repetition_by_position_on_paper():
    texts = {"p": "a b c d a b c d a", "q": "a b c d e f g h"}
    study = study_of([{"config": "a", "prompt": p, "text": text, "rep_4": 0.1} for p, text in texts.items()])
    curve = chart("repetition_by_position", study).data[-1]
    assert (curve.x, curve.y) == ((4, 5, 6, 7, 8, 9), (0, 0, 0, 0, 0.5, 1))


def test_echo_by_turn_and_workers_plot_the_rows(study):
    own = study.trials.query("config == 'c'")
    curve = chart("echo_by_turn", study).data[-1]
    assert curve.x == pytest.approx((2, 3), abs=0.02) and curve.y == pytest.approx(
        own.groupby("turn")["echo"].mean().dropna().tolist()
    )
    median = own.query("worker == 1").groupby("round")["queue_ms"].median().mean()
    assert dots(chart("workers", study))[-2].x[0] == pytest.approx(median)


def test_the_tree_writes_out_every_living_token_and_the_winner_in_order():
    nodes = beam_nodes(8, 100)
    figure = chart("beam_tree", nodes)
    written = [trace for trace in figure.data if trace.mode == "text" and trace.hovertext]
    spots = [spot for trace in written for spot in zip(trace.x, trace.y, trace.text, strict=True)]
    assert len({spot[:2] for spot in spots}) == sum(node.state != "pruned" for node in nodes)
    path = [next(node for node in nodes if node.state == "winner")]
    while path[0].parent >= 0:
        path.insert(0, nodes[path[0].parent])
    assert [text for _, lane, text in spots if lane == 0] == [f"<b>{node.piece.strip()}</b>" for node in path]
    assert sum(len(trace.hovertext or ()) for trace in figure.data if trace.mode == "markers") == sum(
        node.state != "continued" for node in nodes
    )


def test_a_tree_too_large_says_what_it_leaves_out():
    assert "Steps 5 to 124 of 130" in notes(chart("beam_tree", beam_nodes(2, 130), start=5))
    assert "nodes are not" in notes(chart("beam_tree", beam_nodes(32, 3)))


def test_benchmark_charts_plot_the_rows_of_each_run():
    runs = {"old": bench_rows(["x", "y"]), "new": bench_rows(["x", "y"], speed=2)}
    rows = [row for row in runs["new"] if row["impl"] == "vector"]

    def plotted(name):
        return next(trace for trace in chart(name, runs).data if trace.name == "vector, new")

    assert plotted("bench").x == tuple(row["median_us"] for row in rows)
    assert plotted("bench_bandwidth").x == tuple(row["gb_per_s"] for row in rows)
    saved = plotted("bench_saved")
    assert saved.x == pytest.approx([100 * (1 - row["ratio"]) for row in rows])
    assert ends(saved.x, saved.error_x) == pytest.approx(
        [100 * (1 - rows[0][f"ratio_{e}"]) for e in ("high", "low")]
    )


def test_a_configuration_keeps_its_colour(study):
    colour = looks(study)["c"].colour
    for source in (study, study.select(["b", "c"])):
        for name in ("tradeoff", "metric", "speed", "echo_by_turn", "latency_by_position", "workers"):
            assert chart(name, source, dark=True).data[-1].marker.color == colour


@pytest.mark.parametrize(
    "setups",
    [
        configs(*(f"{'long ' * 20}{index}{' name' * 20}" for index in range(30))),
        swept(
            ["x" * 50, "y"],
            **{"samplers.dry.multiplier": [0.2, 0.4, 0.6, 0.8, 1], "rope_freq_base": [1, 2, 3]},
        ),
    ],
)
def test_thirty_configurations_stay_apart(setups):
    study = full_study(setups, prompts=1, seeds=1, tokens=8)
    assert len({(look.colour, look.symbol) for look in looks(study).values()}) == 30
    shown = labels([config.name for config in setups])
    assert len(set(shown)) == 30 and max(len(line) for label in shown for line in label.split("<br>")) <= 44


def test_failed_trials_are_counted_in_every_chart():
    study = hostile_sources()["study"]
    for name, entry in CHARTS.items():
        if entry.source == "study" and name not in OF_OTHER_STUDIES:
            assert "1 failed" in notes(chart(name, study)), name


def test_a_chart_shows_the_latency_of_one_machine(study):
    slow = study.trials[:24].assign(machine="slow", ms_per_token=500.0)
    both = study_of([*study.trials.to_dict("records"), *slow.to_dict("records")])
    figure = chart("tradeoff", both)
    assert dots(figure)[0].x[0] == pytest.approx(means(study, "ms_per_token", True)["a"])
    assert "host alone, one of 2 machines" in notes(figure)
    assert dots(chart("tradeoff", both, machine="slow"))[0].x[0] == pytest.approx(500)
    assert choices("tradeoff", both)["machine"] == ["host", "slow"]


@pytest.mark.parametrize("name", [name for name in CHARTS if name not in OF_OTHER_STUDIES])
def test_markup_stays_text(name):
    figure = chart(name, hostile_sources()[CHARTS[name].source], dark=True)
    spec = json.dumps(json.loads(figure.to_json())).replace('"texttemplate": "%{text}"', "")
    assert html.escape(HOSTILE[:4]) in spec and figure.layout.paper_bgcolor == DARK.paper
    assert not [live for live in ("<a", "%{", "{{", "$") if live in spec]


def test_one_trial_draws_no_interval():
    figure = chart("tradeoff", full_study(configs("a", "b"), prompts=1, seeds=1))
    assert {trace.error_x.array + trace.error_y.array for trace in dots(figure)} == {(None, None)}
    assert "has no interval" in notes(figure) and "95%" not in notes(figure)


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("forrest", {}, "did you mean 'forest'"),
        ("metric", {"metrik": "rep_4"}, "did you mean 'metric'"),
        ("metric", {"metric": "correct"}, "no finished trial here has a value of correct"),
        ("forest", {"metrics": list("abcde")}, "1 to 4 metrics"),
        ("tradeoff", {"machine": "other"}, "unknown machine"),
        ("sweep", {}, "needs a sweep"),
        ("beam_tree", {}, "needs one beam search"),
        ("bench", {}, "needs a benchmark run"),
    ],
)
def test_what_cannot_be_drawn_says_why(study, name, options, cause):
    with pytest.raises(InputError, match=cause):
        chart(name, study, **options)


def test_without_latency_only_quality_charts_apply():
    study = study_of([{"config": name, "prompt": "p", "rep_4": 0.1, "total_ms": None} for name in "ab"])
    applying = [name for name, entry in CHARTS.items() if entry.applies(study)]
    assert applying == ["metric", "forest", "repetition_by_position"]
    with pytest.raises(InputError, match="throughput mode"):
        chart("tradeoff", study)
