import pytest

from experiments.analysis.raters import agreement
from experiments.analysis.study import Vote


def votes_of(rater, winners):
    """a, b or = for each prompt, and a dot for none. Raters see the two on different sides."""
    sides = ("a", "b") if rater == "first" else ("b", "a")
    return [
        Vote(
            *sides, {sides[0]: "left", sides[1]: "right", "=": "tie"}[winner], str(prompt), rater, str(prompt)
        )
        for prompt, winner in enumerate(winners)
        if winner != "."
    ]


def test_two_raters_by_hand():
    found = agreement(votes_of("first", "abaaaaaaba") + votes_of("second", "bbbaabaaaa"))
    # Of 20 votes 14 are for a, and 4 pairs are split.
    assert (found.raters, found.pairs, found.share) == (2, 10, 0.6)
    assert found.alpha == pytest.approx(1 - 19 * 4 / (14 * 6))
    assert found.share_interval[0] < 0.6 < found.share_interval[1]
    assert found.alpha_interval[0] < 0 < found.alpha < found.alpha_interval[1]


def test_three_raters_with_ties_and_gaps():
    found = agreement(votes_of("first", "aa=b") + votes_of("second", "ab=.") + votes_of("third", "b..."))
    # The last prompt has one rater. Of the other 7 votes, 1 + 0 + 2 are matched.
    assert (found.raters, found.pairs, found.alpha_interval) == (3, 3, None)
    assert found.share == pytest.approx((1 / 3 + 0 + 1) / 3)
    assert found.alpha == pytest.approx(1 - 4 / ((49 - 9 - 4 - 4) / 6))


def test_nothing_is_claimed_without_overlap_or_variety():
    assert agreement(votes_of("first", "ab..") + votes_of("second", "..ab")) is None
    assert agreement(votes_of("first", "ab") * 2) is None
    alike = agreement(votes_of("first", "aaaaaa") + votes_of("second", "aaaaaa"))
    assert (alike.share, alike.alpha) == (1, None) and alike.share_interval[0] < 0.7
