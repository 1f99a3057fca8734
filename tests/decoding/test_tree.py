from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from experiments.decoding import tree
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.strategy import MAIN, strategy_of
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import TrialError
from tests.decoding import chains


@pytest.fixture(scope="module")
def context(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=2048, sequences=48) as made:
        yield made


def together(context, trials, width=32):
    found = {}
    requests = [
        tree.Request(
            context.model, DecodingSettings.parse(settings), list(prompt), seed, 60,
            lambda ending, place=place: found.update({place: ending}),
        )
        for place, (settings, prompt, seed) in enumerate(trials)
    ]  # fmt: skip
    tree.generate_tree(context, requests, width, Watcher())
    return [found[place] for place in range(len(trials))]


def alone(context, settings, prompt, seed):
    try:
        return strategy_of(DecodingSettings.parse(settings)).generate(
            {MAIN: context}, list(prompt), seed, Watcher(), 60
        )
    except TrialError as error:
        return error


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
trial = st.tuples(chains.settings() | beams, st.sampled_from(chains.PROMPTS), st.integers(0, 2))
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
    assert len(evaluated) == tree.distinct_tokens(whole) < 0.7 * sum(map(len, whole))
    work = [each.evidence["shared"] for each in found]
    assert sum(each["prompt_tokens_evaluated"] + each["steps_evaluated"] for each in work) == len(evaluated)
    assert sum(each["prompt_tokens"] + each["steps"] for each in work) == sum(map(len, whole))


def test_a_search_starts_from_the_shared_prompt(context):
    prompt = chains.PROMPTS[0]
    found = together(context, [({"beam_width": width, "max_tokens": 5}, prompt, 0) for width in (1, 2, 3)])
    assert [each.evidence["shared"]["prompt_tokens_evaluated"] for each in found] == [len(prompt), 0, 0]


def test_a_failed_pass_fails_its_own_trials_and_keeps_those_that_ended(context, monkeypatch):
    passes, decode = iter(range(99)), context.decode

    def third_fails(*batch):
        if next(passes) == 2:
            raise TrialError("the model produced a logit of nan")
        return decode(*batch)

    trials = [({"max_tokens": most}, b"Once", 0) for most in (2, 9)]
    expected = replace(alone(context, *trials[0]), timing=None)
    monkeypatch.setattr(context, "decode", third_fails)
    short, long = together(context, trials)
    assert (essence(short), essence(long)) == (essence(expected), "the model produced a logit of nan")


def test_work_that_was_shared_with_a_failed_trial_still_counts(context):
    doomed = {"samplers": [{"type": "grammar", "grammar": 'root ::= "a"'}], "forced_tokens": [98]}
    failed, sound = together(context, [(doomed, b"Once", 0), ({"max_tokens": 2}, b"Once", 0)])
    assert not isinstance(failed, Generation)
    assert sound.evidence["shared"]["prompt_tokens_evaluated"] == 4
