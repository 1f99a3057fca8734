import json
import os
import re

import pytest
from playwright.sync_api import expect

import workbench
from experiments.children.control import Control
from experiments.errors import InputError
from experiments.execution.scheduling.hold import machine
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from storage import experiments
from tests.processes import start, until, write_experiment
from tests.server import Server
from tests.ui.audit import LAPTOP, assert_in_view, audit
from tests.ui.results import setting
from workbench.ui.kit.drift import DriftNote
from workbench.ui.playground import draft
from workbench.ui.playground.examples import EXAMPLES
from workbench.ui.playground.rounding import Rounding
from workbench.ui.playground.tab import PANELS
from workbench.ui.settings.form import to_columns

MARKUP = '<img src=x onerror="window.ran=1">${window.ran=1}{{value}}`'

GREEDY = to_columns({}, {"a": {}, "b": {"samplers": "greedy + dry"}})

PLUG_IN = '''
from workbench import Sampler, setting

class OnlyByte(Sampler):
    """Keep one byte."""

    byte: int = setting(65, "The byte to keep.", ge=0, le=255)

    def apply(self, candidates, step):
        return candidates.keep(candidates.ids == self.byte)
'''


def field(scope, name):
    return scope.get_by_label(name, exact=True)


def open_playground(page, server, model, max_tokens=12):
    page.goto(server.url)
    shared = page.locator("#playground-settings .shared")
    setting(shared, "model").fill(str(model))
    setting(shared, "max_tokens").fill(str(max_tokens))
    return shared, page.locator("#playground-settings .configuration")


def press(page, name):
    page.locator("#tab-playground").get_by_role("button", name=name, exact=True).click()


def newest():
    return experiments.search(store.database(), limit=1)[0]


def test_four_knobs_act_and_the_run_is_replayed_after_a_restart(
    context, server, server_home, tiny_model, opencl
):
    page, cpu = context.new_page(), max(os.sched_getaffinity(0))
    _, cards = open_playground(page, server, tiny_model)
    card = cards.nth(1)
    field(card, "Start from").select_option("llama.cpp + dry")
    setting(card, "beam_width").fill("3")
    setting(card, "pinning").select_option("manual")
    setting(card, "cpus").fill(str(cpu))
    setting(card, "rope").select_option("opencl")
    setting(card, "rope_device").select_option(opencl[0].label)
    page.get_by_text("Planned CPU placement").click()
    expect(page.locator(".planned").nth(1).locator(".cpu.pinned")).to_have_attribute("data-cpu", str(cpu))

    name = "llama.cpp + dry, 3 beams, manual pinning, opencl RoPE"
    expect(field(card, "Name of the configuration")).to_have_value(name)
    press(page, "Generate")
    expect(page.locator("#playground-chart .js-plotly-plot")).to_contain_text("llama.cpp + dry")
    expect(page.locator("#playground-tree .js-plotly-plot")).to_be_visible()
    expect(page.locator("#playground-chart [name=chart]:checked")).to_have_count(1)
    run = newest()
    trial = workbench.load(run.id).trials.set_index("config").loc[name]
    assert [stage["type"] for stage in trial.settings["samplers"]][:2] == ["dry", "top_k"]
    assert (len(trial.beams), trial.thread_cpus) == (3, [[cpu]]) and trial.rope_calls > 0
    output = page.locator(".output").nth(1)
    assert output.locator(".generated").first.text_content() == trial.text
    expect(output.locator("[data-knob=Pinning]")).to_contain_text(f"1 thread on CPU {cpu}")
    expect(output.locator("[data-knob=RoPE]")).to_contain_text(
        f"{trial.rope_calls} calls on {trial.rope_device}"
    )
    expect(output.locator(".beams b")).to_have_text([f"{b['score']:.4f}" for b in trial.beams])
    with page.expect_download() as download:
        page.locator("#playground-tree").get_by_role("button", name="HTML").click()
    assert download.value.suggested_filename == f"experiment-{run.id}-beam_tree.html"

    page.close()
    server.stop()
    server.start()
    page = context.new_page()
    page.goto(server.url)
    page.get_by_role("tab", name="History").click()
    page.locator(f'#history tr[data-id="{run.id}"]').get_by_role("button", name=run.name).click()
    page.locator("#history summary", has_text="Replay").click()
    page.get_by_role("button", name="Start the replay").click()
    expect(page.locator("#history .replay .chip")).to_have_text(["identical"] * 2)
    assert newest().replay_of == run.uuid


def test_bad_input_is_explained_and_the_page_goes_on(context, tmp_path, tiny_model):
    corrupt = tmp_path / "corrupt.gguf"
    corrupt.write_bytes(tiny_model.read_bytes()[:20_000])
    no_opencl = {"OCL_ICD_VENDORS": str(tmp_path / "absent"), "OCL_ICD_FILENAMES": ""}
    with Server(tmp_path / "home", environment=no_opencl) as server:
        page = context.new_page()
        shared, cards = open_playground(page, server, tiny_model)
        prompt, alert = field(page, "Prompt"), page.locator("#playground [role=alert]")
        expect(setting(cards.first, "rope")).to_contain_text("opencl (unavailable)")

        def refused(cause, beside=None):
            press(page, "Generate")
            expect(alert).to_contain_text(re.compile(cause))
            assert "\n" not in alert.text_content()
            assert_in_view(alert)
            if beside:
                expect(beside).to_be_focused()

        prompt.fill("  ")
        refused("the prompt is empty", prompt)
        prompt.fill("x" * 5000)
        refused("5,?000 tokens")
        prompt.fill("Once")
        setting(cards.first, "beam_width").fill("99")
        expect(setting(cards.first, "beam_width")).to_have_attribute("aria-invalid", "true")
        refused(
            "99 beams: beam_width: should be less than or equal to 64, got 99",
            setting(cards.first, "beam_width"),
        )
        setting(cards.first, "beam_width").fill("")
        setting(cards.first, "rope").select_option("opencl")
        expect(cards.first).to_contain_text("OpenCL is unavailable: install")
        refused("no OpenCL device was found: install")
        setting(cards.first, "rope").select_option("native")
        shared.get_by_text("More settings").click()
        setting(shared, "min_tokens").fill("many")
        shared.get_by_text("More settings").click()
        refused("^min_tokens: should be a valid integer", setting(shared, "min_tokens"))
        setting(shared, "min_tokens").fill("")
        for model in (tmp_path / "missing.gguf", corrupt):
            setting(shared, "model").fill(str(model))
            refused(model.name)

        setting(shared, "model").fill(str(tiny_model))
        press(page, "Generate")
        expect(page.locator(".output .evidence")).to_have_count(2)
        expect(alert).to_have_count(0)
        page.close()


def test_chains_are_edited_text_stays_text_and_a_run_is_stopped(page, server, server_home, tiny_model):
    (server.home / "plugins").mkdir(exist_ok=True)
    (server.home / "plugins" / "only_byte.py").write_text(PLUG_IN)
    shared, cards = open_playground(page, server, tiny_model, max_tokens=len(MARKUP) + 4)
    field(page, "Prompt").fill(MARKUP)
    field(cards.first, "Name of the configuration").fill(MARKUP)
    cards.first.get_by_text("More settings").click()
    setting(cards.first, "forced_tokens").fill(", ".join(map(str, MARKUP.encode())))

    cards.nth(1).get_by_role("button", name="Copy").click()
    card = cards.nth(2)
    for stage in ("temperature", "only_byte", "top_p"):
        field(card, "Add a stage").select_option(stage)
    field(card, "Only byte: help and parameters").click()
    card.get_by_role("button", name="Move earlier").click()
    field(card, "Remove Top-p").click()
    expect(setting(card, "byte")).to_have_attribute(
        "aria-description", "byte: The byte to keep. Range: from 0 up to 255."
    )
    setting(card, "byte").fill("66")
    field(card, "DRY: help and parameters").click()
    setting(card, "breakers").fill(r'"\n", "."')
    expect(field(card, "Selector")).to_have_value("sample")

    press(page, "Generate")
    expect(page.locator("#playground-chart .js-plotly-plot")).to_be_visible()
    dry, *rest = experiments.configurations(store.database(), newest().id)[2].settings["samplers"]
    assert dry["breakers"] == ["\n", "."]
    assert rest == [{"type": "only_byte", "byte": 66}, {"type": "temperature", "t": 0.8}, {"type": "sample"}]
    outputs = page.locator(".output")
    expect(outputs.nth(2).locator(".generated")).to_have_text("B" * (len(MARKUP) + 4))
    expect(outputs.first.locator("h3")).to_have_text(MARKUP)
    expect(outputs.first.locator(".generated")).to_contain_text(MARKUP)

    setting(shared, "max_tokens").fill("4000")
    press(page, "Run again with error bars")
    expect(page.get_by_role("textbox", name="Seeds")).to_have_value("1-10")
    expect(page.locator(".output .streaming").first).not_to_be_empty()
    page.reload()
    expect(field(page, "Prompt")).to_have_value(MARKUP)
    expect(setting(card, "byte")).to_have_value("66")
    press(page, "Stop")
    expect(page.locator("#playground-status")).to_contain_text(re.compile(r"Stopped after \d+ of 30 trials"))
    assert newest().status == "cancelled"
    stopped = outputs.locator(".generated").all_text_contents()
    page.reload()
    expect(outputs.locator(".generated")).to_have_count(len(stopped))
    assert outputs.locator(".generated").all_text_contents() == stopped

    press(page, "Carry to Experiment")
    carried = page.locator("#tab-experiment .configuration")
    expect(field(carried.first, "Name of the configuration")).to_have_value(MARKUP)
    expect(setting(carried.nth(2), "byte")).to_have_value("66")
    assert page.evaluate("window.ran") is None and page.locator("img[src=x]").count() == 0


def test_the_answer_is_on_the_first_screen_and_nothing_acts_twice(page, server, server_home, tiny_model):
    page.set_viewport_size(LAPTOP)
    shared, cards = open_playground(page, server, tiny_model, max_tokens=40)
    names = field(cards, "Name of the configuration")
    field(page, "Load an example").select_option("temperature")
    expect(cards).to_have_count(3)
    field(page, "Load an example").select_option("knobs")
    expect(cards).to_have_count(4)
    press(page, "Back to what I typed")
    expect(setting(shared, "max_tokens")).to_have_value("40")

    cards.first.get_by_role("button", name="Copy").dblclick()
    cards.first.get_by_role("button", name="Copy").click()
    setting(cards.nth(1), "beam_width").fill("2")
    field(cards.nth(2), "Selector").select_option("sample")
    field(cards.nth(3), "Start from").press("ArrowDown")
    page.keyboard.press("Escape")
    assert [name.input_value() for name in names.all()] == ["greedy", "2 beams", "sample", "DRY"]

    shared.get_by_text("More settings").click()
    attention = setting(shared, "flash_attention").locator("option")
    expect(attention).to_have_text(["auto: on, or off at F32", "on", "off"])
    setting(shared, "kv_type").select_option("f32")
    expect(attention.first).to_have_text("auto: off")
    shared.get_by_text("More settings").click()

    before = len(experiments.search(store.database()))
    page.get_by_role("button", name="Generate").dblclick()
    expect(page.locator(".output > .stats").filter(has_text="Per token")).to_have_count(4)
    assert len(experiments.search(store.database())) == before + 1
    assert_in_view(
        page.locator("#playground-top, .configuration, .output > .stats, .output > .part > .generated")
    )
    expect(page.locator("[data-knob=Resolved]").first).to_contain_text("flash attention off")
    expect(page.locator(".output > .stats .change")).to_have_count(3 * 4)
    expect(page.locator("#playground-outputs").get_by_text("too few runs")).to_have_count(1)
    page.reload()
    expect(page.locator("#playground-chart .js-plotly-plot")).to_be_visible()
    audit(page)

    setting(cards.first, "beam_width").fill("3")
    expect(page.locator(".stale")).to_be_visible()
    press(page, "Open in Compare")
    expect(page.locator("#compare")).to_contain_text("2 beams")
    page.go_back()
    expect(names.first).to_have_value("3 beams")


def test_another_tools_preset_and_the_newer_settings_reach_the_run(
    page, server, server_home, tiny_model, tmp_path
):
    shared, cards = open_playground(page, server, tiny_model, max_tokens=20)
    field(cards.first, "Start from").select_option(label="Another tool's preset…")
    field(cards.first, "Another tool's preset").fill("--top-k many")
    expect(cards.first.get_by_role("alert")).to_contain_text("many")
    (file := tmp_path / "generation_config.json").write_text('{"num_beams": 2, "repetition_penalty": 1.3}')
    field(cards.first, "Another tool's preset").fill("--top-k 3 --ignore-eos")
    expect(cards.first.locator("summary")).to_contain_text("ignore end tokens: on")
    field(cards.first, "Another tool's preset").fill("")
    expect(cards.first.locator("summary")).not_to_contain_text("ignore")
    field(cards.first, "Another tool's preset").fill("--ignore-eos")
    expect(cards.first.locator("summary")).to_contain_text("ignore end tokens: on")
    cards.first.locator("[type=file]").set_input_files(file)
    expect(setting(cards.first, "beam_width")).to_have_value("2")
    expect(cards.first.locator("summary")).not_to_contain_text("ignore")

    card = cards.nth(1)
    field(card, "Add a stage").select_option("json_schema")
    setting(card, "schema").fill('{"const": 5}')
    card.get_by_text("More settings").click()
    for name, text in {"thinking_budget": "4", "depth": "3"}.items():
        setting(card, name).fill(text)
    shared.get_by_text("More settings").click()
    setting(shared, "threads").fill("1")
    setting(card, "threads").fill("auto")
    press(page, "Generate")
    expect(page.locator(".output .generated").nth(1)).to_have_text("5")
    first, second = (each.settings for each in experiments.configurations(store.database(), newest().id))
    assert (first["samplers"][0]["repeat"], first["beam_width"], first["threads"]) == (1.3, 2, 1)
    assert (second["thinking_budget"], second["depth"], second["threads"]) == (4, 3, None)


def test_eight_browsers_and_a_command_at_once(visitor, server, server_home, tiny_model, tmp_path):
    # Each page is a client of its own, and those of one profile share its cache and its six connections.
    profiles = visitor(), visitor()
    pages = {f"Visitor {number} says": profiles[number % 2].new_page() for number in range(8)}
    for prompt, page in pages.items():
        open_playground(page, server, tiny_model, max_tokens=40)
        field(page, "Prompt").fill(prompt)
    before, db = experiments.search(store.database()), store.database()
    base = {"model": tiny_model, "max_tokens": 40, "template": "raw"}
    command = start("run", write_experiment(tmp_path, {"prompts": list(pages), "base": base}), "--json")
    # No job can start while the machine is held, so all nine are in the queue together.
    with machine(Control()):
        for page in pages.values():
            press(page, "Generate")
        until(lambda: len(experiments.search(db, statuses=["queued"])) == 9)
    printed, complaints = command.communicate(timeout=120)
    assert command.returncode == 0, complaints
    alone = workbench.load(json.loads(printed)["experiment"]).trials.set_index("prompt")["text"]
    assert alone.nunique() > 1

    for prompt, page in pages.items():
        # Outputs are shown as they are stored, which is before their job has ended.
        expect(page.get_by_role("button", name="Open in Compare")).to_be_enabled()
        expect(page.locator(".output .evidence")).to_have_count(2)
        assert page.locator(".output .generated").first.text_content() == alone[prompt]
    added = [record for record in experiments.search(db) if record not in before]
    assert sorted((record.status, record.ok) for record in added) == [("finished", 2)] * 8 + [("finished", 8)]


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_example_is_valid(name):
    fields = EXAMPLES[name].fields()
    experiment = draft.experiment_of(
        fields["prompt"], fields["seeds"], fields["repeats"], fields.nested("columns")
    )
    assert list(experiment.configs) == list(EXAMPLES[name].columns)


def test_a_method_shows_its_cost_beside_every_column(shell, tiny_model):
    fields = EXAMPLES["best_of"].fields()
    columns = fields.nested("columns")
    columns["base"] |= {"model": str(tiny_model), "max_tokens": 5, "ignore_eos": True, "threads": 1}
    replies = list(PANELS["playground"]["generate"](shell, fields.but(columns=json.dumps(columns))))
    regions = {name: html for reply in replies for name, html in reply.regions.items()}
    assert re.findall(r"Tokens spent</small><b>(\d+)", regions["outputs"]) == ["5", "40", "40"]
    assert regions["outputs"].count("Its 8 candidates") == 2 and "best beams" not in regions["outputs"]
    assert "playground-chart" in regions["charts"] and "playground-tree" not in regions["charts"]


def test_seeds_are_read_as_typed():
    def seeds(text):
        return draft.experiment_of("Once", text, "", GREEDY).seeds

    assert seeds("7, 1 - 3 9") == (7, 1, 2, 3, 9)
    assert len(seeds(" ")) == 1
    for text, cause in {
        "-1": "whole",
        "3-1": "whole",
        "1.5": "whole",
        "1 1": "twice",
        "0-200": "takes 200",
    }.items():
        with pytest.raises(InputError, match=cause):
            seeds(text)


def test_error_bars_come_from_repeats_where_seeds_change_nothing():
    sampled = to_columns({}, {"a": {}, "b": {"samplers": "nucleus"}})
    assert draft.with_error_bars(draft.experiment_of("Once", "5", "1", GREEDY)) == ("5", "10")
    assert draft.with_error_bars(draft.experiment_of("Once", "5", "1", sampled)) == ("5-14", "1")
    assert draft.with_error_bars(draft.experiment_of("Once", "44, 42", "", GREEDY)) == ("44, 42", "10")
    assert draft.with_error_bars(draft.experiment_of("Once", "44, 42", "", sampled)) == (
        "44, 42, 43, 45-51",
        "1",
    )


def test_only_a_small_quantised_checkpoint_is_measured_at_f32_unasked(tiny_model):
    workbench.run(
        {
            "prompts": ["Once"],
            "base": {"model": str(tiny_model), "max_tokens": 4, "rope": "numpy", "threads": 1},
        }
    )
    trial = StoredTrial(store.database(), 1)
    assert Rounding.of(trial, None) is None

    trial.environment["model"]["quant"] = "q8_0"
    trial.outcome.measures.update(drift_max_logit=0.5, drift_top1=0.9, peak_rss_mb=300)
    assert not Rounding.of(trial, None).measurable
    trial.config.settings["model"] = "some/checkpoint"
    assert Rounding.of(trial, None).is_automatic
    trial.outcome.measures["peak_rss_mb"] = 9000
    large = Rounding.of(trial, DriftNote("default", 1, "It leaves native.", True))
    assert (large.text, large.measurable, large.is_automatic) == ("It leaves native.", True, False)
