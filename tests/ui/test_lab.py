import csv

import psutil
from playwright.sync_api import expect

from experiments.analysis.wording import number
from experiments.benchmarks import timing
from experiments.history import bench_runs, store
from storage import experiments
from tests.ui.audit import audit
from workbench.ui.lab.verdicts import verdicts


def test_a_verdict_claims_only_what_the_rounds_show():
    def race(case, ratios):
        return timing.rows(case, {"old": [1.0] * len(ratios), "new": ratios, "copy": ratios}, "old")

    faster, same = race("a", [0.5] * 9), race("b", [0.9, 1.0, 1.1] * 3)
    assert verdicts(faster) == [("faster", "Against old, new was faster in a, at 0.5× the time [0.5, 0.5].")]
    assert [each.finding for each in verdicts(same) + verdicts(race("c", [0.5] * 5))] == ["unclear"] * 2
    ((finding, text),) = verdicts(faster + race("d", [0.25] * 9) + race("e", [2.0] * 9))
    assert finding == "mixed"
    assert "faster in 2 of 3 cases, at 0.25× to 0.5× the time; it was slower in 1 of 3" in text


def races(server):
    children = psutil.Process(server.process.pid).children(recursive=True)
    return [child for child in children if "experiments.children.call" in child.cmdline()]


def test_run_cancel_and_export(context, server, server_home, opencl):
    page = context.new_page()
    page.goto(f"{server.url}/?tab=lab")
    form, results = page.locator("#lab-form"), page.locator("#lab")
    run, shape = form.get_by_role("button", name="Run benchmark"), form.get_by_label("Your own shape")
    shape.fill("1,2,3")
    run.click()
    expect(form.get_by_role("alert")).to_contain_text("a shape is B,S,H,D")
    if all(device.kind == "CPU" for device in opencl):
        expect(form).to_contain_text("a CPU, not a GPU")

    shape.fill("2,3,4,16")
    run.click()
    job = page.locator("#lab-jobs .job.running")
    expect(job).to_contain_text("qwen f32 B=2")
    expect(job.get_by_role("progressbar")).to_be_visible()
    started = races(server)
    job.get_by_role("button", name="Cancel").click()
    expect(results).to_contain_text("was cancelled")
    assert len(started) == 2
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(started, 1)[1])

    for name in ("chatglm", "chatglm-2d", "llama2", "rotate-half", "flux", "f16"):
        form.get_by_label(name, exact=True).uncheck()
    run.click()
    expect(job).to_be_visible()
    page.close()

    page = context.new_page()
    page.goto(f"{server.url}/?tab=lab")
    results = page.locator("#lab")
    expect(results.locator("#lab-kernels td").first).to_have_text("qwen f32 B=2 S=3 H=4 D=16 R=16")
    record = experiments.search(store.database(), kinds=["benchmark"])[0]
    rows = {row["impl"]: row for row in bench_runs.load(store.database(), record).rows}
    expect(results.locator("#lab-kernels td")).to_contain_text(
        [
            number(rows["scalar"]["median_us"]),
            number(rows["vector"]["median_us"]),
            f"{rows['vector']['saved_percent']:.1f}",
            number(rows["vector"]["gb_per_s"]),
            number(rows["copy"]["gb_per_s"]),
        ]
    )
    expect(results.locator(".lab-verdicts")).to_contain_text("Against scalar, vector")
    expect(page.get_by_label("Your own shape")).to_have_value("2,3,4,16")
    audit(page)
    results.get_by_label("Memory bandwidth").check()
    expect(results.locator(".js-plotly-plot")).to_contain_text("GB/s")
    results.get_by_text("Export", exact=True).click()
    with page.expect_download() as download:
        results.get_by_role("button", name="CSV").click()
    with download.value.path().open(newline="") as file:
        assert [row["impl"] for row in csv.DictReader(file)] == ["scalar", "vector", "copy"]
