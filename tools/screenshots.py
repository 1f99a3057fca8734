"""Retake the screenshots in docs/images, from real runs of the default model. It takes about two minutes.

python -m tools.screenshots
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import Page

from tests.server import Server
from tools.browser import chromium

IMAGES = Path(__file__).parents[1] / "docs" / "images"
_WAIT_MS = 600_000


def _wait_for(page: Page, selector: str) -> None:
    """By default Playwright polls on every frame, which would show in the timings."""
    page.wait_for_function("(selector) => !!document.querySelector(selector)", arg=selector, polling=1000)


def _take(page: Page, name: str, last: str) -> None:
    """The page down to the end of `last`."""
    page.mouse.move(0, 0)
    height = page.locator(last).first.evaluate("(each) => each.getBoundingClientRect().bottom + scrollY + 8")
    page.screenshot(
        path=IMAGES / name, full_page=True, clip={"x": 0, "y": 0, "width": 1366, "height": height}
    )


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["WORKBENCH_HOME"] = str(home := Path(folder, "home"))
        subprocess.run([sys.executable, "-m", "workbench", "run", "dry", "--limit", "10"], check=True)
        with Server(home) as server, chromium() as browser:
            page = browser.new_page(viewport={"width": 1366, "height": 768})
            page.set_default_timeout(_WAIT_MS)
            page.goto(server.url)
            page.get_by_label("Repeats").fill("6")
            page.get_by_role("button", name="Generate").click()
            _wait_for(page, ".output .stat")
            _take(page, "playground.png", "#playground [data-region=next]")
            page.goto(f"{server.url}/?tab=compare&ids=1")
            _wait_for(page, "#compare .js-plotly-plot .main-svg")
            _take(page, "compare.png", "#compare .chart-card")


if __name__ == "__main__":
    main()
