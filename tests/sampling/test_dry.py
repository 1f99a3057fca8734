import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.engine import native_samplers
from experiments.engine.context import Context
from experiments.sampling.candidates import all_ids
from tests.sampling.driving import filtered, make_chain, walk

BREAKERS = [":", "h", "ab", "abc", "bca", "b", "cc", "ha", "ath", "é"]
BOTH = pytest.mark.parametrize("impl", ["native", "numpy"])


def penalties(model, history, **parameters):
    """What DRY takes from each token, by its text."""
    chain = make_chain(model, [{"type": "dry"} | parameters], model.tokenize(history), context_size=40_000)
    taken = -filtered(chain, np.zeros(model.n_vocab, np.float32))
    return {model.piece(token).decode(): float(taken[token]) for token in np.flatnonzero(taken).tolist()}


@BOTH
@pytest.mark.parametrize(
    ("history", "parameters", "expected"),
    [
        ("abcab", {}, {"c": 0.8}),
        ("abcd-xbce-abc", {}, {"d": 0.8 * 1.75, "e": 0.8}),
        ("abcdeabcd", {"multiplier": 2, "base": 3, "allowed_length": 3}, {"e": 6}),
        ("abcab", {"allowed_length": 3}, {}),
        ("abcab", {"multiplier": 0}, {}),
        ("abcdeabcd", {"last_n": 7}, {"e": 0.8}),
        ("abcdeabcd", {"last_n": 6}, {}),
        ("abcab", {"last_n": 0}, {}),
        ("a:bcd a:bc", {}, {"d": 0.8}),
        ("a:bcd a:bc", {"breakers": []}, {"d": 0.8 * 1.75**2}),
        ("ab:ab", {}, {}),
        # "th" is one token, so the breaker h sits inside it.
        ("athbcd athbc", {"breakers": ["h"]}, {"d": 0.8}),
        ("a<>bcd a<>bc", {"breakers": ["<>"]}, {"d": 0.8}),
        ("a<bcd a<bc", {"breakers": ["<>"]}, {"d": 0.8 * 1.75**2}),
        ("aébcd aébc", {"breakers": ["b"], "allowed_length": 1}, {"d": 0.8}),
    ],
)
def test_penalties_worked_out_on_paper(model, impl, history, parameters, expected):
    assert penalties(model, history, impl=impl, **parameters) == pytest.approx(expected)


@BOTH
def test_the_exponent_is_clamped_before_float32_overflows(model, impl):
    # 88.72 / ln 1.75 = 158.5
    assert penalties(model, "a" * 32_000, impl=impl) == pytest.approx({"a": 0.8 * 1.75**158}, rel=1e-5)


def test_work_on_one_repeated_token_is_linear(model):
    def lines_run(length):
        count = 0

        def tally(*_):
            nonlocal count
            count += 1
            return tally

        chain, row = (
            make_chain(model, [{"type": "dry", "impl": "numpy"}], context_size=40_000),
            np.zeros(259, "f4"),
        )
        for _ in range(length):
            chain.accept(97)
        tracer = sys.gettrace()
        sys.settrace(tally)
        try:
            chain.filter(row)
            catching_up, count = count, 0
            chain.accept(97)
            chain.filter(row)
        finally:
            sys.settrace(tracer)
        return catching_up, count

    (short, short_step), (long, long_step) = lines_run(4000), lines_run(32_000)
    assert long <= 8.1 * short
    assert long_step <= short_step + 10


def assert_both_equal_libllama(model, parameters, tokens, prompt_length, before=()):
    """The reference is libllama's DRY over the whole vocabulary, with none of our short cuts."""
    window = 4096 if parameters["last_n"] == -1 else parameters["last_n"]
    arguments = [parameters[name] for name in ("multiplier", "base", "allowed_length")]
    reference = native_samplers.create_dry(model, *arguments, window, parameters["breakers"])
    array, row = (
        native_samplers.TokenArray(model.n_vocab),
        np.linspace(-1, 1, model.n_vocab, dtype=np.float32),
    )
    chains = [
        make_chain(model, [*before, {"type": "dry", "impl": impl} | parameters], tokens[:prompt_length])
        for impl in ("native", "numpy")
    ]
    penalised = 0
    for position, token in enumerate(tokens):
        if position >= prompt_length:
            array.load(all_ids(model.n_vocab), row, False)
            array.apply(reference)
            penalised += not np.array_equal(array.logits, row)
            for chain in chains:
                np.testing.assert_array_equal(filtered(chain, row), array.logits)
                chain.accept(token)
        reference.accept(token)
    return penalised


@settings(max_examples=100)
@given(
    runs=st.lists(st.tuples(st.lists(st.sampled_from([*b"abc:h\xc3\xa9", 256]), min_size=1, max_size=6),
                            st.integers(1, 5)), min_size=2, max_size=8),
    prompt_share=st.sampled_from([0, 0.5, 0.9]),
    truncated=st.booleans(),
    parameters=st.fixed_dictionaries({
        "multiplier": st.sampled_from([0.8, 5.0]),
        "base": st.sampled_from([1.0, 1.75, 1000.0]),
        "allowed_length": st.integers(1, 4),
        "last_n": st.sampled_from([-1, -1, 1, 3, 8, 35]),
        "breakers": st.lists(st.sampled_from(BREAKERS), max_size=3),
    }),
)  # fmt: skip
def test_both_equal_libllama_on_random_histories(model, runs, prompt_share, truncated, parameters):
    tokens = [token for run, times in runs for token in run * times]
    before = [{"type": "top_k", "k": 999}] if truncated else []
    assert_both_equal_libllama(model, parameters, tokens, int(prompt_share * len(tokens)), before)


def test_both_equal_libllama_with_a_real_tokenizer(default_model):
    breakers = ["\n", "User: ", "e. T", "日本", "<|im_end|>"]
    parameters = {"multiplier": 0.8, "base": 1.75, "allowed_length": 2, "last_n": -1, "breakers": breakers}
    text = "User: say it once more. Then 日本語 is a word we use<|im_end|> and so on.\n\n" * 2
    assert assert_both_equal_libllama(default_model, parameters, default_model.tokenize(text), 3) > 5


def test_dry_cuts_the_repetition_of_greedy_on_the_default_model(default_model):
    prompt = default_model.tokenize("The town council met on Tuesday to discuss")
    greedy, native, ours = (
        make_chain(default_model, [*filters, {"type": "greedy"}], prompt)
        for filters in ([], [{"type": "dry"}], [{"type": "dry", "impl": "numpy"}])
    )
    steps = []
    # Both texts share each forward pass, and the two implementations share a text for as long as they agree.
    with Context(default_model, cells=512, sequences=2) as context:
        context.prefill(prompt[:-1])
        context.fork(0, 1)
        tokens = prompt[-1:] * 2
        for position in range(len(prompt) - 1, len(prompt) + 199):
            logits = context.decode(tokens, position, [0, 1])
            logits[:, list(default_model.end_tokens)] = -np.inf
            tokens = walk(greedy, logits[:1]) + walk(native, logits[1:])
            assert walk(ours, logits[1:]) == tokens[1:]
            steps.append(tokens)

    def rep_4(tokens):
        words = b"".join(map(default_model.piece, tokens)).split()
        grams = [tuple(words[start : start + 4]) for start in range(len(words) - 3)]
        return 1 - len(set(grams)) / len(grams)

    plain, dry = map(rep_4, zip(*steps, strict=True))
    assert plain > 0.05
    assert dry <= plain / 3
