"""The pure rules, on toy distributions."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments.methods.beam.ranking import Offer, best, drawn
from experiments.methods.beam.search import ROOT, BeamSearch, Rules

END = 0


def random_distribution(seed, size=3):
    return lambda prefix: np.log(np.random.default_rng([seed, len(prefix), *prefix]).dirichlet(np.ones(size)))


def table(rows):
    """Probabilities of (end, 1, 2) after each listed prefix, and the row under None after any other."""
    return lambda prefix: np.log(rows.get(prefix, rows[None]))


def run(rules, logprobs):
    search = BeamSearch(rules)

    def tokens(node):
        return () if node == ROOT else (*tokens(search.nodes[node].parent), search.nodes[node].token)

    while not search.done:
        rows = [logprobs(tokens(node)).astype(np.float32) for node in search.running]
        ranked = best(list(map(Offer, search.scores, rows)), rules.candidates(1))
        search.advance(ranked, lambda candidate: candidate.token == END)
    return [(tokens(node), score) for node, score in search.finished], search.length


def exhaustive(logprobs, max_length, length_penalty):
    results = []
    for length in range(1, max_length + 1):
        for tokens in itertools.product(range(3), repeat=length):
            if END not in tokens[:-1] and (tokens[-1] == END or length == max_length):
                total = sum(logprobs(tokens[:n])[tokens[n]] for n in range(length))
                results.append((tokens, total / length**length_penalty))
    return sorted(results, key=lambda result: -result[1])


@pytest.mark.parametrize("length_penalty", [-1.0, 0.0, 0.6, 1.0, 2.0])
@pytest.mark.parametrize("seed", range(4))
def test_a_search_too_wide_to_prune_equals_exhaustive_search(seed, length_penalty):
    logprobs = random_distribution(seed)
    # No step has more than 24 candidates, and there are 31 sequences.
    found, _ = run(Rules(24, 4, length_penalty, "never"), logprobs)
    expected = exhaustive(logprobs, 4, length_penalty)[:24]
    assert [tokens for tokens, _ in found] == [tokens for tokens, _ in expected]
    assert [score for _, score in found] == pytest.approx([score for _, score in expected], rel=1e-5)


@given(st.integers(0, 999), st.integers(1, 5), st.sampled_from([False, True, "never"]), st.floats(-2, 2))
def test_a_narrow_search_returns_real_sequences_with_their_true_scores(seed, width, mode, length_penalty):
    logprobs = random_distribution(seed)
    found, _ = run(Rules(width, 4, length_penalty, mode), logprobs)
    truth = dict(exhaustive(logprobs, 4, length_penalty))
    assert len(dict(found)) == width
    assert [score for _, score in found] == pytest.approx(sorted((truth[t] for t, _ in found), reverse=True))


def test_a_second_beam_finds_what_greedy_misses():
    logprobs = table({(): (0.1, 0.5, 0.4), (2,): (0.05, 0.9, 0.05), None: (0.3, 0.4, 0.3)})
    assert run(Rules(1, 2, 0.0), logprobs)[0] == [((1, 1), pytest.approx(math.log(0.2)))]
    assert run(Rules(2, 2, 0.0), logprobs)[0][0] == ((2, 1), pytest.approx(math.log(0.36)))


def test_an_end_token_ranked_below_the_width_does_not_finish():
    logprobs = table({(): (0.3, 0.6, 0.1), None: (0.3, 0.36, 0.34)})
    assert run(Rules(1, 3, 0.0), logprobs)[0][0][0] == (1, 1, 1)


@pytest.mark.parametrize(("mode", "steps", "length"), [(True, 1, 1), (False, 1, 1), ("never", 6, 6)])
def test_only_never_waits_for_a_beam_that_wins_by_its_length(mode, steps, length):
    logprobs = table({(): (0.5, 0.4, 0.1), None: (0.005, 0.99, 0.005)})
    found, taken = run(Rules(1, 6, 1.0, mode), logprobs)
    assert (taken, len(found[0][0])) == (steps, length)


@pytest.mark.parametrize(("mode", "winner"), [(True, (END,)), (False, (1, 1, END))])
def test_false_waits_for_a_leading_beam_and_true_does_not(mode, winner):
    logprobs = table(
        {(): (0.2, 0.7, 0.1), (1,): (0.25, 0.74, 0.01), (1, 1): (0.9, 0.05, 0.05), None: (0.1, 0.5, 0.4)}
    )
    assert run(Rules(2, 6, 0.0, mode), logprobs)[0][0][0] == winner


@given(
    st.integers(0, 999),
    st.lists(st.sampled_from([0, 1, 7, 1023, 1024, 1025, 5000]), min_size=1, max_size=4),
    st.integers(1, 300),
    st.sampled_from([0, 1, 6]),
    st.sampled_from([1, 1e3, 1e20]),
)
def test_ranking_equals_a_full_sort_with_ties_gaps_and_ruled_out_tokens(seed, sizes, count, digits, spread):
    rng = np.random.default_rng(seed)
    offers = []
    for size in sizes:
        scores = rng.standard_normal(size).round(digits).astype(np.float32)
        scores[rng.random(size) < rng.choice([0, 0.5, 0.999])] = -np.inf
        offers.append(Offer(-spread * float(rng.integers(3)), scores, rng.permutation(size).astype(np.int32)))
    everything = [
        (beam, token, offer.base + score)
        for beam, offer in enumerate(offers)
        for token, score in zip(offer.tokens.tolist(), offer.scores.tolist(), strict=True)
        if score > -math.inf
    ]
    assert best(offers, count) == sorted(everything, key=lambda candidate: -candidate[2])[:count]


def test_draws_follow_the_joint_distribution_without_replacement():
    offers = [
        Offer(math.log(0.8), np.log(np.float32([0.75, 0.25]))),
        Offer(math.log(0.2), np.float32([0, -np.inf])),
    ]
    rng = np.random.default_rng(0)
    pairs = Counter(frozenset((c.beam, c.token) for c in drawn(offers, 2, rng)) for _ in range(3000))
    # Of 0.6, 0.2 and 0.2, the two small ones are both drawn with probability 2 x 0.2 x 0.2 / 0.8.
    assert pairs[frozenset([(0, 1), (1, 0)])] / 3000 == pytest.approx(0.1, abs=0.02)
    assert pairs[frozenset([(0, 0), (1, 0)])] / 3000 == pytest.approx(0.45, abs=0.03)
    assert len(pairs) == 3
    assert [c.score for c in drawn(offers, 9, rng)] == pytest.approx(np.log([0.6, 0.2, 0.2]))
