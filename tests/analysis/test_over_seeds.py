"""pass@K, majority@K and self-BLEU, against enumeration and sacrebleu."""

import dataclasses
import itertools
from collections import Counter

import numpy as np
import pytest
import sacrebleu

from experiments.analysis import positions
from experiments.analysis.chances import majority_at, pass_at
from experiments.analysis.comparison import compare
from experiments.analysis.seeds import score_groups, word_codes
from experiments.analysis.study import Source
from experiments.errors import InputError
from experiments.metrics.text.words import WORD
from tests.analysis.synthetic import study_of
from workbench.charts.catalog import chart


def elected(ballots):
    votes = Counter(filter(None, ballots))
    winners = [ballot for ballot, n in votes.items() if n == max(votes.values())]
    return winners.count("right") / len(winners) if winners else 0


@pytest.mark.parametrize("world", range(12))
def test_chances_equal_the_mean_over_every_subset(world):
    rng = np.random.default_rng(world)
    ballots = rng.choice(["right", "right", "x", "x", "y", "z", None], rng.integers(2, 10)).tolist()
    correct = [ballot == "right" for ballot in ballots]
    for k in range(1, len(ballots) + 1):
        subsets = list(itertools.combinations(ballots, k))
        assert pass_at(k, len(ballots), sum(correct)) == pytest.approx(
            np.mean(["right" in s for s in subsets])
        )
        assert majority_at(k, ballots, correct) == pytest.approx(np.mean(list(map(elected, subsets))))


def test_a_vote_among_thousands_does_not_overflow():
    ballots = ["right"] * 1000 + ["x"] * 1000
    assert majority_at(5, ballots, [ballot == "right" for ballot in ballots]) == pytest.approx(0.5)


def answer(text):
    return {"correct": float(text == "4" or text == "4.0"), "extracted": text}


def tries(**more):
    """For every prompt: samples that say 4, 4.0, 5 and nothing, and beams that say 5, 4 and 4."""
    shared = {"check": "number", "n_tokens": 10} | more
    beams = [answer(text) | {"token_ids": [0] * 12} for text in ("5", "4", "4")]
    records = []
    for prompt in "pqr":
        sampled = enumerate(["4", "4.0", "5", None])
        records += [{"config": "a", "prompt": prompt, "seed": s} | answer(t) | shared for s, t in sampled]
        records += [{"config": "b", "prompt": prompt, "seed": 0, "beams": beams} | answer("5") | shared]
        records += [{"config": "c", "prompt": prompt, "seed": 0} | answer("4") | shared]
    study = study_of(records)
    study.configs[1].settings["beam_width"] = 3
    return study


def estimates(study, metric):
    return {row.config: row.estimate for row in compare(study, metric).rows}


def test_seeds_are_drawn_from_and_beams_are_taken_in_order():
    study = tries()
    assert estimates(study, "pass_at_1") == estimates(study, "correct") == {"a": 0.5, "b": 0, "c": 1}
    assert estimates(study, "pass_at_2") == pytest.approx({"a": 5 / 6, "b": 1})
    assert estimates(study, "majority_at_2") == pytest.approx({"a": 4 / 6, "b": 0.5})
    assert estimates(study, "majority_at_3") == pytest.approx({"a": 0.75, "b": 1})
    found = compare(study, "pass_at_4").rows[0]
    assert (found.estimate, found.n, found.over) == (1, 3, "prompts") and found.low < 0.5
    assert {"pass_at_3", "pass_at_4", "majority_at_4"} <= compare(study).measures.keys()


def test_a_deterministic_configuration_needs_no_copies_to_have_a_value_at_every_k():
    class Known(Source):
        def deterministic(self, config):
            return config.name == "c"

    assert estimates(dataclasses.replace(tries(), source=Known()), "majority_at_4") == {"a": 1, "c": 1}


@pytest.mark.parametrize(
    ("more", "metric", "cause"),
    [
        ({}, "pass_at_5", "needs 5 seeds or beams for a prompt, and the most here is 4"),
        ({}, "pass_at_0", "unknown metric"),
        ({"check": "tests"}, "majority_at_2", "a check whose answers can be counted"),
        ({"correct": None, "rep_4": 0}, "pass_at_2", "answers are checked"),
    ],
)
def test_what_has_no_value_says_why(more, metric, cause):
    with pytest.raises(InputError, match=cause):
        compare(tries(**more), metric)


def test_the_chart_plots_both_against_k_and_against_tokens():
    drawn = {(trace.xaxis, trace.name): trace for trace in chart("over_seeds", tries()).data}
    assert drawn["x", "a"].x == pytest.approx((1, 2, 3, 4), abs=0.1) and drawn["x2", "a"].x == (
        10,
        20,
        30,
        40,
    )
    assert drawn["x2", "a"].y == pytest.approx([0.5, 5 / 6, 1, 1])
    assert (drawn["x4", "b"].x, drawn["x4", "b"].y) == ((36, 36, 36), (0, 0.5, 1))


def test_self_bleu_of_many_groups_at_once_is_sacrebleus():
    rng = np.random.default_rng(0)
    groups = [
        [" ".join(rng.choice(list("abcd"), rng.integers(0, 14))) for _ in range(rng.integers(2, 6))]
        for _ in range(40)
    ]
    bleu = sacrebleu.BLEU(tokenize="none", effective_order=True)
    scores = score_groups(itertools.chain(*groups), list(map(len, groups)))
    for texts, (distinct, *_, found) in zip(groups, scores, strict=True):
        each = [bleu.sentence_score(t, texts[:i] + texts[i + 1 :]).score for i, t in enumerate(texts) if t]
        words = " ".join(texts).split()
        assert (distinct, found) == pytest.approx((len(set(words)) / len(words), np.mean(each)))


def test_words_are_those_of_every_other_metric():
    texts = ["again-and-again, it's 3.5 北京北京。\n“Again”", "", " again\tส่วน 😀😀 a.b"]
    words, lengths = word_codes(texts)
    expected = [word for text in texts for word in WORD.findall(text)]
    assert lengths.tolist() == [len(WORD.findall(text)) for text in texts]
    assert words.tolist() == [list(dict.fromkeys(expected)).index(word) for word in expected]


def test_bins_of_short_and_long_outputs_merge_exactly():
    rng = np.random.default_rng(0)
    series = [rng.random(length).tolist() for length in (0, 3, 21, 50, 127)]
    found = positions.binned(positions.sums([*series, None]))
    assert found.middles == [*(3.5 + 8 * n for n in range(15)), 123]
    for values, means in zip([*series, []], found.means, strict=True):
        expected = [np.mean(values[at : at + 8]) if at < len(values) else np.nan for at in range(0, 127, 8)]
        np.testing.assert_allclose(means, expected)
