import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.benchmarks.topk import race_top_k, resize
from experiments.sampling.base import TOP_KS, TopK
from tests.sampling.driving import make_chain, padded

IMPLS = ("auto", "blocks", "native", "partition", "sort")


@pytest.mark.usefixtures("model")
@given(
    size=st.sampled_from([1, 2, 40, 257, 1023, 1025, 5000, 33_333]),
    k=st.sampled_from([1, 2, 10, 40, 128, 300, 1000, 40_000]),
    levels=st.sampled_from([0, 1, 30, 1e6]),
    ruled_out=st.sampled_from([0, 0.5, 0.999, 1]),
    rising=st.booleans(),
    seed=st.integers(0, 99),
)
def test_every_implementation_follows_the_tie_rule(size, k, levels, ruled_out, rising, seed):
    rng, k = np.random.default_rng(seed), min(k, size)
    logits = ((rng.standard_normal(size) * levels).round() / max(levels, 1)).astype(np.float32)
    logits[rng.random(size) < ruled_out] = -np.inf
    if rising:
        logits.sort()
    logits.flags.writeable = False
    expected = np.lexsort((np.arange(size), -logits))[:k].tolist()
    for name in IMPLS:
        assert TOP_KS.get(name)().select(logits, k).tolist() == expected, name


@pytest.mark.parametrize("impl", IMPLS)
def test_the_stage_drops_ruled_out_tokens_and_takes_any_k(model, impl):
    row = padded(model, [1, -np.inf, 3, 1, 1])
    for k, kept in [(2, [2, 0]), (5, [2, 0, 3, 4]), (10**6, [2, 0, 3, 4])]:
        assert make_chain(model, [{"type": "top_k", "k": k, "impl": impl}]).filter(row).ids.tolist() == kept


@pytest.mark.parametrize("impl", IMPLS)
def test_ties_go_by_token_id_after_the_candidates_were_reordered(model, impl):
    level = {"type": "logit_bias", "bias": {0: 2, 1: 1}}
    chain = make_chain(model, [{"type": "top_k"}, level, {"type": "top_k", "k": 2, "impl": impl}])
    assert chain.filter(padded(model, [1, 2, 3])).ids.tolist() == [0, 1]


def test_k_of_zero_keeps_everything(model):
    assert len(make_chain(model, [{"type": "top_k", "k": 0}]).filter(padded(model, [1, 2]))) == model.n_vocab


def test_resized_rows_begin_with_the_real_logits_and_add_no_copies():
    real = np.random.default_rng(0).standard_normal((2, 100), np.float32)
    assert np.array_equal(resize(real, 60), real[:, :60])
    larger = resize(real, 300)
    assert np.array_equal(larger[:, :100], real)
    assert len(np.unique(larger)) == 600


@pytest.mark.usefixtures("own_registries", "model")
def test_a_plug_in_joins_the_race():
    class Argsort(TopK):
        def select(self, logits, k):
            return np.argsort(-logits)[:k]

    rows = race_top_k(np.random.default_rng(0).standard_normal((3, 2000), np.float32), 10, rounds=3)
    assert {row["impl"] for row in rows} == {*IMPLS, "argmax", "argsort"}
    assert {(row["k"], row["vocab"], row["baseline"]) for row in rows} == {(10, 2000, "native")}
