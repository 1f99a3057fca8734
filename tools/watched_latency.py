"""Time per token in the Playground, while a browser draws it, over that of `workbench run`.

Each round runs the Playground's example both ways, in alternating order. Run it on an idle machine, from a
clone, with `python -m tools.watched_latency`.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import Page

import workbench
from experiments.analysis.intervals import Spread
from experiments.history import store
from experiments.spec import files
from storage import experiments
from tests.server import Server
from tools.browser import chromium
from workbench.ui.playground import draft
from workbench.ui.playground.examples import FIRST

_WAIT_MS = 600_000
_DRAWN_MS = 1000
_COUNT_UPDATES = """() => new MutationObserver(() => (window.updates += 1)).observe(
    document.querySelector("#playground-outputs"), {subtree: true, childList: true, characterData: true})"""


@contextmanager
def playground() -> Iterator[tuple[Page, Path]]:
    """An open page that has run the example once, and the example as a file."""
    with tempfile.TemporaryDirectory() as folder, chromium() as browser:
        home, example = Path(folder, "home"), Path(folder, "example.yaml")
        os.environ["WORKBENCH_HOME"] = str(home)
        experiment = draft.experiment_of((form := FIRST.fields())["prompt"], "1", "1", form.nested("columns"))
        example.write_text(files.to_yaml(experiment), encoding="utf-8")
        with Server(home) as server:
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(_WAIT_MS)
            page.goto(server.url)
            page.locator(".configuration").first.wait_for()
            page.evaluate(_COUNT_UPDATES)
            watched(page)
            yield page, example
            page.close()


def ms_per_token(experiment_id: int) -> float:
    return statistics.geometric_mean(workbench.load(experiment_id).trials["ms_per_token"])


def watched(page: Page) -> float:
    page.evaluate("window.updates = 0")
    page.get_by_role("button", name="Generate", exact=True).click()
    # By default Playwright polls on every frame, which is load that no user's browser has.
    for present, selector in ((False, ".output .stat"), (True, "#playground-chart .main-svg")):
        page.wait_for_function(
            "([present, selector]) => !!document.querySelector(selector) === present",
            arg=[present, selector],
            polling=250,
        )
    page.wait_for_timeout(_DRAWN_MS)
    return ms_per_token(experiments.search(store.database(), limit=1)[0].id)


def unwatched(example: Path) -> float:
    command = [sys.executable, "-m", "workbench", "run", str(example), "--json"]
    return ms_per_token(
        json.loads(subprocess.run(command, check=True, capture_output=True).stdout)["experiment"]
    )


def log_ratio(page: Page, example: Path, number: int) -> float:
    if number % 2:
        browser, cli = watched(page), unwatched(example)
    else:
        cli, browser = unwatched(example), watched(page)
    updates = page.evaluate("window.updates")
    print(f"round {number}: {browser:.2f} ms watched ({updates} redraws), {cli:.2f} ms CLI", file=sys.stderr)
    return math.log(browser / cli)


def summary(log_ratios: list[float]) -> str:
    spread = Spread.of(np.array(log_ratios))
    low, high = map(math.exp, spread.interval())
    return (
        f"watched / CLI time per token: {math.exp(spread.mean):.3f} "
        f"(95% interval {low:.3f} to {high:.3f}, {spread.n} rounds)"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="at least 2; each takes some 15 seconds")
    if (rounds := parser.parse_args().rounds) < 2:
        parser.error(f"an interval needs at least 2 rounds, got {rounds}")
    with playground() as (page, example):
        print(summary([log_ratio(page, example, number) for number in range(1, rounds + 1)]))


if __name__ == "__main__":
    main()
