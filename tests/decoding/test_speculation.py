import asyncio

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from experiments.decoding import batch_costs, stepper
from experiments.decoding.batch_costs import Costs
from experiments.decoding.method import MAIN
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.decoding.trial import Request
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import TrialError
from experiments.methods.selection import method_of
from experiments.methods.speculative import drafter as drafting
from experiments.methods.speculative.drafter import Drafter, Guess
from experiments.methods.speculative.lookup import Lookup
from tests.decoding import chains
from tests.tiny_model import write_tiny_model

CPU_COSTS = [1 + 0.2 * size for size in range(65)]


@pytest.fixture(scope="module")
def contexts(tiny_model, tmp_path_factory):
    # The same seed gives the same first layer, so the draft agrees with the model some of the time.
    smaller = write_tiny_model(tmp_path_factory.mktemp("draft") / "draft.gguf", layers=1)
    with Model(tiny_model) as model, Model(smaller) as draft:
        made = {
            name: Context(own, cells=512)
            for name, own in ((MAIN, model), ("twin", model), ("smaller", draft))
        }
        yield made
        for context in made.values():
            context.close()


def run(contexts, settings, prompt=chains.PROMPTS[0], seed=1, capacity=512, drafter=None, precedent=None):
    own = {MAIN: contexts[MAIN]}
    if drafter == "lookup":
        settings = settings | {"speculate": "lookup"}
    elif drafter:
        settings, own["draft"] = settings | {"speculate": "draft", "draft_model": drafter}, contexts[drafter]
    parsed = DecodingSettings.parse(settings)
    request = Request(method_of(parsed), parsed, list(prompt), seed, capacity, roles={drafter: "draft"})
    request.precedent = precedent or {}
    return stepper.generate(own, request, Watcher())


def best_draft(*arguments):
    return asyncio.run(drafting.best_draft(*arguments))


@pytest.mark.slow
@given(
    chains.settings(), st.sampled_from(chains.PROMPTS), st.integers(0, 9), st.sampled_from([30, 512]),
    st.sampled_from(["lookup", "twin", "smaller"]), st.sampled_from([None, 1, 4, 64]),
)  # fmt: skip
@example({"max_tokens": 40, "thinking_budget": 3}, chains.PROMPTS[4], 1, 512, "twin", 4)
@example({"max_tokens": 40, "heal": True}, chains.PROMPTS[1], 1, 30, "twin", 64)
@example(
    {"samplers": [{"type": "dry", "allowed_length": 1}, {"type": "mirostat_v2"}]}, b"O", 1, 99, "twin", 4
)
def test_speculation_changes_no_token(contexts, settings, prompt, seed, capacity, drafter, most):
    def outcome(*more):
        try:
            found = run(contexts, settings | {"draft_tokens": most}, prompt, seed, capacity, *more)
        except TrialError as error:
            return str(error)
        assert len(found.timing.step_ms) == len(found.token_ids)
        return (
            found.token_ids,
            found.text,
            found.finish_reason,
            found.thought,
            pytest.approx(found.logprobs, abs=2e-3),
        )

    plain, speculative = outcome(), outcome(drafter)
    assert speculative[:4] == plain[:4]
    assert isinstance(plain, str) or speculative[4].expected == plain[4]


def test_the_evidence_accounts_for_every_token(contexts):
    found = run(contexts, {"max_tokens": 60, "draft_tokens": 3}, drafter="smaller")
    log, rest = found.evidence["speculation"], found.token_ids[1:]
    for draft, accepted in zip(log["drafted"], log["accepted"], strict=True):
        assert rest[:accepted] == draft[:accepted]
        assert [rest[accepted]] != draft[accepted : accepted + 1]
        rest = rest[accepted + 1 :]
    assert rest == []
    assert 0 < found.measures["accept_rate"] == sum(log["accepted"]) / sum(map(len, log["drafted"])) < 1
    assert found.measures["tokens_per_step"] == pytest.approx(59 / len(log["drafted"]))
    assert 0 < found.measures["draft_ms"] + found.measures["verify_ms"] < sum(found.timing.step_ms[1:])


def test_a_model_that_drafts_for_itself_is_always_accepted(contexts):
    found = run(contexts, {"max_tokens": 41, "draft_tokens": 4}, drafter="twin")
    assert (found.measures["accept_rate"], found.measures["tokens_per_step"]) == (1, 5)


@pytest.mark.parametrize("drafter", ["lookup", "smaller"])
def test_a_replay_makes_the_same_batches_whatever_the_machine_costs_now(contexts, monkeypatch, drafter):
    def drafted(slope, precedent=None):
        def costs(context, *_):
            return Costs(1 if context is contexts[MAIN] else 0.01, [1 + slope * size for size in range(65)])

        monkeypatch.setattr(stepper, "batch_costs", costs)
        return run(contexts, {"max_tokens": 60}, drafter=drafter, precedent=precedent).evidence

    first = drafted(0.02)
    assert drafted(1)["speculation"]["drafted"] != first["speculation"]["drafted"]
    assert drafted(1, first)["speculation"]["drafted"] == first["speculation"]["drafted"]


class Steady(Drafter):
    prefill = extend = None

    def __init__(self, chance, cost=0.0):
        self.chance, self.cost = chance, cost

    def usual_chance(self):
        return self.chance

    async def guess(self):
        return Guess(0, self.chance)


@pytest.mark.parametrize("cost", [0, 0.1, 0.5])
@pytest.mark.parametrize("chance", [0.1, 0.5, 0.8, 0.97])
def test_the_draft_length_is_the_one_with_the_best_expected_speed_up(chance, cost):
    def speed_up(size):
        return (1 - chance ** (size + 1)) / (1 - chance) / (CPU_COSTS[size] + size * cost)

    _, draft = best_draft(Steady(chance, cost), 31, CPU_COSTS)
    assert len(draft) == max(range(32), key=speed_up)


def test_lookup_takes_up_the_copy_where_an_edit_left_it():
    lookup = Lookup(list(b"one, two, three, four: "), end_tokens=[])
    asyncio.run(lookup.prefill())
    lookup.extend(b"one, 2, ")
    assert bytes(asyncio.run(drafting.first_guesses(lookup, 6))) == b"three,"


def test_lookup_stops_drafting_where_its_guesses_keep_failing():
    lookup = Lookup([1, 2, 3, 4, 5], end_tokens=[])
    asyncio.run(lookup.prefill())
    lookup.extend([1, 2, 3])
    assert best_draft(lookup, 31, CPU_COSTS)[1][:1] == [4]
    lookup.extend([token for novel in range(100, 130) for token in (novel, 1, 2, 3)])
    assert best_draft(lookup, 31, CPU_COSTS)[1] == []


def test_drafted_tokens_after_a_stop_string_count_neither_way(contexts):
    stop = run(contexts, {"max_tokens": 5}).text[2:]
    found = run(contexts, {"draft_tokens": 8, "stop": [stop]}, drafter="twin")
    assert (len(found.token_ids), found.measures["accept_rate"], found.measures["tokens_per_step"]) == (
        5,
        1,
        4,
    )


def test_a_guess_that_came_to_nothing_is_asked_for_again_in_a_replay():
    class Ends(Steady):
        left = iter([Guess(7, 0.99)])

        async def guess(self):
            return next(self.left, None)

    assert best_draft(Ends(0.99, 0.01), 31, CPU_COSTS) == (2, [7])


def test_costs_from_a_disturbed_warm_up_are_measured_again(tiny_model, monkeypatch):
    now, slowdown, decode = [0.0], [5.0], Context.decode

    def timed(context, tokens, *rest):
        now[0] += (1 + 0.1 * len(tokens)) * (slowdown[0] if len(tokens) > 1 else 1)
        return decode(context, tokens, *rest)

    monkeypatch.setattr(Context, "decode", timed)
    monkeypatch.setattr(batch_costs, "perf_counter", lambda: now[0])
    with Model(tiny_model) as model, Context(model, cells=512) as context:
        assert batch_costs.batch_costs(context, DecodingSettings(), Watcher()).relative[7] > 8
        slowdown[0] = 1
        costs = batch_costs.batch_costs(context, DecodingSettings(), Watcher())
    assert costs.relative[7] == pytest.approx(1.8 / 1.1, abs=1e-3)
