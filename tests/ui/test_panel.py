import re
import threading
from urllib.request import urlopen

import pytest
from playwright.sync_api import expect

from experiments.errors import InputError
from experiments.history import users
from tests.ui.results import address, settle
from workbench.ui.kit import streams, uploads
from workbench.ui.kit.panel import Fields, Reply
from workbench.ui.shell import TABS


def start(action):
    act, _, _ = streams.server_functions(None, {"panel": {"go": action}})
    return act({"panel": "panel", "action": "go", "fields": {}})


def test_replies_come_in_order_without_repeats_and_an_error_ends_them():
    def action(*_):
        yield from (Reply(notice=text) for text in "aab")
        raise InputError("it broke")

    answers = [start(action)]
    while key := answers[-1]["stream"]:
        answers.append(streams.more(key))
    told = [reply["notice"] or reply["error"] for answer in answers for reply in answer["replies"]]
    assert told == ["a", "b", "it broke"]


@pytest.mark.parametrize("says_so", [True, False])
def test_an_action_ends_when_its_page_has_left(monkeypatch, says_so):
    monkeypatch.setattr(streams, "WAIT_S", 0.01)
    monkeypatch.setattr(streams, "ABANDONED_S", 60 if says_so else 0.3)
    ended = threading.Event()

    def action(*_):
        try:
            while not ended.wait(0.01):
                yield Reply()
        finally:
            ended.set()

    key = start(action)["stream"]
    if says_so:
        streams.close(key)
    assert ended.wait(10)
    assert "lost touch" in streams.more(key)["replies"][0]["error"]


def test_a_page_that_another_user_opened_does_nothing():
    act, _, _ = streams.server_functions(None, {"panel": {"go": lambda *_: Reply(notice="done")}})
    with users.acting_as("bo"):
        own, stale = (
            act({"panel": "panel", "action": "go", "fields": {"page_user": name}})["replies"][0]
            for name in ("bo", "ada")
        )
    assert (own["notice"], stale["notice"]) == ("done", "") and "Reload" in stale["error"]


def test_any_address_that_the_page_writes_can_be_reloaded(server):
    """Gradio's own route takes `page` and `deep_link`, and a tab may give its fields any name."""
    for tab in TABS:
        with urlopen(f"{server.url}/?tab={tab}&page=2&deep_link=x&request=1&user=a") as response:
            assert response.status == 200


def test_only_an_upload_is_read_as_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(folder := tmp_path / "files"))
    folder.mkdir()
    for file in (folder / "sent.txt", tmp_path / "private.txt"):
        file.write_text("a")
    assert Fields(upload=str(folder / "sent.txt")).upload() == folder / "sent.txt"
    for path in (tmp_path / "private.txt", folder / "../private.txt", folder / "gone.txt", folder, ""):
        with pytest.raises(InputError, match="choose the file again"):
            Fields(upload=str(path)).upload()


def test_an_upload_is_found_after_a_restart_and_no_other_file_is(tmp_path, monkeypatch):
    (sent := tmp_path / "my sums.csv").write_bytes(b"a\r\n\xff")
    token = uploads.keep(sent)
    sent.unlink()
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(tmp_path / "later"))
    found = uploads.find(token)
    assert (found.name, found.read_bytes()) == ("my sums.csv", b"a\r\n\xff")
    assert found.is_relative_to(tmp_path / "later")
    digest = token.partition("/")[0]
    for bad in ("", f"{digest}/..", f"{digest}/../x", f"../{token}", f"{'0' * 64}/a.csv"):
        with pytest.raises(InputError, match="choose the file again"):
            uploads.find(bad)


def test_only_a_few_fetches_wait_for_news(monkeypatch):
    monkeypatch.setattr(streams, "_may_wait", threading.Semaphore(0))
    go_on = threading.Event()

    def action(*_):
        yield Reply()
        go_on.wait(10)

    key = start(action)["stream"]
    assert streams.more(key) == {"replies": [], "stream": key, "pause_ms": streams.PAUSE_MS}
    go_on.set()


def test_back_returns_to_each_tab_and_keeps_what_was_typed(page, server):
    page.goto(f"{server.url}/?tab=experiment&preset=holtzman")
    name, text = (page.get_by_label(label, exact=True) for label in ("Name", "Experiment file"))
    expect(name).to_have_value("Neural text degeneration")
    text.fill("not loaded yet")
    with page.expect_response(lambda response: "name: Mine" in response.text()):
        name.fill("Mine")
    page.get_by_role("tab", name="Rate").click()
    expect(page.locator("#rate .empty")).to_be_visible()
    assert address(page) == {"tab": "rate"}
    page.go_back()
    expect(name).to_be_visible()
    settle(page.locator("#experiment"))
    expect(name).to_have_value("Mine")
    expect(text).to_have_value("not loaded yet")
    page.reload()
    expect(name).to_have_value("Mine")
    expect(text).to_have_value("not loaded yet")
    page.get_by_role("button", name="Discard my edits").click()
    expect(text).to_have_value(re.compile("^name: Mine"))
