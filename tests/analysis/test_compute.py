"""Methods are compared with what they spend, and at equal cost."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import special

import workbench
from experiments.analysis.comparison import compare
from experiments.analysis.costs import cost_curves, fair_cost
from experiments.analysis.equal_cost import Point, paired_at_equal_cost
from experiments.analysis.estimates import change
from experiments.analysis.study import Config
from experiments.decoding.method import METHODS
from experiments.errors import InputError
from experiments.history import store
from experiments.jobs.outline import outline
from experiments.metrics.measures import known_measures
from experiments.spec import files
from tests.analysis.synthetic import budgets
from workbench.charts import tables
from workbench.charts.catalog import chart, default_chart
from workbench.charts.latex import latex
from workbench.charts.report import report


@pytest.fixture(scope="module")
def study():
    return budgets(np.random.default_rng(0), 200, {"vote": 0.1, "likeliest": 1.0}, costs={"likeliest": 1.5})


def means(study, column):
    return study.trials.groupby("config")[column].mean()


def test_cost_is_primary_and_no_verdict_comes_without_it(study):
    assert compare(dataclasses.replace(study, primary=["correct"])).primary == [
        "correct",
        "tokens_spent",
        "gflops",
    ]
    comparison = compare(study, "correct")
    assert comparison.rows[-1].verdict == "better"
    spent = f"spending {means(study, 'tokens_spent').iloc[4]:.0f}"
    for text in (
        comparison.scoreboard.headline[0],
        comparison.summaries[-1].text,
        comparison.rows[-1].reading,
    ):
        assert "better" in text and spent in text


def test_the_difference_at_equal_cost_is_read_off_the_curves(study):
    comparison = compare(study)
    cost, row = comparison.equal_cost.pairs[-1]
    right, spent = means(study, "correct"), means(study, "tokens_spent")
    likeliest = [f"likeliest [method.n={n}]" for n in (1, 2, 4, 8)]
    assert (row.config, row.baseline, cost) == (
        "likeliest",
        "vote",
        pytest.approx(spent["vote [method.n=8]"]),
    )
    there = np.interp(np.log(cost), np.log(spent[likeliest]), right[likeliest])
    assert row.change == pytest.approx(there - right["vote [method.n=8]"]) and row.verdict == "better"
    # Greedy decoding costs less than any point of `likeliest`, so those two do not overlap.
    assert [(pair.row.config, pair.row.baseline) for pair in comparison.equal_cost.pairs[:-1]] == [
        ("vote", "greedy")
    ]
    for text in (str(comparison), tables.markdown(comparison), latex(comparison), report(study)):
        assert "At equal cost, likeliest is better than vote" in text and "Both" in text


def test_the_chart_has_a_curve_for_each_method_and_is_the_default(study):
    assert default_chart(study) == "compute"
    curves = {trace.name: trace for trace in chart("compute", study, cost="gflops").data if trace.name}
    names = [f"vote [method.n={n}]" for n in (1, 2, 4, 8)]
    assert list(curves) == ["greedy", "vote", "likeliest"]
    assert curves["vote"].x == pytest.approx(means(study, "gflops")[names].tolist())
    assert curves["vote"].y == pytest.approx(means(study, "correct")[names].tolist())
    with pytest.raises(InputError, match="is not a cost"):
        chart("compute", study, cost="correct")


def test_bars_at_one_cost_stand_side_by_side():
    figure = chart("compute", budgets(np.random.default_rng(0)))
    shown = [trace for trace in figure.data if trace.error_y.array and trace.error_y.visible is not False]
    bars = [
        (x, y - minus, y + plus)
        for trace in shown
        for x, y, minus, plus in zip(
            trace.x, trace.y, trace.error_y.arrayminus, trace.error_y.array, strict=True
        )
    ]
    assert len(bars) == 9 and not [
        a for a, b in itertools.pairwise(sorted(bars)) if a[0] == b[0] and a[2] > b[1]
    ]


def test_budgets_named_one_by_one_make_one_curve_and_a_second_model_is_costed_in_flops():
    settings = {
        "greedy": {"beam_width": 1},
        "wide": {"beam_width": 4},
        "eight": {"method": {"type": "best_of", "n": 8, "by": "majority"}},
        "two": {"method": {"type": "best_of", "n": 2, "by": "majority"}},
        "contrast": {"method": {"type": "contrastive", "alpha": 0.1}},
    }
    setups = [Config(name, name, {}, own, None) for name, own in settings.items()]
    assert [(curve.name, [config.name for config in curve.configs]) for curve in cost_curves(setups)] == [
        ("beam search", ["greedy", "wide"]),
        ("best_of by majority", ["two", "eight"]),
        ("contrast", ["contrast"]),
    ]
    costs = ("tokens_spent", "gflops")
    assert (fair_cost(setups[:4], costs), fair_cost(setups, costs)) == costs


@pytest.mark.slow
@pytest.mark.parametrize(("name", "prompts"), [("correct", 30), ("correct", 100), ("chrf", 30)])
def test_the_interval_at_equal_cost_covers_93_to_97_percent(name, prompts):
    """Hard prompts cost more, and costs are noisy, so the place where the curves are read is uncertain."""
    rng, measure = np.random.default_rng(5), known_measures()[name]

    def curves(count):
        ease = rng.normal(0, 1.5, count)
        for gain, price in ((0.9, 1.4), (0.4, 1.0)):
            points = []
            for n in (2, 4, 8):
                chance = special.expit(ease - 1 + gain * np.log2(n))
                quality = (
                    1.0 * (rng.random(count) < chance)
                    if measure.binary
                    else 20 * chance + rng.normal(40, 1, count)
                )
                cost = n * price * rng.lognormal(3 - 0.2 * ease, 0.5)
                points.append(Point(cost.mean(), pd.Series(quality), pd.Series(cost / cost.mean() - 1)))
            yield sorted(points, key=lambda point: point.cost)

    def found(count):
        return change(*paired_at_equal_cost(*curves(count), measure)[1:], measure)

    truth = found(400_000).value
    covered = np.mean([each.low <= truth <= each.high for each in map(found, [prompts] * 600)])
    print(name, prompts, covered)
    assert covered == pytest.approx(0.95, abs=0.02)


def test_a_methods_candidates_are_one_try_and_no_beams(study):
    beams = [
        [{"correct": 1, "token_ids": [1]}] * 3 if "[" in name else None for name in study.trials["config"]
    ]
    chosen = dataclasses.replace(study, trials=study.trials.assign(beams=beams))
    assert not [name for name in compare(chosen).measures if "_at_" in name]


def test_what_a_users_method_records_may_be_primary(monkeypatch):
    monkeypatch.setattr(METHODS, "_plugged_in", {})

    class Counting(workbench.Method):
        async def decode(self, branch):
            return branch

    described = {"prompts": ["Hello"], "primary": ["retries"]}
    assert outline(store.database(), files.load(described | {"base": {"method": "counting"}})).configs
    with pytest.raises(InputError, match="unknown metric 'retries'"):
        outline(store.database(), files.load(described))
