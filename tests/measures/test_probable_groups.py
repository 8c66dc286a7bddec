"""Groups that are known only by probability, against NumPy's own weighted mean and least squares."""

import numpy as np
import pandas as pd
import pytest
from helpers import check, refusal, requirement

import fairlogic

POLICY = 'sensitive race probabilities "A": pa, "B": pb\n'


def applicants(size=3000, seed=0):
    rng = np.random.default_rng(seed)
    p = rng.dirichlet([0.5, 0.5, 0.3], size)
    race = (rng.random((size, 1)) > p.cumsum(axis=1)).sum(axis=1)
    decision = rng.random(size) < np.array([0.7, 0.45, 0.6])[race]
    columns = {"pa": p[:, 0], "pb": p[:, 1], "site": rng.choice(["x", "y"], size), "decision": decision}
    return pd.DataFrame(columns).round(2).query("pa + pb <= 1")


def by_numpy(rows):
    p = np.column_stack([rows.pa, rows.pb, 1 - rows.pa - rows.pb])
    return rows.decision.to_numpy() @ p / p.sum(axis=0), np.linalg.lstsq(p, 1.0 * rows.decision)[0]


def test_both_estimators_are_given_within_each_stratum():
    rows = applicants()
    results = check(f"{POLICY}report selection_rate(g) for s in site for g in race", rows)["reports"][0][
        "results"
    ]
    assert len(results) == 4
    for position, result in enumerate(results):
        part = rows[rows.site == "xy"[position // 2]]
        expected = [estimates[position % 2] for estimates in by_numpy(part)]
        assert list(result["estimates"].values()) == pytest.approx(expected)
        assert result["low"] < min(expected) <= max(expected) < result["high"]
        assert result["rows"] == round(part[["pa", "pb"][position % 2]].sum())


def test_a_line_passes_or_fails_only_if_both_estimators_do():
    rows = applicants()
    weighted, least_squares = (rates[1] / rates[0] for rates in by_numpy(rows))
    bounds = [least_squares - 0.01, (weighted + least_squares) / 2, weighted + 0.01]
    for claim in ('ratio(race == "B", race == "A") >= {}', "impact_ratio(g) >= {} for g in race"):
        verdicts = [
            requirement(f"{POLICY}require {claim.format(bound)}", rows)["verdict"] for bound in bounds
        ]
        assert verdicts == ["pass", "inconclusive", "fail"]


@pytest.mark.parametrize(("pa", "pb", "problem"), [(1.2, 0, "no probability"), (0.7, 0.6, "add up to 1.3")])
def test_a_bad_probability_names_its_row(pa, pb, problem, files):
    files({"d.csv": f"pa,pb,decision\n0.5,0.5,1\n{pa},{pb},0\n"})
    message = refusal(lambda: check(f"{POLICY}report selection_rate(g) for g in race", "d.csv"))
    assert problem in message
    assert "d.csv:3" in message


def test_rows_without_probabilities_are_counted_apart():
    rows = applicants().reset_index(drop=True)
    rows.loc[:9, "pb"] = None
    report = check(f"{POLICY}report selection_rate(g) for g in race", rows)["reports"][0]
    assert report["missing"] == 10
    assert report["results"][0]["value"] == pytest.approx(by_numpy(rows.dropna())[0][0])


@pytest.mark.parametrize(
    "line",
    [
        'require race == "A" -> decision',
        'data "x" where race == "A"\nreport count(true)',
        "require parity_gap(g) >= 0 for g in subgroups(5%)",
    ],
)
def test_no_row_is_taken_to_have_a_race(line):
    assert "probability" in refusal(lambda: check(POLICY + line, applicants()))


def test_a_certificate_shows_both_and_rechecks(tmp_path):
    line = 'require ratio(g, race == "A") >= 0.9 unless p_value(g, race == "A") > 0.05 for g in race'
    assert fairlogic.parse(POLICY + line).certify(applicants(), out=tmp_path).verdict == "fail"
    assert "by least squares" in (tmp_path / "certificate.html").read_text()
    assert fairlogic.recheck(tmp_path, applicants()).verdict == "pass"
