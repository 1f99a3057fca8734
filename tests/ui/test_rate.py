import random
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from playwright.sync_api import expect

from experiments.errors import InputError
from experiments.history import bundle, rating, results, store
from storage import votes
from storage.database import Database
from tests.ui.audit import LAPTOP, assert_in_view, audit
from tests.ui.results import HOSTILE, address, assert_inert, press, run
from workbench.ui.kit.panel import Fields
from workbench.ui.rate.tab import PANELS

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
            page.keyboard.press("ArrowDown")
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
    rows = study.read(study.trials, "trial_uuid").set_index("trial_uuid")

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


def test_the_filter_shows_the_baseline_returns_and_each_rater_votes_once(
    page, server, server_home, tiny_model
):
    thinking = {"forced_tokens": list(b"<think>Hidden</think>Seen"), "max_tokens": 1500}
    result = run(tiny_model, "Shared", CONFIGS | {"Cedar": thinking})
    chosen = {"only": f"{result.id}.0,{result.id}.2", "baseline": f"{result.id}.2", "margin": "5"}
    page.set_viewport_size(LAPTOP)
    page.goto(f"{server.url}/?tab=rate&ids={result.id}&" + "&".join(map("=".join, chosen.items())))
    panel = page.locator("#rate")
    expect(panel.locator(".narrowed")).to_contain_text("Rating 2 of 3 configurations, as chosen in Compare")
    expect(panel.locator(".output", has_text="Seen")).not_to_contain_text("Hidden")
    expect(panel.get_by_text("Hidden")).to_be_hidden()
    assert_in_view(panel.locator(".pair, .votes"))
    audit(page)

    first = panel.locator(".prompt").inner_text()
    panel.get_by_role("button", name="Tie").dblclick(delay=150)
    expect(panel.locator(".tally")).to_have_text("1 vote so far")
    panel.get_by_label("Rater").fill("Second")
    page.keyboard.press("Tab")
    expect(panel.locator(".tally")).to_have_text("0 votes of yours, and 1 by others")
    page.reload()
    expect(panel.locator(".tally")).to_have_text("0 votes of yours, and 1 by others")
    expect(panel.locator(".prompt")).to_have_text(first)
    panel.get_by_role("button", name="Tie").click()
    expect(panel.locator(".tally")).to_contain_text("1 vote of yours")
    assert sorted(vote.user for vote in votes.touching(store.database(), [result.id])) == ["", "Second"]

    press(panel, "Rate all 3")
    expect(panel.locator(".narrowed")).to_have_count(0)
    press(panel, "Show win rates")
    expect(panel.locator(".rates")).to_contain_text("Agreement between 2 raters, on the 1 pair")
    panel.get_by_role("link", name="Use it as quality in Compare").click()
    expect(page.locator("#compare")).to_contain_text("Agreement between 2 raters")
    assert (address(page)["baseline"], address(page)["margin"]) == (chosen["baseline"], "5")


def test_raters_keep_their_own_votes_at_once_and_through_a_bundle(tiny_model, tmp_path):
    number = run(tiny_model, "Raters", {"greedy": {}, "beams": {"beam_width": 2}}, seeds=[1, 2, 3]).id
    db = store.database()
    study = results.study(db, [number])
    offered = [rating.next_ballot(db, study, random.Random(seed)).pair for seed in range(20)]
    assert len({frozenset((pair.left.trial_uuid, pair.right.trial_uuid)) for pair in offered}) == 2
    pair = offered[0].left.trial_uuid, offered[0].right.trial_uuid
    with ThreadPoolExecutor(8) as clicks:
        cast = list(clicks.map(lambda rater: rating.cast(db, study, *pair, "left", rater), "ABABABAB"))
    assert len(list(filter(None, cast))) == 2
    with pytest.raises(InputError, match="not among yours"):
        rating.undo(db, study, next(filter(None, cast[::2])), "B")

    def carry(source, target):
        with (tmp_path / "study.zip").open("wb") as file:
            bundle.write(source, number, file)
        bundle.read(target, tmp_path / "study.zip")

    with closing(Database(tmp_path / "other.db")) as other:
        carry(db, other)
        for where, winner in ((db, "left"), (other, "right")):
            assert rating.cast(where, study, *pair, winner, "C")
        rating.cast(other, study, *pair, "tie", "D")
        carry(other, db)
    kept = {vote.user: vote.winner for vote in votes.touching(db, [number])}
    assert kept == {"A": "left", "B": "left", "C": "left", "D": "tie"}


def test_votes_are_undone_one_by_one_and_none_is_cast_on_a_deleted_experiment(shell, tiny_model):
    number = run(tiny_model, "Undone", CONFIGS).id

    def act(action, fields):
        ballot = PANELS["rate"][action](shell, fields).regions["ballot"]
        return fields.but(**dict(re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', ballot)))

    fields = first = act("next", Fields(ids=str(number), winner="tie"))
    for action, stored in [("vote", 1), ("next", 1), ("vote", 2), ("undo", 1), ("undo", 0)]:
        fields = act(action, fields)
        assert len(votes.touching(shell.db, [number])) == stored
    assert (fields["left"], fields["cast"]) == (first["left"], "")
    store.delete(shell.db, number)
    with pytest.raises(InputError, match="not stored, because the experiment has been deleted"):
        act("vote", fields)
