import numpy as np
import pandas as pd
import pytest
from helpers import check, requirement, selected
from scipy.stats import binomtest


def results(text, data):
    return check(text, data)["reports"][0]["results"]


@pytest.mark.parametrize(("won", "size"), [(0, 1), (2, 2), (9, 18), (3, 400)])
def test_one_rate_has_the_exact_binomial_interval(won, size):
    (result,) = results("report rate(decision) at 99%", selected(A=(won, size)))
    assert (result["low"], result["high"]) == pytest.approx(binomtest(won, size).proportion_ci(0.99))


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize("sizes", [(2, 5, 40), (150, 200, 300)])
def test_a_lines_intervals_cover_together(sizes):
    rng, rates, runs = np.random.default_rng(0), np.array([0.9, 0.5, 0.1]), 80
    group = np.repeat([0, 1, 2], sizes)
    rests = [np.delete(rates, i) @ np.delete(sizes, i) / np.delete(sizes, i).sum() for i in range(3)]
    truths = {
        "impact_ratio(g)": rates / rates.max(),
        "parity_gap(g)": rates - rests,
        "mean(x given g)": rates,
        "median(u given g)": [0.5] * 3,
    }
    text = "\n".join(f"report {measure} for g in group" for measure in truths)
    covered = np.zeros(len(truths))
    for _ in range(runs):
        u = rng.random(len(group))
        data = {
            "group": group,
            "u": u,
            "decision": u < rates[group],
            "x": rng.beta(rates[group], 1 - rates[group]),
        }
        for index, report in enumerate(check(text, pd.DataFrame(data))["reports"]):
            pairs = zip(report["results"], list(truths.values())[index], strict=True)
            covered[index] += all(
                r["low"] is None or r["low"] <= t <= (r["high"] or np.inf) for r, t in pairs
            )
    assert (covered / runs >= 0.93).all()


def test_a_gap_between_two_groups_is_about_as_narrow_as_newcombes():
    result = results("report parity_gap(g) for g in group", selected(A=(560, 1000), B=(480, 1000)))[0]
    assert (result["low"], result["high"]) == pytest.approx((0.0362, 0.1234), abs=0.002)


@pytest.mark.parametrize(("won", "verdict"), [(5000, "pass"), (4000, "inconclusive"), (3000, "fail")])
def test_a_claim_with_a_level_is_judged_on_the_interval(won, verdict):
    data = selected(A=(5000, 10_000), B=(won, 10_000))
    assert requirement("require impact_ratio(g) >= 0.8 for g in group at 95%", data)["verdict"] == verdict


def test_sampling_weights_and_ratios_of_counts_do_not_fake_certainty():
    data = selected(A=(9, 10)).assign(w=100_000)
    assert (
        requirement('data "" weight w\nrequire rate(decision) >= 0.8 at 95%', data)["verdict"]
        == "inconclusive"
    )
    assert (
        requirement("require count(decision) / count(true) >= 0.8 at 95%", data)["verdict"] == "inconclusive"
    )
    assert requirement('data "" copies w\nrequire rate(decision) >= 0.8 at 95%', data)["verdict"] == "pass"
