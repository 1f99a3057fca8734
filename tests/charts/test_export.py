import csv
import io
import json
import struct
from xml.etree import ElementTree

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from experiments.analysis.comparison import compare
from experiments.errors import InputError
from tests.analysis.synthetic import configs, full_study, study_of, swept
from tests.charts.sources import HOSTILE, OF_OTHER_STUDIES, hostile_sources
from workbench.charts import tables
from workbench.charts.catalog import CHARTS, chart
from workbench.charts.export import find_chrome, render
from workbench.charts.latex import latex
from workbench.charts.outputs import mark, side_by_side
from workbench.charts.report import report


@pytest.fixture(scope="module")
def figure():
    return chart("metric", full_study(configs("a", "<b>b</b>"), prompts=2))


def written(writer, rows, columns):
    stream = io.StringIO(newline="")
    writer(iter(rows), columns, stream)
    return stream.getvalue()


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1+A1", "@SUM(A1)", "\t=1", "\r=1", " =1", "\n=1", "＝1"])
def test_csv_defuses_formulas_and_leaves_numbers(text):
    row = {text: text, "number": -1.5, "gap": np.nan, "list": [1, None], "plain": 'a = "b",\nc'}
    header, cells = csv.reader(io.StringIO(written(tables.write_csv, [row], [*row, "absent"]), newline=""))
    assert header[0] == f"'{text}"
    assert cells == [f"'{text}", "-1.5", "", "[1, null]", 'a = "b",\nc', ""]


def test_jsonl_is_exact_with_null_for_nan():
    text = f"={HOSTILE}\u2028\n\0é\ud800"
    row = {"text": text, "x": 0.1 + 0.2, "n": np.int64(3), "gaps": [np.nan, {"y": np.inf}], "extra": 1}
    (line,) = written(tables.write_jsonl, [row], ["text", "x", "n", "gaps", "absent"]).splitlines()
    expected = {"text": text, "x": 0.1 + 0.2, "n": 3, "gaps": [None, {"y": None}], "absent": None}
    assert json.loads(line.encode()) == expected


@pytest.mark.parametrize("writer", [tables.write_csv, tables.write_jsonl])
def test_rows_are_written_as_they_come(writer):
    stream = io.StringIO()

    def rows():
        yield {"text": "first"}
        assert "first" in stream.getvalue()
        yield {"text": "second"}

    writer(rows(), ["text"], stream)
    assert "second" in stream.getvalue()


def test_markdown_and_latex_escape_names():
    name = "a|b\n<i>_x_ \\input{y} 5% & [z](u)"
    comparison = compare(study_of([{"config": c, "prompt": "p", "rep_4": 0.25} for c in ("top_k", name)]))
    markdown, tex = tables.markdown(comparison), latex(comparison)
    assert "| Repeated 4-grams | top_k | 25% | 1 prompt |  | baseline |" in markdown
    assert r"| a\|b &lt;i&gt;\_x\_ \\input{y} 5% &amp; [z\](u) | 25% |" in markdown
    tex = tex.replace(r"\raggedright ", "")
    assert r"Repeated 4-grams & Estimate" in tex and r"top\_k & 25\% & 1 prompt &  & baseline" in tex
    assert r"\textless{}i\textgreater{}\_x\_ \textbackslash{}input\{y\} 5\% \& {[}z{]}(u) & 25\%" in tex


def test_latex_spells_out_symbols_and_wraps_only_what_would_leave_the_page():
    narrow = latex(tables.Table(["Name", "Change"], [["τ≥1 Δ λ top-5 --x", "-2 [-3, 1e-5]"]]))
    assert r"$\tau$$\geq$1 $\Delta$ $\lambda$ top-5 -{}-x & $-$2 {[}$-$3,~1e-5{]} \\" in narrow
    assert r"\begin{tabular}{ll}" in narrow
    # Of 345 points, the gaps take 16 and the first column about 28.
    wide = latex(tables.Table(["Name", "Verdict"], [["a", "word " * 40]]))
    assert rf"\begin{{tabular}}{{lp{{{301 / 345:.3f}\linewidth}}}}" in wide
    assert r"Name & \raggedright Verdict \tabularnewline" in wide


def test_benchmark_rows_as_a_table():
    times = {"median_us": 1500, "low_us": 900, "high_us": 2000, "case": "x", "baseline": "a"}
    rows = [times | {"impl": "a", "ratio": 1}, times | {"impl": "b", "ratio": 0.5, "gb_per_s": 12.34}]
    assert tables.markdown(tables.bench_table({"one": rows})).splitlines() == [
        "| Case | Impl | Median [95%] | Ratio [95%] | Against | GB/s |",
        "| --- | --- | --- | --- | --- | --- |",
        "| x | a | 1.5 [0.9, 2] ms |  |  |  |",
        "| x | b | 1.5 [0.9, 2] ms | 0.5 | a | 12.3 |",
    ]
    assert tables.bench_table({"one": rows, "two": rows}).rows[-1][0] == "two"


def test_marks_on_paper():
    assert mark("a b c d a b c d e") == 'a b c d <mark class="repeated">a b c d</mark> e'
    assert mark("the <cat> sat", "the <car> sat") == 'the <mark class="diverges">&lt;cat&gt;</mark> sat'
    assert mark("same", "same") == "same"
    assert mark("a b c d. a b c d e", "a b c d.!").count("diverges") == 1
    assert mark("short", "short and long").startswith('short<mark class="diverges"')


def test_outputs_side_by_side_show_divergence_and_failure():
    shared = {"prompt": "p", "trial": 1}
    records = [
        shared | {"config": "a", "text": "x y", "token_ids": [1, 2]},
        shared | {"config": "b", "text": "x z", "token_ids": [1, 3]},
        shared | {"config": "c", "status": "failed", "error": HOSTILE},
    ]
    study = study_of(records, names="abcd")
    page = side_by_side(study, "p", 1)
    assert "differs from a at token 2" in page and "Failed: &lt;a" in page and "No trial" in page
    linked = side_by_side(study, "p", 1, trial_link=lambda trial: f"?a&trial={trial}")
    assert linked.count('<a href="?a&amp;trial=1">Inspect</a>') == 2
    assert "{{" not in page and "$" not in page
    with pytest.raises(InputError, match="no trial has the seed 2"):
        side_by_side(study, "p", 2)


def test_images_have_the_size_asked_for(figure, chromium):
    png = render(figure, "png", 500, 300)
    assert png.startswith(b"\x89PNG") and struct.unpack(">II", png[16:24]) == (1000, 600)
    svg = ElementTree.fromstring(render(figure, "svg", 640))
    assert svg.get("width") == "640" and "<b>b</b>" in svg.itertext()
    assert render(figure, "pdf").startswith(b"%PDF")


def test_without_chrome_html_still_works(figure, monkeypatch, tmp_path):
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "no-browser"))
    with pytest.raises(InputError, match="kaleido_get_chrome"):
        render(figure, "png")
    assert find_chrome() is None
    assert b"Plotly.newPlot" in render(figure, "html")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [(["gif"], "unknown chart format"), (["png", 5], "at least"), (["png", 300, 1e6], "too large")],
)
def test_bad_export_requests(figure, arguments, cause):
    with pytest.raises(InputError, match=cause):
        render(figure, *arguments)


def test_a_report_of_nothing_but_failures_gives_their_cause():
    page = report(
        study_of([{"config": "a", "prompt": "p", "status": "failed", "error": "out of memory"}] * 2)
    )
    assert "<td>a</td><td>2</td><td>out of memory</td>" in page


def test_the_report_draws_offline_and_keeps_markup_as_text(chromium, tmp_path):
    file = tmp_path / "report.html"
    file.write_text(report(hostile_sources()["study"]), encoding="utf-8")
    requests, errors = [], []
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page = browser.new_context(offline=True).new_page()
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(file.as_uri())
        assert page.locator(".main-svg").count() and page.locator("#heatmap .main-svg").count() == 0
        page.eval_on_selector_all("details", "folds => folds.forEach(fold => fold.open = true)")
        applying = [n for n, entry in CHARTS.items() if entry.source == "study" and n not in OF_OTHER_STUDIES]
        page.locator(f"#{applying[-1]} .main-svg").first.wait_for()
        drawn = page.eval_on_selector_all(".chart:has(.main-svg)", "charts => charts.map(chart => chart.id)")
        assert drawn == applying
        assert page.inner_text("h1") == page.title() == HOSTILE
        assert HOSTILE in page.text_content("#heatmap .gtitle")
        assert page.locator("#live, .main-svg a").count() == 0
        text = page.inner_text("body")
    assert "workbench replay 7" in text and f"cpu.name\t{HOSTILE}" in text
    assert (requests, errors) == ([file.as_uri()], [])


def test_a_table_has_one_notation_for_a_metric_and_names_each_of_several_baselines():
    def column(perplexities):
        records = [{"config": f"c{i}", "prompt": "p", "perplexity": p} for i, p in enumerate(perplexities)]
        table = tables.comparison_table(compare(study_of(records)))
        assert "Against" not in table.header
        return [row[4] for row in table.rows[1:]]

    assert column([100, 90, 150]) == ["-10%", "+50%"]
    assert column([1e5, 9e4, 30]) == ["-10%", "-99.97%"]
    sweep = full_study(swept(["a", "b"], t=[1, 2]))
    header, rows = tables.comparison_table(compare(sweep, ["rep_4"]))
    assert [row[header.index("Against")] for row in rows] == ["", "a [t=1]", "a [t=1]", "a [t=2]"]
    assert "against</i> a at t = 2" in chart("forest", sweep).layout.yaxis.ticktext[-1]
