import json
import re

from playwright.sync_api import expect

import workbench
from experiments.children.control import Control
from experiments.execution.scheduling.hold import machine
from experiments.history import store
from experiments.spec import documents, files
from experiments.spec.overruled import without_paths
from storage import experiments
from tests.prompts.test_mapping import lines
from tests.prompts.test_tasks import RECORDS, TRAIN
from tests.ui.audit import LAPTOP, PHONE, assert_in_view, audit
from tests.ui.results import setting
from tests.ui.test_experiment_form import EVERYTHING, HOSTILE


def upload(page, button, path):
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(path)


def downloaded(page):
    with page.expect_download() as download:
        page.locator("#experiment-file").get_by_role("button", name="Download").click()
    return files.from_data(documents.parse(download.value.path().read_text(encoding="utf-8")), None)


def test_build_a_sweep_leave_come_back_and_cancel(context, server, server_home, tiny_model, tmp_path):
    page = context.new_page()
    page.goto(f"{server.url}/?tab=experiment")
    tab, summary = page.locator("#experiment"), page.locator("#experiment-summary")
    for name, value in {"model": str(tiny_model), "max_tokens": "8"}.items():
        setting(tab.locator(".shared"), name).fill(value)
    tab.get_by_label("Name", exact=True).fill(HOSTILE)
    tab.get_by_label("Seeds", exact=True).fill("1-3")

    tab.get_by_role("button", name="From a file").click()
    (sheet := tmp_path / "sums.csv").write_text("Question;Answer\nx;y\n")
    upload(page, "Upload prompts…", sheet.rename(tmp_path / "sums.pdf"))
    expect(page.locator("#experiment-prompts")).to_contain_text("sums.pdf is not a prompt file")
    sheet.write_text(f'Prompt;Expected\r\n"6 times\n7?";42\r\n{HOSTILE};\r\n', encoding="utf-8-sig")
    upload(page, "Upload prompts…", sheet)
    expect(tab.locator(".preview td")).to_have_text(["6 times 7?", "42", HOSTILE, ""])

    tab.get_by_label("Add a stage").select_option("temperature")
    tab.get_by_label("Add an axis").select_option("samplers.temperature.t")
    values = tab.get_by_label("Values of samplers.temperature.t")
    values.fill("0.5, warm")
    tab.get_by_role("button", name="Start experiment").click()
    expect(summary.get_by_role("alert")).to_contain_text("got 'warm'")
    values.fill("0.5, 1.5")
    expect(summary.locator(".trials b")).to_have_text("12")
    summary.get_by_role("button", name="Check").click()
    expect(summary).to_contain_text("Every configuration passed")
    expect(summary.locator(".time b")).to_contain_text("about")

    def start(repeats, trials):
        tab.get_by_label("Repeats", exact=True).fill(repeats)
        expect(summary.locator(".trials b")).to_have_text(trials)
        tab.get_by_role("button", name="Start experiment").click()
        expect(summary).to_contain_text("Started as experiment")
        jobs.append(experiments.search(store.database(), limit=1)[0].id)
        return f'#experiment-jobs [data-job="{jobs[-1]}"]'

    jobs = []
    long = start("500", "6,000")
    expect(page.locator(long)).to_contain_text(" left")
    tab.get_by_label("Repeats", exact=True).fill("500 ")
    tab.get_by_role("button", name="Start experiment").click()
    expect(summary.get_by_role("alert")).to_contain_text(f"already under way, as experiment {jobs[0]}")
    # Studies take turns, so the next ones stay queued only while something else has the machine.
    with machine(Control()):
        unwanted, short = start("2", "24"), start("1", "12")
        page.close()

        page = context.new_page()
        page.goto(f"{server.url}/?tab=experiment")
        expect(page.locator(f"{long}.running")).to_contain_text(HOSTILE)
        page.locator(f"{unwanted}.queued").get_by_role("button", name="Cancel").click()
        expect(page.locator(f"{unwanted}.cancelled")).to_contain_text("0 of 24 trials")
    page.locator(f"{long}.running").get_by_role("button", name="Cancel").click()
    expect(page.locator(f"{long}.cancelled")).to_be_visible()
    page.locator(f"{short}.finished").get_by_role("link", name="Compare").click()
    expect(page.locator("#tab-compare")).to_contain_text("samplers.temperature.t=1.5")
    trials = workbench.load(jobs[2]).trials
    assert {row["samplers"][0]["t"] for row in trials["settings"]} == {0.5, 1.5}
    assert (set(trials["prompt"]), set(trials["seed"])) == ({"6 times\n7?", HOSTILE}, {1, 2, 3})

    page.get_by_role("tab", name="Experiment").click()
    page.get_by_label("A stored experiment").select_option(str(jobs[2]))
    expect(page.locator("#experiment-summary .trials b")).to_have_text("12")
    assert downloaded(page) == store.experiment_of(store.database(), store.find(store.database(), jobs[2]))


def test_an_edit_just_before_an_upload_does_not_clear_its_refusal(page, server, tmp_path):
    page.clock.install(time=0)
    page.goto(f"{server.url}/?tab=experiment")
    source = page.get_by_role("button", name="From a file")
    expect(source).to_be_visible()
    # The pause after the edit does not end until the upload has been answered.
    page.clock.pause_at(600)
    source.click()
    (file := tmp_path / "sums.pdf").write_text("x")
    upload(page, "Upload prompts…", file)
    refusal = page.get_by_text("sums.pdf is not a prompt file")
    expect(refusal).to_be_visible()
    page.clock.run_for(1000)
    assert refusal.is_visible()


def test_presets_and_files_make_the_round_trip(page, server, tmp_path):
    page.goto(f"{server.url}/?tab=experiment&preset=holtzman")
    tab = page.locator("#experiment")
    expect(tab.get_by_label("Prompt set")).to_have_value("stories")
    assert downloaded(page) == files.load("holtzman")

    text = tab.get_by_label("Experiment file", exact=True)
    text.fill("prompts: [a]\nsweeep: {}")
    tab.get_by_role("button", name="Load this text").click()
    expect(page.locator("#experiment-file").get_by_role("alert")).to_contain_text("did you mean 'sweep'")
    expect(text).to_have_value("prompts: [a]\nsweeep: {}")
    text.fill("{prompts: [pasted], base: {model: some/model}}")
    tab.get_by_role("button", name="Load this text").click()
    expect(tab.get_by_label("Prompt 1", exact=True)).to_have_value("pasted")

    (file := tmp_path / "all.json").write_text(json.dumps(EVERYTHING))
    upload(page, "Open a file…", file)
    expect(tab.get_by_label("Prompt 3, turn 2")).to_have_value(HOSTILE)
    # An edit sends each form through JavaScript's numbers and key order.
    tab.get_by_label("Prompt 3, turn 1").fill("I leave.")
    setting(tab.locator(".shared"), "max_tokens").fill("9")
    tab.locator('[data-axis="rope"]').get_by_label("numpy").uncheck()
    expect(tab.locator(".stat.trials b")).to_have_text("320")
    expected = json.loads(json.dumps(EVERYTHING).replace("I enter.", "I leave.").replace('"numpy", ', ""))
    expected["base"]["max_tokens"] = 9
    assert files.to_yaml(downloaded(page)) == files.to_yaml(without_paths(files.load(expected)))


def test_a_task_runs_from_its_pasted_file_across_a_reload(page, server, server_home, tiny_model, tmp_path):
    (tmp_path / "test.jsonl").write_text(lines([RECORDS["gsm8k"]] * 3))
    (tmp_path / "train.jsonl").write_text(lines(TRAIN))
    page.set_viewport_size(LAPTOP)
    page.goto(f"{server.url}/?tab=experiment")
    tab, summary = page.locator("#experiment"), page.locator("#experiment-summary")
    box, start = tab.get_by_label("Experiment file", exact=True), tab.locator("#experiment-start")
    box.fill(
        "prompts: {task: gsm8k, file: test.jsonl, shots: {file: train.jsonl}, limit: 2}\n"
        f"seeds: [1]\nbase: {json.dumps({'model': str(tiny_model), 'max_tokens': 2})}"
    )
    start.click()
    for name in ("test.jsonl", "train.jsonl"):
        upload(page, f"Upload {name}…", tmp_path / name)
    expect(summary.locator(".trials b")).to_have_text("2")
    expect(setting(tab.locator(".shared"), "max_tokens")).to_have_value("2")
    summary.get_by_role("button", name="Check").click()
    expect(tab.locator(".texts p").first).to_contain_text(
        "#### 8<|end|>\n<|start|>user\nQuestion: Twice 600?"
    )
    summary.get_by_role("button", name="Use throughput mode").click()
    expect(box).to_have_value(re.compile("mode: throughput"))
    box.fill(box.input_value().replace("seeds: [1]", "seeds: [1, 2]"))

    page.reload()
    expect(summary.locator(".trials b")).to_have_text("2")
    assert_in_view(start)
    box.scroll_into_view_if_needed()
    assert_in_view(start)
    page.set_viewport_size(PHONE)
    tab.get_by_label("Name", exact=True).scroll_into_view_if_needed()
    assert_in_view(start)
    page.set_viewport_size(LAPTOP)
    audit(page)
    before = len(experiments.search(store.database()))
    start.dblclick()
    expect(summary).to_contain_text("Started as experiment")
    newest, *others = experiments.search(store.database())
    expect(page.locator(f'#experiment-jobs [data-job="{newest.id}"].finished')).to_be_visible()
    trials = workbench.load(newest.id).trials
    assert (len(others), list(trials["seed"]), set(trials["expected"])) == (before, [1, 2, 1, 2], {"1,200"})


def test_a_study_of_methods_is_built_from_menus(page, server):
    page.goto(f"{server.url}/?tab=experiment")
    tab = page.locator("#experiment")
    shared, cards = tab.locator(".shared"), tab.locator(".configuration")
    tab.get_by_label("Prompt 1", exact=True).fill("One")
    setting(shared, "model").fill("some/model")
    shared.get_by_text("More settings").click()
    shared.get_by_label("Start from").select_option("nucleus")
    for place, method in enumerate(("best_of", "best_of", "ban")):
        cards.first.get_by_role("button", name="Copy").click()
        cards.nth(1).get_by_label("Method", exact=True).select_option(method)
        if place == 0:
            expect(setting(cards.nth(1), "stop_at")).to_be_hidden()
            setting(cards.nth(1), "by").select_option("majority")
            expect(setting(cards.nth(1), "stop_at")).to_be_visible()
            expect(setting(cards.nth(1), "criterion")).to_be_hidden()
    setting(cards.nth(1), "phrases").fill("well, well\n\\d")
    tab.get_by_label("Add an axis").select_option("method.n")
    tab.get_by_label("Values of method.n").fill("1, 2, 4")
    expect(tab.locator(".trials b")).to_have_text("8")
    audit(page)
    built = downloaded(page)
    assert built.sweep == {"method.n": [1, 2, 4]}
    assert built.configs == {
        "top-p": {},
        "ban phrases": {"method": {"type": "ban", "phrases": ["well, well", "\\d"]}},
        "best of N by logprob": {"method": "best_of"},
        "best of N by majority": {"method": {"type": "best_of", "by": "majority"}},
    }


def test_fields_are_mapped_and_a_search_is_built_from_menus(page, server, tmp_path):
    page.goto(f"{server.url}/?tab=experiment")
    tab, summary = page.locator("#experiment"), page.locator("#experiment-summary")
    setting(tab.locator(".shared"), "model").fill("some/model")
    tab.get_by_role("button", name="From a file").click()
    rows = "id;question;answer\n1;Какая столица у Франции?;Париж\n2;Сколько будет дважды два?;четыре\n"
    (sheet := tmp_path / "quiz.csv").write_text(rows, encoding="cp1251")
    upload(page, "Upload prompts…", sheet)
    warnings = tab.locator("#experiment-prompts .notice.warning")
    expect(warnings).to_contain_text(["was read as cp1251", "'answer' is not scored"])
    tab.get_by_label("Expected answer", exact=True).select_option("answer")
    tab.get_by_label("Encoding").select_option("cp1251")
    expect(warnings).to_have_count(0)
    tab.get_by_label("Prompt", exact=True).select_option(label="A template…")
    tab.get_by_label("Prompt: template").fill("{{ id }}. {{ question }}")
    expect(tab.locator(".texts p").first).to_have_text("1. Какая столица у Франции?")

    tab.get_by_label("Primary metrics").select_option("correct")
    tab.get_by_label("Add a stage").select_option("min_p")
    tab.get_by_label("Tune a setting").select_option("samplers.min_p.p")
    tab.get_by_label("Tune for").select_option("correct")
    tab.get_by_label("Least value of samplers.min_p.p").fill("0.01")
    tab.get_by_label("Log scale for").check()
    expect(summary).to_contain_text("A search of 20 candidates")
    audit(page)
    built = downloaded(page)
    space = {"samplers.min_p.p": {"low": 0.01, "high": 1, "log": True}}
    assert built.tune.model_dump(exclude_defaults=True) == {"maximize": "correct", "space": space}
    assert (built.primary, built.prompts[1].expected) == (("correct",), "четыре")

    presets = tab.get_by_label("A preset")
    presets.press("ArrowDown")
    page.keyboard.press("Escape")
    expect(presets).to_have_value("")
    expect(tab.get_by_label("Prompt: template")).to_be_visible()
    presets.select_option("dry")
    tab.get_by_role("button", name="Undo").click()
    expect(tab.get_by_label("Prompt: template")).to_be_visible()
    assert downloaded(page) == built
