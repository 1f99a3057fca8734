"""What decoding asks of a context, on each family."""

import numpy as np
import pytest

from experiments.engine.context import Context
from experiments.engine.model import Model
from tests.families.models import ORIGINAL_CONTEXT, WINDOW, write_family
from tests.tiny_model import END, write_tiny_model

PROMPT = list(b"The quick brown fox jumps")


def alone(model, tokens):
    with Context(model, cells=ORIGINAL_CONTEXT) as context:
        return context.prefill(tokens).copy()


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4)


def test_the_logits_depend_on_the_first_token(model):
    """Otherwise the other tests could not tell whose past a sequence has."""
    assert np.abs(alone(model, PROMPT) - alone(model, [65, *PROMPT[1:]])).max() > 2e-3


def test_forks_part_in_one_batch_and_outlive_their_source(model):
    rng, pasts = np.random.default_rng(0), {0: list(PROMPT)}
    with Context(model, cells=512, sequences=4, length=ORIGINAL_CONTEXT) as context:
        context.prefill(PROMPT)
        for _ in range(8):
            source, target, dropped = (int(rng.choice(among)) for among in (list(pasts), 4, 4))
            if source != target:
                context.fork(source, target)
                pasts[target] = list(pasts[source])
            if dropped != target and pasts.pop(dropped, None):
                context.drop(dropped)
            # In any order, with unequal numbers of tokens, and with one that sits this pass out.
            batch, expected = [], []
            for sequence in rng.permutation(list(pasts))[:3].tolist():
                for token in rng.integers(33, 127, rng.integers(1, 4)).tolist():
                    batch.append((token, len(pasts[sequence]), sequence))
                    pasts[sequence].append(token)
                    expected.append(alone(model, pasts[sequence]))
            assert_close(context.decode(*zip(*batch, strict=True)), expected)


def test_tokens_are_taken_back_or_the_model_says_that_it_cannot(model):
    with Context(model, cells=ORIGINAL_CONTEXT) as context:
        context.prefill(PROMPT)
        for step in range(16):
            context.decode([66], len(PROMPT) + step, 0)
        assert context.take_back(0, len(PROMPT)) == model.can_take_back
        if model.can_take_back:
            assert_close(context.decode([67], len(PROMPT), 0)[0], alone(model, [*PROMPT, 67]))


def test_a_window_whose_cells_were_reused_cannot_go_back(models):
    with Context(models["Gemma 3"], cells=512, sequences=2) as context:
        context.prefill(PROMPT, 1)
        context.prefill(PROMPT * 2, 0)
        context.drop(1)
        context.prefill(PROMPT * 3, 1)
        assert not context.take_back(0, 2 * len(PROMPT) - WINDOW)


@pytest.mark.parametrize(("length", "factor"), [(ORIGINAL_CONTEXT, 1.0), (ORIGINAL_CONTEXT + 1, 4.0)])
@pytest.mark.parametrize(("cells", "sequences"), [(32, 1), (2048, 8)])
def test_long_rope_follows_the_length_and_not_the_cache(models, tmp_path, length, factor, cells, sequences):
    with Model(write_family(tmp_path / "fixed.gguf", "Phi-3", short=factor, long=factor)) as fixed:
        expected = alone(fixed, PROMPT)
    with Context(models["Phi-3"], cells=cells, sequences=sequences, length=length) as context:
        assert_close(context.prefill(PROMPT), expected)
    assert models["Phi-3"].rope_regime(length) == (factor == 4)


def test_only_long_rope_keeps_lengths_apart(models):
    assert [name for name, model in models.items() if model.rope_regime(8) != model.rope_regime(9999)] == [
        "Phi-3"
    ]


@pytest.mark.parametrize("add_bos", [False, True])
def test_a_text_that_starts_with_bos_gets_no_second(tmp_path, add_bos):
    bos = END - 1
    with Model(write_tiny_model(tmp_path / "model.gguf", add_bos=add_bos)) as model:
        assert model.tokenize("a") == [bos] * add_bos + [97]
        assert model.tokenize("<|start|>a") == [bos, 97]
        assert model.tokenize("<|start|><|start|>a") == [bos, bos, 97]
        assert model.tokenize("<|start|><|start|>a", add_special=False) == [bos, bos, 97]


def test_suppressed_tokens_are_read(models, tmp_path):
    with Model(write_tiny_model(tmp_path / "model.gguf", suppressed=[70, 65, 70, 9999])) as model:
        assert model.suppressed == (65, 70)
    assert models["Llama"].suppressed == ()
