from types import SimpleNamespace

import numpy as np
import pytest

from experiments.engine import native_samplers
from experiments.sampling import shortcuts
from experiments.sampling.candidates import Candidates, all_ids
from tests.sampling.driving import make_chain

SIZE = 6000
NATIVE = {"top_p": ("top_p", 1), "min_p": ("min_p", 1), "temperature": ("temp",)}


def rows(count):
    """From peaked to nearly flat, some with ties and some with ruled-out tokens."""
    rng = np.random.default_rng(0)
    for index in range(count):
        row = (rng.standard_normal(SIZE) * rng.uniform(0.5, 5) + rng.uniform(-20, 20)).astype(np.float32)
        row[rng.integers(SIZE, size=500 * (index % 3))] = -np.inf
        yield row.round(1) if index % 7 == 0 else row


@pytest.mark.parametrize(
    "filters",
    [
        {},
        {"temperature": 0.7},
        {"top_p": 0.0},
        {"top_p": 0.9},
        {"top_p": 0.999},
        {"temperature": 1.3, "min_p": 0.01},
        {"min_p": 1.0},
    ],
    ids=str,
)
def test_every_survivor_and_every_draw_is_libllamas(filters):
    stages = [{"type": name, "t" if name == "temperature" else "p": value} for name, value in filters.items()]
    chain = make_chain(SimpleNamespace(n_vocab=SIZE), stages, seed=5)
    theirs = [
        native_samplers.create(NATIVE[name][0], value, *NATIVE[name][1:]) for name, value in filters.items()
    ]
    array, draw = native_samplers.TokenArray(SIZE), native_samplers.create("dist", 5)
    for row in rows(150):
        array.load(all_ids(SIZE), row, False)
        for sampler in theirs:
            array.apply(sampler)
        kept = chain.filter(row)
        assert np.array_equal(kept.ids, array.ids)
        assert np.array_equal(kept.logits, array.logits)
        array.apply(draw)
        assert chain.pick(row) == array.ids[array.selected]


def test_the_short_cuts_are_usually_taken():
    sample = list(rows(60))
    assert sum(bool(shortcuts.nucleus(Candidates(all_ids(SIZE), row), 0.9)) for row in sample) > 30
    assert sum(bool(shortcuts.outline(row)) for row in sample) > 30


def test_a_forks_nucleus_takes_ties_as_they_come_and_keeps_the_same_mass():
    logits = np.random.default_rng(0).standard_normal(SIZE).round(1).astype(np.float32)
    whole = Candidates(all_ids(SIZE), logits)
    assert shortcuts.nucleus(whole, 0.9) is None
    kept = shortcuts.nucleus(whole, 0.9, exact=False)
    falling = np.sort(whole.probs().astype(np.float64))[::-1]
    assert abs(len(kept) - (falling.cumsum().searchsorted(0.9) + 1)) <= 2
    assert kept.logits.tolist() == logits[kept.ids].tolist() == np.sort(logits)[::-1][: len(kept)].tolist()
