"""Failures favour no configuration, and a figure agrees with the counts beside it."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

from experiments.analysis.comparison import compare
from experiments.analysis.differences import differences
from experiments.analysis.raters import agreement
from experiments.analysis.rows import most_demanding
from experiments.analysis.study import Config, Design, Study, Vote
from tests.analysis.synthetic import study_of
from workbench.charts import tables
from workbench.charts.catalog import chart
from workbench.charts.compact import compact
from workbench.charts.latex import latex


def flaky(hard=10, seeds=1, prompts=20):
    """`flaky` fails the hard prompts, which take longer. `solid` gets two of them right."""
    records = []
    for config in ("solid", "flaky"):
        for index, seed in np.ndindex(prompts, seeds):
            record = {"config": config, "prompt": f"p{index}", "seed": seed, "check": "exact"}
            if config == "flaky" and index < hard:
                records.append(record | {"status": "failed", "error": "out of memory"})
                continue
            ms = (100 if index < hard else 10) * (0.9 if config == "flaky" else 1) + index % 3 / 10
            right = index >= hard or index < 2
            records.append(record | {"correct": float(right), "total_ms": ms, "extracted": str(right)})
    return study_of(records)


def test_a_failed_trial_is_a_wrong_answer_and_leaves_other_figures_unranked():
    comparison = compare(flaky(), "correct,total_ms")
    rows = {(row.config, row.metric): row for row in comparison.rows}
    assert [rows[name, "correct"].estimate for name in ("solid", "flaky")] == [0.6, 0.5]
    assert rows["flaky", "total_ms"].estimate < rows["solid", "total_ms"].estimate
    assert rows["flaky", "total_ms"].verdict == "unsettled by failures"
    for metric in ("correct", "total_ms"):
        assert [line.config for line in comparison.scoreboard.sorted_by(metric)] == ["solid", "flaky"]
    table = compact(comparison)
    assert [[entry.best for entry in own[:2]] for _, own in table.rows] == [[True, True], [False, False]]
    for text in (str(comparison), latex(table), tables.markdown(table)):
        assert "10 of 20 for flaky" in text


def test_one_failure_among_many_does_not_undo_a_clear_lead():
    study = flaky(hard=1, prompts=400)
    assert compare(study, "total_ms").rows[1].verdict == "better"


def test_a_prompt_that_all_fail_puts_none_behind():
    study = flaky()
    study.trials.loc[:9, ["status", "correct", "total_ms"]] = ["failed", None, None]
    rows = compare(study, "correct,total_ms").rows
    assert [row.left_out for row in rows] == [0] * 4 and rows[0].estimate == rows[2].estimate == 0.5


def test_a_metric_that_raises_on_hard_prompts_wins_nothing():
    records = [
        {"config": config, "prompt": f"p{index}", "rep_4": 0.9 if index < 4 else 0.1}
        | ({"rep_4": None, "score_errors": {"rep_4": "boom"}} if config == "b" and index < 4 else {})
        for config in "ab"
        for index in range(8)
    ]
    assert compare(study_of(records), "rep_4").scoreboard.sorted_by("rep_4")[0].config == "a"


def test_a_failed_seed_is_a_wrong_try():
    study = flaky(hard=4, seeds=2, prompts=8)
    last = study.trials.index[-1]
    study.trials.loc[last, ["status", "correct"]] = ["failed", None]
    rows = compare(study, "correct,pass_at_2").rows
    assert [row.estimate for row in rows[2:]] == [7 / 16, 4 / 8] and rows[3].n == 8


@pytest.mark.parametrize("name", ["tradeoff", "frontier", "metric"])
def test_charts_say_whose_trials_failed_and_keep_them_off_the_frontier(name):
    figure = chart(name, flaky())
    assert "10 for flaky" in figure.layout.title.subtitle.text.replace("<br>", " ")
    if name == "tradeoff":
        assert figure.data[0].name == "Pareto frontier" and figure.data[0].y == (0.6,)


def test_pass_at_1_is_correct_with_the_same_interval():
    rng = np.random.default_rng(0)
    records = [
        {"config": config, "prompt": f"p{index}", "seed": seed, "correct": float(rng.random() < 0.3)}
        for config in "ab"
        for index, seed in np.ndindex(15, 8)
    ]
    rows = compare(study_of(records), "correct,pass_at_1").rows
    assert [dataclasses.replace(row, metric="correct") for row in rows[1::2]] == rows[::2]


def test_the_headline_asks_for_as_many_prompts_as_the_offer_to_extend():
    wobble = np.array([0.05, -0.05, 0.03, -0.03])
    records = [
        {"config": config, "prompt": f"p{index}", "rep_4": 0.5 + shift + (each if shift else 0)}
        for config, shift in (("a", 0), ("b", 0.08), ("c", 0.01))
        for index, each in enumerate(wobble)
    ]
    comparison = compare(study_of(records), "rep_4")
    assert len({row.needed for row in comparison.rows}) == 3
    assert f"about {most_demanding(comparison.rows).needed} prompts" in comparison.scoreboard.headline[0]


def test_a_win_rate_and_an_agreement_are_their_counts():
    votes = [Vote("a", "b", "right" if index < 4 else "left", "p0") for index in range(8)]
    votes += [Vote("a", "b", "right", f"p{1 + index // 4}") for index in range(8)]
    comparison = compare(study_of([{"config": c, "prompt": "p0"} for c in "ab"], votes=votes), "win_rate")
    row = comparison.rows[1]
    assert "won 12, lost 4" in str(comparison) and (row.estimate, row.change) == pytest.approx((0.75, 0.5))
    prompts, seconds = ["p0"] * 5 + ["p1", "p2", "p3"], ["left"] + ["right"] * 4 + ["left"] * 3
    rated = [
        Vote("a", "b", winner, prompt, rater, str(pair))
        for pair, (prompt, second) in enumerate(zip(prompts, seconds, strict=True))
        for rater, winner in (("one", "left"), ("two", second))
    ]
    assert agreement(rated).share == pytest.approx(4 / 8)


def scored(texts, experiment=1, names=("a", "b")):
    """In likelihood mode. `texts` has each text's stretches, as their tokens and mean surprise."""
    records = []
    for (shift, config), (index, parts) in ((c, t) for c in enumerate(names) for t in enumerate(texts)):
        stretches = [
            {"tokens": [n], "surprise": [n * (mean + shift / 10 + k / 99 * shift)]}
            | {"compared": [n], "kl": [n * shift * mean / 50], "agreement": [n - shift]}
            for k, (n, mean) in enumerate(parts)
        ]
        total = {key: sum(each[key][0] for each in stretches) for key in stretches[0]}
        records.append(
            {"experiment": experiment, "config": config, "prompt": f"{experiment}.{index}"}
            | {"n_tokens": total["tokens"], "perplexity": np.exp(total["surprise"] / total["tokens"])}
            | {"kl": total["kl"] / total["tokens"]}
            | {"evidence": {"likelihood": {"against": names[0] if shift else None, "stretches": stretches}}}
        )
    return study_of(records, mode="likelihood")


def test_scored_texts_weigh_by_token_and_the_reference_is_never_bold():
    comparison = compare(scored([[(4, 7.0)], [(96, 3.0)], [(100, 2.0)]], names="abc"))
    assert comparison.rows[0].estimate == pytest.approx(np.exp((28 + 288 + 200) / 200))
    assert (comparison.rows[0].n, comparison.rows[0].over) == (3, "prompts")
    assert comparison.rows[4].estimate == pytest.approx((28 + 288 + 200) / 200 / 50)
    assert [own[1].best for _, own in compact(comparison).rows] == [False, True, False]


def test_joining_keeps_each_experiments_intervals_and_verdicts():
    rng = np.random.default_rng(0)
    alone = [
        scored([[(64, mean) for mean in rng.uniform(2, 3, 12)]], 1, ("a", "b")),
        scored([[(64, mean) for mean in rng.uniform(2, 3, 12)]], 2, ("c", "d")),
        dataclasses.replace(flaky(hard=0), trials=flaky(hard=0).trials.assign(experiment=3), margin=0.2),
    ]
    configs = [
        Config(c.name, c.family, {}, c.settings, c.baseline, Design(number, each.mode, (), each.margin))
        for number, each in enumerate(alone)
        for c in each.configs
    ]
    joined = Study("Joined", configs, pd.concat([each.trials for each in alone], ignore_index=True))
    found = {(row.config, row.metric): row for row in compare(joined, explore=()).rows}
    for each in alone:
        for row in compare(each, margin=each.margin, explore=()).rows:
            same = found[row.config, row.metric]
            assert (same.low, same.change_low, same.over) == (row.low, row.change_low, row.over)
            # Beside generated outputs, a higher perplexity is no longer called worse.
            assert same.verdict == row.verdict or (same.verdict, row.verdict) == ("higher", "worse")


def test_unequal_cuts_are_counted_everywhere_and_told_with_the_verdict():
    records = [
        {"config": config, "prompt": f"p{index}", "correct": 1 - cut, "cut_off": cut}
        for config, cut in (("long", 0.0), ("short", 1.0))
        for index in range(8)
    ]
    comparison = compare(study_of(records), "correct")
    assert "cut off unequally: 8 of 8 for short against 0 of 8 for long" in comparison.scoreboard.headline[1]
    assert comparison.rows[1].reading == "worse (cut off in 8 of 8, against 0 of 8)"
    assert "cut off in 8 of 8" in comparison.summaries[1].text
    for table in (compact(comparison), tables.comparison_table(comparison)):
        assert table.header[-1] == "Cut off"
    assert "Cut off" in str(comparison)


def test_a_withheld_metric_gets_no_verdict_and_says_why():
    comparison = compare(dataclasses.replace(flaky(hard=0), withheld={"correct": "Why not."}), "correct")
    assert comparison.rows[1].verdict == "not comparable" and comparison.scoreboard.headline == ["Why not."]


def test_a_win_rate_opens_the_outputs_that_were_voted_on():
    records = [
        {"trial": 10 * seed + side, "config": config, "prompt": "p", "seed": seed}
        for side, config in enumerate("ab")
        for seed in (1, 2, 3)
    ]
    study = study_of(records, votes=[Vote("b", "a", "left", "p", trials=(21, 20))])
    (found,) = differences(study, "b", "win_rate", 3).largest
    assert study.trials["trial"][[found.row, found.baseline_row]].tolist() == [21, 20]
