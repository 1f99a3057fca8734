import re

import pytest
from playwright.sync_api import expect

from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.job import Job
from experiments.spec import files
from storage import experiments, trials
from storage.records import ExperimentRecord, Outcome
from tests.processes import until
from tests.ui.results import HOSTILE, address, assert_inert, export, press, settle, unfold
from workbench.ui.history import listing
from workbench.ui.history.detail import open_history
from workbench.ui.kit import jobs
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
    expect(panel.locator(".passing")).to_contain_text("Scoring was added")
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
        kind, status = "benchmark" if number % 10 == 0 else "api", "failed" if number < 3 else "finished"
        experiments.create(db, ExperimentRecord("Call", kind, status=status), {})
    assert listed(shell) == listed(shell, page="9") == listed(shell, status="<odd>") == list(range(30, 5, -1))
    assert listed(shell, page="2") == [5, 4, 3, 2, 1]
    assert listed(shell, kind="benchmark") == [30, 20, 10]
    assert listed(shell, kind="api", status="failed") == [2, 1]
    assert "No experiment matches" in open_history(shell, Fields(search="%")).regions["all"]
    assert open_history(shell, Fields(id="99")).error == "There is no experiment 99."

    assert "?tab=lab&amp;ids=10" in open_history(shell, Fields(id="10")).regions["all"]
    assert listing.compare_ticked(shell, Fields(picked="20,10")).go == "?tab=lab&ids=10%2C20"
    with pytest.raises(InputError, match="only with other benchmarks"):
        listing.compare_ticked(shell, Fields(picked="9,10"))
