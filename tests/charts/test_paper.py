"""The figure and the table that go into a paper."""

import dataclasses
import itertools
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from experiments.analysis.comparison import compare
from experiments.analysis.study import Config
from experiments.errors import InputError
from tests.analysis.synthetic import configs, full_study, study_of, swept
from tests.charts.sources import bench_rows
from tests.conftest import missing
from workbench.charts import tables
from workbench.charts.catalog import chart, default_chart
from workbench.charts.compact import compact
from workbench.charts.export import render
from workbench.charts.latex import latex
from workbench.charts.methods import methods

SAMPLERS = ["pure sampling", "top-k 40", "top-p 0.9", "min-p 0.1"]
HEAT = "samplers.temperature.t"


@pytest.fixture(scope="module")
def heated():
    """Untimed. The curves start together and part, as real ones do."""
    rng, setups = np.random.default_rng(0), swept(SAMPLERS, **{HEAT: [1.5, 0.3, 0.6, 0.9, 1.2]})
    records = [
        {"config": config.name, "prompt": f"p{prompt}"}
        | {"diversity": min(0.3 + 0.35 * t * (1 + 0.1 * rank) + rng.normal(0, 0.03), 1)}
        | {"perplexity": np.exp(1 + t * t * (1.6 - 0.4 * rank) + rng.normal(0, 0.2))}
        for config in setups
        for t, rank in [(config.point[HEAT], SAMPLERS.index(config.family))]
        for prompt in range(8)
    ]
    return dataclasses.replace(study_of(records), configs=setups)


def test_the_frontier_has_a_curve_for_each_method_through_the_comparisons_estimates(heated):
    figure = chart("frontier", heated, x="diversity", y="perplexity", log_y=True)
    rows = compare(heated, "diversity,perplexity").frame().set_index(["metric", "config"])
    curves = [trace for trace in figure.data if trace.name]
    assert [trace.name for trace in curves] == SAMPLERS and figure.layout.yaxis.type == "log"
    for trace in curves:
        names = [f"{trace.name} [{HEAT}={t}]" for t in (0.3, 0.6, 0.9, 1.2, 1.5)]
        assert trace.x == pytest.approx(rows.loc["diversity"].loc[names, "estimate"].tolist())
        assert np.add(trace.y, trace.error_y.array) == pytest.approx(
            rows.loc["perplexity"].loc[names, "high"]
        )
    assert len({trace.line.dash for trace in curves}) == len({t.marker.symbol for t in curves}) == 4
    assert default_chart(heated) == "frontier"
    flat = dataclasses.replace(heated, trials=heated.trials.assign(diversity=0.0))
    with pytest.raises(InputError, match="log_x needs values above 0"):
        chart("frontier", flat, x="diversity", log_x=True)


def test_a_far_value_puts_a_row_chart_on_a_logarithmic_axis(heated):
    assert chart("metric", heated, metric="perplexity").layout.xaxis.type == "log"
    assert chart("metric", heated, metric="perplexity", log_x=False).layout.xaxis.type == "linear"
    assert chart("metric", heated, metric="diversity").layout.xaxis.type != "log"


@pytest.mark.parametrize(("width", "columns"), [(330, 1), (620, 2), (960, 4)])
def test_a_grid_of_curves_has_as_many_columns_as_fit(width, columns):
    study = full_study(configs(*"abcdefgh"), prompts=3, seeds=1, tokens=8)
    layout = chart("latency_by_position", study, width=width).layout
    assert len({layout[name].domain for name in layout if name.startswith("xaxis")}) == columns


def test_every_chart_takes_ranges_scales_and_a_subset_of_its_panels(heated):
    figure = chart("sweep", heated, metrics="diversity,perplexity", panels=[2], log_y=True, x_range=",1")
    assert "Perplexity" in figure.layout.yaxis.title.text and figure.layout.yaxis.type == "log"
    assert figure.layout.xaxis.range[1] == 1 and figure.layout.xaxis.title.text == "temperature"
    assert {trace.yaxis for trace in figure.data} == {"y"} and sum(t.showlegend for t in figure.data) == 4
    zoomed = chart("frontier", heated, x="diversity", y="perplexity", x_range="40%,0.6", y_range=(2, 9))
    assert zoomed.layout.xaxis.range == (0.4, 0.6) and "outside" in zoomed.layout.title.subtitle.text
    assert all(0.4 <= note.x <= 0.6 for note in zoomed.layout.annotations)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"x_range": "1"}, "its two ends"),
        ({"x_range": "nan,1"}, "its two ends"),
        ({"x_range": (2, 1)}, "must rise"),
        ({"x_range": "20,80"}, "holds none of the values"),
        ({"x_range": "0,1", "log_x": True}, "above 0"),
        ({"log_y": True}, "lists names"),
        ({"panels": "2"}, "no panel 2"),
        ({"panels": "first"}, "their numbers"),
    ],
)
def test_axes_that_cannot_be_drawn_are_refused(heated, options, cause):
    with pytest.raises(InputError, match=cause):
        chart("metric", heated, metric="diversity", **options)


@pytest.mark.parametrize("speed", [1, 0.5, 0.18, 100])
def test_a_logarithmic_axis_writes_its_ticks_out(speed):
    rows = [row for row in bench_rows(["x", "y"], speed) if row["impl"] != "copy"]
    axis = chart("bench", {"run": rows}).layout.xaxis
    assert [float(text.replace(",", "")) for text in axis.ticktext] == pytest.approx(axis.tickvals)
    assert len(axis.tickvals) > 1


def test_a_swept_table_names_its_rows_in_words_and_says_what_each_is_compared_with(heated):
    tuned = [dataclasses.replace(heated.configs[0], tuned={"samplers.top_p.p": 0.8}), *heated.configs[1:]]
    comparison = compare(dataclasses.replace(heated, configs=tuned), "diversity")
    table = compact(comparison)
    assert table.header[-1] == "Compared with" and table.rows[0][0].endswith("1.5 (top-p 0.8)")
    name, entries = table.rows[11]
    assert (name, entries[-1].value) == ("top-p 0.9 at temperature 0.3", "pure sampling")
    assert table.rows[1][1][-1].value == "temperature 1.5"
    assert "samplers" not in latex(table)


def test_each_method_follows_its_own_parameter_and_is_named_by_what_sets_it_apart():
    chains = {"k": [{"type": "top_k"}, {"type": "sample"}], "p": [{"type": "top_p"}, {"type": "sample"}]}
    points = [{"samplers": chains[n], f"samplers.top_{n}.{n}": v} for n in chains for v in (2, 1)]
    found = methods([Config(str(point), "default", point, {}, None) for point in points])
    assert [(each.name, each.axis) for each in found] == [(f"top_{n}", f"samplers.top_{n}.{n}") for n in "kp"]
    assert [config.point for config in found[0].configs] == [points[1], points[0]]


@pytest.mark.slow
def test_at_one_columns_width_no_label_covers_another_or_leaves_the_figure(heated, chromium, tmp_path):
    if sys.platform == "linux" and not subprocess.check_output(["fc-list", "Liberation Sans"]):
        missing("Liberation Sans is not installed")
    figure = chart("frontier", heated, x="diversity", y="perplexity", log_y=True, width=330)
    (file := tmp_path / "figure.html").write_bytes(render(figure, "html", 330))
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_page()
        page.goto(file.as_uri())
        texts = page.locator(".annotation-text, .gtitle, .gtitle-subtitle, .xtitle, .ytitle")
        names = texts.all_text_contents()
        boxes = texts.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")
    assert all(any(name in text for text in names) for name in SAMPLERS)
    assert all(box["left"] >= 0 and box["right"] <= 330 for box in boxes)
    for a, b in itertools.combinations(boxes, 2):
        gaps = (
            a["left"] - b["right"],
            b["left"] - a["right"],
            a["top"] - b["bottom"],
            b["top"] - a["bottom"],
        )
        assert max(gaps) > -2


@pytest.mark.parametrize("world", range(6))
def test_beam_width_lines_across_experiments_are_named_for_what_they_hold(world):
    rng, setups, owners = np.random.default_rng(world), [], {}
    for number, limit in enumerate(rng.choice([16, 32], 3).tolist(), 1):
        sweep = rng.random() < 0.5
        for width in sorted(rng.choice([1, 2, 4, 8], 2, replace=False).tolist()):
            name = f"#{number} beam_width={width}" if sweep else f"#{number} beam {width}"
            family, point = (f"#{number} default", {"beam_width": width}) if sweep else (name, {})
            setups.append(Config(name, family, point, {"beam_width": width, "max_tokens": limit}, None))
            owners[name] = number
    study = full_study(setups, prompts=1, seeds=1, tokens=8)
    study = dataclasses.replace(
        study, trials=study.trials.assign(experiment=study.trials["config"].map(owners))
    )
    figure, seen = chart("beam_width", study, metric="logprob"), 0
    for line, marks in zip(figure.data[::2], figure.data[1::2], strict=True):
        held = [
            config for config in setups if any(f"<b>{config.name}</b>" in text for text in marks.hovertext)
        ]
        seen += len(held)
        assert set(re.findall(r"#(\d)", line.name)) == {str(owners[config.name]) for config in held}
        assert len(set(line.x)) == len(line.x) and "beam" not in line.name
        if len({config.settings["max_tokens"] for config in setups}) > 1:
            assert all(f"max tokens {config.settings['max_tokens']}" in line.name for config in held)
    assert seen == 6


def test_the_compact_table_on_paper():
    wobble = [0.01, -0.01, 0.02, -0.02, 0.0, 0.005, -0.005, 0.0]
    records = [
        {"config": config, "prompt": f"p{index}", "rep_4": rep + each * sign, "perplexity": level}
        for config, rep, sign, level in (("greedy", 0.3, 1, 2.5), ("dry_1", 0.03, -1, None))
        for index, each in enumerate(wobble)
    ]
    table = compact(compare(study_of(records), "rep_4,perplexity"))
    assert tables.markdown(table).splitlines()[:4] == [
        "| Configuration | Repeated 4-grams (%) ↓ | Perplexity |",
        "| --- | --- | --- |",
        "| greedy | 30.0 [29.0, 31.0] | 2.50 [2.50, 2.50] |",
        "| dry_1 | **3.0** [2.0, 4.0] † | – |",
    ]
    tex = latex(table)
    assert tex.count(r"\begin{tabular}") == 1 and "Differs from greedy" in tex
    assert r"dry\_1 & \raggedright \textbf{3.0}$^\dagger$ {\scriptsize {[}2.0,~4.0{]}}" in tex


def forms():
    names = ["W" * 60, "a_b & 100% #1 ~^\\ τ≥1", "HuggingFaceTB/SmolLM2-135M-Instruct at q4_k_m", "x"]
    wide = [
        dataclasses.replace(c, settings={f"setting_{k}": c.name for k in range(12)}) for c in configs(*names)
    ]
    studies = [
        full_study(wide, prompts=2, tokens=8, workers=2),
        full_study(swept(SAMPLERS, **{HEAT: [0.1 * n for n in range(1, 16)]}), prompts=2, seeds=1, tokens=8),
    ]
    metrics = [
        "rep_4",
        "total_ms",
        "perplexity",
        "logprob",
        "ttft_ms",
        "n_tokens",
        "tokens_per_s",
        "decode_ms",
    ]
    narrow = [latex(compact(compare(study, metrics[:n]))) for study in studies for n in (1, 2)]
    others = [latex(compact(compare(study, metrics[:n]))) for study in studies for n in (4, 8)]
    others += [latex(compare(studies[0])), latex(compare(studies[1], "rep_4"))]
    return narrow, [*others, latex(tables.bench_table({name: bench_rows(names) for name in names[:2]}))]


def test_no_tables_columns_sum_to_more_than_the_line():
    for columns in re.findall(r"\\begin\{tabular\}\{(.*)\}", "".join(itertools.chain(*forms()))):
        shares = list(map(float, re.findall(r"p\{([\d.]+)", columns)))
        assert sum(shares) + len(shares) * 8 / 345 <= 1


@pytest.mark.slow
def test_every_form_compiles_without_an_overfull_box(tmp_path):
    if not shutil.which("pdflatex"):
        missing("TeX is not installed")
    narrow, others = forms()
    for options, parts in (("10pt", narrow + others), ("12pt", narrow + others), ("twocolumn", narrow)):
        body = "\n".join(parts)
        source = rf"\documentclass[{options}]{{article}}\begin{{document}}{body}\end{{document}}"
        (tmp_path / "paper.tex").write_text(source, encoding="utf-8")
        command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
        assert done.returncode == 0, done.stdout[-2000:]
        assert not re.findall(r"Overfull.*\n.*", done.stdout), options
