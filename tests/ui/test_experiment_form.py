import html
import json
import re

import pytest

from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.jobs.replay import submit_replay
from experiments.presets import catalog
from experiments.spec import documents, files
from experiments.spec.expansion import expand
from experiments.spec.overruled import without_paths
from tests.prompts.test_tasks import RECORDS
from workbench.ui.experiment import loading, preview, prompts, reading, tab
from workbench.ui.experiment.draft import Draft
from workbench.ui.experiment.form import Form, blank, to_form
from workbench.ui.experiment.prompts import MOST_TYPED
from workbench.ui.kit import uploads
from workbench.ui.kit.panel import Fields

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

SHOTS = [{"text": "Sky?", "answer": " blue"}]
TUNED = {
    "prompts": ["a", "b"],
    "base": {"samplers": "nucleus"},
    "mode": "throughput",
    "share": False,
    "primary": ["rep_4", "perplexity"],
    "tune": {
        "minimize": "rep_4",
        "bound": {"metric": "perplexity", "at_most": 9},
        "space": {"samplers.top_p.p": {"low": 0.1, "high": 1, "log": True}, "min_tokens": [0, 4]},
    },
}


def read(form):
    """The form as it comes back from a browser, and its draft."""
    form, draft = Form(*json.loads(json.dumps(form))), Draft()
    draft.read(store.database(), form, 0)
    return form, draft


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
        {"prompts": ["a", "b"], "shots": SHOTS},
        {"prompts": ["a", {"tokens": [1, 2]}, {"text": "b", "shots": SHOTS}]},
        {"prompts": [{"text": str(n), "columns": {"A b": 1}} for n in range(MOST_TYPED + 1)], "shots": SHOTS},
        TUNED,
    ],
)
def test_the_form_loses_nothing(source):
    given = files.load(source)
    form, draft = read(to_form(given))
    assert expand(experiment := without_paths(given)) == expand(given)
    assert files.to_yaml(draft.valid()) == files.to_yaml(experiment)
    assert files.from_data(documents.parse(draft.file(form, whole=True)), None) == experiment
    pasted = loading.from_text(draft.file(form), "the box", form.setup["prompts"]["uploads"])
    assert read(pasted.form)[1].valid() == experiment


def listed(source, **keys):
    return {"prompts": blank().setup["prompts"] | {"source": source, source: keys}}


@pytest.mark.parametrize(
    ("part", "change", "cause", "control"),
    [
        ("setup", {"seeds": "5-1"}, "seeds: write whole numbers", "seeds"),
        ("setup", {"seeds": "1-99999999999"}, "the list of seeds is too large", "seeds"),
        ("setup", {"repeats": "often"}, "repeats: should be a valid integer", "repeats"),
        ("setup", listed("file"), "Upload a file", "prompts"),
        ("setup", listed("set", set="../../x"), "unknown prompt set", "prompts"),
        ("setup", listed("set", set="code", limit="few"), "limit: should be a valid integer", "prompts"),
        ("plan", {"axes": [{"name": "threads", "text": ""}]}, "threads has no values", "sweep/threads"),
        ("plan", {"axes": [{"name": "system", "text": "a]"}]}, "put text in quotes", "sweep/system"),
        (
            "plan",
            {"axes": [{"name": "beam_width", "text": "1, 0"}]},
            "beam_width=0: beam_width: should be",
            "sweep/beam_width",
        ),
        ("plan", {"axes": [{"name": "length_penalty", "text": "1, 1.0"}]}, "twice", "sweep/length_penalty"),
        (
            "plan",
            {
                "tune": {
                    "maximize": "rep_4",
                    "space": [{"name": "min_tokens", "range": {"low": 2, "high": 1}}],
                }
            },
            "low should be below high",
            "tune/min_tokens",
        ),
        ("keys", {"judge.quant": "f16"}, "judge.quant needs judge.model", "judge.quant"),
        ("keys", {"latency_sample": 2}, "needs mode: throughput", "latency_sample"),
        ("columns", {"base": {"method": "best_of"}}, "“nucleus” under Start from", "columns/base/method"),
        ("columns", {"base": {"max_tokens": 0}}, "max_tokens: should be", "columns/base/max_tokens"),
    ],
)
def test_a_bad_form_names_its_cause(part, change, cause, control):
    form = blank()
    form.setup["prompts"]["typed"] = [{"text": "a"}]
    getattr(form, part).update(change)
    problem = read(form)[1].problem
    assert (cause in str(problem), problem.cause) == (True, control)


def test_a_browser_reads_no_file_of_the_server(tmp_path):
    (secret := tmp_path / "secret.txt").write_text("secret")
    for keys in (
        {"file": str(secret)},
        {"task": str(secret)},
        {"set": "code", "shots": {"file": str(secret)}},
    ):
        loaded = loading.from_text(json.dumps({"prompts": keys}), "it", {})
        draft = read(loaded.form)[1]
        assert (loaded.form.setup["prompts"]["uploads"], draft.reading.prompts) == ({}, [])
        assert "upload that file too" in loaded.message
        assert str(draft.problem).startswith("Upload secret.txt")
    (file := tmp_path / "own.yaml").write_text("prompts: [a]")
    with pytest.raises(InputError, match="nor a preset"):
        loading.from_params(store.database(), {"preset": str(file)})


def test_a_tasks_settings_are_shown_and_what_is_shown_runs(tmp_path):
    (data := tmp_path / "data.jsonl").write_text(json.dumps(RECORDS["humaneval"] | RECORDS["ifeval"]))
    text = "{prompts: {task: humaneval, file: in/data.jsonl}, run_code: true, base: {max_tokens: 7}}"
    form, draft = read(loading.from_text(text, "it", {"data.jsonl": uploads.keep(data)}).form)
    assert (form.columns["base"]["heal"], form.columns["base"]["max_tokens"]) == (True, 7)
    del form.columns["base"]["heal"]
    form, draft = read(form)
    assert not draft.configs[0].settings.heal
    written = documents.parse(draft.file(form).replace("in/data", "data"))
    assert expand(files.from_data(written, tmp_path)) == draft.configs
    form.setup["prompts"]["task"]["task"] = "ifeval"
    assert read(form)[0].columns["base"] == {"max_tokens": 7}


@pytest.mark.parametrize(
    ("overrides", "base", "sweep"),
    [
        ({}, {}, ["length_penalty"]),
        (
            {"samplers.top_p.p": 0.5, "threads": 1},
            {"samplers": [{"type": "top_p", "p": 0.5}, {"type": "sample"}], "threads": 1},
            ["length_penalty"],
        ),
        ({"length_penalty": 3}, {"length_penalty": 3}, []),
    ],
)
def test_a_replays_copy_keeps_its_sweep_and_shared_settings(overrides, base, sweep):
    db, shared = store.database(), {"max_tokens": 3, "samplers": "nucleus"}
    keys = {"base": shared, "configs": {"a": {}, "b": {"min_tokens": 1}}, "sweep": {"length_penalty": [1, 2]}}
    Job.submit(db, files.load({"prompts": ["a"]} | keys)).abandon("cancelled")
    submit_replay(db, 1, None, overrides).abandon("cancelled")
    copy = read(loading.from_params(db, {"clone": "2"}).form)[1].valid()
    assert (copy.base, copy.configs, list(copy.sweep)) == (shared | base, keys["configs"], sweep)


def test_an_extensions_cards_keep_their_names_and_a_tuned_value_is_in_its_chain():
    db, tuned = store.database(), {"samplers": [{"type": "top_p"}], "samplers.top_p.p": 0.7}
    Job.submit(db, files.load({"prompts": ["a"], "configs": {"top-p": tuned}})).abandon("cancelled")
    (card,) = loading.from_params(db, {"extend": "1"}).form.columns["configs"]
    chain = [{"type": "top_p", "p": 0.7}, {"type": "sample"}]
    assert card == {"name": "top-p", "automatic": False, "settings": {"samplers": chain}}


def fields_in(reply):
    found = re.findall(r'<input type="hidden" name="(\w+)" value="([^"]*)"', reply.regions["all"])
    return Fields({name: html.unescape(value) for name, value in found if name != "drawn"})


def test_no_load_and_no_undo_loses_a_typed_form(shell):
    def act(action, fields, **more):
        replies = tab.PANELS["experiment"][action](shell, fields.but(**more))
        return fields_in(next(reply for reply in replies if "all" in reply.regions))

    def named(fields, name):
        return fields.but(setup=json.dumps(fields.nested("setup") | {"name": name}))

    fields = named(act("open", Fields()), "First")
    for preset in ("dry", "holtzman"):
        fields = act("start_from", fields, from_preset=preset)
    assert act("undo", fields).nested("setup")["name"] == "First" and not act("undo", fields)["earlier"]
    fields = act("undo", named(fields, "Second"))
    assert [each.nested("setup")["name"] for each in (fields, act("undo", fields))] == ["First", "Second"]


@pytest.mark.parametrize(
    ("before", "stored", "after"),
    [
        ({"text": "Q: {{ other }}", "check": "number"}, {}, {"text": "Q: {{ other }}", "check": "number"}),
        ({"text": "other", "shots": 2}, {}, {"text": "question", "shots": 2}),
        ({}, {"text": "Q: {{ question }}", "expected": "a"}, {"text": "Q: {{ question }}", "expected": "a"}),
    ],
)
def test_an_upload_keeps_what_was_typed_and_starts_from_the_stored_mapping(tmp_path, before, stored, after):
    (file := tmp_path / "new.csv").write_text("question,a\nOne and one?,2\n")
    value = prompts.blank() | {"source": "file", "file": before}
    prompts.attach(value, "file", file)
    reading.map_anew(value, stored)
    assert value["file"] == after | {"file": "new.csv"}


@pytest.mark.parametrize(
    ("rows", "keys", "advice"),
    [
        ("question,answer\na,b", {}, "choose “question” under Prompt and “answer” under Expected answer"),
        ("question,answer\na,b", {"text": "question"}, "against it, choose “answer” under Expected answer"),
        ("What is one and one?,2\nAnd two?,4", {}, "choose “Data” under First row and “1” under Prompt"),
    ],
)
def test_advice_on_a_file_names_the_forms_controls(tmp_path, rows, keys, advice):
    (file := tmp_path / "a.csv").write_text(rows)
    found = reading.read(keys | {"file": "a.csv"}, {"a.csv": uploads.keep(file)})
    told = preview.for_the_form(str(found.error or found.warnings[0]))
    assert advice in told and "under prompts" not in told and "`" not in told
