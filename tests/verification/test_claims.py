"""Claims about strategies, tolerances and directions, against the model's own scores for every input."""

import re
from collections import Counter

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from helpers import check, requirement
from sklearn import ensemble, linear_model, preprocessing
from sklearn.neural_network import MLPRegressor
from small_models import GRID, HEADER, ONE, encoded, fitted, stepped

import fairlogic

# Each with the same for a table that has the `score`. Its cuts are given as quantiles of the scores.
STRATEGIES = {
    "score >= {q[5]}": lambda t, q: t.score >= q[5],
    "a < 6 & score >= {q[6]}": lambda t, q: (t.a < 6) & (t.score >= q[6]),
    'score >= case(c == "q", {q[3]}, {q[7]})': lambda t, q: t.score >= np.where(t.c == "q", q[3], q[7]),
    'c == "t" | {q[2]} < score < {q[8]}': lambda t, q: (t.c == "t") | t.score.between(q[2], q[8]),
    'score > {q[6]} | s == "z" & score > {q[4]}': lambda t, q: t.score > np.where(t.s == "z", q[4], q[6]),
}
REGRESSORS = {
    "forest": lambda: encoded(ensemble.RandomForestRegressor(4, max_depth=4, random_state=0)),
    "xgboost": lambda: encoded(xgboost.XGBRegressor(n_estimators=6, max_depth=3)),
    "poisson": lambda: encoded(lightgbm.LGBMRegressor(n_estimators=6, objective="poisson", verbose=-1)),
    "ridge": lambda: stepped(linear_model.Ridge(), preprocessing.StandardScaler()),
    "network": lambda: stepped(MLPRegressor(hidden_layer_sizes=(6,), solver="lbfgs", random_state=0)),
}
CLASSIFIERS = ["forest", "xgboost", "lightgbm", "sigmoid", "logistic", "logistic, bins", "network"]


def cuts_of(scores):
    """Ten numbers spread among the scores, each in a gap between two, so that none is near a tie."""
    levels = np.unique(scores.round(4))
    middles = ((levels[1:] + levels[:-1]) / 2)[np.diff(levels) > 3e-4]
    return middles[np.linspace(0, len(middles) - 1, 10).astype(int)].round(5).tolist()


def rises(table, outcome, column, is_allowed):
    """For each input, by how much changing one column in an allowed way can raise the outcome."""
    keys = [name for name in "abcs" if name != column]
    own = table.assign(outcome=np.asarray(outcome, float), row=np.arange(len(table))).astype({"s": str})
    pairs = own.merge(own, on=keys, suffixes=("", "_other"))
    pairs = pairs[is_allowed(pairs[column], pairs[f"{column}_other"])]
    largest = (pairs.outcome_other - pairs.outcome).groupby(pairs.row).max()
    return largest.reindex(range(len(table)), fill_value=-np.inf).to_numpy()


def claims_about(table, decision, cuts):
    """Each head of a claim, with the inputs that break it."""

    def by_s(outcome):
        return np.maximum(*(rises(table, sign * outcome, "s", np.not_equal) for sign in (1, -1)))

    decision = np.asarray(decision, float)
    moves = by_s(table.score)
    by = cuts_of(np.append(moves, [0, 0.001]))[5]
    return {
        "decision": decision == 0,
        "!depends_on(s)": by_s(decision) > 0,
        f"(score > {cuts[8]} -> !depends_on(s))": (table.score > cuts[8]) & (by_s(decision) > 0),
        f"!depends_on(s, by {by})": moves > by,
        "!better_with_less(a)": rises(table, decision, "a", np.greater) > 0,
        "!better_with_more(a, by 0)": rises(table, table.score, "a", np.less) > 1e-9,
        "!better_with_less(a, by 0)": rises(table, table.score, "a", np.greater) > 1e-9,
        '!better_as(s == "y")': rises(table, decision, "s", lambda _, other: other == "y") > 0,
    }


def assert_equal_enumeration(header, table, model, seed):
    rng = np.random.default_rng(seed)
    cuts = cuts_of(table.score.to_numpy())
    strategy, decide = list(STRATEGIES.items())[seed % len(STRATEGIES)]
    header += f"let decision = {strategy.format(q=cuts)}\n"
    expected = {}
    on_rows = {}
    for head, is_broken in claims_about(table, decide(table, cuts), cuts).items():
        if "by 0)" in head and "< score <" in strategy:
            continue
        # Of some small regions, one in which the claim holds and one in which it does not.
        regions = {}
        for a, c in rng.permutation([(a, c) for a in range(-3, 8) for c in range(4)]):
            is_inside = table.a.between(a, a + 1) & (table.c == "pqrt"[c])
            regions[bool((is_broken & is_inside).any())] = f'{a} <= a <= {a + 1} & c == "{"pqrt"[c]}"'
        expected |= {f"{region} -> {head}": breaks for breaks, region in regions.items()}
        on_rows[f"report count(!({head}))\n"] = is_broken.sum()
    lines = "".join(f"require {claim} over inputs\n" for claim in expected)
    result = check(header + lines + "".join(on_rows), table[list("abcs")], model=model)
    assert [report["results"][0]["value"] for report in result["reports"]] == list(on_rows.values())
    found = result["requirements"]
    bases = {claim: line["basis"] for claim, line in zip(expected, found, strict=True)}
    assert bases == {claim: "refuted" if breaks else "proved" for claim, breaks in expected.items()}
    assert min(Counter(bases.values()).values()) >= 3


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(len(STRATEGIES)))
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_claims_about_a_classifier_equal_enumeration(name, seed):
    model, _, truth = fitted(name, seed)
    assert_equal_enumeration(ONE + HEADER, truth, model, seed)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(len(STRATEGIES)))
@pytest.mark.parametrize("name", REGRESSORS)
def test_claims_about_a_regressor_equal_enumeration(name, seed):
    noise = np.random.default_rng(seed).random(len(GRID))
    amount = (
        6 + GRID.a / 2 - GRID.b.fillna(5) / 3 + (GRID.s == "x") * (GRID.a > 2) + 3 * (GRID.a == 0) + noise
    )
    model = REGRESSORS[name]().fit(GRID, amount)
    assert_equal_enumeration(HEADER, GRID.assign(score=model.predict(GRID).astype(float)), model, seed)


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(len(STRATEGIES)))
def test_claims_about_a_typed_equation_equal_enumeration(seed):
    rows = GRID.dropna().reset_index(drop=True)
    equation = 'let score = 0.31 * a - 0.27 * b + 0.5 * (c == "q") + 0.4 * (s == "x") + 0.1 * (s == "y")\n'
    score = (
        0.31 * rows.a - 0.27 * rows.b + 0.5 * (rows.c == "q") + 0.4 * (rows.s == "x") + 0.1 * (rows.s == "y")
    )
    assert_equal_enumeration(f"{HEADER}assume !missing(b)\n{equation}", rows.assign(score=score), None, seed)


def counts_and_a_model():
    """Each step of `late` is worth two of `income`, and the rows have only six values of it."""
    rows = pd.DataFrame({"income": np.arange(60.0), "late": np.arange(60) % 6})
    model = linear_model.LogisticRegression().fit(rows, rows.income > 30)
    model.coef_[0], model.intercept_[0] = [0.05, 0.1], -3
    return rows, model


@pytest.mark.parametrize(
    ("header", "basis"),
    [
        ("", "refuted"),
        ("assume late >= 0", "refuted"),
        ("sensitive late\nassume late >= 0 & late <= 20", "refuted"),
        ("sensitive late", "refuted"),
        ("assume late in 0..5", "proved"),
    ],
)
@pytest.mark.parametrize("count", [2, 6])
def test_a_claim_changes_a_count_past_the_values_of_the_rows(header, basis, count):
    rows, model = counts_and_a_model()
    rows["late"] %= count
    assert model.predict(pd.DataFrame({"income": 39, "late": [5, 12]})).tolist() == [0, 1]
    line = f"{ONE}{header}\nrequire income < 40 -> !better_with_more(late) over inputs"
    found = requirement(line, rows, model=model)
    assert found["basis"] == basis
    assert not re.search(r"\d{5}", str(found.get("counterexample")))


@pytest.mark.parametrize(
    ("header", "kind"),
    [
        ("let decision = prediction < 0.4", "regressor"),
        ("let decision = case(late > 2, prediction < 0.4, prediction < 0.3)", "regressor"),
        ("let decision = !default(prediction >= 0.4, true)", "regressor"),
        ("let score = 2 * prediction\nlet decision = !(prediction >= 0.4)", "regressor"),
        ("model favourable 0\nlet score = 1 - score", "classifier"),
        ("model favourable 0\nlet score = 1 - score\nlet decision = prediction == 0", "classifier"),
        ("let score = 0.3 * income + 2 * late\nlet decision = 15 > score", "equation"),
    ],
)
def test_where_a_low_score_is_favoured_a_lower_one_is_better(header, kind):
    rows, classifier = counts_and_a_model()
    regressor = linear_model.LinearRegression().fit(rows, rows.income / 60)
    model = {"classifier": classifier, "regressor": regressor}.get(kind)
    lines = [f"require !better_with_{way}(income, by 0) over inputs" for way in ("less", "more")]
    found = check("\n".join([header, *lines]), rows, model=model)["requirements"]
    assert [line["basis"] for line in found] == ["refuted", "proved"]


@pytest.mark.parametrize(
    "decision",
    ["prediction > -5 & prediction < 0.4", "prediction * late < 2", "case(prediction > 0.4, false, true)"],
)
def test_a_better_score_is_refused_where_the_decision_has_no_one_side(decision):
    rows, _ = counts_and_a_model()
    model = linear_model.LinearRegression().fit(rows, rows.income / 60)
    with pytest.raises(fairlogic.InputError, match="a high or a low `score`"):
        check(
            f"let decision = {decision}\nrequire !better_with_less(income, by 0) over inputs",
            rows,
            model=model,
        )


@pytest.mark.parametrize(
    "claim", ["!better_as(late > 11)", "!better_as(late == 12)", "!(late in {11, 12} & depends_on(late))"]
)
def test_a_number_that_no_row_has_proves_nothing(claim):
    rows, model = counts_and_a_model()
    rows["late"] %= 2
    found = requirement(f"{ONE}require income < 40 -> {claim} over inputs", rows, model=model)
    assert found["verdict"] != "pass"


@pytest.mark.parametrize(
    ("sign", "verdicts"), [(">=", ["pass", "fail"]), ("<=", ["fail", "pass"])], ids=["high", "low"]
)
def test_a_cut_at_a_quantile_tells_which_scores_are_better(sign, verdicts):
    policy = f"{HEADER}let score = 2 * a - b\nlet decision = score {sign} quantile(score, 0.6)\n"
    lines = "".join(f"require !better_with_less({name}, by 0)\n" for name in "ab")
    assert [own["verdict"] for own in check(policy + lines, GRID.dropna())["requirements"]] == verdicts
