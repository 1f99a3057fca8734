"""Wrong statements, each held by a seeded simulation of its kind."""

import json
import sys

import numpy as np
import pytest

from experiments.analysis.comparison import compare
from experiments.analysis.study import Vote
from tests.analysis.synthetic import study_of

METRICS = ["correct", "rep_4", "perplexity"]
COMPARED = ["estimate", "low", "high", "change", "change_low", "change_high", "p", "n", "pairs", "needed"]


def outputs(rng, prompts, seeds):
    """Often with nothing right at all, or with one output for both, where copies used to count most."""
    rate, records = rng.choice([0, 0.3, 1]), []
    for prompt, seed in np.ndindex(prompts, seeds):
        values = {}
        for config in "ab":
            if not values or rng.random() < 0.7:
                values = {"correct": float(rng.random() < rate), "rep_4": round(rng.beta(1, 4), 1)}
                values |= {"perplexity": rng.lognormal(1), "text": f"one {config} two {prompt} {seed}"}
            records.append({"config": config, "prompt": f"p{prompt}", "seed": seed} | values)
    return records


def assert_same(few, many, margin):
    was, now = (
        compare(study_of(each), margin=margin).frame().query("metric in @METRICS") for each in (few, many)
    )
    assert was["verdict"].tolist() == now["verdict"].tolist()
    np.testing.assert_allclose(now[COMPARED].astype(float), was[COMPARED].astype(float), atol=1e-9)


@pytest.mark.parametrize("world", range(8))
def test_seeds_that_copy_an_output_change_no_interval_and_no_verdict(world):
    rng = np.random.default_rng(world)
    few = outputs(rng, rng.choice([1, 4, 8, 30]), 1)
    many = [record | {"seed": seed} for record in few for seed in range(7)]
    assert_same(few, many, [None, 0.05][world % 2])


@pytest.mark.parametrize("world", range(6))
def test_nor_do_repeats_of_sampled_outputs_however_uneven(world):
    rng = np.random.default_rng(world)
    few = outputs(rng, [1, 8][world % 2], 4)
    many = [record | {"repeat": repeat} for record in few for repeat in range(rng.integers(1, 5))]
    assert_same(few, many, 0.05)


@pytest.mark.parametrize("varied", [False, True])
def test_eight_prompts_that_both_always_fail_settle_no_margin(varied):
    records = [
        {"config": config, "prompt": f"p{prompt}", "seed": seed, "correct": 0, "text": str(seed * varied)}
        for config in "ab"
        for prompt, seed in np.ndindex(8, 20)
    ]
    found = compare(study_of(records), "correct", margin=0.05).rows[1]
    assert (found.verdict, round(100 * found.change_high)) == ("too few samples", 32)


@pytest.mark.parametrize("world", range(6))
def test_outputs_are_called_identical_only_if_all_are_and_a_metric_that_moved_is_told(world):
    rng = np.random.default_rng(world)
    theirs = range(rng.integers(1, 4), 4) if world % 2 else range(4)
    records = [
        {"config": config, "prompt": f"p{prompt}", "seed": seed, "text": f"{prompt} {seed}", "rep_4": 0.1}
        | {"perplexity": 3 + rng.random() * (config == "b") * (prompt < 2)}
        for config, seeds in (("a", range(4)), ("b", theirs))
        for prompt in range(8)
        for seed in seeds
    ]
    comparison = compare(study_of(records), ["rep_4", "perplexity"])
    summary = comparison.summaries[1].text
    assert "perplexity +" in summary
    for text in (summary, str(comparison)):
        assert ("the outputs are identical" in text) == (len(theirs) == 4)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("size", [1e308, sys.float_info.max, 1e200, 1e-200, 5e-320])
@pytest.mark.parametrize("metric", ["mine", "perplexity", "longest_repeat"])
def test_values_of_any_size_give_the_verdict_of_ordinary_ones(metric, size):
    rng = np.random.default_rng(0)
    values = np.r_[rng.uniform(-1 if metric == "mine" else 0.1, 0.2, 20), rng.uniform(0.7, 1, 20)]

    def rows(scale):
        records = [
            {"config": "ab"[index // 20], "prompt": f"p{index % 10}", "seed": index % 20 // 10, metric: value}
            for index, value in enumerate((values * scale).tolist())
        ]
        comparison = compare(study_of(records), metric, margin=0.05)
        json.dumps(comparison.records(), allow_nan=False)
        assert "nan" not in str(comparison) and "inf" not in str(comparison)
        return comparison.rows

    ordinary, extreme = rows(1), rows(size)
    assert [row.verdict for row in extreme] == [row.verdict for row in ordinary]
    assert extreme[1].estimate / size == pytest.approx(ordinary[1].estimate, rel=1e-3)


@pytest.mark.parametrize("world", range(3))
def test_win_rates_come_with_the_counts_that_their_change_is_made_of(world):
    rng = np.random.default_rng(world)
    votes = [
        Vote(*rng.permutation(list("abc"))[:2], rng.choice(["left", "right", "tie"]), f"p{index}")
        for index in range(60)
    ]
    records = [{"config": config, "prompt": "p0", "rep_4": 0} for config in "abc"]
    comparison = compare(study_of(records, votes=votes), "win_rate")
    met = [vote for vote in votes if {vote.left, vote.right} == {"a", "b"}]
    won, lost, tied = ([getattr(v, v.winner, None) for v in met].count(name) for name in ("b", "a", None))
    assert f"b won {won}, lost {lost} and tied {tied} against a" in str(comparison)
    assert "from 60 votes" in str(comparison)
    assert comparison.rows[1].change == pytest.approx((won - lost) / len(met))
