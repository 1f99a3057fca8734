import math
import re

from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import workbench
from experiments.history import store
from experiments.history.stored_trial import StoredTrial
from storage import experiments
from tests.ui.audit import audit
from tests.ui.results import address, run
from workbench.ui.inspect.drafts import drafts_of
from workbench.ui.inspect.glyphs import Run, runs, visible
from workbench.ui.inspect.tab import PANELS
from workbench.ui.inspect.views import percent
from workbench.ui.kit.panel import Fields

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
    expect(detail.locator(".stage-row th")).to_have_text(["DRY", "Top-k", "Greedy"])
    expect(detail.locator(".stage-row td:nth-child(2)")).to_have_text(["259", "5", "1"])
    expect(detail.locator(".change > :not(.quiet)")).to_have_text(["c", "logit -2"])

    alternative = detail.get_by_role("button", name="Continue").nth(2)
    token = int(alternative.get_attribute("value"))
    alternative.dblclick()
    page.get_by_role("link", name="Inspect it").wait_for()
    assert address(page)["trial"] == str(original.trial)
    audit(page)
    page.reload()
    expect(detail.locator("h3")).to_have_text("Token 9 <")
    page.get_by_role("link", name="Inspect it").click()
    expect(text).to_contain_text(f"Branch of trial {original.trial} at token 9")
    branch = workbench.load(experiments.search(store.database(), limit=1)[0].id).trials.iloc[0]
    assert branch.token_ids[:9] == [*original.token_ids[:8], token] and len(branch.token_ids) > 9
    expect(text.locator(".tokens")).to_have_text(branch.text)
    expect(text.locator(".forced")).to_have_attribute("data-position", "8")
    text.locator('[data-position="9"]').click()
    expect(detail.locator("h3")).to_contain_text("Token 10")
    expect(detail).not_to_contain_text("rounding")
    assert len(experiments.search(store.database(), f"Branch of trial {original.trial}")) == 1

    page.locator("#inspect-chooser").get_by_label("Experiment").select_option(str(result.id))
    page.get_by_label("Find a trial").fill("search")
    entries.filter(has_text="search").click()
    scores = [f"{beam['score']:.4f}" for beam in stored.loc["search"].beams]
    expect(page.locator("#inspect-beams b")).to_have_text(scores)
    expect(page.locator("#inspect-tree .js-plotly-plot")).to_be_visible()
    assert page.evaluate("window.ran") is None and page.locator("img[src=x]").count() == 0


def test_a_step_gives_its_accepted_tokens_and_then_the_models_own():
    steps = {"drafted": [[], [7, 8, 9], [5], [4, 4]], "accepted": [0, 2, 1, 0]}
    assert drafts_of(steps) == ({2, 3, 5}, {4: [9], 7: [4, 4]})


def test_grammars_thoughts_scores_and_drafts_are_shown(page, server, server_home, tiny_model):
    configs = {
        "grammar": {"samplers": [{"type": "grammar", "grammar": "root ::= [4-6]+"}, {"type": "sample"}]},
        "thinker": {"forced_tokens": list(b"<think>7?</think>42"), "max_tokens": 19},
        "lookup": {"speculate": "lookup", "draft_tokens": 3, "forced_tokens": list(b"abcdabx")},
    }
    prompt = {"text": "abcdefabcdef", "expected": "42", "check": "number"}
    trials = run(tiny_model, "features", configs, [prompt]).trials.set_index("config")["trial"]
    text, detail = page.locator("#inspect-text"), page.locator("#inspect-detail")

    page.goto(f"{server.url}/?tab=inspect&trial={trials['grammar']}&chosen=2")
    expect(detail.locator(".alternatives td code")).to_have_count(3)
    assert sorted(detail.locator(".alternatives td code").all_text_contents()) == ["4", "5", "6"]
    expect(detail.locator(".forbidden")).to_be_visible()

    page.locator(f'.trial-list a[href*="trial={trials["thinker"]}"]').click()
    expect(text.locator(".thoughts summary")).to_have_text("Thoughts, 17 tokens")
    expect(text.locator(".token:visible")).to_have_text(["4", "2"])
    expect(text.locator(".score")).to_have_text("correct cut off The check read 42 Expected 42")

    page.locator(f'.trial-list a[href*="trial={trials["lookup"]}"]').click()
    expect(text.locator(".token.accepted").first).to_be_visible()
    assert text.locator('del:has(+ [data-position="6"])').get_attribute("data-text").startswith("c")
    text.get_by_label("Probability").check()
    expect(text.locator("del:visible")).to_have_count(0)


def test_a_methods_candidates_reason_and_real_draw_are_shown(shell, tiny_model):
    configs = {"best": {"samplers": "nucleus", "method": {"type": "best_of", "n": 3}, "forced_tokens": [65]}}
    trial = StoredTrial(shell.db, int(run(tiny_model, "Best", configs, [MARKUP]).trials["trial"].item()))

    def shown(action, **fields):
        replies = PANELS["inspect"][action](shell, Fields(fields).but(trial=trial.record.id))
        return {name: html for reply in replies for name, html in reply.regions.items()}

    regions, done = shown("open"), trial.outcome.evidence["method"]
    listed = re.findall(r"Sample (\d)\s.*?score <b>(.*?)</b>", regions["beams"].partition("<ol")[2], re.S)
    scores = [f"{beam['score']:.4g}" for beam in trial.outcome.beams]
    assert listed == list(zip(map(str, done["data"]["order_drawn"]), scores, strict=True))
    assert f"Sample {listed[0][0]} of 3 has the highest mean log-probability" in regions["beams"]
    assert f"{trial.outcome.measures['tokens_spent']:.0f} tokens spent for 8 kept" in regions["beams"]
    assert "Best of N, over Top-p" in regions["text"] and "beams" not in regions["text"]
    detail = shown("token", chosen="2")["detail"]
    assert "Best of N was run again" in detail and ">Top-p<" in detail and "rounding" not in detail
