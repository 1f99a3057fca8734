import shlex

import pytest

from experiments.sampling.base import Sampler
from experiments.sampling.llama_flags import llama_flags
from experiments.sampling.settings import SamplingSettings


def export(stages, seed=None):
    samplers = (
        stages if isinstance(stages, str) else [{"type": s} if isinstance(s, str) else s for s in stages]
    )
    return llama_flags(SamplingSettings.parse({"samplers": samplers}).samplers, 512, seed)


@pytest.mark.parametrize(
    ("stages", "flags"),
    [
        ("llama.cpp", "'top_k;top_p;min_p;temperature' --top-k 40 --top-p 0.95 --min-p 0.05 --temp 0.8"),
        (["temperature", "typical"], "'temperature;typ_p' --temp 0.8 --typical 0.9"),
        (["sample"], "temperature --temp 1.0"),
        (["greedy"], "top_k --top-k 1"),
        (["top_k", "temperature", "greedy"], "top_k --top-k 1"),
        (["top_k", "min_p", "greedy"], "'top_k;min_p;temperature' --top-k 40 --min-p 0.05 --temp 0"),
        (["top_p", "top_p"], "'top_p;top_p' --top-p 0.95"),
        (
            ["min_p", "adaptive_p"],
            "'min_p;adaptive_p' --min-p 0.05 --adaptive-target 0.5 --adaptive-decay 0.9",
        ),
        (
            [{"type": "dry", "breakers": ["\n", "\\n", "none"]}],
            "dry --dry-multiplier 0.8 --dry-base 1.75 --dry-allowed-length 2 --dry-penalty-last-n 512 "
            r"--dry-sequence-breaker '\n' --dry-sequence-breaker '\\n' --dry-sequence-breaker '\x6eone'",
        ),
    ],
)
def test_chains_that_carry_over_whole(stages, flags):
    result = export(stages)
    assert (result.flags, result.lost) == (shlex.split(f"--samplers {flags} --mirostat 0"), [])


def test_bias_mirostat_and_the_seed():
    result = export([{"type": "logit_bias", "bias": {5: 1, 6: -2.5}}, "temperature", "mirostat_v2"], seed=9)
    assert result.lost == []
    assert shlex.join(result.flags) == (
        "--logit-bias 5+1.0 --logit-bias 6-2.5 --samplers temperature --temp 0.8 "
        "--mirostat 2 --mirostat-ent 5.0 --mirostat-lr 0.1 --seed 9"
    )


@pytest.mark.usefixtures("own_registries")
@pytest.mark.parametrize(
    ("stages", "loss"),
    [
        (["eta"], "llama.cpp has no eta stage"),
        (["mine"], "mine is a plug-in"),
        (["top_k", "mirostat"], "top_k is left out"),
        (["top_p", {"type": "top_p", "p": 0.5}], "a second top_p is left out"),
        (["temperature", "dynamic_temperature"], "a second dynamic_temperature is left out"),
        ([{"type": "dry", "include_prompt": False}], "dry will see the prompt"),
        (["top_k", {"type": "logit_bias", "bias": {1: 1}}], "logit_bias moves to the front"),
        ([{"type": "logit_bias", "text": {"a": 1}}], "token ids only"),
        (["grammar"], "the text can differ"),
        (["top_n_sigma", "typical"], "typical can keep other tokens"),
        (["temperature", "top_k", "penalties", "greedy"], "temperature is left out"),
    ],
)
def test_what_does_not_carry_over_is_said(stages, loss):
    class Mine(Sampler):
        pass

    (sentence,) = export(stages).lost
    assert loss in sentence
