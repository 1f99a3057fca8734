import os

import pytest
from playwright.sync_api import expect

import workbench
from experiments.pinning.plan import make_plan
from experiments.pinning.settings import PinningSettings
from tests.pinning.machines import machine
from tests.server import Server
from tests.ui.audit import audit
from workbench.ui import page as app
from workbench.ui.kit.machine_map import machine_map_html


def test_a_large_machine_fits_the_page(page):
    topology = machine(2, 4, cores=7, smt=2, efficient=2, allowed=range(2, 128), offline=(128,))
    plan = make_plan(topology, PinningSettings(pinning="partition", workers=4, threads=6))
    html = machine_map_html(topology, [placement.thread_cpus for placement in plan.placements])
    page.set_content(f"<style>{app.appearance()['css']}</style>{html}")
    counts = {
        "package": 2,
        "core": 72,
        "core.efficient": 16,
        "cpu.barred": 2,
        "cpu.offline": 1,
        "cpu.pinned": 24,
    }
    assert {kind: page.locator(f".{kind}").count() for kind in counts} == counts
    expect(page.locator(f'[data-cpu="{plan.placements[3].cpus[5]}"] span')).to_have_text("w3.t5")
    width, height = page.evaluate(
        "[document.body.scrollWidth, document.querySelector('.machine-map').offsetHeight]"
    )
    assert width <= 1280
    assert height <= 900


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="this system cannot pin threads")
def test_planned_and_observed_placements(page, server, server_home, tiny_model):
    cpu = max(os.sched_getaffinity(0))
    base = {"model": tiny_model, "max_tokens": 4, "threads": 1}
    configs = {"free": {"pinning": "none"}, "<b>held": {"pinning": "manual", "cpus": [cpu]}}
    stored = workbench.run({"prompts": ["a"], "base": base, "configs": configs})
    page.goto(f"{server.url}/?tab=machine&experiment={stored.id}")

    planned, observed = page.locator("#planned"), page.locator("#observed")
    planned.get_by_label("Policy").select_option("manual")
    expect(planned.get_by_role("alert")).to_contain_text("needs cpus")
    for label, value in {"CPUs (manual)": cpu, "Threads": 1, "Workers": 2}.items():
        planned.get_by_label(label).fill(str(value))
    expect(planned.locator(f'.contended[data-cpu="{cpu}"] span')).to_have_text("w0.t0 w1.t0")
    expect(planned).to_contain_text("Workers overlap")

    observed.get_by_label("Configuration").select_option(label="<b>held")
    expect(observed.locator(f'.cpu.pinned[data-cpu="{cpu}"]')).to_have_count(2)
    expect(observed.locator(".cpu.pinned, .cpu.contended")).to_have_count(2)
    switches = int(stored.trials.set_index("config")["context_switches"]["<b>held"])
    cells = [
        "0",
        "1",
        str(cpu),
        "yes, in every trial",
        "none",
        f"{switches:,} ({switches:,} to {switches:,})",
    ]
    expect(observed.locator("td")).to_contain_text(cells)
    expect(page.locator("#checkup")).to_contain_text(str(server.home / "workbench.db"))
    audit(page)
    page.reload()
    expect(planned.get_by_label("Workers")).to_have_value("2")
    expect(observed.locator("td")).to_contain_text(cells)


def test_a_login_is_named_sees_no_path_and_outlives_its_session(browser, tmp_path):
    def log_in():
        page.get_by_label("Name", exact=True).fill("ada")
        page.get_by_label("Password").fill("a long password")
        page.get_by_role("button", name="Log in").click()

    # Not the fixture's profile, which takes the 401 of a login form for a fault.
    login = {"WORKBENCH_LOGIN": "ada:a long password"}
    with Server(tmp_path / "home", environment=login) as server, browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.goto(f"{server.url}/?tab=machine")
        log_in()
        expect(page.locator(".account")).to_have_text("ada Log out")
        expect(page.locator("#checkup")).to_contain_text("Database")
        expect(page.locator("#checkup")).not_to_contain_text(str(tmp_path))

        page.get_by_role("tab", name="Playground").click()
        page.get_by_label("Seeds").wait_for()
        context.clear_cookies()
        page.get_by_label("Prompt", exact=True).fill("Typed too late")
        page.keyboard.press("Tab")
        log_in()
        expect(page.get_by_label("Prompt", exact=True)).to_have_value("Typed too late")
        page.get_by_role("link", name="Log out").click()
        expect(page.get_by_label("Password")).to_be_visible()
