import numpy as np
import pytest
from scipy import stats

from experiments.analysis.candidates import Candidate, Search
from experiments.errors import InputError
from experiments.spec import files
from experiments.spec.expansion import expand
from experiments.spec.prompts.prompt import Prompt
from experiments.spec.tuning_plan import plan_tuning, split
from experiments.tuning.confirmation import confirmation
from experiments.tuning.proposals import propose
from tools.tuning_alarms import findings

T = "samplers.temperature.t"


@pytest.mark.parametrize(
    ("tune", "keys", "cause"),
    [
        ({"minimize": "rep_4"}, {}, "one of maximize and minimize"),
        ({"maximize": "corect"}, {}, "did you mean 'correct'"),
        ({"maximize": "correct"}, {}, "needs an expected answer"),
        ({"maximize": "distinct_2"}, {}, "needs 2 or more seeds"),
        ({"maximize": "tokens_per_s"}, {"mode": "throughput"}, "needs mode: latency"),
        ({"bound": {"metric": "judge_perplexity", "at_most": 9}}, {}, "needs a judge"),
        ({"bound": {"metric": "rep_4"}}, {}, "give at_most or at_least"),
        ({"space": {T: {"low": 2, "high": 1}}}, {}, "low should be below high"),
        ({"space": {T: {"low": 0, "high": 1, "log": True}}}, {}, "log needs a low above 0"),
        ({"space": {T: {"low": -1, "high": 1}}}, {}, "cannot be -1"),
        ({"space": {T: [1, 1.0]}}, {}, "twice"),
        ({"space": {"samplers.top_k.k": {"low": 1.5, "high": 9}}}, {}, r"cannot be 1\.5"),
        ({"space": {"samplers.dry.base": [1, 2]}}, {}, "no configuration has the stage 'dry'"),
        ({"space": {"samplers.temperature.tt": [1, 2]}}, {}, "did you mean 't'"),
        ({"space": {"beam_widht": [1, 2]}}, {}, "did you mean 'beam_width'"),
        ({}, {"sweep": {T: [1, 2]}}, "swept as well"),
        ({}, {"prompts": ["Same", "Same"]}, "two or more different prompts"),
        ({"holdout": 1}, {}, "holdout"),
        ({"budget": 10**9}, {}, "the search is too large"),
    ],
)
def test_a_search_that_cannot_work_is_refused_before_it_starts(file, tune, keys, cause):
    with pytest.raises(InputError, match=cause):
        plan_tuning(file(tune, **keys))


@pytest.mark.parametrize(("holdout", "held"), [(0.01, 1), (0.3, 6), (0.5, 10), (0.99, 19)])
def test_copies_of_a_prompt_stay_on_one_side_in_any_order(holdout, held):
    prompts = [Prompt(text=f"p{number % 20}", expected=str(number)) for number in range(50)]
    for seed in range(5):
        seen, unseen = ({prompt.text for prompt in half} for half in split(prompts, holdout, seed))
        assert not seen & unseen and (len(unseen), len(seen | unseen)) == (held, 20)
        assert {prompt.text for prompt in split(prompts[::-1], holdout, seed)[1]} == unseen
    assert split(prompts, 0.5, 0) != split(prompts, 0.5, 1)


def spend(plan, method, seed, score, excess=lambda point: 0):
    tried = []
    while batch := propose(method, plan.tune, seed, tried):
        tried += [Candidate(c.name, c.family, c.point, score(c.point), excess=excess(c.point)) for c in batch]
    return tried


@pytest.mark.slow
def test_candidates_are_seeded_distinct_and_close_in_on_the_best_that_keeps_the_bound(file):
    plan = plan_tuning(file({"budget": 23, "at_once": 4}))
    plain, top_k = plan.methods

    def late(excess):
        runs = [spend(plan, plain, seed, lambda point: point[T], excess)[12:] for seed in range(2)]
        return np.median([candidate.point[T] for run in runs for candidate in run])

    assert late(lambda point: 0) > 1.5 and 0.5 < late(lambda point: point[T] - 0.9) < 1.2
    first, again, other = ([c.point for c in propose(top_k, plan.tune, seed, [])] for seed in (0, 0, 1))
    assert first == again != other
    tried = spend(plan, top_k, 0, lambda point: 0)
    assert len({candidate.name for candidate in tried}) == 23
    assert {type(candidate.point["samplers.top_k.k"]) for candidate in tried} == {int}


def test_a_small_space_is_gone_through_once_without_values_that_do_not_go_together(file):
    space = {"kv_type": ["f32", "q8_0"], "flash_attention": [True, False]}
    plan = plan_tuning(
        file({"space": space | {"max_tokens": {"low": 1, "high": 2}}, "budget": 20}, configs={})
    )
    tried = spend(plan, plan.methods[0], 0, lambda point: 0)
    assert sorted(tuple(candidate.point[path] for path in plan.tune.space) for candidate in tried) == [
        (*valid, tokens) for valid in (("f32", False), ("q8_0", True)) for tokens in (1, 2)
    ]


def test_each_point_of_a_sweep_is_tuned_and_the_confirmation_can_be_written_as_a_file(file):
    plan = plan_tuning(file(sweep={"max_tokens": [2, 3]}))
    candidates = [config for method in plan.methods for config in propose(method, plan.tune, 0, [])]
    scored = [Candidate(c.name, c.family, c.point, score=c.point[T]) for c in candidates]
    experiment, configs = confirmation(plan, Search(1, None, True, "", 2, 3, scored))
    assert [config.settings for config in expand(experiment)] == [config.settings for config in configs]
    assert {c.name: c.baseline for c in configs}["top-k [max_tokens=3] tuned"] == "plain [max_tokens=3]"


def test_the_preset_gives_min_p_and_top_p_the_same_budget_and_as_many_knobs():
    plan = plan_tuning(files.load("min-p-vs-top-p"))
    assert {method.config.name: len(method.space) for method in plan.methods} == {"top-p": 2, "min-p": 2}


@pytest.mark.slow
def test_methods_that_do_not_differ_get_a_finding_at_most_one_time_in_twenty():
    """The same test must fail for winners that are judged on the prompts that chose them."""

    def is_above_one_in_twenty(runs, held_out):
        return stats.binomtest(findings(runs, held_out), runs, 0.05, "greater").pvalue < 0.05

    assert not is_above_one_in_twenty(60, held_out=True)
    assert is_above_one_in_twenty(40, held_out=False)
