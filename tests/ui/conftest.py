"""One server and one browser for all page tests, since each takes seconds to start."""

from contextlib import closing

import pytest
from playwright.sync_api import expect, sync_playwright

from experiments.execution.host import Host
from experiments.history import store
from experiments.jobs.queue import Queue
from tests.server import Server
from workbench.ui.shell import Shell

expect.set_options(timeout=60_000)


def pytest_itemcollected(item):
    if "browser" in item.fixturenames:
        item.add_marker(pytest.mark.browser)
    if {"browser", "server"} & set(item.fixturenames):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("ui") / "home") as running:
        yield running


@pytest.fixture
def server_home(server, monkeypatch):
    """Lets a test fill and read the server's database through the Python API."""
    monkeypatch.setenv("WORKBENCH_HOME", str(server.home))


@pytest.fixture
def shell():
    """For calling actions without a server."""
    with closing(Queue(store.database(), Host())) as queue:
        yield Shell(queue)


@pytest.fixture(scope="package")
def browser(chromium):
    quiet = [
        "--disable-gpu",
        "--disable-quic",
        "--disable-background-networking",
        "--disable-component-update",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def visitor(browser):
    """Opens a browser profile. A console error fails the test, as does a request that leaves this machine."""
    opened, problems = [], []

    def note(request):
        if request.url.startswith("http") and not request.url.startswith("http://127.0.0.1:"):
            problems.append(f"outside request: {request.url}")

    def open_one():
        opened.append(new := browser.new_context(viewport={"width": 1280, "height": 900}))
        new.set_default_timeout(60_000)
        new.on("console", lambda message: message.type == "error" and problems.append(message.text))
        new.on("weberror", lambda error: problems.append(str(error.error)))
        new.on("request", note)
        return new

    yield open_one
    found = list(problems)
    for each in opened:
        each.close()
    assert found == []


@pytest.fixture
def context(visitor):
    return visitor()


@pytest.fixture
def page(context):
    return context.new_page()
