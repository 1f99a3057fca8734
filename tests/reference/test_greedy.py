import pytest

from experiments.decoding.prompting import prompt_tokens
from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.context import Context
from experiments.methods.selection import generate_alone
from tests.reference.recorded import recorded


@pytest.mark.parametrize("case", recorded("tokens"))
def test_prompt_tokens_equal_transformers(case, f32_model):
    settings = DecodingSettings(template=case["template"])
    messages = [{"role": "user", "content": case["text"]}]
    model = f32_model(case["model"])
    tokens = prompt_tokens(model, settings, messages)
    if case["template"] == "chat" and "<|im_end|>" in case["text"]:
        # Transformers lets a message make control tokens. Ours are the template's alone, and spell the same.
        (end,) = model.tokenize("<|im_end|>")
        assert tokens.count(end) == case["ids"].count(end) - 1
        ours, theirs = (
            b"".join(model.piece(token, special=True) for token in each) for each in (tokens, case["ids"])
        )
        assert ours == theirs
    else:
        assert tokens == case["ids"]


@pytest.mark.parametrize("case", recorded("greedy"))
def test_greedy_output_equals_transformers(case, f32_model):
    model = f32_model(case["model"])
    settings = DecodingSettings(template=case["template"], max_tokens=16)
    prompt = prompt_tokens(model, settings, [{"role": "user", "content": case["prompt"]}])
    assert prompt == case["prompt_token_ids"]
    with Context(model, cells=256) as context:
        generation = generate_alone(context, settings, prompt, 0, Watcher(), 256)
    assert generation.token_ids == case["token_ids"]
    assert generation.text == case["text"]
