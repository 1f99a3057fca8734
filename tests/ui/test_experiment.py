import json

import pytest
from playwright.sync_api import expect

import workbench
from experiments.errors import InputError
from experiments.history import store
from experiments.presets import catalog
from experiments.spec import documents, files
from storage import experiments
from workbench.ui.experiment import loading
from workbench.ui.experiment.draft import Draft
from workbench.ui.experiment.form import Form, blank, from_form, to_form
from workbench.ui.experiment.prompts import MOST_TYPED

HOSTILE = "<img src=x onerror=alert(1)> ${1+1} {{value}}"

EVERYTHING = {
    "name": HOSTILE,
    "prompts": [
        "two\r\nlines ",
        {"text": "6 times 7?", "expected": "42", "check": "number", "columns": {"2": 2**60 + 1, "1": 1.0}},
        {"turns": ["I enter.", HOSTILE]},
        {"messages": [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Hello"}]},
    ],
    "seeds": [2**63 - 1, 4],
    "repeats": 2,
    "base": {"model": "some/model", "stop": ["\n", ", "], "samplers": [{"type": "dry"}, {"type": "greedy"}]},
    "configs": {"2": {}, "1": {"samplers.dry.base": 2.5, "threads": None}},
    "sweep": {
        "samplers.dry.multiplier": [0.5, 1.0],
        "system": ["yes", "12", "a, b", None],
        "rope": ["numpy", "native"],
    },
    "arrivals": {"rate": 2.5, "seed": 2**62 + 1},
    "judge": {"quant": "f16"},
    "drift": False,
    "margin": 0.05,
    "order_seed": 2**61 + 1,
    "stall_timeout_s": 30,
}


def through_the_form(experiment):
    form, upload = to_form(experiment)
    return from_form(Form(*json.loads(json.dumps(form))), upload, 0)


@pytest.mark.parametrize(
    "source",
    [
        *catalog.presets(),
        EVERYTHING,
        {
            "prompts": ["a"],
            "configs": {"default": {}},
            "sweep": {"samplers": [[{"type": "sample"}], "greedy"]},
        },
        {"prompts": [f"prompt {n}" for n in range(MOST_TYPED + 1)], "seeds": range(3, 9)},
    ],
)
def test_the_form_loses_nothing(source):
    experiment = files.load(source)
    assert files.to_yaml(through_the_form(experiment)) == files.to_yaml(experiment)
    form, upload = to_form(experiment)
    draft = Draft(upload)
    draft.read(store.database(), form)
    assert files.from_data(documents.parse(draft.file(whole=True)), None) == experiment


@pytest.mark.parametrize(
    ("part", "change", "cause"),
    [
        ("setup", {"seeds": "5-1"}, "seeds: write whole numbers"),
        ("setup", {"seeds": "1-99999999999"}, "the list of seeds is too large"),
        ("setup", {"repeats": "often"}, "repeats: should be a valid integer"),
        ("setup", {"prompts": {"source": "file"}}, "upload a file"),
        ("setup", {"prompts": {"source": "set", "set": "../../x"}}, "unknown prompt set"),
        ("plan", {"axes": [{"name": "threads", "text": ""}]}, "threads has no values"),
        ("plan", {"axes": [{"name": "system", "text": "a]"}]}, "put text in quotes"),
        ("plan", {"axes": [{"name": "beam_width", "text": "1, 0"}]}, "beam_width=0: beam_width: should be"),
        ("plan", {"keys": {"judge.quant": "f16"}}, "judge.quant needs judge.model"),
    ],
)
def test_a_bad_form_names_its_cause(part, change, cause):
    form, draft = blank(), Draft()
    form.setup["prompts"]["typed"] = [{"text": "a"}]
    getattr(form, part).update(change)
    draft.read(store.database(), form)
    assert cause in draft.problem


def test_a_browser_reads_no_file_of_the_server(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    loaded = loading.from_text(json.dumps({"prompts": {"file": str(secret)}}), "it", None)
    assert (loaded.upload, loaded.form.setup["prompts"]) == (None, {"source": "file", "typed": []})
    assert "upload that file too" in loaded.message
    (file := tmp_path / "own.yaml").write_text("prompts: [a]")
    with pytest.raises(InputError, match="nor a preset"):
        loading.from_params(store.database(), {"preset": str(file)})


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
        tab.locator(".shared").get_by_label(name, exact=True).fill(value)
    tab.get_by_label("name", exact=True).fill(HOSTILE)
    tab.get_by_label("seeds", exact=True).fill("1-3")

    tab.get_by_role("button", name="From a file").click()
    (sheet := tmp_path / "sums.csv").write_text("Question;Answer\nx;y\n")
    upload(page, "Upload prompts…", sheet.rename(tmp_path / "sums.pdf"))
    expect(page.locator("#experiment-notice")).to_contain_text("sums.pdf is not a prompt file")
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

    jobs = []
    for repeats, trials in [("500", "6,000"), ("2", "24"), ("1", "12")]:
        tab.get_by_label("repeats", exact=True).fill(repeats)
        expect(summary.locator(".trials b")).to_have_text(trials)
        tab.get_by_role("button", name="Start experiment").click()
        expect(summary).to_contain_text("Started as experiment")
        jobs.append(experiments.search(store.database(), limit=1)[0].id)
    long, unwanted, short = (f'#experiment-jobs [data-job="{number}"]' for number in jobs)
    expect(page.locator(long)).to_contain_text(" left")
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


def test_presets_and_files_make_the_round_trip(page, server, tmp_path):
    page.goto(f"{server.url}/?tab=experiment&preset=holtzman")
    tab = page.locator("#experiment")
    expect(tab.get_by_label("Prompt set")).to_have_value("stories")
    assert downloaded(page) == files.load("holtzman")

    text = tab.get_by_label("Experiment file")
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
    tab.locator(".shared").get_by_label("max_tokens", exact=True).fill("9")
    tab.locator('[data-axis="rope"]').get_by_label("numpy").uncheck()
    expect(tab.locator(".stat.trials b")).to_have_text("320")
    expected = json.loads(json.dumps(EVERYTHING).replace("I enter.", "I leave.").replace('"numpy", ', ""))
    expected["base"]["max_tokens"] = 9
    assert files.to_yaml(downloaded(page)) == files.to_yaml(files.load(expected))
