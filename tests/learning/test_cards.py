"""Cards that a lender would use: monotone, in a strategy, as scorecards, passed only if they will hold."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import check, refusal
from test_learn import decided, learn, sources

import fairlogic

PARITY = "sensitive sex\nrequire abs(parity_gap(g)) <= 0.1 for g in sex\n"


def loans(size=2500, seed=0):
    """The risk is least at middle incomes and for the grade B, which no monotone card can say."""
    rng = np.random.default_rng(seed)
    is_man = rng.random(size) < 0.5
    rows = pd.DataFrame(
        {
            "sex": np.where(is_man, "M", "F"),
            "income": (rng.uniform(20, 80, size) + 8 * is_man).round(),
            "debt": np.where(rng.random(size) < 0.1, np.nan, rng.uniform(1, 40, size).round()),
            "grade": rng.choice(list("ABC"), size),
            "late": rng.poisson(0.7, size),
            "product": rng.choice(["card", "home"], size),
        }
    )
    logit = 2 - ((rows.income - 62) / 17) ** 2 - rows.debt.fillna(30) / 15 + 1.5 * (rows.grade == "B")
    return rows.assign(label=rng.logistic(size=size) < logit - 0.3 * rows.late)


def scores_along(result, column, values):
    rows = loans(150, seed=1)
    swept = pd.concat([rows.assign(**{column: value}) for value in values], ignore_index=True)
    return decided(result, swept).score.to_numpy().reshape(len(values), -1)


@pytest.mark.long
@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("lines", "column", "values"),
    [
        ("expect income raises score", "income", range(0, 120, 3)),
        (
            "expect income lowers score\nlearn score from income, debt with signs = 0",
            "income",
            range(120, 0, -3),
        ),
        ('expect grade == "A" raises score', "grade", ["B", "A"]),
        (
            "let load = debt / income\nlearn score from load, grade\nexpect debt raises score",
            "debt",
            range(50),
        ),
        (
            "let middling = 50 <= income < 75\nlearn score from middling, income\nexpect income raises score",
            "income",
            range(0, 120, 3),
        ),
    ],
)
def test_an_expectation_is_a_guarantee(lines, column, values):
    free = "\n".join(line for line in lines.splitlines() if not line.startswith("expect"))
    assert np.diff(scores_along(learn(free, loans(), evaluations=15), column, values), axis=0).min() < 0
    assert np.diff(scores_along(learn(lines, loans(), evaluations=15), column, values), axis=0).min() >= 0


def test_the_charges_leave_one_threshold_for_each_column():
    def most_thresholds(priors):
        text = sources(learn(f"learn score from income, debt, late with {priors}", loans(), max_rules=8))
        return pd.DataFrame(re.findall(r"(\w+) (?:<|>=) (\d+)", text)).groupby(0)[1].nunique().max()

    assert most_thresholds("thresholds = 50") == 1 < most_thresholds("thresholds = 0")


def totals_by(lines, rows):
    """Each row's total, from lines of points and conditions."""
    tests = (fairlogic.parse(f"1: {condition} -> score") for _, condition in lines)
    met = np.array([test.predict(rows, reasons=False).frame.decision for test in tests])
    return np.array([int(points) for points, _ in lines]) @ met, met


def test_a_scorecard_has_bands_by_column_and_the_rate_at_each_total():
    rows = loans()
    result = learn(PARITY, rows, max_literals=1, max_rules=9)
    assert "&" not in sources(result)
    exported = fairlogic.parse(str(result)).export(rows, to="points")
    card = result.to_dict()["card"]
    assert exported.to_dict()["card"] == card

    table = str(exported).partition("Condition\n")[2].partition("\n\nApprove")[0]
    total = 0
    for group in table.split("\n\n"):
        points, met = totals_by([line.split(maxsplit=1) for line in group.splitlines()], rows)
        assert met.sum(axis=0).max() == 1
        assert all(f"# {line}" in str(result) for line in group.splitlines())
        total += points
    assert ((total >= card["cut_off"]) == decided(result, rows).decision).all()
    observed = rows.label.groupby(total).agg(rows="size", rate="mean").reset_index(names="total")
    assert str(result).count("under 5 rows") == (observed.rows < 5).sum()
    assert pd.DataFrame(card["totals"]).to_numpy() == pytest.approx(observed.to_numpy())


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "decision",
    [
        "let decision = score >= 0.5 & late < 2",
        'let decision = score >= case(product == "card", 0.3, 0.65)',
        'let decision = product == "card" & score > 0.3 | score > 0.65 | income >= 85',
        "late >= 2 -> !score .",
        "let decision = score >= quantile(score, 0.6) & late < 2",
    ],
)
def test_a_strategy_is_learned_for_and_holds_on_new_rows(decision):
    rows, fresh = loans(4000), loans(40_000, seed=1)
    result = learn(f"{PARITY}{decision}", rows, evaluations=60)
    assert (result.verdict, check(str(result), fresh)["verdict"]) == ("pass", "pass")
    decisions = decided(result, fresh).decision
    assert (decisions == fresh.label).mean() > max(fresh.label.mean(), 1 - fresh.label.mean()) + 0.03
    assert result.to_dict()["held_out"]["selection_rate"] == pytest.approx(decisions.mean(), abs=0.06)

    card = result.to_dict()["card"]
    if card["strategy"]:
        total, _ = totals_by([(line["points"], line["condition"]) for line in card["lines"]], rows)
        by_hand, _ = totals_by([(1, f"({card['strategy']})")], rows.assign(total=total))
        assert (by_hand == decided(result, rows).decision).all()


def test_each_segment_is_approved_from_its_own_chance():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.random(8000).round(2), "product": rng.choice(["card", "home"], 8000)})
    text = 'let decision = score >= case(product == "card", 0.3, 0.7)\nrequire rate(decision) <= 0.9'
    result = learn(text, rows.assign(label=rng.random(8000) < rows.x))
    lowest = decided(result, rows).query("decision == 1").groupby("product").x.min()
    assert lowest.to_list() == pytest.approx([0.3, 0.7], abs=0.05)


def test_a_decision_that_does_not_rise_with_the_score_is_refused():
    assert "accept the scores above" in refusal(lambda: learn("let decision = 0.3 < score < 0.6", loans(200)))
    assert "one quantile" in refusal(lambda: learn("let decision = score > mean(score)", loans(200)))


@pytest.mark.parametrize("rows", [60, 200])
def test_too_few_rows_to_show_that_a_bound_will_hold_give_no_pass(rows):
    data = loans(rows)
    result = learn(PARITY.replace("0.1", "0.05"), data)
    assert (result.verdict, check(str(result), data)["verdict"]) == ("inconclusive", "pass")
    assert "more rows may settle it" in str(result)


def test_a_claim_about_every_row_and_one_about_every_subgroup_are_met():
    rows = loans(4000)
    assert learn("require late >= 3 -> !decision", rows).verdict == "pass"
    line = "sensitive sex, product\nrequire abs(parity_gap(g)) <= 0.08 for g in subgroups(10%)"
    result = learn(line, rows)
    assert (result.verdict, check(str(result), rows)["verdict"]) == ("pass", "pass")
    assert decided(result, rows).decision.nunique() == 2


def test_a_floor_on_precision_gets_a_margin_although_no_constant_meets_it():
    rows = loans(6000)
    result = learn("require rate(label given decision) >= 0.75", rows, evaluations=100)
    approved = rows.label[decided(result, rows).decision == 1]
    assert (result.verdict, len(approved) > 600) == ("pass", True)
    assert approved.mean() >= 0.75 + 1.4 * approved.sem()


def test_a_line_on_scoring_rates_steers():
    rows = loans(4000)
    rows["label"] &= (rows.sex == "M") | (np.arange(4000) % 3 > 0)
    rows["late"] += rows.sex == "F"
    line = "sensitive sex\nrequire scoring_ratio(g) >= 0.85 for g in sex"
    assert check(f"{learn('sensitive sex', rows)}\n{line.splitlines()[1]}", rows)["verdict"] == "fail"
    result = learn(line, rows, evaluations=60)
    accuracy = (decided(result, rows).decision == rows.label).mean()
    assert (result.verdict, accuracy > 0.58) == ("pass", True)
    assert result.to_dict()["held_out"]["accuracy"] == pytest.approx(accuracy, abs=0.04)


def test_a_blank_knock_out_leaves_some_decisions_unknown():
    rows = loans().assign(late=lambda own: own.late.mask(own.index % 100 == 0))
    result = learn(f"{PARITY}let decision = score >= 0.5 & late < 2", rows)
    assert result.verdict == check(str(result), rows)["verdict"] == "pass"


def test_dates_are_not_read_and_a_blank_gains_no_points():
    rows = loans().fillna({"debt": 30})
    rows["opened"] = np.where(rows.label, "2020-01-05", "2021-03-07")
    result = learn("learn score from opened, debt, late", rows, max_literals=1)
    assert "opened" not in sources(result)
    assert "do not read opened" in result.warnings[0].message
    scores = scores_along(result, "debt", [np.nan, *range(0, 50, 5)])
    assert (scores[0] <= scores[1:]).all()


def test_a_value_beyond_the_sixty_commonest_can_be_named():
    rows = pd.DataFrame({"job": [f"j{n}" for n in range(80) for _ in range(60 if n < 75 else 40)]})
    rows["label"] = rows.job.isin(["j3", "j78"])
    assert (decided(learn("", rows, evaluations=10), rows).decision == rows.label).all()


def test_a_card_that_favours_the_wrong_rows_is_never_the_answer():
    result = learn("require rate(label given decision) <= 0.15\nrequire rate(decision) >= 0.2", loans())
    assert result.verdict == "fail"
    assert check(str(result), loans())["verdict"] == "fail"


def test_a_constant_needs_room_in_a_line_that_reads_the_label():
    rows = pd.DataFrame({"x": 0, "label": np.arange(60) % 10 > 0})
    verdicts = [learn(f"require rate(decision == label) >= {bound}", rows).verdict for bound in (0.89, 0.7)]
    assert verdicts == ["inconclusive", "pass"]


def test_a_graded_label_is_fitted_by_its_error():
    rows = loans().assign(label=lambda own: (own.income / 100).clip(0, 1))
    assert learn("", rows).to_dict()["held_out"]["mse"] < 0.1 * rows.label.var()
