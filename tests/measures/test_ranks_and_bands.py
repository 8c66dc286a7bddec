"""`rank`, `round` and `bands`, and the pay reports that rest on them."""

import itertools
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from helpers import check, refusal, value

import fairlogic

SEXES = 'let women = sex == "F"\nlet men = sex == "M"\n'


def figures(policy, table):
    return {report["name"]: report["results"] for report in check(policy, table)["reports"]}


def values(results):
    return [result["value"] for result in results]


def by_row(formula, table, before=""):
    report = check(
        f"{before}\nreport mean({formula} given g) for g in id", table.assign(id=range(len(table)))
    )
    return values(report["reports"][0]["results"])


def test_rank_agrees_with_pandas():
    x = pd.Series(np.random.default_rng(0).integers(0, 12, 40)).where(np.arange(40) % 9 > 0)
    expected = x.rank(method="min", ascending=False)
    assert by_row("rank(x)", pd.DataFrame({"x": x})) == [None if np.isnan(own) else own for own in expected]


def test_rank_counts_copies_and_selects_the_best():
    assert by_row("rank(x)", pd.DataFrame({"x": [3, 2, 1], "n": [5, 2, 1]}), "data copies n") == [1, 6, 8]
    table = pd.DataFrame({"sex": ["F", "M"] * 100, "s": np.arange(200.0)})
    assert values(figures("report rate(rank(s) <= 25 given g) for g in sex", table)[None]) == [0.12, 0.13]


def test_a_blank_score_may_push_a_row_out_of_the_best():
    table = pd.DataFrame({"sex": [*"FMFM", "M"], "score": [4, 3, 2, 1, None]})
    policy = 'let decision = rank(score) <= 3\nrequire selection_rate(sex == "F") >= 0.6'
    assert check(policy, table)["requirements"][0]["results"][0]["possible"] == [0.5, 1]


@pytest.mark.parametrize("places", [-1, 0, 1, 2])
def test_round_takes_halves_away_from_zero(places):
    texts = ["1.005", "2.675", "-2.5", "0.5", "15", "-25", "0.049999", "1234567.845", "0.3", "8.345"]
    expected = [float(Decimal(text).quantize(Decimal(1).scaleb(-places), ROUND_HALF_UP)) for text in texts]
    table = pd.DataFrame({"x": list(map(float, texts))})
    assert by_row(f"round(x, {places})", table) == pytest.approx(expected, rel=1e-13)
    assert [value(f"round(mean(x), {places})", table[row : row + 1]) for row in range(len(texts))] == expected
    assert all(value(f"count(round(x, {places}) == {own})", table) == expected.count(own) for own in expected)


@pytest.mark.parametrize("seed", range(4))
def test_bands_agree_with_sharing_each_place_among_the_tied(seed):
    rng = np.random.default_rng(seed)
    size = 41 + seed
    table = pd.DataFrame({"pay": rng.integers(0, 4 + seed, size), "f": rng.integers(0, 2, size), "n": 1})
    table = table.assign(years=rng.integers(0, 30, size)).sort_values("pay")
    places = table.groupby("pay")[["f", "years"]].transform("mean")
    edges = [-(-band * size // 4) for band in range(5)]
    bands = [places[low:high] for low, high in itertools.pairwise(edges)]
    expected = [own for band in bands for own in (len(band), band.f.mean(), band.years.mean())]
    line = "report count(q), rate(f given q), mean(years given q) for q in bands(pay, 4)"
    assert values(figures(line, table.sample(frac=1, random_state=0))[None]) == pytest.approx(expected)
    counts = table.groupby(["pay", "f", "years"], as_index=False).sum()
    assert values(figures(f"data copies n\n{line}", counts)[None]) == pytest.approx(expected)


def test_a_band_is_a_group_that_can_be_named_and_required():
    table = pd.DataFrame({"sex": ["F"] * 5 + ["M"] * 4, "pay": [1, 2, 3, 4, None, 5, 6, 7, 8]})
    line = check('data optional pay\nrequire share(sex == "F") >= 0.3 for q in bands(pay, 2)', table)[
        "requirements"
    ][0]
    assert (line["verdict"], line["missing"]) == ("fail", 1)
    assert [value(f'share(sex == "F" given {own["group"]})', table) for own in line["results"]] == [1, 0]
    assert "no row has a band" in refusal(
        lambda: check("data where bands(pay, 2) == 1\nreport count(true)", table)
    )


def test_eu_quartiles_are_equal_whatever_the_ties():
    sexes = ["F"] * 50 + ["M"] * 10 + ["F"] * 10 + ["M"] * 30
    table = pd.DataFrame({"sex": sexes, "pay": [12.0] * 60 + list(np.linspace(13, 30, 40)), "category": "a"})
    table["variable_pay"] = [None, 2] * 50
    reports = figures(f'{SEXES}use "eu-pay-gap"', table)
    women = [(own["rows"], Fraction(own["exact"])) for own in reports["quartiles"][::2]]
    assert women == [(25, Fraction(5, 6)), (25, Fraction(5, 6)), (25, Fraction(11, 15)), (25, 0)]
    basic = (table.pay - table.variable_pay.fillna(0)).groupby(table.sex).mean()
    assert values(reports["basic pay by category"]) == [pytest.approx(1 - basic.F / basic.M)]
    assert values(reports["variable pay"])[2:] == [0.5, 0.5]


def test_the_uk_governments_example():
    # Of 4,500 employees, 55 are not on full pay. The first quarter ends within a tie of 36 women and 4 men.
    women = [(10, 1002), (11, 36), (14, 1000), (20, 1047), (None, 40)]
    men = [(10, 100), (11, 4), (15, 700), (30, 556), (None, 15)]
    bonuses = {
        "F": [(2225, 1200), (387.5, 800), (None, 1125)],
        "M": [(2300, 800), (610, 500), (0, 75)],
    }

    def spread(counted):
        return [amount for amount, count in counted for _ in range(count)]

    table = pd.DataFrame(
        {
            "sex": ["F"] * 3125 + ["M"] * 1375,
            "pay": spread(women + men),
            "bonus": spread(bonuses["F"] + bonuses["M"]),
        }
    )
    reports = figures(f'{SEXES}use "uk-pay-gap"', table)
    means = table.groupby("sex").pay.mean()
    assert values(reports["hourly pay"]) == pytest.approx([1 - means.F / means.M, 0.0667], abs=5e-5)
    assert values(reports["bonus pay"]) == pytest.approx([0.097, 0.033], abs=5e-4)
    assert values(reports["who got a bonus"]) == pytest.approx([0.640, 0.945], abs=5e-4)
    assert [own["rows"] for own in reports["quarters"][::2]] == [1112, 1111, 1111, 1111]
    assert [own * 1112 for own in values(reports["quarters"][:2])] == pytest.approx([1002 + 9, 100 + 1])
    second = [27 + 1000, 3 + 81]
    assert [own * 1111 for own in values(reports["quarters"][2:4])] == pytest.approx(second)


def test_infer_refuses_a_rank_of_its_own_scores_by_name():
    policy = fairlogic.parse("1: x > 0 -> score\nrequire rate(rank(score) <= 2 given x > 0) <= 0.5")
    assert "it uses `rank`" in refusal(lambda: policy.infer(pd.DataFrame({"x": [0, 1, 2]})))
