"""Seeded simulations of the intervals. Each trial is a stratum of one table, so that one run has them all."""

import os

import numpy as np
import pandas as pd
import pytest
from helpers import check, requirement, selected
from scipy import stats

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
    coverage = np.mean(~((ends[:, 0] > truth) | (ends[:, 1] < truth)))
    print(f"{name}: {coverage:.3f} of {len(ends)}")
    assert coverage >= 0.93


@pytest.mark.long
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


def share_that_pass(rates):
    won = np.random.default_rng(0).binomial(600, rates, (TRIALS // 2, 6))
    passed = []
    for part in np.split(won, len(won) // 20):
        cells = [
            (trial, group, decision, count if decision else 600 - count)
            for (trial, group), count in np.ndenumerate(part)
            for decision in (0, 1)
        ]
        rows = pd.DataFrame(cells, columns=["trial", "group", "decision", "n"])
        line = 'data "x" copies n\nrequire impact_ratio(g) >= 0.8 for t in trial for g in group at 95%'
        verdicts = np.array([result["verdict"] for result in requirement(line, rows)["results"]])
        passed += (verdicts.reshape(-1, 6) == "pass").all(axis=1).tolist()
    print(f"six groups of 600 with the rates {rates} pass {np.mean(passed):.3f} of {len(passed)}")
    return np.mean(passed)


@pytest.mark.long
def test_a_pass_needs_no_correction_for_the_number_of_groups():
    assert share_that_pass([0.5] * 6) >= 0.45
    assert share_that_pass([0.5, 0.45, 0.45, 0.45, 0.45, 0.4]) <= 0.05


def test_a_failure_does():
    line = "require selection_rate(g) >= 0.5 for g in group at 95%"
    others = dict.fromkeys("BCDEF", (90, 100))
    assert requirement(line, selected(A=(39, 100)))["verdict"] == "fail"
    among_six = requirement(line, selected(A=(39, 100), **others))
    assert among_six["verdict"] == "inconclusive"
    assert among_six["results"][0]["high"] > 0.5
