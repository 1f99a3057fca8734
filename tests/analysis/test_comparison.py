import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from experiments.analysis.comparison import compare
from experiments.analysis.study import Study, Vote
from experiments.errors import InputError
from tests.analysis.synthetic import configs, full_study, study_of

WOBBLE = [0.01, -0.01, 0.02, -0.02, 0.0, 0.005, -0.005, 0.0]


def paired(metric, base, other, **extra):
    """One trial for each configuration and prompt."""
    return [
        {"config": config, "prompt": f"p{index}", metric: value} | extra
        for config, values in (("a", base), ("b", other))
        for index, value in enumerate(values)
    ]


def row(records, metric, margin=None, **extra):
    return compare(study_of(records, **extra), [metric], margin).rows[-1]


@pytest.mark.parametrize(
    ("metric", "factor", "margin", "verdict"),
    [
        ("ms_per_token", 0.8, None, "better"),
        ("ms_per_token", 1.2, None, "worse"),
        ("tokens_per_s", 1.2, None, "better"),
        ("perplexity", 1.2, None, "higher"),
        ("perplexity", 0.8, None, "lower"),
        ("ms_per_token", 1.0, None, "no detectable difference"),
        ("ms_per_token", 1.02, 0.05, "within margin"),
        ("ms_per_token", 1.2, 0.05, "worse"),
        ("ms_per_token", 1.0, 0.005, "too few samples"),
    ],
)
def test_pairing_finds_small_changes_among_very_different_prompts(metric, factor, margin, verdict):
    base = 2.0 ** np.arange(1, 9)
    found = row(paired(metric, base, base * factor * np.exp(WOBBLE)), metric, margin)
    assert (found.verdict, found.change_kind, found.pairs) == (verdict, "ratio", 8)
    assert found.change == pytest.approx(factor)
    assert found.estimate == pytest.approx(stats.gmean(base) * factor)


def test_the_answer_comes_first():
    base = 2.0 ** np.arange(1, 9)
    text = compare(study_of(paired("ms_per_token", base, base * 0.8 * np.exp(WOBBLE)))).summaries[1].text
    assert text == "b is faster than a: time per token -20% (95% interval -20.8% to -19.2% over 8 prompts)."


def test_a_margin_on_a_share_is_in_points():
    records = paired("rep_4", [0.05] * 8, 0.07 + np.array(WOBBLE))
    assert [row(records, "rep_4", margin).verdict for margin in (0.05, 0.01)] == ["within margin", "worse"]


def test_too_few_samples_says_how_many_would_do():
    found = row(paired("rep_4", [0.3, 0.5, 0.2], [0.1, 0.45, 0.1]), "rep_4")
    assert found.reading == f"too few samples (about {found.needed} prompts would do)"
    assert 3 < found.needed < 20


def test_more_comparisons_need_more_evidence():
    records = paired("rep_4", [0.5] * 8, 0.512 + np.array(WOBBLE))
    for index, record in enumerate(records):
        record |= {f"noise_{k}": np.sin(index * k) for k in range(1, 9)}
    assert row(records, "rep_4").verdict == "worse"
    study = study_of(records, primary=["noise_1"])
    found = compare(study).frame().set_index(["config", "metric"]).loc["b", "rep_4"]
    assert found["change_low"] > 0 and found["verdict"] == "too few samples" and found["needed"] > 8


def test_seeds_repeats_and_turns_do_not_count_as_prompts():
    records = paired("rep_4", [0.3, 0.5, 0.2], [0.1, 0.45, 0.1])
    many = [
        record
        | {
            "prompt_index": record["prompt"],
            "prompt": f"{record['prompt']} {turn}",
            "turn": turn,
            "seed": seed,
        }
        for record in records
        for turn in range(3)
        for seed in range(5)
    ]
    few, more = row(records, "rep_4"), row(many, "rep_4")
    assert (more.n, more.change_low, more.low) == pytest.approx((3, few.change_low, few.low))


def test_prompts_with_one_text_are_apart_only_if_their_tokens_differ():
    records = [
        {"config": "a", "prompt": "Go on.", "prompt_index": index, "prompt_token_ids": tokens, "rep_4": 0.1}
        for index, tokens in enumerate([[1, 9], [2, 9], [3, 9], [3, 9]])
    ]
    assert row(records, "rep_4").n == 3


def test_a_latency_pass_adds_nothing_to_quality():
    batched = paired("rep_4", [0.1, 0.1], [0.2, 0.2])
    timed = [record | {"repeat": 1, "rep_4": 0.9, "total_ms": 5} for record in batched]
    assert (row(batched + timed, "rep_4").estimate, row(batched + timed, "total_ms").n) == (0.2, 2)


def test_an_interval_keeps_to_one_notation():
    text = compare(study_of(paired("ms_per_token", [1, 1], [1.2, 2]))).summaries[1].text
    assert "+54.9% (95% interval -94% to +3,877%" in text


def test_one_trial_has_no_interval():
    comparison = compare(full_study(configs("a", "b"), prompts=1, seeds=1))
    assert {(r.low, r.high, r.change_low, r.change_high) for r in comparison.rows} == {(None,) * 4}
    assert "b ran slower than a, with too few samples" in str(comparison)
    assert "There is one prompt" in str(comparison)


@pytest.mark.parametrize("varied", ["seed", "repeat"])
def test_rerunning_one_text_gives_latency_an_interval_and_quality_none(varied):
    records = [
        {
            "config": config,
            "prompt": "p",
            varied: i,
            "text": config,
            "rep_4": rep,
            "ms_per_token": ms + wobble,
        }
        for config, rep, ms in (("a", 0.5, 10), ("b", 0.1, 12))
        for i, wobble in enumerate(np.multiply(WOBBLE, ms))
    ]
    latency, quality = row(records, "ms_per_token"), row(records, "rep_4")
    assert (latency.n, latency.over, latency.verdict) == (8, "repeats", "worse")
    assert (quality.n, quality.low, quality.verdict) == (1, None, "too few samples")


def test_one_prompt_says_that_its_intervals_cover_seeds():
    assert "over 4 seeds of one prompt" in str(compare(full_study(configs("a", "b"), prompts=1, seeds=4)))


def test_separate_runs_of_one_prompt_compare_without_shared_seeds():
    records = [
        {
            "config": config,
            "experiment": run,
            "prompt": "p",
            "seed": 10 * run + i,
            "ms_per_token": ms + wobble,
        }
        for config, run, ms in (("a", 1, 1), ("b", 2, 2))
        for i, wobble in enumerate(WOBBLE)
    ]
    comparison = compare(study_of(records), ["ms_per_token"])
    assert (comparison.rows[1].verdict, comparison.rows[1].pairs) == ("worse", 8)
    assert "timed in another experiment" in comparison.notes[0]


def test_a_few_unanimous_passes_prove_nothing():
    found = row(paired("correct", [0] * 4, [1] * 4), "correct")
    assert (found.verdict, found.estimate, found.high) == ("too few samples", 1, 1)
    assert found.low < 0.6 and found.change_low < 0.5
    assert row(paired("correct", [0] * 12, [1] * 12), "correct").verdict == "better"
    assert row(paired("correct", [1] * 8, [1] * 8), "correct", margin=0.05).verdict == "too few samples"


def test_identical_outputs_are_said_to_be():
    records = [record | {"text": record["prompt"]} for record in paired("rep_4", WOBBLE, WOBBLE)]
    assert "outputs are identical (8 pairs)" in str(compare(study_of(records)))


def test_only_shared_prompts_pair():
    records = paired("rep_4", [0.5, 0.4, 0.9], [0.4, 0.3])
    assert row(records, "rep_4").change == pytest.approx(-0.1)
    apart = [record | {"prompt": record["config"]} for record in records]
    assert row(apart, "rep_4").verdict == "not comparable"
    assert "no finished prompt in common" in str(compare(study_of(apart)))


def test_latency_is_never_pooled_across_machines():
    base = np.array([10.0] * 4 + [100] * 4)
    records = paired("ms_per_token", base, 1.5 * base * np.exp(WOBBLE))
    records = [record | {"machine": "fast" if record["ms_per_token"] < 50 else "slow"} for record in records]
    rows = compare(study_of(records)).rows[2:]
    assert {r.machine: r.estimate for r in rows} == pytest.approx({"fast": 15, "slow": 150})
    assert [(r.pairs, r.change) for r in rows] == [(8, pytest.approx(1.5))] * 2
    apart = [record | {"machine": record["config"], "rep_4": 0.1} for record in records]
    assert (row(apart, "ms_per_token").verdict, row(apart, "ms_per_token").change) == ("not comparable", None)
    assert row(apart, "rep_4").pairs == 8


def test_rounds_are_the_unit_of_latency_and_each_worker_has_a_row():
    study = full_study(configs("a", "b"), seeds=3, workers=2)
    comparison = compare(study, ["ms_per_token", "rep_4"])
    assert [(r.n, r.over) for r in comparison.rows[2:]] == [(3, "rounds"), (8, "prompts")]
    assert [(r.config, r.worker, r.trials) for r in comparison.workers] == [
        (config, worker, 12) for config in "ab" for worker in (0, 1)
    ]
    rounds = study.trials.query("config == 'b' and worker == 1").groupby("round")
    last = comparison.workers[-1]
    assert last.times["queue_p50_ms"].value == pytest.approx(rounds["queue_ms"].median().mean())
    p95 = [np.percentile(steps.tolist(), 95) for _, steps in rounds["token_ms"]]
    assert last.times["token_p95_ms"].value == pytest.approx(np.mean(p95))
    assert last.total_tokens_per_s.value == pytest.approx(stats.gmean(rounds["round_tokens_per_s"].first()))


def test_win_rates_count_ties_as_half_and_changes_are_head_to_head():
    votes = [Vote("a", "b", "right", f"p{i}") for i in range(5)] + [
        Vote("b", "a", "left", f"q{i}") for i in range(5)
    ]
    votes += [Vote("a", "b", "tie", "r"), Vote("b", "c", "right", "s")]
    found = compare(study_of(paired("rep_4", [0], [0]), names="abc", votes=votes), ["win_rate"]).rows
    assert [r.estimate for r in found] == pytest.approx([0.5 / 11, 10.5 / 12, 1])
    assert [r.verdict for r in found] == ["baseline", "better", "not comparable"]
    assert found[1].change == pytest.approx(10 / 11) and 0.5 < found[1].low < found[1].high <= 1


def test_diversity_across_seeds_ignores_repeats():
    records = [
        {"config": "a", "prompt": prompt, "seed": seed, "repeat": repeat, "text": f"same {seed}"}
        for prompt in "pq"
        for seed in (1, 2)
        for repeat in (0, 1)
    ]
    assert (row(records, "distinct_1").estimate, row(records, "distinct_1").n) == (0.75, 2)


def test_failed_and_disturbed_trials_are_counted():
    study = full_study(configs("a", "b", "c"), prompts=3)
    study.trials.loc[6:8, "status"] = ["failed", "failed", "cancelled"]
    study.trials.loc[9, "disturbed"] = True
    study.trials.loc[12:, "status"] = "failed"
    _, b, c = compare(study).summaries
    assert (b.trials, b.ok, b.failed, b.disturbed) == (6, 3, 2, 1)
    assert b.text.endswith("Of 6 trials, 2 failed and 1 did not finish and 1 ran beside other load.")
    assert c.text == "c has no finished trial. Of 6 trials, 6 failed."


def test_a_column_outlives_its_plugin():
    records = paired("rhyme", [1, 2, 3, None], [2, 3, 4, 5], note="text")
    comparison = compare(study_of(records))
    assert list(comparison.measures) == ["rhyme"]
    assert "not installed" in comparison.measures["rhyme"].definition
    assert comparison.frame()["estimate"].tolist() == [2, 3.5]


def test_only_differing_settings_are_tabled():
    assert compare(study_of(paired("rep_4", [0], [0]))).settings == {"n": {"a": 0, "b": 1}}


def test_select_changes_the_baseline():
    study = full_study(configs("a", "b", "c"), prompts=2)
    assert [(c.name, c.baseline) for c in study.select(["b", "c"]).configs] == [("b", None), ("c", "b")]
    chosen = study.select(["a"], baseline="c")
    assert [(c.name, c.baseline) for c in chosen.configs] == [("a", "c"), ("c", None)]
    assert set(chosen.trials["config"]) == {"a", "c"}
    with pytest.raises(InputError, match="unknown configuration 'd'"):
        study.select(baseline="d")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"metrics": ["rep4"]}, "did you mean 'rep_4'"),
        ({"metrics": ["echo"]}, "no finished trial here has a value of echo"),
        ({"metrics": ["self_bleu"]}, "two or more seeds"),
        ({"metrics": ["win_rate"]}, "blind votes"),
        ({"margin": 5}, "0.05 for 5%"),
        ({"margin": float("nan")}, "fraction"),
    ],
)
def test_bad_requests_name_their_cause(arguments, cause):
    with pytest.raises(InputError, match=cause):
        compare(study_of(paired("rep_4", [0], [0])), **arguments)


def test_a_study_without_trials():
    assert str(compare(Study("Empty", configs("a"), pd.DataFrame()))) == "a has no finished trial."


TRIALS = st.fixed_dictionaries(
    {
        "config": st.sampled_from("ab"),
        "prompt": st.sampled_from("pqr"),
        "text": st.sampled_from(["", "x y", "z"]),
    }
    | {"status": st.sampled_from(["ok", "ok", "failed"]), "machine": st.sampled_from(["m", "m", "n"])}
    | {"seed": st.integers(0, 2), "round": st.sampled_from([None, 0, 1])}
    | {"ms_per_token": st.sampled_from([None, 0, 1e-6, 3, 1e9]), "correct": st.sampled_from([None, 0, 1])}
    | {"perplexity": st.sampled_from([None, 1, 2.5, 1e300]), "rep_4": st.sampled_from([None, 0, 0.1, 1])}
)


@pytest.mark.slow
@given(st.lists(TRIALS, min_size=1, max_size=14), st.sampled_from([None, 0.05]))
def test_any_ragged_study_gives_finite_ordered_rows(records, margin):
    for found in compare(study_of(records, names="ab"), margin=margin).rows:
        json.dumps(vars(found), allow_nan=False)
        assert found.low is None or found.low <= found.estimate <= found.high
        assert found.change_low is None or found.change_low <= found.change <= found.change_high


def test_a_metric_that_failed_on_some_outputs_is_named_with_its_cause():
    errors = [None, {"mine": "division by zero"}, {"mine": "no topic", "other": "too long"}]
    records = [
        {"config": "a", "prompt": f"p{i}", "rep_4": 0.1, "score_errors": each}
        for i, each in enumerate(errors)
    ]
    assert compare(study_of(records)).notes[-2:] == [
        f"The metric {name} failed on {n} of 3 outputs, which its figures leave out. The first cause: {cause}"
        for name, n, cause in (("mine", 2, "division by zero"), ("other", 1, "too long"))
    ]


def judged(*judges):
    return study_of(
        [
            {"config": config, "prompt": "p", "rep_4": 0.1}
            | ({"judge": judge, "judge_sha256": judge.upper(), "judge_perplexity": 5.0} if judge else {})
            for config, judge in zip("ab", judges, strict=True)
        ]
    )


def test_the_judge_is_named_and_two_judges_are_never_compared():
    assert compare(judged("gpt2", "gpt2")).notes[-1] == "The judge is gpt2."
    assert compare(judged("gpt2", None)).notes[-1] == "The judge is gpt2, which has scored 1 of 2 outputs."
    mixed = compare(judged("gpt2", "smol"))
    assert (
        list(mixed.measures) == ["rep_4"]
        and "different judges scored these outputs (gpt2, smol)" in mixed.notes[-1]
    )
    with pytest.raises(InputError, match="different judges"):
        compare(judged("gpt2", "smol"), ["judge_perplexity"])


def test_outputs_too_short_for_repetition_are_counted():
    values = {"a": (0.1, 0.2, None), "b": (0.0, None, None)}
    records = [{"config": c, "prompt": f"p{i}", "rep_4": v} for c in values for i, v in enumerate(values[c])]
    assert "leave out 3 outputs of under four words, 2 from b." in compare(study_of(records)).notes[-1]


def test_checked_answers_are_told_beside_any_other_finding():
    records = [
        {"config": config, "prompt": f"p{i}", "perplexity": level + wobble, "correct": float(i % 2)}
        for config, level in (("a", 5), ("b", 50))
        for i, wobble in enumerate(WOBBLE)
    ]
    text = compare(study_of(records)).summaries[1].text
    assert "quality changed: perplexity" in text and "correct answers 0 points" in text
