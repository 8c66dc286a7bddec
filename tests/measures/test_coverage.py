"""Seeded simulations of the intervals. Each trial is a stratum of one table, so that one run has them all."""

import os

import numpy as np
import pandas as pd
import pytest
from helpers import check
from scipy import stats

import fairlogic

# Set COVERAGE_TRIALS for a longer run.
TRIALS = int(os.environ.get("COVERAGE_TRIALS", 400))


def intervals(measure, draw, before=""):
    """Each trial's own 95% interval: none of them is corrected for the others, as all pass this bound."""
    rng = np.random.default_rng(0)
    ends = []
    for _ in range(TRIALS // 100):
        rows = pd.concat(pd.DataFrame(draw(rng)).assign(trial=trial) for trial in range(100))
        line = f"{before}\nrequire {measure} >= -1e9 for t in trial at 95%"
        results = check(line, rows)["requirements"][0]["results"]
        ends += [(result["low"], result["high"]) for result in results]
    return np.array(ends, float)


def assert_covers(ends, truth, name):
    coverage = 1 - np.mean((ends[:, 0] > truth) | (ends[:, 1] < truth))
    print(f"{name}: {coverage:.3f} of {len(ends)}")
    assert coverage >= 0.93


@pytest.mark.parametrize("sizes", [(30, 30), (30, 300)])
@pytest.mark.parametrize("law", [stats.beta(2, 5), stats.lognorm(1)], ids=["beta", "log-normal"])
def test_a_gap_in_means_is_near_welchs_and_covers(law, sizes):
    widths = []

    def draw(rng):
        first, second = (law.rvs(size, random_state=rng) for size in sizes)
        widths.append(np.ptp(stats.ttest_ind(first, second, equal_var=False).confidence_interval()))
        return {"x": np.append(first, second), "a": np.repeat([True, False], sizes)}

    ends = intervals("mean(x given a) - mean(x given !a)", draw)
    ratios = np.ptp(ends, axis=1) / widths
    assert_covers(ends, 0, f"gap {law.dist.name} {sizes}, at most {ratios.max():.3f} of Welch's width")
    assert 0.999 <= ratios.min() <= ratios.max() <= 1.25


@pytest.mark.parametrize(("size", "shift"), [(40, 1), (40, 2.5), (400, 1)])
def test_auc(size, shift):
    def draw(rng):
        label = np.arange(size) < size // 4
        return {"x": rng.normal(shift * label), "y": label}

    assert_covers(intervals("auc(x, y)", draw), stats.norm.cdf(shift / 2**0.5), f"auc {size} {shift}")


def test_controlled_gaps():
    def draw(rng):
        a = np.arange(200) < 40
        z = rng.normal(a)
        noise = (rng.lognormal(0, 0.7, 200) - np.exp(0.245)) * (1 + a)
        return {"a": a, "z": z, "x": 2 * z + a + noise, "y": rng.logistic(size=200) < 0.5 * z - 0.7 * a}

    assert_covers(intervals("adjusted_gap(x, a, !a, {z})", draw), 1, "adjusted gap")
    assert_covers(intervals("adjusted_odds_ratio(y, a, !a, {z})", draw), np.exp(-0.7), "adjusted odds")


def test_groups_known_by_probability():
    def draw(rng):
        p = rng.beta(0.4, 0.8, 600)
        return {"p": p, "q": 1 - p, "decision": rng.random(600) < np.where(rng.random(600) < p, 0.45, 0.7)}

    before = 'sensitive race probabilities "B": p, "W": q'
    assert_covers(intervals('ratio(race == "B", race == "W")', draw, before), 0.45 / 0.7, "probable ratio")


def six_groups(rates, rng):
    rows = pd.concat(
        pd.DataFrame({"trial": trial, "group": np.repeat(range(6), 2), "decision": [1, 0] * 6, "n": counts})
        for trial in range(TRIALS // 2)
        for counts in [np.ravel([(won, 600 - won) for won in rng.binomial(600, rates)])]
    )
    policy = fairlogic.parse('data "x" copies n\nrequire impact_ratio(g) >= 0.8 for g in group at 95%')
    return pd.Series([policy.check(part).verdict for _, part in rows.groupby("trial")])


def test_a_pass_needs_no_correction_and_a_failure_does():
    rng = np.random.default_rng(0)
    equal = (six_groups([0.5] * 6, rng) == "pass").mean()
    on_the_bound = six_groups([0.5, 0.4, 0.4, 0.4, 0.4, 0.4], rng)
    one_on_it = (six_groups([0.5, 0.45, 0.45, 0.45, 0.45, 0.4], rng) == "pass").mean()
    failed = (on_the_bound == "fail").mean()
    print(f"equal groups pass {equal:.3f}; on the bound {one_on_it:.3f} pass, {failed:.3f} fail")
    assert equal >= 0.45
    assert one_on_it <= 0.05
    assert failed <= 0.05
