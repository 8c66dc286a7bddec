"""The auditor's statistics against published examples, scipy, scikit-learn and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import ROOT, check, people, refusal, requirement, selected, value
from scipy import stats
from sklearn import metrics
from statsmodels.stats.contingency_tables import StratifiedTable

import fairlogic

SHARED = ROOT.parent / "shared" / "data"
SIDES = 'group == "A", group == "B"'
BERKELEY = [
    (512, 313, 89, 19),
    (353, 207, 17, 8),
    (120, 205, 202, 391),
    (138, 279, 131, 244),
    (53, 138, 94, 299),
    (22, 351, 24, 317),
]


def figures(measures, rows, before=""):
    return check(f"{before}\nreport {measures}", rows)["reports"][0]["results"]


def _excess(strata):
    """How far the group's count is from what is expected of it."""
    (a, b), (c, d) = strata.table
    return abs((a - (a + b) * (a + c) / (a + b + c + d)).sum())


def values(measures, rows, before=""):
    return [result["value"] for result in figures(measures, rows, before)]


def test_the_lending_examples():
    rows = selected(A=(167, 508), B=(2072, 3808))
    ratio, odds, short, z = values(
        ", ".join(f"{name}({SIDES})" for name in ("ratio", "odds_ratio", "shortfall", "z_score")), rows
    )
    assert (round(ratio, 3), round(odds, 6), round(short, 1), round(z, 3)) == (0.604, 0.410319, 109.4, -9.126)
    small = values(f"ratio({SIDES}), p_value({SIDES})", selected(A=(9, 20), B=(1854, 3623)))
    assert np.round(small, 3).tolist() == [0.879, 0.657]


def test_berkeley_admissions():
    cells = [("A", 1), ("A", 0), ("B", 1), ("B", 0)]
    rows = pd.DataFrame(
        [(place, *cell, n) for place, own in enumerate(BERKELEY) for cell, n in zip(cells, own, strict=True)],
        columns=["department", "group", "decision", "n"],
    )
    measures = (
        f"odds_ratio({SIDES}), pooled_odds_ratio({SIDES}, department), pooled_p_value({SIDES}, department)"
    )
    crude, pooled, p = values(measures, rows, 'data "x" copies n')
    assert (round(crude, 3), round(pooled, 7), round(p, 4)) == (1.841, 0.9046968, 0.2323)
    assert round(stats.chi2.isf(p, 1), 4) == 1.4269


@pytest.mark.skipif(not SHARED.exists(), reason="these two tables may not ship")
def test_the_salary_and_mortgage_examples():
    salaries = pd.read_csv(SHARED / "salaries.csv")
    sexes = 'let f = sex == "Female"'
    (raw,) = figures("mean(salary given f) - mean(salary given !f)", salaries, sexes)
    assert [round(raw[key]) for key in ("value", "low", "high")] == [-14088, -23038, -5138]
    controls = "{rank, discipline, yrs_since_phd, yrs_service}"
    (gap,) = figures(f"adjusted_gap(salary, f, !f, {controls})", salaries, sexes)
    error = (gap["high"] - gap["low"]) / 2 / stats.t.isf(0.025, 390)
    assert (round(gap["value"], 1), round(error, 1)) == (-4783.5, 3858.7)
    measure = 'log(adjusted_odds_ratio(deny == "yes", afam == "yes", afam == "no", {pirat}))'
    (odds,) = figures(measure, pd.read_csv(SHARED / "boston_hmda.csv"))
    error = (odds["high"] - odds["low"]) / 2 / stats.norm.isf(0.025)
    assert (round(odds["value"], 5), round(error, 4)) == (1.27278, 0.1462)


def random_rows(seed, size=300):
    rng = np.random.default_rng(seed)
    score = rng.random(size).round(rng.integers(1, 4))
    return pd.DataFrame(
        {
            "group": rng.choice(list("ABC"), size),
            "site": rng.choice(list("xyz"), size),
            "x": rng.normal(1e6, 3, size).round(1),
            "score": score,
            "label": (rng.random(size) < score).astype(int),
            "decision": (rng.random(size) < 0.2 + score / 2).astype(int),
            "w": rng.integers(0, 4, size),
        }
    )


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", range(8))
def test_each_agrees_with_its_library_with_ties_and_weights(seed):
    weighted = random_rows(seed)
    rows = weighted.loc[weighted.index.repeat(weighted.w)]
    a = rows[rows.group == "A"]
    b = rows[rows.group == "B"]
    both = pd.concat([a, b]).assign(a=lambda d: 1 * (d.group == "A"), x=lambda d: d.x - 1e6)

    def table(part):
        return pd.crosstab(part.group, 1 - part.decision).to_numpy()

    strata = StratifiedTable([table(part) for _, part in both.groupby("site")])
    bins = np.minimum((a.score * 1000).round() // 100, 9)
    expected = {
        "sd(x given g)": a.x.std(),
        "quantile(x, 0.3 given g)": a.x.quantile(0.3),
        "quantile(score, 1)": rows.score.max(),
        "auc(g)": metrics.roc_auc_score(a.label, a.score),
        "auc_pr(g)": metrics.average_precision_score(a.label, a.score),
        "accuracy(g)": metrics.accuracy_score(a.label, a.decision),
        "brier(g)": metrics.brier_score_loss(a.label, a.score),
        "rmse(g)": metrics.root_mean_squared_error(a.label, a.score),
        "mae(g)": metrics.mean_absolute_error(a.label, a.score),
        "calibration_error(g)": (a.score - a.label).groupby(bins.to_numpy()).sum().abs().sum() / len(a),
        "exposure(g, w + 1)": (1 / np.log2(2 + a.w)).mean(),
        "smd(g, ref)": (a.score.mean() - b.score.mean()) / rows.score.std(),
        "p_value(g, ref)": stats.fisher_exact(table(both)).pvalue,
        "z_score(g, ref) * z_score(g, ref)": stats.chi2_contingency(table(both), correction=False).statistic,
        "pooled_odds_ratio(g, ref, site)": strata.oddsratio_pooled,
        "pooled_p_value(g, ref, site)": strata.test_null_odds(correction=_excess(strata) >= 0.5).pvalue,
        "adjusted_gap(score, g, ref, {site, x})": smf.ols("score ~ a + site + x", both).fit().params["a"],
        "log(adjusted_odds_ratio(decision, g, ref, {site, x}))": (
            smf.logit("decision ~ a + site + x", both).fit(disp=0).params["a"]
        ),
    }
    names = 'let g = group == "A"\nlet ref = group == "B"'
    for data, before in ((rows, names), (weighted, f'data "x" copies w\n{names}')):
        results = figures(", ".join(expected), data, before)
        assert [r["value"] for r in results] == pytest.approx(list(expected.values()), rel=1e-7)
        assert all((r["low"] or -np.inf) <= r["value"] <= (r["high"] or np.inf) for r in results)
    (pooled,) = figures("pooled_odds_ratio(g, ref, site)", rows, names)
    assert (pooled["low"], pooled["high"]) == pytest.approx(strata.oddsratio_pooled_confint())


def test_sampling_weights_keep_their_scale_out_of_a_test():
    rows = random_rows(0).assign(w=lambda d: d.w + 0.5)
    measures = f"p_value({SIDES}), z_score({SIDES}), sd(x), auc(score, label), quantile(x, 0.5) - median(x)"
    plain = values(measures, rows, 'data "x" weight w')
    assert values(measures, rows.assign(w=rows.w / 1024), 'data "x" weight w') == pytest.approx(plain)
    assert plain[3:] == pytest.approx(
        [metrics.roc_auc_score(rows.label, rows.score, sample_weight=rows.w), 0]
    )


@pytest.mark.parametrize(
    ("measure", "reason"),
    [
        ("auc(score, label given label)", "only one class"),
        (f"adjusted_gap(score, {SIDES}, {{group}})", "collinear"),
        (f"adjusted_odds_ratio(score > 0.5, {SIDES}, {{score}})", "separation"),
        (f'adjusted_odds_ratio(decision | site == "x", {SIDES}, {{site}})', "separation"),
        (f"pooled_odds_ratio({SIDES}, {{x > 0, x < 0}})", "empty stratum"),
        (f"pooled_p_value({SIDES}, group)", "no stratum"),
        ('p_value(group == "A", site == "x")', "share some rows"),
        ("mean(log(w))", "where w <= 0"),
        ("exposure(true, w)", "has no value"),
        ("log(rate(x < 0))", "no logarithm"),
        ("sd(x given x < 0)", "no rows"),
    ],
)
def test_what_has_no_value_is_undefined_with_its_reason(measure, reason):
    (result,) = figures(measure, random_rows(1))
    assert result["value"] is None
    assert reason in result["reason"]


def test_a_guarded_logarithm_has_a_value():
    rows = random_rows(1)
    logs = np.log(rows.w[rows.w > 0])
    guarded = values("mean(log(w) given w > 0), mean(case(w > 0, log(w), 0))", rows)
    assert guarded == pytest.approx([logs.mean(), logs.sum() / len(rows)])


def test_unless_excuses_only_the_groups_that_meet_it():
    line = 'require ratio(g, group == "W") >= 0.8 unless p_value(g, group == "W") > 0.05 for g in group'
    finding = requirement(line, selected(A=(2, 6), B=(100, 400), W=(250, 500)))
    verdicts = [(result["verdict"], result.get("excused", False)) for result in finding["results"]]
    assert verdicts == [("pass", True), ("fail", False), ("pass", False)]
    assert requirement(line, selected(A=(2, 6), W=(250, 500)))["verdict"] == "pass"
    assert requirement(line, selected(W=(250, 500)))["verdict"] == "inconclusive"
    unknown = selected(A=(2, 6), W=(250, 500))
    unknown.loc[5, "decision"] = None
    assert requirement(line.replace("0.8", "1.1"), unknown)["verdict"] != "pass"


def test_excused_subgroups_do_not_hide_one_that_fails():
    rows = people(2000)
    line = "require abs(parity_gap(g)) <= 0.03 unless share(g) < 45% for g in subgroups(1%)"
    assert requirement(f"sensitive sex, race, w\nlet decision = hired\n{line}", rows)["verdict"] == "fail"


def test_recoding_periods_and_products():
    rows = pd.DataFrame(
        {
            "gender": ["M", "male", "F", "f", "?", None],
            "day": ["2024-01-31", "2024-02-01", "2024-04-01", "2025-01-01", "2024-01-02", None],
            "age": [20, 50, 30, 60, 45, 33],
        }
    )
    before = 'let sex = case(gender in {"M", "male"}, "Male", gender in {"F", "f"}, "Female")'

    def counts(family):
        return {r["group"]: r["value"] for r in figures(f'"named": count(g) for g in {family}', rows, before)}

    assert counts("sex") == {'sex == "Female"': 2, 'sex == "Male"': 2}
    assert counts("year(day)") == {"year(day) == 2024": 4, "year(day) == 2025": 1}
    assert counts("quarter(day)")['quarter(day) == "2024-Q1"'] == 3
    assert counts("month(day)")['month(day) == "2024-01"'] == 2
    assert counts("{age < 40, age >= 40} * sex")['age < 40 & sex == "Male"'] == 1
    assert len(counts("{age < 40, age >= 40} * {age < 55, age >= 55}")) == 3
    assert value('count(month(day) >= "2024-02")', rows) == 3
    assert "is never" in refusal(lambda: value('count(sex == "male")', rows, before))
    assert "no month" in refusal(lambda: value('count(month(day) == "2024-1")', rows))
    assert "needs dates" in refusal(lambda: value("mean(year(gender))", rows))


def test_codes_are_factors_and_have_no_order():
    rows = random_rows(2)
    coded = rows.assign(site=rows.site.map({"x": 10, "y": 700, "z": 30}))
    before = 'data "x" categories site'
    measure = f"adjusted_gap(score, {SIDES}, {{site}})"
    assert value(measure, coded, before) == pytest.approx(value(measure, rows))
    assert "no order" in refusal(lambda: value("rate(site > 20)", coded, before))
    policy = fairlogic.parse(f"{before}\nlet label = site == 30\nlearn score from site")
    assert (
        "site == 30 -> score"
        in str(policy.learn(coded, method="greedy", evaluations=10)).split("learn score")[-1]
    )


def test_several_sheets_are_one_table(files):
    import xlsxwriter

    files({})
    sheets = {"a": [["x", "y"], [1, 2]], "b": [["y", "x"], [4, 5]], "c": [["x"], [9]]}
    with xlsxwriter.Workbook("book.xlsx") as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    assert value("mean(x)", None, 'data "book.xlsx" sheet "a", "b"') == 3
    assert value("mean(x)", None, 'data "book.xlsx" sheet "a", "c"') == 5
    assert "different columns" in refusal(lambda: value("mean(y)", None, 'data "book.xlsx" sheet "a", "c"'))


def test_the_additions_print_as_they_parse():
    text = """data "f.xlsx" sheet "a", "b" categories OCCP, `a b`
sensitive race probabilities "White": p_white, "Black": p_black
require "r": ratio(g, w) >= 0.8 unless p_value(g, w) > 0.05 for g in race if share(g) >= 2% at 95%
report "named": sd(unless), mean(categories) for m in month(probabilities)
"""
    assert str(fairlogic.parse(text)) == text


RULES = "sensitive sex\nlet label = hired\n1: skill -> score ^2\n1: !score ^2\n"


@pytest.mark.parametrize(
    "claim",
    [
        "p_value(g, !g) >= 0.05",
        "sqrt(selection_rate(g)) >= 0.1",
        "parity_gap(g) >= -0.1 unless share(g) < 1%",
    ],
)
def test_infer_and_learn_say_what_they_cannot_use(claim):
    policy = fairlogic.parse(f"{RULES}require {claim} for g in sex")
    assert "linear inequalities" in refusal(lambda: policy.infer(people()))
    warnings = policy.learn(people(), method="greedy", evaluations=5).warnings
    assert any("cannot steer" in warning.message for warning in warnings)


def test_mining_takes_a_statistic():
    rows = people(600).assign(score=lambda d: d.skill, label=lambda d: d.hired)
    result = fairlogic.parse("sensitive sex, race").mine(rows, measure="auc(g) - auc(!g)", top=1)
    (group,) = result.to_dict()["groups"]
    gaps = [
        metrics.roc_auc_score(rows.label[inside], rows.score[inside])
        - metrics.roc_auc_score(rows.label[~inside], rows.score[~inside])
        for inside in ((rows.sex == sex) & (rows.race == race) for sex in "FM" for race in "xyz")
    ]
    assert abs(group["value"]) >= max(map(abs, gaps)) - 1e-12


def test_codes_stay_a_factor_when_filled_in_or_typed_as_a_category():
    rows = random_rows(2)
    codes = rows.site.map({"x": 10, "y": 700, "z": 30})
    expected = pytest.approx(value(f"adjusted_gap(score, {SIDES}, {{site}})", rows))
    filled = f"adjusted_gap(score, {SIDES}, {{default(site, 0)}})"
    assert value(filled, rows.assign(site=codes), 'data "x" categories site') == expected
    assert value(filled, rows.assign(site=codes.astype("category"))) == expected


def test_a_blank_score_leaves_only_its_own_groups_calibration_in_doubt():
    rows = random_rows(3)
    rows.loc[rows.group.eq("A").idxmax(), "score"] = None
    results = requirement("require calibration_error(g) <= 0.9 for g in group", rows)["results"]
    assert [result["verdict"] for result in results] == ["inconclusive", "pass", "pass"]


def test_the_continuity_correction_never_overshoots():
    rows = selected(A=(0, 5), B=(1, 100)).assign(job="a")
    table = StratifiedTable([[[0, 5], [1, 99]]])
    assert value(f"pooled_p_value({SIDES}, job)", rows) == pytest.approx(table.test_null_odds().pvalue)
    assert table.test_null_odds().pvalue == pytest.approx(0.82, abs=0.005)


def test_controls_that_follow_from_one_another_leave_the_groups_coefficient():
    rows = people().assign(is_x=lambda own: np.where(own.race == "x", "yes", "no"), one=1)
    sides = 'sex == "F", sex == "M"'
    (gap,) = figures(f"adjusted_gap(skill, {sides}, {{is_x, race, one, age, 2 * age}})", rows)
    (odds,) = figures(f"adjusted_odds_ratio(hired == 1, {sides}, {{race, is_x, age}})", rows)
    rows = rows.assign(f=(rows.sex == "F").astype(int))
    assert gap["value"] == pytest.approx(smf.ols("skill ~ f + race + age", rows).fit().params["f"])
    logistic = smf.logit("hired ~ f + race + age", rows).fit(disp=0)
    assert [odds["low"], odds["high"]] == pytest.approx(np.exp(logistic.conf_int().loc["f"]).tolist())


def test_a_score_in_points_has_no_calibration_error():
    rows = random_rows(3)
    results = requirement(
        "require calibration_error(g) <= 1 for g in group", rows.assign(score=600 + rows.score)
    )["results"]
    assert [result["value"] for result in results] == [None] * 3
