"""Seeded simulations with prompt effects and skewed noise, against known truths."""

import numpy as np
import pytest
from scipy import stats

from experiments.analysis.estimates import change, estimate
from experiments.analysis.intervals import Spread, holm, samples_needed, share_interval
from experiments.analysis.tags import SAMPLE
from experiments.analysis.verdicts import FINDINGS, PairedTest, decide
from experiments.metrics.measures import known_measures

pytestmark = pytest.mark.slow

WORLDS = {
    "ms_per_token": lambda rng, effect: np.exp(0.2 * effect) * (10 + rng.exponential(1, effect.shape)),
    "rep_4": lambda rng, effect: rng.beta(0.7, np.exp(1.3 + 0.6 * effect)),
    "longest_repeat": lambda rng, effect: rng.lognormal(1.5 + 0.4 * effect, 0.6).round(),
    "correct": lambda rng, effect: 1.0 * (rng.logistic(size=effect.shape) < 0.5 + 1.5 * effect),
}
MEASURES = known_measures()


def sample_of(values):
    """Of an array with a row for each prompt and a column for each seed."""
    sample = np.zeros(values.size, SAMPLE)
    sample["prompt"], sample["seed"] = np.indices(values.shape).reshape(2, -1)
    sample["value"], sample["round"], sample["text"] = values.ravel(), -1, np.arange(values.size)
    sample["run"] = sample["seed"]
    return sample


def effects(rng, prompts, seeds):
    return rng.normal(size=(prompts, 1)).repeat(seeds, axis=1)


@pytest.mark.parametrize("name", WORLDS)
def test_intervals_cover_93_to_97_percent(name):
    rng, world, measure = np.random.default_rng(1), WORLDS[name], MEASURES[name]
    ours, theirs = (world(rng, effects(rng, 500_000, 1) + shift) for shift in (0, 0.5))
    if measure.ratio:
        truth, true_change = stats.gmean(ours.ravel()), stats.gmean((theirs / ours).ravel())
    else:
        truth, true_change = ours.mean(), (theirs - ours).mean()
    covered = []
    for _ in range(1500):
        effect = effects(rng, 24, 3)
        base, other = sample_of(world(rng, effect)), sample_of(world(rng, effect + 0.5))
        level, moved = estimate(base, measure), change(other, base, measure)
        covered.append((level.low <= truth <= level.high, moved.low <= true_change <= moved.high))
    assert np.mean(covered, axis=0) == pytest.approx(0.95, abs=0.02)


@pytest.mark.parametrize(("prompts", "seeds"), [(24, 3), (4, 2), (1, 5)])
def test_identical_configurations_are_called_different_at_most_5_percent_of_the_time(prompts, seeds):
    """Any finding at all counts, among two configurations and four measures."""
    rng, runs, alarms = np.random.default_rng(2), 400, 0
    for _ in range(runs):
        effect, tests = effects(rng, prompts, seeds), []
        for name, world in WORLDS.items():
            base, *others = (sample_of(world(rng, effect)) for _ in range(3))
            tests += [
                PairedTest(MEASURES[name], change(other, base, MEASURES[name]), None) for other in others
            ]
        alarms += any(outcome.verdict in FINDINGS for outcome in decide(tests))
    assert alarms / runs <= 0.05


def test_the_samples_said_to_do_find_the_effect_four_times_in_five():
    n = samples_needed(0.5, tests=10)
    draws = np.random.default_rng(3).normal(0.5, 1, (4000, n))
    assert np.mean(stats.ttest_1samp(draws, 0, axis=1).pvalue < 0.005) == pytest.approx(0.8, abs=0.03)


def test_without_skew_or_clusters_the_textbook_intervals_come_out():
    values = np.array([1.0, 2, 4, 6, 7])
    student, spread = stats.ttest_1samp(values, 0), Spread.of(values)
    assert spread.interval() == pytest.approx(tuple(student.confidence_interval()))
    assert spread.p_value(spread.mean) == pytest.approx(student.pvalue)
    for passes in (0, 3, 10):
        wilson = stats.binomtest(passes, 10).proportion_ci(method="wilson")
        assert share_interval(1.0 * (np.arange(10) < passes), 10) == pytest.approx(tuple(wilson))


def test_holm_on_paper():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


@pytest.mark.parametrize("name", ["perplexity", "win_rate"])
def test_weighted_intervals_cover_at_least_93_percent(name):
    """Short texts are the surprising ones, and prompts get unequal numbers of votes."""

    def draw(prompts):
        sizes = np.where(rng.random(prompts) < 0.4, 6, rng.integers(30, 300, prompts))
        if name == "perplexity":
            sample = sample_of(np.exp(rng.normal(3 + 20 / sizes, 0.4))[:, None])
            sample["weight"] = sizes
            return sample
        prompt = np.repeat(np.arange(prompts), sizes // 30 + 1)
        sample = sample_of(1.0 * (rng.random(len(prompt)) < rng.beta(3, 2, prompts)[prompt])[:, None])
        sample["prompt"], sample["weight"] = prompt, 1
        return sample

    rng, measure = np.random.default_rng(4), MEASURES[name]
    truth = estimate(draw(200_000), measure).value
    found = [estimate(draw(24), measure) for _ in range(1500)]
    assert np.mean([each.low <= truth <= each.high for each in found]) == pytest.approx(0.95, abs=0.02)
