from collections import Counter
from itertools import pairwise

import pytest

from experiments.errors import InputError
from experiments.spec import files, planning
from experiments.spec.expansion import expand
from experiments.spec.prompts.prompt import Prompt

DRY = {"samplers": [{"type": "dry"}, {"type": "greedy"}]}


def configs(**keys):
    return expand(files.load({"prompts": ["a"], **keys}))


def test_each_point_is_compared_with_the_baseline_at_that_point():
    found = configs(configs={"greedy": {}, "dry": DRY}, sweep={"rope": ["native", "opencl"]})
    assert [(config.name, config.baseline) for config in found] == [
        ("greedy [rope=native]", None),
        ("greedy [rope=opencl]", "greedy [rope=native]"),
        ("dry [rope=native]", "greedy [rope=native]"),
        ("dry [rope=opencl]", "greedy [rope=opencl]"),
    ]


def test_an_axis_into_a_stage_skips_configurations_without_it():
    found = configs(configs={"greedy": None, "dry": DRY}, sweep={"samplers.dry.multiplier": [0.4, 1.6]})
    assert [config.name for config in found] == [
        "greedy",
        "dry [samplers.dry.multiplier=0.4]",
        "dry [samplers.dry.multiplier=1.6]",
    ]
    assert [config.settings.samplers[0].multiplier for config in found[1:]] == [0.4, 1.6]
    assert {config.baseline for config in found[1:]} == {"greedy"}


def test_a_swept_chain_and_a_swept_stage_combine():
    found = configs(
        sweep={"samplers": [[{"type": "greedy"}], DRY["samplers"]], "samplers.dry.base": [1.5, 2]}
    )
    assert [getattr(config.settings.samplers[0], "base", None) for config in found] == [None, 1.5, 2]


def test_a_list_replaces_the_bases_list_and_gains_a_selector():
    (config,) = configs(
        base=DRY | {"stop": ["a"]}, configs={"k": {"samplers": [{"type": "top_k"}], "stop": ["b"]}}
    )
    assert [stage.type for stage in config.settings.samplers] == ["top_k", "sample"]
    assert config.settings.stop == ("b",)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"promts": []}, "unknown key 'promts': did you mean 'prompts'"),
        ({"base": {"beam_widht": 2}}, "did you mean 'beam_width'"),
        ({"sweep": {"rop": ["native"]}}, "did you mean 'rope'"),
        ({"sweep": {"samplers.dry.base": [2]}}, "no configuration has the stage 'dry'"),
        ({"base": DRY, "sweep": {"samplers.dry.bse": [2]}}, "did you mean 'base'"),
        ({"configs": {"a": {"samplers.dry.base": 2}}}, "no configuration has the stage 'dry'"),
        ({"sweep": {"beam_width": [1, 65]}}, "beam_width: should be less than or equal to 64, got 65"),
        ({"sweep": {"beam_width": [2, 2]}}, "lists a value twice"),
        ({"base": {"beam_width": True}}, "beam_width"),
        ({"base": {"beam_width": 2, "samplers": [{"type": "mirostat"}]}}, "cannot work with beams"),
        ({"base": {"kv_type": "q8_0", "flash_attention": False}}, "needs flash_attention"),
        ({"base": {"kv_type": "f32", "flash_attention": True}}, "rounds the cache to f16"),
        ({"seeds": [1, 1]}, "listed twice"),
        ({"prompts": [" "]}, "the prompt is empty"),
        ({"prompts": {"set": "storis"}}, "did you mean 'stories'"),
        ({"mode": "throughput", "repeats": 2}, "repeats are for timing"),
        ({"mode": "throughput", "base": {"workers": 2}}, "need mode: latency"),
    ],
)
def test_bad_input_names_its_cause_in_one_line(keys, cause):
    with pytest.raises(InputError, match=cause) as error:
        configs(**keys)
    assert "\n" not in str(error.value)


def test_a_huge_sweep_is_refused_without_being_expanded():
    axes = {name: list(range(1, 1001)) for name in ("max_tokens", "context", "threads", "min_tokens")}
    with pytest.raises(InputError, match="1,000,000,000,000 configurations"):
        configs(sweep=axes)
    with pytest.raises(InputError, match="1,000,000,000 trials"):
        configs(repeats=10**9)


def test_the_order_is_seeded_interleaved_and_complete():
    def order(seed):
        keys = {"prompts": list("abcdefghijkl"), "seeds": [1, 2], "repeats": 2, "order_seed": seed}
        experiment = files.load(keys | {"sweep": {"beam_width": [1, 2, 3]}})
        return [trial.key for trial in planning.plan(experiment, expand(experiment))]

    keys = order(0)
    assert keys == order(0) != order(1)
    assert len(set(keys)) == len(keys) == 12 * 2 * 2 * 3
    cases = [keys[start : start + 3] for start in range(0, len(keys), 3)]
    assert all(len({key[1:] for key in case}) == 1 for case in cases)
    assert min(Counter(case[0].config for case in cases)[config] for config in range(3)) >= 8


def test_a_model_is_changed_once_a_block_at_most():
    experiment = files.load({"prompts": [str(n) for n in range(32)], "sweep": {"quant": ["f32", "q8_0"]}})
    order = [trial.key.config for trial in planning.plan(experiment, expand(experiment))]
    assert 4 <= sum(a != b for a, b in pairwise(order)) <= 7


def test_the_sampler_seed_is_a_fixed_function_of_seed_prompt_and_turn():
    hello = Prompt.parse("Hello")
    assert planning.sampler_seed(2, hello, 0) == 4041881219
    assert planning.sampler_seed(2, Prompt.parse({"text": "Hello", "expected": "x"}), 0) == 4041881219
    others = [(3, hello, 0), (2, hello, 1), (2, Prompt.parse("Hello."), 0)]
    assert len({4041881219, *(planning.sampler_seed(*other) for other in others)}) == 4


def test_arrivals_are_seeded_and_have_the_rate_asked_for():
    experiment = files.load({"prompts": ["a"], "arrivals": 4})
    times = planning.arrival_times_s(experiment, 0, 4000)
    assert (
        times
        == planning.arrival_times_s(experiment, 0, 4000)
        != planning.arrival_times_s(experiment, 1, 4000)
    )
    assert times[-1] == pytest.approx(1000, rel=0.05)
