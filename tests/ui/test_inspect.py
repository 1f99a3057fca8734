import math

from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import workbench
from experiments.history import store
from storage import experiments
from workbench.ui.inspect.glyphs import Run, runs, visible
from workbench.ui.inspect.views import percent

MARKUP = "<img src=x onerror=window.ran=1>${window.ran=1}{{value}}"
FORCED = f"中abcab{MARKUP}"


def test_a_character_belongs_to_every_token_that_wrote_part_of_it():
    pieces = [b"a \xe4", b"\xb8", b"\xad!", b"", b"\xff", b"\xe4"]
    assert runs(pieces) == [
        Run("a ", (0,)), Run("中", (0, 1, 2)), Run("!", (2,)), Run("∅", (3,)), Run("�", (4,)), Run("�", (5,))
    ]  # fmt: skip
    assert visible(" a\n\x00") == "␣a↵\\x00"


@given(st.lists(st.binary(max_size=4) | st.sampled_from([b"\xe4", b"\xb8", b"\xad"])))
def test_every_token_has_a_place_in_order(pieces):
    positions = [position for run in runs(pieces) for position in run.positions]
    assert positions == sorted(positions) and set(positions) == set(range(len(pieces)))


def test_a_trial_is_found_read_and_branched(page, server, server_home, tiny_model):
    forced = list(FORCED.encode())
    chain = [{"type": "dry", "multiplier": 2}, {"type": "top_k", "k": 5}, {"type": "greedy"}]
    result = workbench.run(
        {
            "name": MARKUP,
            "prompts": [MARKUP],
            "base": {"model": str(tiny_model), "template": "raw", "threads": 1},
            "configs": {
                "zebra": {"samplers": chain, "forced_tokens": forced, "max_tokens": len(forced) + 6},
                "search": {"beam_width": 3, "max_tokens": 8},
            },
        }
    )
    stored = result.trials.set_index("config")
    original = stored.loc["zebra"]
    page.goto(f"{server.url}/?tab=inspect&trial=999999")
    expect(page.locator("#inspect-status")).to_have_text("there is no trial 999999")

    page.get_by_label("Find a trial").fill("ZEBRA")
    entries, text, detail = (
        page.locator(each) for each in (".trial-list a", "#inspect-text", "#inspect-detail")
    )
    expect(entries).to_have_count(1)
    entries.click()
    expect(text.locator(".tokens")).to_have_text(original.text)
    expect(text.locator(".prompt")).to_have_text(MARKUP)
    expect(text.locator(".split .token")).to_have_count(3)

    text.locator('[data-position="1"]').click()
    expect(detail.locator("h3")).to_have_text("Token 2 \\xb8")
    # After "abcab", DRY takes its multiplier from "c".
    text.locator('[data-position="7"]').click()
    page.keyboard.press("ArrowRight")
    expect(detail.locator("h3")).to_have_text("Token 9 <")
    expect(detail).to_contain_text(f"Probability {percent(math.exp(original.logprobs[8]))}")
    expect(detail.locator(".stage-row th")).to_have_text(["dry", "top_k", "greedy"])
    expect(detail.locator(".stage-row td:nth-child(2)")).to_have_text(["259", "5", "1"])
    expect(detail.locator(".change > :not(.quiet)")).to_have_text(["c", "logit -2"])

    alternative = detail.get_by_role("button", name="Continue").nth(2)
    token = int(alternative.get_attribute("value"))
    alternative.click()
    expect(text).to_contain_text(f"Branch of trial {original.trial} at token 9")
    branch = workbench.load(experiments.search(store.database(), limit=1)[0].id).trials.iloc[0]
    assert branch.token_ids[:9] == [*original.token_ids[:8], token] and len(branch.token_ids) > 9
    expect(text.locator(".tokens")).to_have_text(branch.text)
    expect(text.locator(".forced")).to_have_attribute("data-position", "8")

    page.locator("#inspect-chooser").get_by_label("Experiment").select_option(str(result.id))
    page.get_by_label("Find a trial").fill("search")
    entries.filter(has_text="search").click()
    scores = [f"{beam['score']:.4f}" for beam in stored.loc["search"].beams]
    expect(page.locator("#inspect-beams b")).to_have_text(scores)
    expect(page.locator("#inspect-tree .js-plotly-plot")).to_be_visible()
    assert page.evaluate("window.ran") is None and page.locator("img[src=x]").count() == 0
