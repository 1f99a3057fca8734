import pytest

from experiments.benchmarks.timing import median_interval


@pytest.mark.parametrize(
    ("count", "ranks"),
    [(1, (1, 1)), (8, (1, 8)), (9, (2, 8)), (20, (6, 15)), (41, (14, 28)), (100, (40, 61))],
)
def test_a_medians_interval_has_the_ranks_of_the_sign_test(count, ranks):
    assert median_interval(range(count, 0, -1)) == ((count + 1) / 2, *ranks)
