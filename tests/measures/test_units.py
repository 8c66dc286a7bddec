import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.api as sm

import fairlogic
from fairlogic.data.splits import dealt, split

MEASURES = (
    "parity_gap(g), impact_ratio(g), mean(x given g), median(x given g), sd(x given g), "
    "auc(x, decision given g), odds_ratio(g, !g), p_value(g, !g), z_score(g, !g), "
    "pooled_p_value(g, !g, job), adjusted_gap(x, g, !g, {job}), "
    "average_precision(x, decision given g), adjusted_odds_ratio(decision, g, !g, {x}) for g in sex"
)


@pytest.fixture(scope="module")
def people():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"applicant_id": range(600), "sex": rng.choice(["F", "M"], 600), "x": rng.normal(size=600)}
    )
    return frame.assign(
        decision=frame.x + rng.normal(size=600) + 0.3 * (frame.sex == "M") > 0,
        job=rng.choice(["a", "b"], 600),
    )


def figures(text, rows):
    return [own for line in fairlogic.parse(text).report(rows).findings for own in line.results]


def test_units_of_one_row_change_nothing(people):
    assert figures(f"data unit applicant_id\nreport {MEASURES}", people) == figures(
        f"report {MEASURES}", people
    )


def test_a_person_who_is_listed_five_times_counts_once(people):
    text = f"data unit applicant_id\nreport {MEASURES}\nreport rate(decision given g) for g in bands(x, 3)"
    for once, repeated in zip(figures(text, people), figures(text, pd.concat([people] * 5)), strict=True):
        ends = [float(own) for result in (once, repeated) for own in (result.value, result.low, result.high)]
        assert ends[3:] == pytest.approx(ends[:3], rel=0.03, abs=0.002), once.measure
        assert repeated.people == once.people


@pytest.mark.parametrize("is_personal", [True, False])
def test_a_gap_has_about_the_cluster_robust_error_of_statsmodels(is_personal):
    rng = np.random.default_rng(1)
    unit = np.repeat(np.arange(400), rng.geometric(0.2, 400))
    group = rng.random(400)[unit] < 0.5 if is_personal else rng.random(len(unit)) < 0.5
    rows = pd.DataFrame(
        {"id": unit, "old": group, "decision": rng.random(len(unit)) < rng.beta(1, 1, 400)[unit]}
    )
    fit = sm.OLS(rows.decision * 1.0, sm.add_constant(rows.old * 1.0)).fit(
        cov_type="cluster", cov_kwds={"groups": unit}
    )
    gap, z = figures("data unit id\nreport gap(old, !old), z_score(old, !old)", pl.from_pandas(rows).lazy())
    assert 0.98 < (gap.high - gap.low) / (2 * 1.96 * fit.bse["old"]) < 1.2
    assert 0.9 < float(z.value) / fit.tvalues["old"] < 1.02


@pytest.mark.parametrize("clause", ["for g in sex at 95%", "unless p_value(g, !g) > 0.05 for g in sex"])
def test_an_id_that_repeats_is_a_doubt_for_a_line_that_is_judged_by_chance(people, clause):
    repeated = pd.concat([people] * 2)
    line = "require impact_ratio(g) >= 0.5 "
    result = fairlogic.parse(line + clause).check(repeated)
    assert result.verdict == "inconclusive" and "unit applicant_id" in result.doubts[0].hint
    assert fairlogic.parse(f"data unit applicant_id\n{line}{clause}").check(repeated).verdict == "pass"
    assert fairlogic.parse(line + "for g in sex").check(repeated).verdict == "pass"
    assert fairlogic.parse(line + clause).check(people).verdict == "pass"
    assert (
        fairlogic.parse(line + clause).check(repeated.rename(columns={"applicant_id": "branch_id"})).verdict
        == "pass"
    )


def test_mining_and_comparing_count_people(people):
    policy = fairlogic.parse("data unit applicant_id\nsensitive sex, job\nreport rate(decision)")
    repeated = pd.concat([people] * 5)
    once, again = (policy.mine(rows, top=1).finding.results[0] for rows in (people, repeated))
    assert again.high - again.low == pytest.approx(once.high - once.low, rel=0.05)
    models = {"a": lambda frame: (frame.x > 0).astype(int), "b": lambda frame: (frame.x > 0.4).astype(int)}
    compared = (
        policy.compare(rows.drop(columns="decision"), models).differences[-1] for rows in (people, repeated)
    )
    once, again = (own.interval[1] - own.interval[0] for own in compared)
    assert again == pytest.approx(once, rel=0.05)


def test_no_split_parts_a_persons_rows():
    rng = np.random.default_rng(0)
    units = rng.integers(0, 60, 500)
    order = rng.permutation(500)
    folds = dealt(order, 4, units)
    assert pd.Series(folds).groupby(units).nunique().max() == 1 and len(set(folds)) == 4
    parts = split(order[:450], (0.3, 0.5), units)
    assert sum(len(set(units[part])) for part in parts) == len(set(units[order[:450]]))
    assert sorted(np.concatenate(parts)) == sorted(order[:450]) and 135 <= len(parts[0]) < 155


def test_a_certificate_hides_a_group_of_few_people_with_many_rows(people, tmp_path):
    rows = pd.concat([people, pd.concat([people.head(2).assign(sex="X", applicant_id=[900, 901])] * 20)])
    policy = fairlogic.parse(
        "data unit applicant_id\nsensitive sex\nrequire selection_rate(g) >= 0 for g in sex"
    )
    policy.certify(rows, out=tmp_path)
    assert "1 group of fewer than 5 people" in (tmp_path / "certificate.md").read_text()
    assert fairlogic.recheck(tmp_path, data=rows).verdict == "pass"


def test_rows_with_no_unit_cannot_buy_the_excuse_of_a_test():
    rows = pd.DataFrame({"sex": list("FM" * 300), "id": range(600)})
    rows["decision"] = np.where(rows.sex == "F", rows.id % 20 < 4, rows.id % 20 < 12)
    line = "require impact_ratio(g) >= 0.8 unless p_value(g, !g) > 0.05 for g in sex"
    policy = fairlogic.parse(f"data unit id\n{line}")
    assert policy.check(rows).verdict == "fail"
    result = policy.check(rows.assign(id=rows.id.mask((rows.sex == "F") & ~rows.decision)))
    assert result.verdict == "inconclusive" and "unknown_units" in [str(own.code) for own in result.doubts]
