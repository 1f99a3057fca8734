import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.decoding.records import Watcher
from experiments.decoding.settings import DecodingSettings
from experiments.engine.model import Model
from experiments.errors import InputError, TrialError
from experiments.methods.selection import generate_alone
from experiments.plugins import is_built_in
from experiments.sampling.base import SAMPLERS
from experiments.sampling.candidates import NoCandidates
from experiments.sampling.chains import NAMED_CHAINS
from tests.sampling.driving import FOUR, filtered, make_chain, noise, padded, walk
from tests.tiny_model import END, byte_tokens, write_tiny_model

BUILT_IN = {name: cls for name, cls in SAMPLERS.all().items() if is_built_in(cls) and name != "model"}
FILTERS = [name for name, cls in BUILT_IN.items() if not cls.is_selector]
SELECTORS = [name for name, cls in BUILT_IN.items() if cls.is_selector]
CONSTRAINTS = ("grammar", "json_schema")
LETTERS = {"type": "grammar", "grammar": "root ::= ([a-m] [n-z])*"}


def lively(name):
    """A stage whose defaults would let a short random text pass untouched, or end it, is made to act."""
    return {"type": name} | {
        "grammar": LETTERS,
        "json_schema": {"schema": {"type": "string", "pattern": "^([a-m][n-z])*$"}},
        "dry": {"allowed_length": 1},
        "no_repeat_ngram": {"n": 2},
    }.get(name, {})


@pytest.mark.parametrize("stage", [*map(lively, FILTERS), lively("dry") | {"impl": "numpy"}], ids=str)
def test_a_fork_goes_on_exactly_as_a_chain_that_was_never_forked(model, stage):
    rows, paths = noise(model, 12), [list(b"anboanboanbo"), list(b"anboancpcpan")]
    if stage["type"] == "json_schema":
        paths = [[ord('"'), *path[:-1]] for path in paths]

    def follow(chain, path, steps):
        for step in steps:
            result = filtered(chain, rows[step])
            chain.accept(path[step])
            yield result

    parent = make_chain(model, [stage], list(b"an"), seed=3)
    list(follow(parent, paths[0], range(5)))
    forks = [
        follow(chain, path, range(5, 12)) for chain, path in zip([parent, parent.fork()], paths, strict=True)
    ]
    interleaved = list(zip(*forks, strict=True))
    for side, path in enumerate(paths):
        alone = list(follow(make_chain(model, [stage], list(b"an"), seed=3), path, range(12)))
        np.testing.assert_array_equal([pair[side] for pair in interleaved], alone[5:])


def test_a_fork_and_its_results_outlive_the_parent(model):
    parent, (first, second) = make_chain(model, [LETTERS, {"type": "top_p"}]), noise(model, 2)
    child, kept = parent.fork(), parent.filter(first)
    expected = kept.ids.tolist(), kept.logits.tolist()
    parent.close()
    assert chr(child.pick(second)) in "abcdefghijklm"
    assert (kept.ids.tolist(), kept.logits.tolist()) == expected


@given(
    filters=st.lists(st.sampled_from([name for name in FILTERS if name not in CONSTRAINTS]), max_size=6),
    selector=st.sampled_from(SELECTORS),
    spread=st.sampled_from([0, 1, 40]),
)
def test_any_order_picks_a_possible_token_and_tracing_changes_nothing(model, filters, selector, spread):
    stages, rows = [{"type": name} for name in (*filters, selector)], noise(model, 4) * spread
    rows[:, ::2] = -np.inf
    untouched, traced = rows.copy(), make_chain(model, stages)
    for row, token in zip(rows, walk(make_chain(model, stages), rows), strict=True):
        assert token % 2 == 1
        assert traced.trace(row)[0] == token
        traced.accept(token)
    np.testing.assert_array_equal(rows, untouched)


def test_the_same_seed_gives_the_same_tokens_in_a_new_process(model, tiny_model):
    named = [chain for name, chain in NAMED_CHAINS.items() if name != "model"]
    chains = [*named, [{"type": "mirostat"}], [{"type": "adaptive_p"}]]
    script = """
import json, sys
from experiments.engine.model import Model
from tests.sampling.driving import make_chain, noise, walk
model = Model(sys.argv[1])
chains = [make_chain(model, stages, seed=0xFFFFFFFF) for stages in json.loads(sys.argv[2])]
print([walk(chain, noise(model, 30)) for chain in chains])
"""
    command = [sys.executable, "-c", script, tiny_model, json.dumps(chains)]
    printed = subprocess.run(command, capture_output=True, check=True, cwd=Path(__file__).parents[2]).stdout
    here = [walk(make_chain(model, stages, seed=0xFFFFFFFF), noise(model, 30)) for stages in chains]
    assert json.loads(printed) == here
    assert walk(make_chain(model, chains[-1], seed=1), noise(model, 30)) != here[-1]


def test_xtc_can_spare_line_breaks_and_end_tokens(model):
    def kept(best, **given):
        row = np.full(model.n_vocab, -np.inf, np.float32)
        row[[best, 65, 66, 67]] = FOUR
        stages = [{"type": "top_k", "k": 4}, {"type": "xtc", "p": 1, "threshold": 0.15} | given]
        return np.flatnonzero(filtered(make_chain(model, stages), row) > -np.inf).tolist()

    for end in (model.tokenize("\n", add_special=False)[-1], *model.end_tokens):
        assert kept(end) == [66, 67]
        assert kept(end, spare_ends=True) == sorted([end, 65, 66, 67])
    assert kept(64, spare_ends=True) == [66, 67]


def test_two_xtc_stages_act_independently(model):
    chain, row = make_chain(model, [{"type": "xtc", "threshold": 0.25}] * 2), padded(model, FOUR)
    assert {np.count_nonzero(filtered(chain, row) > -np.inf) for _ in range(40)} == {2, 3, 4}


@pytest.mark.parametrize(
    "stages", [[{"type": name}] for name in (*SELECTORS, "top_k", "dry", "eta")], ids=str
)
@pytest.mark.parametrize(
    ("logits", "message"),
    [([1, np.nan, 2], "the model produced a logit of NaN"), ([1, np.inf], r"\+inf"), ([], "no candidates")],
)
def test_unusable_logits_are_an_error(model, stages, logits, message):
    with pytest.raises(TrialError, match=message):
        make_chain(model, stages).pick(padded(model, logits))


@pytest.mark.parametrize(
    "stages",
    [
        [{"type": "no_repeat_ngram", "n": 1}],
        [{"type": "top_k", "k": 1}, {"type": "grammar"}],
        [{"type": "dry", "multiplier": 1000, "base": 1000}],
        [{"type": "dry", "multiplier": 1000, "base": 1000, "impl": "numpy"}],
    ],
)
def test_the_stage_that_leaves_no_candidates_is_named(model, stages):
    with pytest.raises(NoCandidates, match=f"the sampler {stages[-1]['type']} left no candidates"):
        make_chain(model, stages, [0] * 50).pick(padded(model, [1.0]))


@pytest.mark.parametrize("gap", [5, 20, 21, 22, 23, 24, 60, 200])
def test_dynamic_temperature_near_zero_takes_the_best_token(model, gap):
    stage = {"type": "dynamic_temperature", "range": 1, "exponent": 5}
    assert make_chain(model, [stage]).pick(padded(model, [30 - gap, 30])) == 1


@pytest.mark.parametrize(
    ("grammar", "message"),
    [
        ('root ::= ("a"', r"not valid GBNF: expecting '\)'"),
        ("root ::= missing", "not valid GBNF: Undefined rule"),
        ('start ::= "a"', "no rule named root"),
        ("  ", "no rule named root"),
        ('root ::= root "a" | "b"', "left-recursive"),
    ],
)
def test_a_bad_grammar_says_why(model, capfd, grammar, message):
    with pytest.raises(InputError, match=message):
        make_chain(model, [{"type": "grammar", "grammar": grammar}])
    assert capfd.readouterr().err == ""


def test_a_grammar_shapes_the_output_and_ends_it(context):
    grammar = {"type": "grammar", "grammar": 'root ::= "n=" [0-9]{3} "é"'}
    result = generate_alone(context, DecodingSettings.parse({"samplers": [grammar]}), [97], 1, Watcher(), 64)
    assert (result.text[:2], result.text[2:5].isdigit(), result.text[5:]) == ("n=", True, "é")
    assert result.finish_reason == "eos"


@pytest.mark.parametrize(
    "overrides",
    [
        {"samplers": [{"type": "grammar", "grammar": r'root ::= "a" [^\x00-\U7FFFFFFF]'}]},
        {"samplers": [{"type": "grammar"}], "ignore_eos": True},
    ],
)
def test_a_grammar_at_a_dead_end_fails_the_trial(context, overrides):
    with pytest.raises(NoCandidates, match="grammar left no candidates"):
        generate_alone(context, DecodingSettings.parse(overrides), [97], 1, Watcher(), 64)


@pytest.mark.parametrize("token", [ord("z"), 0x80, END, -1, 10**6])
def test_accepting_a_token_that_libllama_would_abort_on_is_an_error(model, token):
    with pytest.raises(TrialError, match=r"does not allow|outside the model's vocabulary"):
        make_chain(model, [{"type": "grammar"}]).accept(token)


def test_an_overlong_nul_that_the_grammar_lets_through_is_an_error(tmp_path, monkeypatch):
    tokens = byte_tokens()
    tokens[1] = tokens[0x80] * 2
    monkeypatch.setattr("tests.tiny_model.byte_tokens", lambda: tokens)
    with Model(write_tiny_model(tmp_path / "overlong.gguf")) as model:
        chain = make_chain(model, [{"type": "grammar", "grammar": r'root ::= "\u0905"'}])
        chain.accept(0xE0)
        assert chain.pick(padded(model, [0, 0])) == 1
        with pytest.raises(TrialError, match="does not allow"):
            chain.accept(1)


def test_a_bias_outside_the_vocabulary_is_refused(model):
    with pytest.raises(InputError, match="logit_bias: token 259 is outside"):
        make_chain(model, [{"type": "logit_bias", "bias": {259: 1}}])
