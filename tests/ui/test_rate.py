import random
import re

import pytest
from playwright.sync_api import expect

from experiments.errors import InputError
from experiments.history import rating, results, store
from storage import votes
from tests.ui.results import HOSTILE, address, assert_inert, run

CONFIGS = {"Alder": {}, "Birch": {"samplers": [{"type": "temperature", "t": 2}]}}


def test_votes_are_blind_and_become_a_quality_axis(page, server, server_home, tiny_model):
    result = run(tiny_model, "Rated", CONFIGS, [HOSTILE, "One day", "The sea", "A map"])
    config_of = dict(zip(result.trials["trial_uuid"], result.trials["config"], strict=True))
    page.goto(f"{server.url}/?tab=rate&ids={result.id}")
    panel, prompts = page.locator("#rate"), set()
    for cast in range(4):
        expect(panel.locator(".tally")).to_contain_text(f"{cast} vote")
        assert not re.search("Alder|Birch|temperature|greedy", panel.inner_html())
        assert_inert(page)
        prompts.add(panel.locator(".prompt").inner_text())
        birch_is_left = config_of[panel.locator("[name=left]").input_value()] == "Birch"
        if cast == 1:
            pair = panel.locator(".pair").inner_html()
            page.keyboard.press("ArrowRight" if birch_is_left else "ArrowLeft")
            expect(panel.locator(".tally")).to_contain_text("2 votes")
            page.keyboard.press("U")
            expect(panel.locator(".tally")).to_contain_text("1 vote")
            assert panel.locator(".pair").inner_html() == pair
            expect(panel.get_by_role("button", name="Undo")).to_be_disabled()
        if cast == 0:
            panel.get_by_role("button", name="Tie").click()
        else:
            page.keyboard.press("ArrowLeft" if birch_is_left else "ArrowRight")
    assert prompts == set(result.trials["prompt"])

    expect(panel.locator(".empty")).to_have_text("That was the last pair.")
    expect(panel.get_by_role("button", name="Undo")).to_be_enabled()
    panel.get_by_role("button", name="Show win rates").click()
    expect(panel.locator(".rates h3")).to_have_text("Win rates from 4 votes")
    expect(panel.locator("td:nth-child(2)")).to_have_text(
        [re.compile(r"^12.5% \[.+, .+\]"), re.compile(r"^87.5% \[")]
    )
    panel.get_by_role("link", name="Use it as quality in Compare").click()
    expect(page.locator("#compare .ytitle")).to_contain_text(re.compile("win rate", re.IGNORECASE))
    drawn = page.locator("#compare .js-plotly-plot").evaluate(
        "p => p.data.filter(t => t.error_y).map(t => t.y[0])"
    )
    assert drawn == [0.125, 0.875]
    assert address(page)["quality"] == "win_rate"
    page.keyboard.press("ArrowLeft")
    assert len(votes.touching(store.database(), [result.id])) == 4


def test_pairs_come_once_in_either_order_with_their_own_conversations(tiny_model):
    prompts = [{"turns": ["Hello", "Go on"]}, {"turns": ["Farewell", "Go on"]}]
    configs = {"greedy": {"template": "chat"}, "beams": {"template": "chat", "beam_width": 2}}
    number = run(tiny_model, "Chats", configs, prompts, seeds=[1, 2]).id
    db, chance = store.database(), random.Random(0)
    study = results.study(db, [number])
    rows = study.trials.set_index("trial_uuid")

    offered = [rating.next_ballot(db, study, chance).pair for _ in range(60)]
    assert 20 <= sum(rows.loc[pair.left.trial_uuid, "config"] == "greedy" for pair in offered) <= 40
    passed = frozenset((offered[0].left.trial_uuid, offered[0].right.trial_uuid))
    assert all(
        rating.next_ballot(db, study, chance, passed).pair.left.trial_uuid not in passed for _ in range(30)
    )

    rated = []
    while pair := rating.next_ballot(db, study, chance).pair:
        left, right = rows.loc[pair.left.trial_uuid], rows.loc[pair.right.trial_uuid]
        assert left["config"] != right["config"]
        assert left[["prompt_index", "turn", "seed"]].equals(right[["prompt_index", "turn", "seed"]])
        said = prompts[left["prompt_index"]]["turns"][: left["turn"]]
        assert [turn for turn, _ in pair.left.earlier] == [turn for turn, _ in pair.right.earlier] == said
        rated.append((left["prompt_index"], left["turn"]))
        slip = rating.cast(db, study, left.name, right.name, "right")
        assert rating.undo(db, study, slip) == rating.Ballot(pair, len(rated) - 1)
        with pytest.raises(InputError, match="taken back already"):
            rating.undo(db, study, slip)
        rating.cast(db, study, left.name, right.name, "left")
        assert rating.cast(db, study, right.name, left.name, "left") is None
    # The second seed repeats the texts of the first, and each second vote was dropped.
    assert sorted(rated) == [(0, 0), (0, 1), (1, 0), (1, 1)]
    assert {vote.winner for vote in votes.touching(db, [number])} == {"left"}
    assert rating.next_ballot(db, study, chance).votes == 4

    for arguments in [
        (left.name, left.name, "tie"),
        (left.name, "none", "tie"),
        (left.name, right.name, "both"),
    ]:
        with pytest.raises(InputError, match="a vote is"):
            rating.cast(db, study, *arguments)
