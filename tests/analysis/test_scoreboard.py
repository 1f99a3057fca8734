"""Primary metrics, the scoreboard, slices, and the prompts behind a cell."""

import dataclasses
import re

import numpy as np
import pytest

from experiments.analysis.comparison import compare
from experiments.analysis.differences import differences
from experiments.analysis.slices import compare_by, slicing_columns
from experiments.analysis.study import Config
from experiments.analysis.verdicts import FINDINGS
from experiments.errors import InputError
from experiments.metrics.measures import check_primary
from experiments.presets import catalog
from experiments.spec import documents, files
from tests.analysis.synthetic import configs, full_study, study_of, swept

WOBBLE = np.array([0.01, -0.01, 0.02, -0.02, 0.0, 0.005, -0.005, 0.0])


def noisy(**extra):
    """`mine` moved by enough for one test, and too little for one of nine."""
    records = [
        {"config": config, "prompt": f"p{index}", "mine": value}
        | {f"noise_{k}": np.sin((index + 8 * (config == "b")) * k) for k in range(1, 9)}
        for config, values in (("a", [0.5] * 8), ("b", 0.512 + WOBBLE))
        for index, value in enumerate(values)
    ]
    return study_of(records, **extra)


def test_primary_metrics_are_corrected_among_themselves_and_lead():
    buried, named = compare(noisy(primary=["noise_3"])), compare(noisy(primary=["mine"]))
    verdicts = [{row.metric: row.verdict for row in each.rows}["mine"] for each in (buried, named)]
    assert verdicts == ["too few samples", "higher"]
    assert next(iter(buried.measures)) == buried.rows[0].metric == "noise_3"
    assert [row.primary for row in named.rows[:3]] == [True, False, False]
    assert named.scoreboard.headline == ["mine: b is higher than a (+0.012)."]
    assert len(named.rows) == len(buried.rows) == 18
    assert compare(noisy(primary=["mine"]), explore=()).rows[1] == named.rows[9]


def test_the_key_explains_an_open_verdict_beside_an_interval_that_excludes_zero():
    alone, among_nine = (["mine"], ["mine", *(f"noise_{k}" for k in range(1, 9))])
    assert "excludes 0" in compare(noisy(primary=among_nine)).scoreboard.key
    assert "excludes 0" not in compare(noisy(primary=alone)).scoreboard.key


def test_the_headline_says_whose_outputs_are_empty():
    records = [
        {"config": config, "prompt": f"p{index}", "correct": 0, "finish_reason": "eos", "n_tokens": n}
        for config, lengths in (("a", [1, 1, 1, 9]), ("b", [9] * 4))
        for index, n in enumerate(lengths)
    ]
    said = compare(study_of(records)).scoreboard.headline
    assert said[-1] == "Outputs are empty, because the model ended at once: 3 of 4 for a."


@pytest.mark.slow
def test_false_findings_among_primary_metrics_stay_within_5_percent():
    rng, runs, alarms = np.random.default_rng(0), 120, 0
    study = study_of(
        [{"config": c, "prompt": f"p{p}", "seed": s} for c in "abc" for p, s in np.ndindex(12, 2)]
    )
    for _ in range(runs):
        effect = np.tile(rng.normal(size=12).repeat(2), 3)
        values = {
            "correct": 1.0 * (rng.logistic(size=72) < effect),
            "rep_4": rng.beta(1, np.exp(1 + effect / 2)),
        }
        trials = study.trials.assign(**values, ms_per_token=rng.lognormal(effect / 5, 0.1))
        rows = compare(
            dataclasses.replace(study, trials=trials, primary=[*values, "ms_per_token"]), explore=()
        ).rows
        alarms += any(row.verdict in FINDINGS for row in rows)
    assert alarms / runs <= 0.05


@pytest.mark.parametrize(
    ("varied", "columns", "mode", "chosen"),
    [
        ("samplers", {}, "latency", ["rep_4", "perplexity", "ms_per_token"]),
        ("samplers", {"correct": 1}, "latency", ["correct", "ms_per_token"]),
        (
            "samplers",
            {"echo": 0.1, "judge_perplexity": 9},
            "latency",
            ["echo", "judge_perplexity", "ms_per_token"],
        ),
        ("beam_width", {"correct": 1}, "latency", ["correct", "total_ms"]),
        ("rope", {}, "latency", ["ms_per_token"]),
        ("draft_tokens", {"accept_rate": 0.5}, "latency", ["ms_per_token", "accept_rate"]),
        ("depth", {}, "latency", ["ms_per_token", "ttft_ms"]),
        ("thinking_budget", {"correct": 1}, "latency", ["correct", "n_tokens", "total_ms"]),
        ("workers", {"round_tokens_per_s": 9}, "latency", ["round_tokens_per_s"]),
        (
            "quant",
            {"kl": 0.1, "top1_agreement": 1},
            "likelihood",
            ["perplexity", "kl", "top1_agreement", "ms_per_token"],
        ),
    ],
)
def test_without_primary_the_design_chooses_whatever_the_results(varied, columns, mode, chosen):
    setups = [Config(name, name, {}, {varied: name}, "a" if name == "b" else None) for name in "ab"]
    study = full_study(setups, prompts=3, seeds=1, tokens=8, mode=mode)
    if mode == "likelihood":
        columns = columns | {"evidence": [{"likelihood": {"against": "a"}}] * 6}
    for trials in (study.trials, study.trials.assign(rep_4=0.0, ms_per_token=1.0, perplexity=2.0)):
        assert (
            compare(dataclasses.replace(study, trials=trials.assign(**columns)), explore=()).primary == chosen
        )


def test_a_primary_metric_without_values_is_said_to_be_left_out_and_a_misspelt_one_refused():
    comparison = compare(noisy(primary=["correct", "mine"]))
    assert comparison.primary == ["mine"] and "primary metric correct is left out" in comparison.notes[0]
    with pytest.raises(InputError, match="primary: unknown metric 'rep4': did you mean 'rep_4'"):
        check_primary(["pass_at_3", "rep4"])


def test_every_preset_names_its_primary_metrics():
    for file in map(catalog.preset_file, catalog.presets()):
        primary = documents.parse(file.read_text())["primary"]
        assert primary, file.name
        check_primary(primary, files.load(file).rating_columns)


def test_the_scoreboard_on_paper():
    records = [
        {"config": config, "prompt": f"p{index}", "ms_per_token": ms * np.exp(wobble * (config != "greedy"))}
        | {"rep_4": rep + wobble * (config == "dry") + (config == "hot") * (-1) ** index / 10}
        for config, ms, rep in (("greedy", 10, 0.3), ("dry", 11, 0.03), ("hot", 25, 0.3))
        for index, wobble in enumerate(WOBBLE)
    ]
    comparison = compare(study_of(records), "rep_4, ms_per_token")
    assert comparison.text(65, sort="rep_4").splitlines() == [
        "Repeated 4-grams: dry is better than greedy (-27 points), the only clear change.",
        "Time per token: both are slower than greedy, most of all hot (+150%).",
        "",
        "Configuration   Repeated 4-grams        Time per token",
        "-------------   ---------------------   -----------------",
        "dry              3% -27 points better   11 ms  +10% worse",
        "greedy          30%                     10 ms",
        "hot             30%   0 points ~        25 ms +150% worse",
        "",
        "Changes are from greedy. Intervals are 95%, over 8 prompts. Marks: ~ no detectable difference.",
    ]
    assert "-27 points [-28, -26]" in str(comparison)
    assert comparison.text(45).count("Configuration") == 2
    with pytest.raises(InputError, match="no column 'total_ms'"):
        comparison.text(sort="total_ms")


@pytest.mark.parametrize(
    "metrics", ["rep_4", "rep_4,ms_per_token,total_ms,ttft_ms,perplexity,n_tokens,logprob"]
)
@pytest.mark.parametrize(("prompts", "margin"), [(2, None), (8, None), (8, 0.2)])
def test_the_headline_never_has_more_than_three_sentences(metrics, prompts, margin):
    study = full_study(swept(["a", "b"], t=[1, 2, 3]), prompts=prompts, seeds=1, tokens=8)
    board = compare(study, metrics, margin).scoreboard
    assert 1 <= len(re.findall(r"\.(?: |$)", " ".join(board.headline))) <= 3
    assert all(measure.label.lower() in " ".join(board.headline).lower() for measure in board.measures)
    assert re.search(r"Row +Configuration +vs", board.text())


@pytest.mark.parametrize(("changed", "note"), [(2, "2 of 8 for b. Speculation"), (0, "identical (8 pairs)")])
def test_speculation_says_how_many_outputs_differ(changed, note):
    records = [
        {
            "config": config,
            "prompt": f"p{i}",
            "rep_4": 0.1,
            "text": f"{i}" + "!" * (config == "b" and i < changed),
        }
        for config in "ab"
        for i in range(8)
    ]
    setups = [Config("a", "a", {}, {"speculate": "none"}, None)]
    setups += [Config("b", "b", {}, {"speculate": "lookup", "draft_tokens": 4}, "a")]
    assert note in str(compare(dataclasses.replace(study_of(records), configs=setups)))


def kinds():
    """b repeats less in stories alone."""
    return study_of(
        [
            {"config": config, "prompt": f"p{index}", "prompt_index": index, "seed": seed}
            | {"columns": {"kind": kind, "id": index, "level": str(index % 2 * 8 + 2)} if kind else {}}
            | {"rep_4": 0.5 - (config == "b") * (WOBBLE[index % 8] + (kind == "story") * index * seed / 40)}
            for config in "ab"
            for index, kind in enumerate(["code"] * 8 + ["story"] * 8 + [None])
            for seed in (0, 1)
        ]
    )


def test_slices_are_comparisons_of_their_own_prompts_corrected_together():
    slices = compare_by(kinds(), "kind", "rep_4")
    assert list(slices) == ["code", "story", "(none)"]
    assert [each.rows[1].verdict for each in slices.values()] == [
        "no detectable difference",
        "better",
        "too few samples",
    ]
    alone = compare(slices["story"].study, "rep_4").rows[1]
    assert (slices["story"].rows[1].change, slices["story"].rows[1].p) == pytest.approx(
        (alone.change, 2 * alone.p)
    )
    assert slices.frame()["slice"].tolist() == ["code", "code", "story", "story", "(none)", "(none)"]
    assert "kind: story (8 prompts)" in str(slices)
    assert list(compare_by(kinds(), "level")) == ["2", "10", "(none)"]
    assert slicing_columns(kinds()) == ["kind", "id", "level"]
    with pytest.raises(InputError, match="no prompt has the column 'kinds': did you mean 'kind'"):
        compare_by(kinds(), "kinds")
    with pytest.raises(InputError, match="none of their own"):
        compare_by(full_study(configs("a"), prompts=1), "kind")


def test_the_prompts_that_differ_most_come_first_each_with_its_widest_seed():
    study = kinds()
    found = differences(study, "b", "rep_4", 2)
    assert [(each.prompt, each.baseline_value) for each in found.largest] == [("p15", 0.5), ("p14", 0.5)]
    assert found.largest[0].value == pytest.approx(0.5 - 15 / 80)
    shown = study.trials.take([found.largest[0].row, found.largest[0].baseline_row])
    assert shown[["config", "prompt", "seed"]].values.tolist() == [["b", "p15", 1], ["a", "p15", 1]]
    assert (found.shared, found.differing) == (17, 15)
    assert differences(study, "a", "rep_4", 1, skip=1).largest[0].prompt == "p14"
