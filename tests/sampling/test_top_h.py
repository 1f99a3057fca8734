import numpy as np
import pytest
from scipy import special, stats

from tests.sampling.driving import FOUR, noise, survivors


def by_the_paper(logits, alpha):
    """Add tokens from the likeliest down, and stop before the one that takes the entropy past the bound."""
    probs = special.softmax(logits.astype(np.float64))
    order, count = np.argsort(-probs, kind="stable"), 1
    while count < len(order) and stats.entropy(probs[order[: count + 1]]) <= alpha * stats.entropy(probs):
        count += 1
    return sorted(order[:count].tolist())


# All four have an entropy of 1.280. The first two, renormalised, have 0.683, and the first three 1.061.
@pytest.mark.parametrize(("alpha", "count"), [(0.01, 1), (0.53, 1), (0.54, 2), (0.82, 2), (0.83, 3), (1, 4)])
def test_survivors_worked_out_on_paper(model, alpha, count):
    assert survivors(model, [{"type": "top_h", "alpha": alpha, "rule": "paper"}], FOUR) == list(range(count))


@pytest.mark.parametrize("alpha", [0.4, 0.8, 0.99])
@pytest.mark.parametrize("before", [[], [{"type": "top_k", "k": 999}]], ids=["whole", "reordered"])
def test_it_equals_the_papers_loop(model, alpha, before):
    for row, spread in zip(noise(model, 3), (0.2, 1, 4), strict=True):
        row = np.round(row * spread, 1)
        stage = {"type": "top_h", "alpha": alpha, "rule": "paper"}
        assert survivors(model, [*before, stage], row) == by_the_paper(row, alpha)


# Of the 1.280, the running sum has 0.367, 0.728, 1.050 and 1.280.
@pytest.mark.parametrize(("alpha", "count"), [(0.01, 1), (0.56, 1), (0.57, 2), (0.82, 2), (0.83, 3), (1, 4)])
def test_by_default_nothing_is_renormalised(model, alpha, count):
    assert survivors(model, [{"type": "top_h", "alpha": alpha}], FOUR) == list(range(count))


@pytest.mark.parametrize("rule", ["authors", "transformers"])
def test_the_codes_look_at_a_hundred_tokens(model, rule):
    for row in noise(model, 3):
        order = np.argsort(-row, kind="stable")[:100]
        probs = special.softmax(row.astype(np.float64))[order]
        terms, count = special.entr(probs if rule == "authors" else probs / probs.sum()), 1
        while terms[: count + 1].sum() <= 0.4 * terms.sum():
            count += 1
        assert survivors(model, [{"type": "top_h", "rule": rule}], row) == sorted(order[:count].tolist())


def test_a_certain_token_is_the_only_one(model):
    assert survivors(model, [{"type": "top_h"}], [-1e30, 0, -300]) == [1]
