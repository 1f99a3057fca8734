"""Each stage against Transformers, against values worked out on paper, or against libllama's own chain."""

import json
from pathlib import Path

import llama_cpp
import numpy as np
import pytest
from scipy import special, stats

from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.methods.selection import generate_alone
from tests.sampling.driving import FOUR, after, make_chain, padded, survivors, walk

GIVEN, *RECORDED = map(
    json.loads, Path(__file__).with_name("transformers_reference.jsonl").read_text().splitlines()
)


@pytest.mark.parametrize("case", RECORDED, ids=lambda case: "-".join(map(str, case["stage"].values())))
def test_stage_agrees_with_transformers(model, case):
    for row, expected in zip(GIVEN["rows"], case["expected"], strict=True):
        result = after(model, [case["stage"]], row, GIVEN["history"])
        assert result.tolist() == pytest.approx([-np.inf if x is None else x for x in expected], abs=2e-5)


@pytest.mark.parametrize(
    ("stage", "probs", "kept"),
    [
        # The floors are 1 * 0.4² = 0.16 and 0.5 * 0.4² = 0.08.
        ({"type": "top_a", "a": 1.0}, [0.4, 0.3, 0.2, 0.1], [0, 1, 2]),
        ({"type": "top_a", "a": 0.5}, [0.4, 0.3, 0.2, 0.1], [0, 1, 2, 3]),
        # 0.4² + 0.35² + 0.15² + 0.1² = 0.315.
        ({"type": "p_less"}, [0.1, 0.35, 0.15, 0.4], [1, 3]),
        ({"type": "p_less"}, [1 / 7] * 7, list(range(7))),
        # Second differences 0.1, 0.1, 0.03 add up to the shares 0.43, 0.87, 1.
        ({"type": "tail_free", "p": 0.4}, [0.5, 0.26, 0.12, 0.08, 0.04], [0]),
        ({"type": "tail_free", "p": 0.6}, [0.07, 0.1, 0.25, 0.5, 0.08], [2, 3]),
        ({"type": "tail_free", "p": 1.0}, [0.5, 0.26, 0.12, 0.08, 0.04], [0, 1, 2, 3, 4]),
        ({"type": "tail_free", "p": 0.5}, [0.25] * 4, [0, 1, 2, 3]),
        ({"type": "tail_free", "p": 0.5}, [0.9, 0.1], [0, 1]),
        # The logits 3, 2, 1, 0 have a standard deviation of 1.118.
        ({"type": "top_n_sigma", "n": 1.0}, np.exp([3, 2, 1, 0]), [0, 1]),
        ({"type": "top_n_sigma", "n": 2.0}, np.exp([3, 2, 1, 0]), [0, 1, 2]),
        ({"type": "xtc", "p": 1.0, "threshold": 0.15}, [0.4, 0.3, 0.2, 0.1], [2, 3]),
        ({"type": "xtc", "p": 1.0, "threshold": 0.35}, [0.4, 0.3, 0.2, 0.1], [0, 1, 2, 3]),
        ({"type": "temperature", "t": 0}, [0.1, 0.4, 0.3, 0.2], [1]),
    ],
)
def test_survivors_worked_out_on_paper(model, stage, probs, kept):
    assert survivors(model, [stage], np.log(probs)) == kept


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        ({"type": "quadratic_smoothing", "factor": 0.5}, [2, 1.5, 0, -2.5]),
        # Half the square and half the cube: 2 - 0.5 * (0, 1, 6, 18).
        ({"type": "quadratic_smoothing", "factor": 0.5, "curve": 2}, [2, 1.5, -1, -7]),
        ({"type": "logit_bias", "bias": {1: 5, 3: -2}, "text": {"\x01\x02": 1}}, [2, 7, 1, -3]),
        ({"type": "penalties", "repeat": 2}, [1, 1, 0, -2]),
        ({"type": "penalties", "repeat": 1, "frequency": 1, "presence": 0.5}, [-0.5, 1, 0, -2.5]),
        ({"type": "penalties", "repeat": 2, "last_n": 1}, [2, 1, 0, -2]),
        ({"type": "penalties", "repeat": 2, "last_n": 0}, [2, 1, 0, -1]),
    ],
)
@pytest.mark.parametrize("before", [[], [{"type": "top_k", "k": 4}]], ids=["whole", "truncated"])
def test_logits_worked_out_on_paper(model, before, stage, expected):
    assert after(model, [*before, stage], [2, 1, 0, -1], [0, 0, 3]).tolist() == pytest.approx(expected)


def test_dynamic_temperature_counts_only_the_live_tokens(model):
    temperature = 0.5 + stats.entropy(np.exp(FOUR)) / np.log(4)
    assert after(model, [{"type": "dynamic_temperature"}], FOUR) == pytest.approx(
        FOUR / temperature, rel=1e-5
    )


def test_typical_is_not_thrown_by_a_token_of_no_probability(model):
    # The entropy is 1.28, and the surprises 0.92, 1.20, 1.61, 2.30. Top-p would keep the first token.
    assert survivors(model, [{"type": "typical", "p": 0.2}], [*FOUR, -1e30]) == [1]


def test_order_matters(model):
    cold, nucleus = {"type": "temperature", "t": 0.2}, {"type": "top_p", "p": 0.75}
    assert survivors(model, [cold, nucleus], FOUR) == [0]
    assert survivors(model, [nucleus, cold], FOUR) == [0, 1, 2]


def test_a_stage_that_reorders_logits_is_not_taken_as_sorted(model):
    stages = [{"type": "top_k", "k": 4}, {"type": "logit_bias", "bias": {3: 10}}, {"type": "min_p", "p": 0.5}]
    assert survivors(model, stages, FOUR) == [3]


@pytest.mark.parametrize(
    "stage",
    [
        {"type": "penalties"},
        {"type": "no_repeat_ngram", "n": 2},
        {"type": "dry"},
        {"type": "dry", "impl": "numpy"},
    ],
)
def test_include_prompt_decides_whether_the_prompt_is_history(model, stage):
    tokens, row = [0, 1, 2, 0, 1], padded(model, FOUR)
    assert after(model, [stage], FOUR, tokens)[2] < row[2]
    chain = make_chain(model, [stage | {"include_prompt": False}], tokens)
    assert chain.filter(row).logits[2] == row[2]
    for token in tokens:
        chain.accept(token)
    assert chain.filter(row).logits[2] < row[2]


SIX = np.array([0.3, 0.28, 0.24, 0.1, 0.05, 0.03])


@pytest.mark.parametrize(
    ("stages", "weights"),
    [
        ([], SIX),
        ([{"type": "temperature", "t": 0.5}], SIX**2),
        ([{"type": "top_k", "k": 4}], SIX[:4]),
        ([{"type": "epsilon", "p": 0.04}], SIX[:5]),
        # The entropy is 1.545, so the floor is sqrt(0.1) * exp(-1.545) = 0.067.
        ([{"type": "eta", "p": 0.1}], SIX[:4]),
        ([{"type": "top_a", "a": 0.5}], SIX[:5]),
        # Second differences 0.02, 0.1, 0.09, 0.03 add up to the shares 0.08, 0.5, 0.875, 1.
        ([{"type": "tail_free", "p": 0.9}], SIX[:4]),
        # The squares add up to 0.2394.
        ([{"type": "p_less"}], SIX[:3]),
        ([{"type": "quadratic_smoothing", "factor": 0.5}], np.exp(-0.5 * np.log(SIX / 0.3) ** 2)),
        ([{"type": "no_repeat_ngram", "n": 1}], SIX[:5]),
        # Half the time the two likeliest go, and 0.42 of the probability is left.
        ([{"type": "xtc", "p": 0.5, "threshold": 0.2}], SIX + SIX * (SIX < 0.25) / 0.42),
    ],
    ids=lambda value: (value[0]["type"] if value else "sample") if isinstance(value, list) else "",
)
def test_draws_pass_a_chi_squared_test(model, stages, weights):
    chain, row, draws = make_chain(model, stages, [5], seed=11), padded(model, np.log(SIX)), 3000
    counts = np.bincount([chain.pick(row) for _ in range(draws)])
    assert len(counts) == len(weights)
    assert stats.chisquare(counts, draws * weights / weights.sum()).pvalue > 0.001


ZIPF = -1.1 * np.log(np.arange(1, 260))


@pytest.mark.parametrize("selector", ["mirostat", "mirostat_v2"])
def test_mirostat_surprise_follows_tau(model, selector):
    row, bits = padded(model, ZIPF), -special.log_softmax(ZIPF) / np.log(2)
    low, high = (
        bits[walk(make_chain(model, [{"type": selector, "tau": tau}]), [row] * 400)].mean() for tau in (1, 4)
    )
    assert low < 3.2 and high > low + 1.5


@pytest.mark.parametrize("target", [0.1, 0.25])
def test_adaptive_p_averages_its_target(model, target):
    tokens = walk(
        make_chain(model, [{"type": "adaptive_p", "p": target}]), [padded(model, np.log(SIX))] * 600
    )
    assert SIX[tokens].mean() == pytest.approx(target, abs=0.035)


def test_tokens_are_those_of_a_plain_libllama_chain_with_the_same_seed(model, context):
    prompt, seed = model.tokenize("abcabcabc"), 5
    native = llama_cpp.llama_sampler_chain_init(llama_cpp.llama_sampler_chain_default_params())
    for sampler in (
        llama_cpp.llama_sampler_init_penalties(model.n_vocab, 64, 1.1, 0, 0),
        llama_cpp.llama_sampler_init_dry(model.vocab, 0.8, 1.75, 1, 512, None, 0),
        llama_cpp.llama_sampler_init_top_k(40),
        llama_cpp.llama_sampler_init_top_p(0.95, 0),
        llama_cpp.llama_sampler_init_min_p(0.05, 0),
        llama_cpp.llama_sampler_init_xtc(0.5, 0.1, 0, seed),
        llama_cpp.llama_sampler_init_temp(0.8),
        llama_cpp.llama_sampler_init_dist(seed),
    ):
        llama_cpp.llama_sampler_chain_add(native, sampler)
    for token in prompt:
        llama_cpp.llama_sampler_accept(native, token)
    context.clear()
    context.prefill(prompt)
    expected = []
    for position in range(len(prompt), len(prompt) + 150):
        expected.append(llama_cpp.llama_sampler_sample(native, context.pointer, -1))
        context.decode(expected[-1:], position, 0)
    llama_cpp.llama_sampler_free(native)

    dry = {"type": "dry", "allowed_length": 1, "breakers": []}
    stages = [
        {"type": "penalties"},
        dry,
        *({"type": name} for name in ("top_k", "top_p", "min_p", "xtc", "temperature")),
    ]
    settings = DecodingSettings.parse({"samplers": stages, "max_tokens": 150})
    assert generate_alone(context, settings, prompt, seed, Watcher(), 512).token_ids == expected
