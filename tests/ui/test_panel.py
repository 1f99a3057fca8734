import threading

import pytest
from playwright.sync_api import expect

from experiments.errors import InputError
from tests.ui.results import address, settle
from workbench.ui.kit import streams
from workbench.ui.kit.panel import Fields, Reply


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


def test_only_an_upload_is_read_as_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GRADIO_TEMP_DIR", str(folder := tmp_path / "files"))
    folder.mkdir()
    for file in (folder / "sent.txt", tmp_path / "private.txt"):
        file.write_text("a")
    assert Fields(upload=str(folder / "sent.txt")).upload() == folder / "sent.txt"
    for path in (tmp_path / "private.txt", folder / "../private.txt", folder / "gone.txt", folder, ""):
        with pytest.raises(InputError, match="choose the file again"):
            Fields(upload=str(path)).upload()


def test_back_returns_to_each_tab_and_keeps_what_was_typed(page, server):
    page.goto(f"{server.url}/?tab=experiment&preset=holtzman")
    name, text = (page.get_by_label(label, exact=True) for label in ("name", "Experiment file"))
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
    page.get_by_role("button", name="Discard my edits").click()
    assert text.input_value().startswith("name: Mine")
