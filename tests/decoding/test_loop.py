import numpy as np
import pytest
from scipy.special import log_softmax

from experiments.decoding.prompting import fit, prompt_tokens
from experiments.decoding.records import Watcher
from experiments.decoding.scoring import logprobs_after
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.engine.model import Model
from experiments.engine.settings import ContextSettings
from experiments.errors import InputError
from experiments.methods.selection import generate_alone
from tests.tiny_model import END, write_tiny_model

PROMPT = list(b"Once upon a time")
SAMPLED = [{"type": "top_k", "k": 8}]
EAGER_TO_END = [{"type": "logit_bias", "bias": {END: 100}}, {"type": "greedy"}]


@pytest.fixture(scope="module")
def context(tiny_model):
    with Model(tiny_model) as model, Context(model, cells=2048, sequences=4) as made:
        yield made


def run(context, prompt=PROMPT, seed=1, capacity=2048, **settings):
    return generate_alone(
        context, DecodingSettings.parse({"max_tokens": 20} | settings), prompt, seed, Watcher(), capacity
    )


def test_log_probabilities_are_those_of_the_untouched_distribution(context):
    found = run(context, samplers=[{"type": "temperature", "t": 3}, *SAMPLED], ignore_eos=True, max_tokens=70)
    assert found.logprobs == pytest.approx(logprobs_after(context, PROMPT, found.token_ids), abs=1e-3)
    context.clear()
    assert found.logprobs[0] == pytest.approx(
        log_softmax(context.prefill(PROMPT))[found.token_ids[0]], abs=1e-5
    )


def test_each_way_to_finish(context):
    whole = run(context, samplers=SAMPLED)
    assert (whole.finish_reason, len(whole.token_ids), len(whole.timing.step_ms)) == ("length", 20, 20)
    cramped = run(context, samplers=SAMPLED, capacity=len(PROMPT) + 5)
    assert (cramped.finish_reason, cramped.token_ids) == ("context", whole.token_ids[:5])
    stop = whole.text[6:9]
    stopped = run(context, samplers=SAMPLED, stop=[stop])
    assert (stopped.finish_reason, stopped.text) == ("stop", whole.text[: whole.text.index(stop)])
    ended = run(context, samplers=EAGER_TO_END)
    assert (ended.finish_reason, ended.token_ids, ended.text) == ("eos", [END], "")


def test_end_tokens_can_be_ruled_out(context):
    assert run(context, samplers=EAGER_TO_END, min_tokens=3).token_ids.index(END) == 3
    assert END not in run(context, samplers=EAGER_TO_END, ignore_eos=True).token_ids


def test_forcing_an_outputs_own_start_reproduces_it(context):
    whole = run(context, samplers=SAMPLED).token_ids
    assert run(context, samplers=SAMPLED, forced_tokens=whole[:7]).token_ids == whole
    assert run(context, samplers=SAMPLED, forced_tokens=[*whole[:7], 10]).token_ids[:8] == [*whole[:7], 10]
    assert run(context, samplers=SAMPLED, seed=2).token_ids != whole


def test_a_prompt_longer_than_a_batch_gives_the_logits_of_one_fed_token_by_token(context):
    prompt = np.random.default_rng(0).integers(32, 127, 600).tolist()
    context.clear()
    whole = context.prefill(prompt).copy()
    context.clear()
    for position, token in enumerate(prompt):
        last = context.decode([token], position, 0)[0]
    assert whole == pytest.approx(last, abs=1e-3)


def test_a_full_context_forgets_the_oldest_exchanges_of_a_script_only(context):
    model, settings = context.model, DecodingSettings(max_tokens=10, system="S")
    roles = ["user", "assistant"] * 3
    messages = [{"role": role, "content": str(n) * 10} for n, role in enumerate(roles[:-1])]
    last_three = prompt_tokens(model, settings, messages[2:])
    assert fit(model, settings, messages, len(last_three) + 10, True) == (last_three, 1)
    assert fit(model, settings, messages, len(last_three) + 9, True) == (
        prompt_tokens(model, settings, messages[4:]),
        2,
    )
    with pytest.raises(InputError, match=r"the prompt has \d+ tokens and the context holds"):
        fit(model, settings, messages, len(last_three) + 10, False)


@pytest.mark.parametrize(
    "template", ["{{ ''.__class__.__mro__ }}", "{{ raise_exception('no') }}", "{% if %}"]
)
def test_a_chat_template_that_misbehaves_is_refused(tmp_path, template):
    with (
        Model(write_tiny_model(tmp_path / "m.gguf", template=template)) as model,
        pytest.raises(InputError, match="chat template failed"),
    ):
        model.render_chat([{"role": "user", "content": "Hi"}])


@pytest.mark.parametrize(
    ("settings", "cells", "cause"),
    [
        ({"yarn_beta_fast": 16}, 512, "cannot act without YaRN"),
        ({"rope_scaling": "none", "rope_freq_scale": 0.5}, 512, "cannot act without scaling"),
        ({"rope_scaling": "yarn", "yarn_attn_factor": 2}, 512, "ignores yarn_attn_factor"),
        ({}, 4_000_000_000, "GiB is free: lower context"),
    ],
)
def test_a_context_that_llama_cpp_would_not_honour_is_refused(context, settings, cells, cause):
    with pytest.raises(InputError, match=cause):
        Context(context.model, ContextSettings(**settings), cells=cells)


def test_a_script_never_forgets_its_few_shot_examples(context):
    settings = DecodingSettings(max_tokens=190, template="raw")
    examples = [{"role": role, "content": "example", "then": " "} for role in ("user", "assistant")]
    turns = [{"role": role, "content": role} for role in ("user", "assistant", "user")]
    assert fit(context.model, settings, [*examples, *turns], 200, True) == (list(b"example example user"), 1)
