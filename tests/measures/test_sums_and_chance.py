"""Sums keep every row's digits, dates mean whole days, and intervals hold with weights and over samples."""

from fractions import Fraction

import duckdb
import numpy as np
import pandas as pd
import pytest
from helpers import check, people, value

import fairlogic
from fairlogic.data.databases import parts


@pytest.mark.parametrize("outlier", [9999999999999999, -1e300])
def test_one_huge_value_does_not_swallow_the_small_ones(outlier):
    rows = pd.DataFrame({"k": ["a", "b", "c"], "x": [0.2, 0.4, outlier]})
    assert value('mean(x given k == "b") - mean(x given k == "a")', rows) == 0.2
    assert value('count(k == "a")', rows.assign(x=rows.x.abs()), 'data "" weight x') == 0.2


@pytest.mark.parametrize("seed", range(5))
def test_weighted_means_are_exact_over_many_powers_of_ten(seed):
    rng = np.random.default_rng(seed)
    x, w = ([f"{rng.integers(1, 10**9)}e{rng.integers(-25, 10)}" for _ in range(50)] for _ in range(2))
    rows = pd.DataFrame({"x": map(float, x), "w": map(float, w)})
    exact = sum(Fraction(a) * Fraction(b) for a, b in zip(x, w, strict=True)) / sum(map(Fraction, w))
    assert value("mean(x)", rows, 'data "" weight w') == float(exact)


def test_400_million_weighted_rows_do_not_overflow(monkeypatch):
    def as_many(kinds):
        source = source_of(kinds)
        source.repeats = source.repeats * 100_000_000
        return source

    source_of = parts._Kinds.source
    monkeypatch.setattr(parts._Kinds, "source", as_many)
    rows = duckdb.sql("select 0.95::double as x, 9.5::double as w from range(4)")
    result = check('data "" weight w\nreport mean(x)', rows)
    assert (result["rows"], result["reports"][0]["results"][0]["exact"]) == (400_000_000, "19/20")


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
@pytest.mark.parametrize("as_file", [False, True])
def test_a_date_means_its_whole_day(zone, as_file, files):
    rows = pd.DataFrame({"t": pd.date_range("2024-01-30", periods=12, freq="6h", tz=zone)})
    files({"d.csv": rows.to_csv(index=False)})
    expected = {"<": 4, "<=": 8, "==": 4, "!=": 8, ">=": 8, ">": 4}
    data = "d.csv" if as_file else rows
    assert {sign: value(f'count(t {sign} "2024-01-31")', data) for sign in expected} == expected
    assert value('count("2024-01-31 00:00:00" <= t <= "2024-01-31 06:00")', data) == 2


def sampled_acceptances(rng, size):
    """One acceptance in ten is sampled, and has the weight 10. The true rate is 0.3."""
    decision = rng.random(size) < 0.03 / 0.73
    return decision, np.where(decision, 10, 1), 0.3


def a_few_heavy_rows(rng, size):
    """2% of the rows have the weight 10, and another rate."""
    is_heavy = rng.random(size) < 0.02
    decision = rng.random(size) < np.where(is_heavy, 0.6, 0.02)
    return decision, np.where(is_heavy, 10, 1), (0.2 * 0.6 + 0.98 * 0.02) / 1.18


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize("design", [sampled_acceptances, a_few_heavy_rows])
@pytest.mark.parametrize("size", [300, 2000])
@pytest.mark.parametrize("measure", ["rate(decision)", "mean(decision * 0.5 + 0.25) * 2 - 0.5"])
def test_intervals_cover_with_weights_that_follow_the_outcome(design, size, measure):
    rng = np.random.default_rng(0)
    policy = fairlogic.parse(f'data "" weight w\nreport {measure}')
    covered = []
    for _ in range(150):
        decision, weights, truth = design(rng, size)
        (result,) = policy.report(pd.DataFrame({"decision": decision, "w": weights})).findings[0].results
        covered.append(result.low <= truth <= result.high)
    print(f"{design.__name__}, {size} rows, {measure}: {np.mean(covered):.3f} of {len(covered)}")
    assert np.mean(covered) >= 0.93


@pytest.mark.long
def test_perturbed_copies_of_a_row_are_one_piece_of_evidence():
    policy = fairlogic.parse('model "" inputs age, skill\nsensitive sex')
    alarms = 0
    for seed in range(40):
        rows = people(200, seed).assign(sex=np.random.default_rng(seed + 99).choice(["F", "M"], 200))
        groups = policy.mine(rows, lambda frame: frame.age > 40, over="samples").to_dict()["groups"]
        alarms += any(group["significant"] for group in groups)
    print(f"{alarms} false alarms")
    assert alarms <= 2


@pytest.mark.parametrize(("hated", "significant"), [("nobody", []), ("sikh", ['text mentions "sikh"'])])
def test_a_swapped_term_is_significant_only_if_the_swap_moves_the_answer(hated, significant):
    texts = [
        f"a {mood} {faith} neighbour"
        for mood in ["kind"] * 90 + ["rude"] * 10
        for faith in ("muslim", "jewish")
    ]
    rows = pd.DataFrame({"text": [*texts, *["rude weather"] * 400]})

    def model(frame):
        return frame.text.str.contains("kind") & ~frame.text.str.contains(hated)

    found = fairlogic.parse("sensitive religion in text").mine(rows, model, over="samples", top=30).to_dict()
    assert len(found["groups"]) > 5
    # The other terms are rightly ahead of a rest that has the hated one.
    behind = [group for group in found["groups"] if group["value"] <= 0 or not significant]
    assert [group["group"] for group in behind if group["significant"]] == significant


@pytest.mark.sampled(2)
@pytest.mark.parametrize("over", ["rows", "samples"])
@pytest.mark.parametrize("measure", ["parity_gap(g)", "median(age given g) - median(age given !g)"])
def test_mine_lists_no_complements(over, measure):
    rows = people().assign(text="a muslim", race=lambda d: d.race.mask(d.age < 25, "black"))
    policy = fairlogic.parse("sensitive race" + "\nsensitive religion in text" * (over == "samples"))
    found = policy.mine(rows, lambda frame: frame.race != "black", over=over, measure=measure, top=200)
    groups = {group["group"] for group in found.to_dict()["groups"]}
    assert len(groups & {'race == "black"', 'race != "black"'}) == 1
