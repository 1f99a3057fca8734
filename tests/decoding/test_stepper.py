import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from experiments.decoding.cache import distinct_tokens
from experiments.decoding.records import Generation
from experiments.decoding.scoring import logprobs_after
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from tests.decoding import chains
from tests.decoding.running import alone, together
from tests.tiny_model import END, write_tiny_model


@pytest.fixture(scope="module")
def context(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=2048, sequences=48) as made:
        yield made


def essence(ending):
    if not isinstance(ending, Generation):
        return str(ending)
    return (
        ending.token_ids,
        ending.text,
        ending.finish_reason,
        ending.thought,
        [beam.token_ids for beam in ending.beams],
    )


beams = st.builds(
    lambda width, heal: {"beam_width": width, "max_tokens": 8, "heal": heal}, st.integers(2, 4), st.booleans()
)
methods = st.builds(
    lambda method, chain: {"method": method, "max_tokens": 8, "samplers": [{"type": chain}]},
    st.sampled_from(
        [{"type": "best_of", "n": 3}, {"type": "best_of", "n": 5}, {"type": "ban", "patterns": "[a-m]"}]
    ),
    st.sampled_from(["sample", "xtc", "mirostat_v2"]),
)
trial = st.tuples(chains.settings() | beams | methods, st.sampled_from(chains.PROMPTS), st.integers(0, 2))
EVERY_STAGE = [
    ({"samplers": [stage], "max_tokens": 12}, chains.PROMPTS[0], 1) for stage in chains.STAGES.values()
]


@pytest.mark.slow
@given(st.lists(trial, min_size=2, max_size=6), st.sampled_from([1, 3, 32]))
@example(EVERY_STAGE, 32)
def test_each_trial_gets_the_tokens_that_it_gets_alone(context, trials, width):
    for shared, each in zip(together(context, trials, width), trials, strict=True):
        own = alone(context, *each)
        assert essence(shared) == essence(own)
        if isinstance(own, Generation):
            assert shared.logprobs == pytest.approx(own.logprobs, abs=2e-3)
            assert shared.measures == own.measures


def test_each_distinct_prefix_is_evaluated_once_and_counted_once(context, monkeypatch):
    evaluated, decode = [], context.decode
    monkeypatch.setattr(
        context, "decode", lambda tokens, *rest: evaluated.extend(tokens) or decode(tokens, *rest)
    )
    samplers = [
        [{"type": "dry", "multiplier": each, "allowed_length": 1}, {"type": "greedy"}] for each in (0, 0.5, 9)
    ]
    trials = [
        ({"samplers": chain, "max_tokens": 30}, prompt, 0) for chain in samplers for prompt in chains.PROMPTS
    ]
    found = together(context, trials)
    whole = [[*prompt, *each.token_ids[:-1]] for (_, prompt, _), each in zip(trials, found, strict=True)]
    assert len(evaluated) == len(
        {tuple(tokens[: size + 1]) for tokens in whole for size in range(len(tokens))}
    )
    assert len(evaluated) == distinct_tokens(whole) < 0.7 * sum(map(len, whole))
    work = [each.evidence["shared"] for each in found]
    assert sum(each["prompt_tokens_evaluated"] + each["steps_evaluated"] for each in work) == len(evaluated)
    assert sum(each["prompt_tokens"] + each["steps"] for each in work) == sum(map(len, whole))


def test_a_search_starts_from_the_shared_prompt(context):
    prompt = chains.PROMPTS[0]
    found = together(context, [({"beam_width": width, "max_tokens": 5}, prompt, 0) for width in (1, 2, 3)])
    assert [each.evidence["shared"]["prompt_tokens_evaluated"] for each in found] == [len(prompt), 0, 0]


def test_searches_share_their_passes(context, monkeypatch):
    sizes, decode = [], context.decode
    monkeypatch.setattr(context, "decode", lambda *batch: sizes.append(len(batch[0])) or decode(*batch))
    together(context, [({"beam_width": 4, "max_tokens": 5}, bytes([letter]), 0) for letter in b"abcdefgh"])
    assert sizes == [8, 32, 32, 32, 32]


def test_a_search_starts_with_its_forced_tokens(context):
    found = alone(context, {"beam_width": 3, "max_tokens": 6, "forced_tokens": list(b"abc")}, b"Once", 0)
    assert [beam.text[:3] for beam in found.beams] == ["abc"] * 3
    assert found.logprobs == pytest.approx(logprobs_after(context, list(b"Once"), found.token_ids), abs=1e-3)


@pytest.mark.parametrize("flash", [False, True])
@pytest.mark.parametrize("length", [1, 700])
def test_a_prompt_with_nan_logits_fails_alone(tmp_path, flash, length):
    embeddings = np.random.default_rng(0).standard_normal((END + 1, 128)).astype(np.float32)
    embeddings[1] = np.nan
    path = write_tiny_model(tmp_path / "m.gguf", tensors={"token_embd.weight": embeddings})
    prompts = [b"first", b"so \x01" + b"x" * length, b"so sound", *(b"prompt %d" % n for n in range(40))]
    trials = [({"max_tokens": 6}, prompt, 0) for prompt in prompts]
    with (
        Model(path) as model,
        Context(model, ContextSettings(flash_attention=flash), cells=2048, sequences=48) as own,
    ):
        first, guilty, *rest = together(own, trials, capacity=999)
        assert "the model produced a logit of nan" in str(guilty)
        sound = [alone(own, *each).token_ids for each in (trials[0], *trials[2:])]
        assert [each.token_ids for each in (first, *rest)] == sound


def test_cost_counts_what_a_trial_would_evaluate_alone(context):
    settings = {"max_tokens": 10, "samplers": [{"type": "temperature", "t": 99}], "ignore_eos": True}
    trials = [(settings | more, b"Once", 0) for more in ({}, {}, {"method": {"type": "best_of", "n": 4}})]
    per_token = 2 * context.model.n_parameters / 1e9
    found = together(context, trials)
    sampled = distinct_tokens([beam.token_ids[:-1] for beam in found[2].beams])
    costs = [(e.measures["tokens_spent"], e.measures["gflops"] / per_token) for e in found]
    assert costs == [(10, pytest.approx(4 + 9))] * 2 + [(40, pytest.approx(4 + sampled))]


def test_work_that_was_shared_with_a_failed_trial_still_counts(context):
    doomed = {"samplers": [{"type": "grammar", "grammar": 'root ::= "a"'}], "forced_tokens": [98]}
    failed, sound = together(context, [(doomed, b"Once", 0), ({"max_tokens": 2}, b"Once", 0)])
    assert not isinstance(failed, Generation)
    assert sound.evidence["shared"]["prompt_tokens_evaluated"] == 4
