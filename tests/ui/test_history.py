import re

import pytest
from playwright.sync_api import expect

import workbench
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.extend import plan_addition
from experiments.jobs.job import Job
from experiments.jobs.replay import report, submit_replay
from experiments.spec import files
from storage import experiments, trials
from storage.records import ExperimentRecord, Outcome
from tests.processes import until
from tests.ui.audit import audit
from tests.ui.results import HOSTILE, address, assert_inert, export, press, run, settle, unfold
from workbench.ui.history import changes, extending, listing
from workbench.ui.history.detail import open_history
from workbench.ui.kit import jobs, uploads
from workbench.ui.kit.panel import Fields


def test_an_experiment_from_start_to_deletion_and_back(page, server, server_home, tiny_model, tmp_path):
    db = store.database()
    prompts = [HOSTILE, *(f"Day {number}" for number in range(10))]
    configs = {"greedy": {}, HOSTILE: {"samplers": [{"type": "temperature", "t": 2}]}}
    base = {"model": str(tiny_model), "max_tokens": 4, "threads": 1, "template": "raw", "ignore_eos": True}
    described = {"name": "Kept", "prompts": prompts, "seeds": [1], "base": base, "configs": configs}
    # This process owns the job, as a command in a terminal would.
    job = Job.submit(db, files.load(described | {"mode": "throughput"}))
    first = next(trials.stream(db, job.id))
    trials.store(db, job.id, {first.id: Outcome("failed", f"it broke {HOSTILE}")})

    page.goto(f"{server.url}/?tab=history")
    panel = page.locator("#history")
    status = panel.locator(".detail .chip")
    expect(panel.locator(f"tr[data-id='{job.id}']")).to_contain_text("0 of 22 1 failed")
    expect(page.locator(f"#history-jobs [data-job='{job.id}']")).to_be_visible()
    press(panel, "Kept")
    expect(panel.locator(".trials .cause").first).to_have_text(f"it broke {HOSTILE}")
    press(panel, "Cancel the job")
    expect(status).to_have_text("cancelling")
    panel.get_by_label("Notes").fill(HOSTILE)
    assert job.cancelled()
    job.abandon("cancelled")
    expect(status).to_have_text("cancelled")
    expect(panel.get_by_label("Notes")).to_have_value(HOSTILE)

    panel.get_by_label("Name", exact=True).fill(HOSTILE)
    panel.get_by_label("Tags").fill("paper, <b>draft</b>")
    press(panel, "Save")
    expect(panel.locator("h2")).to_have_text(f"#{job.id} {HOSTILE}")
    saved = store.find(db, job.id)
    assert (saved.name, saved.notes, saved.tags) == (HOSTILE, HOSTILE, ["<b>draft</b>", "paper"])

    press(panel, "Resume")
    expect(status).to_have_text("finished")
    unfold(panel, "Add a latency pass")
    panel.get_by_label("Pairs of prompt and seed").fill("1")
    press(panel, "Start the pass")
    expect(panel.locator(".detail")).to_contain_text("24 of 24 trials")
    expect(status).to_have_text("finished")
    expect(panel.locator(".trials").get_by_role("link", name="Inspect")).to_have_count(20)
    press(panel, "Next")
    expect(panel.locator(".trials tbody tr")).to_have_count(4)
    unfold(panel, "Score again")
    panel.get_by_label("Judge model").fill(str(tiny_model))
    press(panel, "Score the outputs")
    expect(panel.locator(".passing")).to_contain_text(re.compile("Scoring was added|The job has ended"))
    expect(status).to_have_text("finished")
    assert all(trial.outcome.measures["judge_perplexity"] > 1 for trial in trials.stream(db, job.id))

    panel.locator(".trials").get_by_role("button", name="Replay").first.click()
    expect(panel.locator(".replay .notice")).to_contain_text(
        re.compile(r"^(\d+) of \1 trials gave identical")
    )
    press(panel, f"experiment {job.id}")
    expect(panel.locator("h2")).to_have_text(f"#{job.id} {HOSTILE}")
    unfold(panel, "Replay")
    panel.get_by_label("Settings to override").fill("max_tokns: 2")
    press(panel, "Start the replay")
    expect(panel.get_by_role("alert")).to_contain_text("did you mean 'max_tokens'")
    panel.get_by_label("Settings to override").fill("max_tokens: 2")
    press(panel, "Start the replay")
    expect(panel.locator(".replay .notice")).to_contain_text("0 of 24 trials gave identical tokens")
    expect(panel.locator(".replay tbody tr").first).to_contain_text(
        re.compile(r"Token 3:\s+id \d+ became the end")
    )
    expect(panel.locator(".changes")).to_contain_text("max_tokens")
    press(panel, f"experiment {job.id}")
    expect(panel.locator("h2")).to_have_text(f"#{job.id} {HOSTILE}")

    bundle = tmp_path / "kept.zip"
    bundle.write_bytes(export(panel, "bundle").read_bytes())
    unfold(panel, "Delete")
    press(panel, "Keep it")
    assert experiments.find(db, job.id)
    unfold(panel, "Delete")
    press(panel, "Delete for good")
    expect(panel.locator(".passing")).to_have_text(f"Experiment {job.id} is deleted.")
    assert experiments.find(db, job.id) is None

    damaged = tmp_path / "damaged.zip"
    damaged.write_bytes(bundle.read_bytes()[:100])
    for file, told in ((damaged, "not a bundle, or is damaged"), (bundle, "was imported: 24 trials added")):
        with page.expect_file_chooser() as chooser:
            press(panel, "Import a bundle")
        chooser.value.set_files(file)
        expect(panel.locator(".passing")).to_contain_text(told)
    imported = store.find(db, saved.uuid).id
    expect(panel.get_by_role("link", name="Clone to edit")).to_have_attribute(
        "href", f"?tab=experiment&clone={imported}"
    )

    press(panel, "← All experiments")
    panel.get_by_label("Tag", exact=True).select_option("<b>draft</b>")
    expect(panel.locator("tbody tr")).to_have_count(1)
    panel.get_by_label(f"Tick experiment {imported}").check()
    assert_inert(page)
    panel.get_by_label("Tag", exact=True).select_option("")
    panel.get_by_label("Search").fill("replay onerror")
    expect(panel.locator("tbody button")).to_have_text([f"Replay of {HOSTILE}"] * 2)
    panel.get_by_label(f"Tick experiment {job.id + 1}").check()
    settle(panel)
    press(panel, "Compare ticked")
    expect(page.locator("#compare .answer")).to_have_count(4)
    assert address(page)["ids"] == f"{job.id + 1},{imported}"
    page.go_back()
    expect(panel.get_by_label("Search")).to_be_visible()
    expect(panel.get_by_label("Search")).to_have_value("replay onerror")
    page.go_back()
    expect(panel.locator("h2")).to_have_text(f"#{imported} {HOSTILE}")


def test_a_page_in_the_background_keeps_no_connection(page, server, server_home):
    """A browser has six for a server, so six tabs that each kept one would all hang."""
    unanswered = set()
    page.on("request", lambda request: unanswered.add(request))
    for end in ("requestfinished", "requestfailed"):
        page.on(end, lambda request: unanswered.discard(request))

    def hide(hidden):
        page.evaluate(
            """hidden => {
                Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
                document.dispatchEvent(new Event("visibilitychange"));
            }""",
            hidden,
        )

    job = Job.submit(store.database(), files.load({"prompts": ["a"]}))
    try:
        page.goto(f"{server.url}/?tab=history")
        expect(page.locator(f"#history-jobs [data-job='{job.id}']")).to_be_visible()
        assert unanswered
        hide(True)
        until(lambda: page.wait_for_timeout(100) or not unanswered, 30)
    finally:
        job.abandon("cancelled")
    hide(False)
    expect(page.locator(f"#history tr[data-id='{job.id}'] .chip")).to_have_text("cancelled")


def test_a_job_that_ends_just_as_a_list_starts_to_follow_it_is_reported(shell):
    job = Job.submit(store.database(), files.load({"prompts": ["a"]}))
    replies = jobs.follow(shell, Fields(awaited=str(job.id), owner="history"))
    assert "queued" in next(replies).regions["all"]
    job.abandon("cancelled")
    assert next(replies).then == ("history", "ended", {"job": str(job.id)})


def listed(shell, **fields):
    return [
        int(id)
        for id in re.findall(r'<tr data-id="(\d+)"', open_history(shell, Fields(fields)).regions["all"])
    ]


def test_the_list_pages_and_filters(shell):
    assert "Nothing is stored yet" in open_history(shell, Fields()).regions["all"]
    db = store.database()
    for number in range(1, 31):
        kind, status = (
            "benchmark" if number % 10 == 0 else "playground",
            "failed" if number < 3 else "finished",
        )
        experiments.create(db, ExperimentRecord("Call", kind, status=status), {})
    assert listed(shell) == listed(shell, page="9") == listed(shell, status="<odd>") == list(range(30, 5, -1))
    assert listed(shell, page="2") == [5, 4, 3, 2, 1]
    assert listed(shell, kind="benchmark") == [30, 20, 10]
    assert listed(shell, kind="playground", status="failed") == [2, 1]
    assert "No experiment matches" in open_history(shell, Fields(search="%")).regions["all"]
    assert open_history(shell, Fields(id="99")).error == "There is no experiment 99."

    assert "?tab=lab&amp;ids=10" in open_history(shell, Fields(id="10")).regions["all"]
    assert listing.compare_ticked(shell, Fields(picked="20,10")).go == "?tab=lab&ids=10%2C20"
    with pytest.raises(InputError, match="only with other benchmarks"):
        listing.compare_ticked(shell, Fields(picked="9,10"))


def test_api_calls_are_one_entry_until_they_are_asked_for(shell):
    for name, kind in [("Study", "experiment"), ("Call", "api"), ("Call", "api"), ("Later", "experiment")]:
        experiments.create(shell.db, ExperimentRecord(name, kind, status="finished", user="ada"), {})
    html = open_history(shell, Fields()).regions["all"]
    assert listed(shell) == [4, 1] and html.index("Later") < html.index("2 API calls") < html.index("Study")
    assert listed(shell, kind="api") == listed(shell, search="call") == [3, 2]
    assert listed(shell, search="#1") == [1] and ">ada<" in html
    store.delete(shell.db, 4)
    assert listing.compare_ticked(shell, Fields(picked="4,1")).go == "?tab=compare&ids=1"


def test_two_tabs_save_only_their_own_edits_and_hear_of_a_conflict(context, server, server_home):
    db = store.database()
    job = Job.submit(db, files.load({"name": "Shared", "prompts": ["a"]}))
    store.annotate(db, job.id, notes="one\r\ntwo", tags=["a,b"])
    first, second = (context.new_page() for _ in range(2))
    for page in (first, second):
        page.goto(f"{server.url}/?tab=history&id={job.id}")
    one, two = (page.locator("#history") for page in (first, second))
    expect(two.get_by_label("Notes")).to_have_value("one\ntwo")

    def save(panel, label, text):
        panel.get_by_role("textbox", name=label).fill(text)
        press(panel, "Save")
        settle(panel)
        record = store.find(db, job.id)
        return record.name, record.notes, record.tags

    two.get_by_label("Notes").fill("mine")
    assert save(one, "Notes", "theirs") == ("Shared", "theirs", ["a,b"])
    press(two, "Cancel the job")
    job.abandon("cancelled")
    second.reload()
    expect(two.get_by_label("Notes")).to_have_value("mine")
    assert save(two, "Name", "Renamed") == ("Renamed", "theirs", ["a,b"])
    expect(two.get_by_role("alert")).to_contain_text("Notes: theirs")
    assert save(two, "Name", "Renamed") == ("Renamed", "mine", ["a,b"])
    assert save(one, "Tags", "c") == ("Renamed", "mine", ["c"])


def test_extending_from_an_offer_with_a_file_a_value_and_a_configuration(
    page, server, server_home, tiny_model, tmp_path
):
    pilot = run(tiny_model, "Pilot", {}, sweep={"max_tokens": [2]}, mode="throughput")
    page.goto(f"{server.url}/?tab=history&id={pilot.id}&grow=seeds&to=3")
    panel = page.locator("#history")
    outlook = panel.locator("[data-region=outlook]")
    expect(panel.get_by_label("More seeds")).to_have_value("2-3")
    expect(outlook).to_have_text("Adds 4 trials to the 2 that it has.")

    panel.get_by_label("More values of max_tokens").fill("2.0, 3")
    panel.get_by_label("Name of a new configuration").fill(HOSTILE)
    panel.get_by_label("Where it differs").fill("ignore_eso: false")
    press(panel, "Run the new trials")
    expect(panel.get_by_role("alert")).to_contain_text("did you mean 'ignore_eos'")
    panel.get_by_label("Where it differs").fill("ignore_eos: false")
    (file := tmp_path / "more.csv").write_text("prompt\nThe sea\nA third\nA fourth\n")
    with page.expect_file_chooser() as chooser:
        press(panel, "Choose a file")
    chooser.value.set_files(file)
    expect(panel.get_by_role("button", name="more.csv")).to_be_visible()
    panel.get_by_label("Prompts in all").fill("3")
    page.reload()
    expect(outlook).to_have_text("Adds 34 trials to the 2 that it has.")
    audit(page)
    panel.get_by_role("button", name="Run the new trials").dblclick()
    expect(panel.locator(".detail")).to_contain_text("36 of 36 trials")
    expect(panel.locator(".origin")).to_contain_text(
        "with 1 prompt, 2 seeds, 3 configurations. Sharing saved"
    )
    assert_inert(page)
    press(panel, "← All experiments")
    expect(panel.get_by_label("Search")).to_be_visible()
    audit(page)


def test_a_search_leads_to_its_result_and_back(shell, tiny_model):
    tune = {"maximize": "logprob", "budget": 2, "space": {"max_tokens": [1, 2]}}
    result = run(tiny_model, "Short", {HOSTILE: {}}, tune=tune)
    search, confirmation, listed = (
        open_history(shell, Fields(id=id)).regions["all"] for id in ("1", "2", "")
    )
    assert result.id == 2 and "max_tokens = 1" in search and "max_tokens = 1" in confirmation
    assert 'ids=2">Compare the result' in search and ">Extend<" not in search and ">Resume<" not in search
    assert 'value="1">Search 1<' in confirmation and ">Extend<" in confirmation
    assert "Compare #2" in listed and "<img" not in search + confirmation
    store.delete(shell.db, 2)
    assert ">Resume<" in open_history(shell, Fields(id="1")).regions["all"]


def test_replays_keep_their_verdict_when_the_original_is_deleted(shell, tiny_model):
    replay = workbench.replay(run(tiny_model, "Gone", {}).id, progress=False)
    assert f"Its replays (#{replay.id}) stay" in open_history(shell, Fields(id="1")).regions["all"]
    changes.delete(shell, Fields(id="1"))
    assert "2 of 2 trials gave identical tokens" in open_history(shell, Fields(id="2")).regions["all"]


def test_a_search_that_failed_stays_among_the_jobs(shell):
    experiments.create(shell.db, ExperimentRecord("Search: lost", "search", status="interrupted"), {})
    assert "Search: lost" in next(jobs.follow(shell, Fields(recent="5"))).regions["all"]


def test_trials_that_a_cancelled_replay_never_ran_did_not_fail(shell, tiny_model):
    replay = submit_replay(shell.db, run(tiny_model, "Whole", {}).id)
    replay.abandon("cancelled")
    checked = report(shell.db, replay.id)
    assert [check.verdict for check in checked.trials] == ["not run"] * 2 and not checked.identical
    assert "the replay was stopped first" in open_history(shell, Fields(id=str(replay.id))).regions["all"]


@pytest.mark.parametrize("more", ["q,a\n1+1,2\n2+2,4\n3+3,6\n", "prompt,expected\nSum: 3+3,6\n"])
def test_an_added_file_is_read_as_the_stored_one_was(shell, tmp_path, more):
    (first := tmp_path / "first.csv").write_text("q,a\n1+1,2\n2+2,4\n")
    source = {"file": first, "text": "Sum: {{ q }}", "expected": "a", "check": "number", "shots": 1}
    Job.submit(shell.db, files.load({"prompts": source})).abandon("cancelled")
    (second := tmp_path / "second.csv").write_text(more)
    record = store.find(shell.db, 1)
    stored = store.experiment_of(shell.db, record)
    asked = extending.described(shell.db, record, stored, Fields(file=uploads.keep(second)))
    old, new = plan_addition(shell.db, record, asked).extension.experiment.prompts
    assert (new.text, new.expected, new.check, new.shots) == ("Sum: 3+3", "6", "number", old.shots)
