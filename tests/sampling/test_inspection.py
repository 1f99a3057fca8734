import math
import pickle

import pytest

from experiments.decoding.inspection import inspect_tokens
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.errors import InputError
from experiments.methods.selection import generate_alone
from tests.sampling.driving import FOUR, make_chain, padded

PROMPT = list(b"abcabc")


def test_a_trace_worked_out_on_paper(model):
    stages = [{"type": "dry", "multiplier": math.log(4)}, {"type": "top_k", "k": 2}, {"type": "greedy"}]
    token, (dry, top_k, greedy) = make_chain(model, stages, [2, 3, 0, 2, 3]).trace(padded(model, FOUR))
    assert token == 1
    assert [(stage.type, stage.candidates, stage.changed) for stage in (dry, top_k, greedy)] == [
        ("dry", 4, 1),
        ("top_k", 2, 2),
        ("greedy", 1, 0),
    ]
    assert [stage.probability for stage in (dry, top_k, greedy)] == pytest.approx([1, 0.5, 0.3])
    (taken,) = dry.changes
    assert (taken.token, taken.piece) == (0, "\0")
    assert (taken.logit_taken, taken.probability_before, taken.probability_after) == pytest.approx(
        (math.log(4), 0.4, 1 / 7)
    )
    assert {change.token: change.logit_taken for change in top_k.changes} == {0: None, 3: None}
    assert {leader.token: leader.probability for leader in top_k.leaders} == pytest.approx({1: 0.6, 2: 0.4})
    assert all(stage.time_us > 0 for stage in (dry, top_k, greedy))


@pytest.mark.parametrize("samplers", ["creative", "mirostat", [{"type": "adaptive_p"}]], ids=str)
def test_the_replay_has_the_random_state_and_the_probabilities_of_the_run(context, samplers):
    settings = DecodingSettings.parse({"samplers": samplers, "max_tokens": 25, "ignore_eos": True})
    run = generate_alone(context, settings, PROMPT, 7, Watcher(), 64)
    for position in (0, 11, 24):
        detail = inspect_tokens(context, settings, PROMPT, run.token_ids, 7, position, 64)
        assert detail.diverged_at is None
        assert detail.chosen.token == detail.stages[-1].leaders[0].token == run.token_ids[position]
        assert math.log(detail.chosen.probability) == pytest.approx(run.logprobs[position], abs=1e-5)
        assert detail.rank > 10 or detail.alternatives[detail.rank - 1] == detail.chosen
        assert pickle.loads(pickle.dumps(detail)) == detail


def test_a_replay_that_differs_says_where(context):
    settings = DecodingSettings.parse({"max_tokens": 8})
    tokens = generate_alone(context, settings, PROMPT, 0, Watcher(), 64).token_ids
    tokens[3] += 1
    assert inspect_tokens(context, settings, PROMPT, tokens, 0, 2, 64).diverged_at is None
    assert inspect_tokens(context, settings, PROMPT, tokens, 0, 6, 64).diverged_at == 3


def test_a_beam_is_traced_through_the_filters_with_the_scores_of_the_search(context):
    stages = [
        {"type": "penalties", "repeat": 1.5},
        {"type": "xtc"},
        {"type": "top_k", "k": 10},
        {"type": "greedy"},
    ]
    settings = DecodingSettings.parse({"samplers": stages, "beam_width": 3, "max_tokens": 12})
    run = generate_alone(context, settings, PROMPT, 7, Watcher(), 64)
    details = [
        inspect_tokens(context, settings, PROMPT, run.token_ids, 7, position, 64) for position in range(12)
    ]
    assert [stage.type for stage in details[0].stages] == ["penalties", "xtc", "top_k"]
    assert all(d.chosen.token in [leader.token for leader in d.stages[-1].leaders] for d in details)
    # Log-probabilities are negative, so the penalty multiplies them.
    change = details[0].stages[0].changes[0]
    assert change.logit_taken == pytest.approx(-0.5 * math.log(change.probability_before), rel=1e-4)


@pytest.mark.parametrize(("tokens", "position"), [([97], 1), ([97], -1), ([], 0), ([10**6, 97], 1)])
def test_a_token_that_is_not_there_is_refused(context, tokens, position):
    with pytest.raises(InputError, match=r"no token at position|do not fit"):
        inspect_tokens(context, DecodingSettings(), PROMPT, tokens, 0, position, 64)
