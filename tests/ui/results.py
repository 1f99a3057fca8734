"""What the tests of History, Compare and Rate share."""

from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect

import workbench

HOSTILE = '=<img src=x onerror="window.hacked=1">{{7*7}}${7*7}</textarea>'


def run(model, name, configs, prompts=("One day", "The sea"), **more):
    base = {"model": str(model), "max_tokens": 8, "threads": 1, "template": "raw", "ignore_eos": True}
    experiment = {"name": name, "prompts": list(prompts), "seeds": [1], "base": base, "configs": configs}
    return workbench.run(experiment | more, progress=False)


def settle(panel):
    expect(panel).to_have_attribute("aria-busy", "false")


def press(panel, name):
    panel.get_by_role("button", name=name, exact=True).click()


def setting(scope, name):
    """The control of a setting, by the name that a file gives it."""
    return scope.locator(f'.field[data-name="{name}"] :is(input, select, textarea):not(model-menu > select)')


def unfold(panel, name):
    panel.locator("summary").filter(has_text=name).click()


def download(panel, click):
    with panel.page.expect_download() as waiting:
        click()
    return waiting.value.path()


def export(panel, format):
    unfold(panel, "Export")
    return download(panel, panel.locator(f"[data-action=export][value={format}]").click)


def address(page):
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def assert_inert(page):
    assert page.evaluate("[window.hacked, document.querySelector('img[src=x]')]") == [None, None]
