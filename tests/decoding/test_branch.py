"""Whatever a method does with its branches, each behaves as a plain decode of its own tokens would."""

import asyncio
import copy
import functools
import inspect
import time

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.special import log_softmax

from experiments import limits
from experiments.decoding.records import Generation, Watcher
from experiments.decoding.scoring import logprobs_after
from experiments.decoding.tasks import gather
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.errors import CacheFull, TrialError
from experiments.worker.plain_decode import plain_logprobs
from tests.decoding import chains
from tests.decoding.running import alone, as_method, together
from tests.families.models import FAMILIES, write_family
from tests.tiny_model import END

SAMPLED = {"samplers": [{"type": "temperature", "t": 2}], "max_tokens": 12, "ignore_eos": True}


@pytest.fixture(scope="module")
def context(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=2048, sequences=4) as made:
        yield made


def run(context, decode, settings=SAMPLED, prompt=b"Once", seed=0, **more):
    return alone(context, settings | {"method": as_method(decode)}, prompt, seed, **more)


def essence(ending):
    if not isinstance(ending, Generation):
        return str(ending).rpartition(": ")[2]
    return ending.token_ids, ending.text, ending.finish_reason, ending.thought


@pytest.mark.slow
@given(chains.settings(), st.sampled_from(chains.PROMPTS), st.integers(0, 9))
def test_spelling_plain_decoding_out_gives_its_tokens(context, settings, prompt, seed):
    async def decode(self, b):
        while not b.done:
            b.append(b.draw(await b.logits()))
        return b

    assert essence(run(context, decode, settings, prompt, seed)) == essence(
        alone(context, settings, prompt, seed)
    )


ACTIONS = st.lists(
    st.tuples(
        st.sampled_from(["fork", "rewind", "generate", "append", "guess"]),
        st.integers(0, 99),
        st.integers(1, 6),
    ),
    max_size=16,
)


async def act(root, actions):
    branches = [root]
    for action, which, n in actions:
        branch = branches[which % len(branches)]
        if action == "fork":
            branches.append(branch.fork())
        elif action == "rewind":
            branch.rewind(min(n, len(branch.tokens)))
        elif action == "guess":
            await branch.prefetch(list(b"abcdef"[:n]))
        elif action == "append" and branch.tokens and not branch.settings.constraints:
            for token in b"abcdef"[:n]:
                if not branch.done:
                    branch.append(token)
        else:
            await branch.generate(n)
    return branches


@pytest.mark.slow
@given(chains.settings(), st.sampled_from(chains.PROMPTS), ACTIONS)
@example(
    {
        "samplers": [{"type": "dry", "allowed_length": 1}, {"type": "greedy"}],
        "thinking_budget": 3,
        "max_tokens": 30,
    },
    chains.PROMPTS[4],
    [("generate", 0, 6)] * 3 + [("fork", 0, 1), ("rewind", 1, 6), ("rewind", 1, 6), ("rewind", 1, 4)],
)
def test_after_any_forks_and_rewinds_a_branch_is_a_plain_decode_of_its_tokens(
    context, settings, prompt, actions
):
    starts = []

    async def decode(self, root):
        branches = await act(root, actions)
        starts.extend(branch.tokens for branch in branches)
        await gather(*(branch.generate() for branch in branches))
        return branches

    found = run(context, decode, settings, prompt)
    if isinstance(found, TrialError):
        assert "no candidates" in str(found) or "does not" in str(found)
        return
    is_random = settings["samplers"][-1]["type"] != "greedy" or "xtc" in str(settings)
    for start, beam in zip(starts, found.beams, strict=True):
        # Under a greedy chain the rest must follow by itself, from the chain's history.
        plain = alone(
            context, settings | {"forced_tokens": beam.token_ids if is_random else start}, prompt, 0
        )
        assert essence(plain) == (beam.token_ids, beam.text, beam.finish_reason, beam.thought)
        assert beam.logprob == pytest.approx(sum(plain.logprobs), abs=5e-3)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_every_model_family_forks_and_rewinds(tmp_path, family):
    rng = np.random.default_rng(0)
    actions = [
        (rng.choice(["fork", "rewind", "generate", "generate", "guess"]), *rng.integers(1, 7, 2))
        for _ in range(40)
    ]
    prompt = b"The quick fox jumps over it"

    async def decode(self, root):
        return await gather(*(branch.generate() for branch in await act(root, actions)))

    with Model(write_family(tmp_path / "m.gguf", family)) as model:
        with Context(model, cells=512, sequences=3, length=60) as own:
            found = run(own, decode, SAMPLED | {"max_tokens": 24}, prompt)
        assert len(found.beams) > 3
        for beam in found.beams:
            rows = plain_logprobs(model, list(prompt), beam.token_ids)
            assert beam.logprob == pytest.approx(rows[np.arange(24), beam.token_ids].sum(), abs=5e-3)


@pytest.mark.parametrize("selector", ["mirostat", "mirostat_v2", "adaptive_p"])
def test_a_selector_remembers_only_the_draws_that_led_to_the_branch(context, selector):
    def remembered(branch):
        return branch._drawing.caught_up().save()

    async def decode(self, branch):
        await branch.generate(4)
        before, twin = remembered(branch), branch.fork()
        await branch.generate(5)
        assert remembered(branch) != before == remembered(twin)
        branch.rewind(5)
        assert remembered(branch) == before
        twin._drawing.next()
        assert remembered(twin) == before, "a new seed must not reset it"
        return branch

    assert isinstance(run(context, decode, SAMPLED | {"samplers": [{"type": selector}]}), Generation)


@pytest.mark.parametrize("chain", [["sample"], ["mirostat_v2"], ["adaptive_p"], ["xtc", "greedy"]])
def test_a_forks_random_stream_depends_on_its_number_alone(context, chain):
    def forks(count, delay):
        async def decode(self, branch):
            made = [branch.fork() for _ in range(count)]
            await branch.generate(delay)
            return (await gather(*(each.generate() for each in made[::-1])))[::-1]

        settings = {"samplers": [{"type": name} for name in chain], "max_tokens": 30}
        return [beam.text for beam in run(context, decode, settings).beams]

    assert forks(6, 0)[:3] == forks(3, 5)
    assert len(set(forks(6, 0))) > 3


def test_drawing_again_after_a_rewind_can_give_other_tokens(context):
    async def decode(self, branch):
        first = (await branch.generate()).tokens
        branch.rewind(len(first))
        assert (branch.text, branch.done, branch.logprobs) == ("", False, [])
        assert (await branch.generate()).tokens != first
        return branch

    assert isinstance(run(context, decode), Generation)


def test_a_thousand_branches_run_on_four_sequences(context):
    async def decode(self, branch):
        branches = [branch.fork() for _ in range(1000)]
        for _ in range(2):
            await gather(*(each.generate(1) for each in branches))
        return branches[::100]

    found = run(context, decode)
    assert found.measures["tokens_spent"] == 2000
    for beam in found.beams:
        assert beam.logprob == pytest.approx(
            sum(logprobs_after(context, list(b"Once"), beam.token_ids)), abs=1e-3
        )


def test_a_full_cache_gives_up_idle_branches_and_says_when_the_rest_cannot_fit(tiny_model):
    async def decode(self, branch):
        tries = [await branch.fork().generate(200) for _ in range(3)]
        return await tries[0].generate()

    settings = SAMPLED | {"max_tokens": 210}
    with Model(tiny_model) as model, Context(model, cells=256, sequences=8) as small:
        found = run(small, decode, settings, capacity=999)
        assert found.logprobs == pytest.approx(
            logprobs_after(small, list(b"Once"), found.token_ids), abs=2e-3
        )
        assert isinstance(run(small, decode, settings | {"max_tokens": 300}, capacity=999), CacheFull)


def test_a_larger_cache_is_asked_for_only_when_branches_keep_pushing_each_other_out(tiny_model):
    async def in_turn(self, branch):
        return [await branch.fork().generate() for _ in range(60)]

    async def round_and_round(self, branch):
        samples = [branch.fork() for _ in range(30)]
        for _ in range(20):
            for sample in samples:
                await sample.generate(1)
        return samples

    with Model(tiny_model) as model, Context(model, cells=256, sequences=33) as small:
        assert len(run(small, in_turn, SAMPLED | {"max_tokens": 20}).beams) == 60
        assert isinstance(run(small, round_and_round, SAMPLED | {"max_tokens": 20}), CacheFull)


def test_a_branch_keeps_the_rules_when_its_method_never_draws(context):
    async def decode(self, branch):
        while not branch.done:
            branch.append(END if len(branch.tokens) == 3 else ord("x"))
        return branch

    found = run(context, decode, {"forced_tokens": list(b"ab"), "min_tokens": 5, "stop": "xxxx"})
    assert (found.token_ids, found.text, found.finish_reason) == ([*b"abx", END, *b"xxx"], "ab", "stop")
    assert found.logprobs == pytest.approx(logprobs_after(context, list(b"Once"), found.token_ids), abs=1e-3)
    assert "the grammar does not allow" in str(run(context, decode, {"samplers": [{"type": "grammar"}]}))
    assert "with heal, the first token must begin with b'e'" in str(run(context, decode, {"heal": True}))


def test_a_branch_beside_has_the_same_output_under_its_own_prompt(context):
    async def decode(self, branch):
        await branch.generate(5)
        other = branch.beside(prompt="Onward")
        logits = await other.logits()
        branch.keep("seen", [other.logprobs, log_softmax(logits)[:99]])
        return branch

    found = run(context, decode)
    logprobs, following = found.evidence["method"]["data"]["seen"]
    rows = plain_logprobs(context.model, list(b"Onward"), [*found.token_ids, 0])
    assert logprobs == pytest.approx(rows[np.arange(5), found.token_ids], abs=1e-3)
    assert following == pytest.approx(rows[5, :99], abs=1e-3)
    assert (found.finish_reason, len(found.timing.step_ms)) == ("stop", 5)


def test_a_copy_goes_on_with_the_random_numbers_and_each_branch_beside_has_new_ones(context):
    async def decode(self, branch):
        async def drawn(each):
            return each.rng.random(), (await each.fork().generate()).text

        first, twin = await drawn(branch), copy.deepcopy(branch)
        assert first != await drawn(twin) == await drawn(branch)
        assert len({(await branch.beside(prompt="Other").generate()).text for _ in range(3)}) == 3
        return await branch.generate()

    assert isinstance(run(context, decode), Generation)


@pytest.mark.parametrize("depth", [0, 7])
def test_each_prompt_is_paid_for_once_whenever_its_branches_set_out(context, depth):
    async def decode(self, branch):
        samples = [branch.fork() for _ in range(3)]
        for token, sample in zip(b"abc", samples, strict=True):
            sample.append(token)
            await sample.prefetch(np.array([1, 2]))
        await gather(*(sample.beside(prompt="Onward").prefetch() for sample in samples))
        return samples

    trial = SAMPLED | {"method": as_method(decode), "depth": depth}, b"Once", 0
    tokens = depth + len("Once") + 3 * 3 + len("ward") + 3
    for found in (alone(context, *trial), *together(context, [trial] * 2, width=2)):
        assert found.measures["gflops"] == pytest.approx(2 * context.model.n_parameters * tokens / 1e9)


def test_each_token_has_its_entropy_and_rank(context):
    found = alone(context, SAMPLED, b"Once", 0)
    rows = plain_logprobs(context.model, list(b"Once"), found.token_ids)
    assert found.details["entropies"] == pytest.approx(-(np.exp(rows) * rows).sum(axis=1), abs=1e-3)
    ranks = [int((row > row[token]).sum()) + 1 for row, token in zip(rows, found.token_ids, strict=True)]
    assert found.details["ranks"] == ranks and max(ranks) > 1


async def raises(self, branch):
    await branch.generate(2)
    await gather(branch.fork().generate(), branch.fork().generate(until=[1]))  # here


async def hangs(self, branch):
    try:
        time.sleep(30)  # here
    except Exception:
        return branch


async def never_ends(self, branch):
    while True:
        await branch.generate(1)  # here
        branch.rewind(1)


async def awaits_something_foreign(self, branch):
    await asyncio.sleep(0)  # here


async def returns_a_text(self, branch):
    return (await branch.generate()).text  # here


async def returns_nothing_new(self, branch):
    return branch  # here


async def returns_another_prompts_branch(self, branch):
    return await branch.beside(prompt="Other").generate()  # here


async def forgets_to_await(self, branch):
    branch.append(branch.draw(branch.logits()))  # here


async def holds_too_many(self, branch):
    return [branch.fork() for _ in range(limits.BRANCHES.most)]  # here


async def exits(self, branch):
    raise SystemExit(3)  # here


async def shares_a_branch(self, branch):
    await gather(branch.peek([1]), branch.peek([2]))  # here


async def records_a_column(self, branch):
    branch.record("perplexity", 1)
    return await branch.generate()  # here


async def keeps_too_deep_a_tree(self, branch):
    branch.keep("nodes", functools.reduce(lambda child, _: [child], range(50_000), []))
    return await branch.generate()  # here


async def adds_no_token(self, branch):
    branch.append(9999)  # here


@pytest.mark.parametrize(
    ("decode", "cause"),
    [
        (raises, "TypeError"),
        (hangs, "it hung"),
        (never_ends, "it has not ended after 2,048 forward passes in a row"),
        (awaits_something_foreign, "it awaited something"),
        (returns_a_text, "where a Branch or a list of them was expected"),
        (returns_nothing_new, "a branch that has no tokens"),
        (returns_another_prompts_branch, "a branch of another model, prompt or trial"),
        (forgets_to_await, "await it first"),
        (holds_too_many, "more than 4,096 branches"),
        (exits, "SystemExit"),
        (shares_a_branch, "give each a fork"),
        (records_a_column, "perplexity, which is a column already"),
        (keeps_too_deep_a_tree, "RecursionError"),
        (adds_no_token, "there is no token 9999"),
    ],
)
def test_a_faulty_method_fails_its_own_trial_with_the_line(context, monkeypatch, decode, cause):
    monkeypatch.setattr(Watcher, "patience_s", 0.3 if decode is hangs else 60)
    sound = (SAMPLED | {"max_tokens": 4}, b"Once", 0)
    before, failed, after = together(
        context, [sound, (sound[0] | {"method": as_method(decode)}, b"Once", 0), sound]
    )
    lines, first = inspect.getsourcelines(decode)
    line = first + next(place for place, text in enumerate(lines) if "# here" in text)
    assert f"failed at {__file__}, line {line}: " in str(failed) and cause in str(failed)
    assert essence(before) == essence(after) == essence(alone(context, *sound))
