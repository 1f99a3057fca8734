"""Nothing prefers a configuration for variety that it gains from loops or noise."""

import dataclasses

import numpy as np
import pytest

from experiments.analysis.candidates import Candidate, Search
from experiments.analysis.comparison import compare
from tests.analysis.synthetic import study_of
from workbench.charts.compact import compact


def heated(**noise):
    """Greedy loops on half of the prompts. Each other configuration is noise on that share of them."""
    rng, records = np.random.default_rng(0), []
    for name, share in noise.items():
        for prompt in range(20):
            loops, is_noise = name == "greedy" and prompt % 2, prompt < 20 * share
            rep_4 = 0 if is_noise else 0.7 if loops else rng.uniform(0.05, 0.1)
            records.append(
                {"config": name, "prompt": f"p{prompt}", "rep_4": rep_4}
                | {"degenerate": float(loops or is_noise)}
            )
    return study_of(records)


def test_only_a_sound_configuration_wins():
    comparison = compare(heated(greedy=0, warm=0, hot=0.2, noise=1))
    assert comparison.primary == ["degenerate", "rep_4"]
    verdicts = [row.verdict for row in comparison.rows if row.metric == "rep_4"]
    assert verdicts == ["baseline", "better", "explained by degeneration", "explained by degeneration"]
    board = comparison.scoreboard
    assert [line.config for line in board.sorted_by("rep_4")] == ["warm", "greedy", "noise", "hot"]
    assert "Repeated 4-grams: warm is better than greedy" in " ".join(board.headline)
    assert "hot (4 of 20 outputs) and noise (20 of 20 outputs)" in board.headline[-1]
    assert [name for name, entries in compact(comparison).rows if entries[1].best] == ["warm"]


@pytest.mark.parametrize("noise", [{"noise": 1, "warm": 0}, {"noise": 1, "greedy": 0}])
def test_a_noisy_baseline_is_not_ahead_either(noise):
    comparison = compare(heated(**noise), "rep_4")
    assert comparison.rows[1].verdict == "explained by degeneration"
    assert "worse" not in str(comparison) and "better" not in str(comparison)


def test_a_noisy_candidate_cannot_win():
    sound = Candidate("sound", "m", {}, 0.1)
    noisy = dataclasses.replace(sound, name="noisy", score=0, degenerates=True)
    measure = compare(heated(warm=0)).measures["rep_4"]
    assert Search(1, measure, False, "", 2, 20, [sound, noisy]).best("m") == sound
