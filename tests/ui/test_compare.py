import csv
import json
import statistics
import struct
from os.path import getmtime

import pytest
from playwright.sync_api import expect

import workbench
from experiments.errors import InputError
from experiments.history import store
from storage import trials
from tests.ui.audit import assert_in_view, audit
from tests.ui.results import HOSTILE, address, assert_inert, download, export, press, run, settle, unfold
from workbench.exporting import Selection
from workbench.ui.compare import answer
from workbench.ui.compare.cards import side_by_side
from workbench.ui.compare.tab import open_comparison
from workbench.ui.kit import downloads
from workbench.ui.kit.drift import drift_notes
from workbench.ui.kit.panel import Fields
from workbench.ui.kit.selection import fields_of, selection_of

HOT = {"samplers": [{"type": "temperature", "t": 2}]}


def plotted(panel):
    """The x of each point that has an interval, as the browser drew it."""
    expect(panel.locator(".js-plotly-plot .errorbar").first).to_be_attached()
    return panel.locator(".js-plotly-plot").evaluate("p => p.data.filter(t => t.error_x).map(t => t.x[0])")


def test_compare_export_and_reopen(page, context, server, server_home, tiny_model, tmp_path):
    configs = {"greedy": {}, HOSTILE: HOT, "beams": {"beam_width": 2}}
    result = run(tiny_model, f"Compared {HOSTILE}", configs, [HOSTILE, "One day", "The sea"])
    page.goto(f"{server.url}/?tab=compare")
    panel = page.locator("#compare")
    expect(panel.locator(".empty")).to_contain_text("Choose one or more experiments")
    unfold(panel, "Choose…")
    panel.locator(f"[name=ids][value='{result.id}']").check()
    expect(panel.locator(".headline li")).to_have_text(result.compare().scoreboard.headline)
    summaries = Selection(store.database(), [result.id]).comparison(explore=()).summaries
    expect(panel.locator(".answer")).to_have_text([each.text for each in summaries])
    panel.locator(".headline li").last.click(position={"x": 900, "y": 5})
    unfold(panel, "Each configuration in words")
    expect(panel.locator(".settings th")).to_have_text(["Configuration", "samplers", "beam_width"])
    expect(panel.locator(".annotation-text").nth(1)).to_contain_text("=<img")
    expect(panel.locator(".prompt")).to_have_text(HOSTILE)
    expect(panel.locator(".outputs h4")).to_have_text(list(configs))
    expect(panel.locator(".outputs mark.diverges").first).to_be_visible()
    panel.get_by_label("Beam search tree").check()
    expect(panel.locator(".gtitle")).to_have_text("Beam search tree")

    panel.get_by_label("Margin").fill("150")
    panel.get_by_label("Margin").press("Enter")
    expect(panel.get_by_role("alert")).to_contain_text("below 100, got '150'")
    for change in (
        lambda: (panel.get_by_label("Margin").fill("5"), panel.get_by_label("Margin").press("Enter")),
        panel.get_by_role("checkbox", name="beams", exact=True).uncheck,
        lambda: panel.get_by_label("Baseline", exact=True).select_option(label=HOSTILE),
        panel.get_by_label("One metric by configuration").check,
        lambda: panel.get_by_label("Metric", exact=True).select_option("total_ms"),
        lambda: press(panel, "Next"),
    ):
        change()
        settle(panel)
    number = result.id
    chosen = {"ids": f"{number}", "only": f"{number}.0,{number}.1", "baseline": f"{number}.1", "margin": "5"}
    assert (
        address(page) == {"tab": "compare", "chart": "metric", "metric": "total_ms", "prompt": "2"} | chosen
    )
    answers, points = panel.locator(".answer").all_inner_texts(), plotted(panel)
    headline = panel.locator(".headline li").all_inner_texts()
    assert answers[1].startswith(f"{HOSTILE} is the baseline")

    page.reload()
    expect(panel.locator(".answer")).to_have_text(answers)
    expect(panel.locator(".prompt")).to_have_text("One day")
    assert plotted(panel) == points

    unfold(panel, "Export")
    menu = panel.locator(".popup.items")
    assert menu.evaluate("menu => menu.scrollWidth <= menu.clientWidth")
    name, hint = (menu.locator(tag).first.bounding_box() for tag in ("b", "small"))
    assert hint["y"] >= name["y"] + name["height"] - 1
    unfold(panel, "Export")
    rows = [json.loads(line) for line in export(panel, "jsonl").read_text().split("\n")[:-1]]
    assert [row["config"] for row in rows] == ["greedy"] * 3 + [HOSTILE] * 3
    assert rows[0]["prompt"] == HOSTILE
    means = [statistics.geometric_mean(row["total_ms"] for row in part) for part in (rows[:3], rows[3:])]
    assert points == pytest.approx(means)
    with export(panel, "csv").open(newline="") as file:
        fourth = list(csv.DictReader(file))[3]
    assert fourth["config"] == fourth["prompt"] == f"'{HOSTILE}"

    panel.get_by_label("Width").fill("640")
    panel.get_by_label("Height").fill("300")
    image = download(panel, lambda: press(panel, "PNG")).read_bytes()
    assert (image[1:4], struct.unpack(">II", image[16:24])) == (b"PNG", (1280, 600))
    report = tmp_path / "report.html"
    report.write_bytes(export(panel, "html").read_bytes())
    assert_inert(page)
    panel.get_by_role("link", name="Inspect").first.click()
    assert address(page) == {"tab": "inspect", "trial": str(rows[1]["trial"])}

    page.close()
    context.set_offline(True)
    offline = context.new_page()
    offline.goto(report.as_uri())
    expect(offline.locator("h1")).to_have_text(f"Compared {HOSTILE}")
    expect(offline.locator(".headline li")).to_have_text(headline)
    expect(offline.locator(".answer").nth(1)).to_contain_text(f"{HOSTILE} is the baseline")
    expect(offline.locator("#chosen .gtitle")).to_have_text("Total time by configuration")
    expect(offline.locator("#chosen .ytick text").nth(1)).to_contain_text("=<img")
    assert_inert(offline)


@pytest.fixture(scope="module")
def stored_home(tmp_path_factory, tiny_model):
    """Experiment 1 ran in throughput mode. In experiment 2 a trial failed, and NumPy left native RoPE."""
    folder = tmp_path_factory.mktemp("compared")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WORKBENCH_HOME", str(folder))
        run(tiny_model, "Batched", {"greedy": {}, "hot": HOT}, mode="throughput")
        run(tiny_model, "Timed", {"native": {}, "numpy": {"rope": "numpy"}, "hot": HOT | {"rope": "numpy"}})
        db = store.database()
        failed, diverged = (next(trials.stream(db, 2, config=config)) for config in (2, 1))
        changes = {"token_ids": [token + 1 for token in diverged.outcome.token_ids]}
        trials.revise(db, {failed.id: {"status": "failed", "error": "it <broke>"}, diverged.id: changes})
    return folder


@pytest.fixture
def db(stored_home, monkeypatch):
    monkeypatch.setenv("WORKBENCH_HOME", str(stored_home))
    return store.database()


@pytest.mark.slow
def test_the_answer_says_what_is_missing_and_why(db, shell):
    html = open_comparison(shell, Fields(ids="1,2")).regions["all"]
    assert "Experiment 1 ran in throughput mode" in html
    assert "Experiment 2 ran in throughput mode" not in html
    assert "1 trial failed" in html
    assert "#2 hot (1): it &lt;broke&gt;" in html


@pytest.mark.slow
def test_the_menu_of_prompts_leaves_out_the_lines_that_all_start_with(shell, tiny_model):
    prompts = [f"Q: An example?\nA: yes\nQ: {word}?" for word in ("Sea", "Sky")]
    number = run(tiny_model, "Shots", {"a": {}}, prompts).id
    html = side_by_side(shell, Fields(ids=str(number))).regions["outputs"]
    assert "1. Q: Sea?" in html and "2. Q: Sky?" in html


@pytest.mark.parametrize(("quant", "noted"), [("q8_0", ["numpy"]), ("f32", [])])
def test_rounding_is_blamed_only_for_quantised_runs_that_differ_in_rope_alone(db, quant, noted):
    study = Selection(db, [2]).study
    stored = study.read(study.trials, "settings")["settings"]
    study.trials["settings"] = [settings | {"quant": quant} for settings in stored]
    notes = drift_notes(study)
    assert [note.config for note in notes] == noted
    assert all("differs from native in 1 of 2 outputs" in note.text and not note.measurable for note in notes)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"ids": "1,99"}, "There is no experiment 99."),
        ({"margin": "nan"}, "margin must be a percentage"),
        ({"baseline": "1.9"}, "there is no configuration 1.9"),
        ({"prompt": "-1"}, "prompt must be a whole number"),
    ],
)
def test_a_bad_address_is_explained_and_the_rest_opens(db, shell, given, cause):
    reply = open_comparison(shell, Fields({"ids": "1"} | given))
    assert cause in reply.error
    assert "greedy is the baseline" in reply.regions["all"]


def test_a_selection_survives_its_address_and_a_new_experiment_comes_whole(db):
    narrowed = Selection(db, [1, 2], ["#1 hot", "#2 native"], "#2 native", 0.05)
    assert selection_of(db, fields_of(narrowed)) == narrowed
    assert selection_of(db, Fields(ids="1,2", only="1.1")).only == [
        "#1 hot",
        "#2 native",
        "#2 numpy",
        "#2 hot",
    ]


def test_old_downloads_are_removed(db, monkeypatch):
    old = downloads.write(Selection(db, [1]), "md")
    assert downloads.write(Selection(db, [1]), "csv").name == "experiment-1.csv"
    assert old.exists()
    monkeypatch.setattr(downloads, "KEPT_S", -1)
    assert downloads.write(Selection(db, [1]), "csv").exists()
    assert not old.exists()
    with pytest.raises(InputError, match="unknown format"):
        downloads.write(Selection(db, [1]), "../csv")


def ticked(panel):
    return panel.locator(".configs label:has(:checked)").all_inner_texts()


def test_the_scoreboard_sorts_slices_and_opens_its_prompts(page, server, server_home, tiny_model):
    prompts = [{"text": f"Day {n}", "columns": {"kind": ["odd", HOSTILE][n % 2]}} for n in range(4)]
    heats = {"samplers.temperature.t": [0.5, 1, 2, 4]}
    configs = {"plain": HOT, "top-k": {"samplers": [{"type": "top_k", "k": 3}, *HOT["samplers"]]}}
    result = run(
        tiny_model,
        "Eight",
        configs,
        prompts,
        sweep=heats,
        primary=["perplexity", "logprob"],
        mode="throughput",
    )
    page.set_viewport_size({"width": 1366, "height": 768})
    page.goto(f"{server.url}/?tab=compare&ids={result.id}")
    panel, estimates = page.locator("#compare"), result.compare().frame().query("metric == 'perplexity'")
    names = panel.locator(".scoreboard").first.locator("tbody th")
    expect(names).to_have_count(8)
    assert_in_view(names.last)
    for order in (1, -1):
        panel.locator("[name=sort][value$=perplexity]:visible").first.click()
        first = estimates.sort_values("estimate")["config"].tolist()[::order][0]
        expect(names.first).to_have_attribute("title", first)
        expect(names.first).to_contain_text(first.partition(" [")[0] + " at temperature")

    panel.get_by_label("Slice by").select_option("kind")
    expect(panel.locator(".slice h3")).to_have_text([f"kind: {HOSTILE} (2 prompts)", "kind: odd (2 prompts)"])
    panel.locator(f"[name=cell][value='{result.id}.3~logprob~1']").click()
    expected = result.differences("plain [samplers.temperature.t=4]", "logprob").query(
        "prompt in ['Day 0', 'Day 2']"
    )
    for _ in range(2):
        expect(panel.locator(".asked")).to_have_text(expected["prompt"].tolist())
        expect(panel.locator(".differences .outputs mark.diverges")).to_have_count(4)
        page.reload()
    press(panel, "Show exploratory metrics too")
    expect(panel.locator(".statistics thead th:first-child")).to_have_text(
        ["Primary metric", "Exploratory metric"]
    )
    table = download(panel, lambda: press(panel, "Table as Markdown")).read_text()
    assert table.count("| Perplexity | Log-probability (nats) |") == 2
    assert_inert(page)

    plot = panel.locator(".js-plotly-plot")
    plot.evaluate("plot => Plotly.relayout(plot, {'xaxis.range': [-7, -3]})")
    seen = download(panel, lambda: press(panel, "HTML")).read_text()
    assert '"range":[-7.0,-3.0]' in seen and f'"width":{plot.evaluate("plot => plot.clientWidth")}' in seen
    page.evaluate("document.body.classList.add('dark')")
    expect(panel.locator(".gtitle")).to_have_css("fill", "rgb(230, 233, 238)")
    page.evaluate("document.body.classList.remove('dark')")
    audit(page)


def test_ticks_stay_as_they_were_left_and_a_deleted_experiment_drops_out(
    page, server, server_home, tiny_model
):
    one, two = (run(tiny_model, name, {"a": {}, "b": HOT}, ["One day"]).id for name in ("One", "Two"))
    page.goto(f"{server.url}/?tab=compare&ids={one},{two}&baseline={one}.1&margin=5")
    panel = page.locator("#compare")
    panel.get_by_role("link", name="Rate blind").click()
    assert address(page).items() >= {"tab": "rate", "baseline": f"{one}.1", "margin": "5"}.items()
    page.go_back()
    left = [f"#{number} {name}" for number in (one, two) for name in "ab"]
    for name in (f"#{one} b", f"#{one} a", f"#{two} a", f"#{two} b"):
        panel.get_by_role("checkbox", name=name, exact=True).uncheck()
        settle(panel)
        left.remove(name)
        assert ticked(panel) == left
    page.reload()
    expect(panel.locator(".empty")).to_have_text("Tick the configurations to compare.")
    for name in (f"#{one} a", f"#{two} b"):
        panel.get_by_role("checkbox", name=name, exact=True).check()
    expect(panel.locator(".scoreboard tbody th")).to_have_count(2)
    settle(panel)

    store.delete(store.database(), one)
    page.get_by_role("tab", name="History").click()
    page.get_by_role("tab", name="Compare").click()
    expect(panel.get_by_role("alert")).to_have_text(f"There is no experiment {one}.")
    expect(panel.locator(".scoreboard tbody th")).to_have_text(["bbaseline"])


def test_chosen_columns_their_order_and_the_chart_go_into_the_exports(db, shell):
    fields = Fields(ids="1", columns="n_tokens,perplexity,nothing", sort="-perplexity")
    assert open_comparison(shell, fields).address["columns"] == "n_tokens,perplexity"
    fields = fields.but(columns="n_tokens,perplexity", chart="metric", metric="logprob", log_x="linear")
    answer.export(shell, fields.but(format="latex"))
    answer.export(shell, fields.but(format="html"))
    newest = {
        path.suffix: path for path in sorted(downloads.new_path("-").parents[1].glob("*/*"), key=getmtime)
    }
    table, report = newest[".tex"].read_text(), newest[".html"].read_text()
    assert "Output length" in table and table.index("hot &") < table.index("greedy &")
    assert report.index("</span>hot") < report.index("</span>greedy")
    assert "Log-probability by configuration" in report.partition('id="chosen"')[2].partition("</script>")[0]


def test_a_notebook_shows_the_scoreboard_and_a_chart(db):
    result = workbench.load(1)
    for shown in (result._repr_html_(), result.compare("perplexity")._repr_html_()):
        assert 'aria-label="Scoreboard"' in shown and "Plotly.newPlot" in shown
    assert list(result.trials)[:4] == ["config", "prompt", "text", result.compare().primary[0]]
