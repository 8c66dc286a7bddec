"""Claims about inputs that no row has, but that the model or the policy treats in a way of their own."""

import numpy as np
import pandas as pd
import pytest
from helpers import check
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.tree import DecisionTreeClassifier

import fairlogic

RNG = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "age": RNG.integers(18, 71, 400),
        "income": RNG.uniform(0, 100, 400).round(1),
        "race": RNG.choice([1, 2, 4, 5], 400),
        "job": RNG.choice(["a", "b"], 400),
        "sex": RNG.choice(["F", "M"], 400),
    }
)
NUMBERS = ROWS[["age", "income"]]
LINEAR = LogisticRegression().fit(NUMBERS, ROWS.income + RNG.normal(0, 20, 400) > 50)
HEAD = "model favourable true\n"


def verdict(policy, rows=ROWS, model=None):
    return check(policy, rows, model=model)["verdict"]


def test_ages_in_decades_have_others_between():
    tree = DecisionTreeClassifier(max_depth=3).fit(NUMBERS, (ROWS.income > 50) & ~ROWS.age.between(62, 65))
    policy = HEAD + "sensitive age\nassume !missing(inputs)\nrequire !depends_on(age) over inputs"
    assert verdict(policy, ROWS.assign(age=ROWS.age // 10 * 10), tree) == "fail"


@pytest.mark.parametrize(
    ("test", "assumed", "expected"),
    [
        ("race != 3", "", "fail"),
        ("race < 9", "", "fail"),
        ("race < 9", "assume race in {1, 2, 4, 5}", "pass"),
    ],
)
def test_a_code_that_the_decision_tells_apart_is_possible(test, assumed, expected):
    policy = f"sensitive race\n{assumed}\nlet decision = score > 0.5 & {test}\n"
    assert verdict(f"{HEAD}{policy}require !depends_on(race) over inputs", model=LINEAR) == expected


@pytest.mark.parametrize(("assumed", "expected"), [("", "fail"), ("assume !missing(job)", "pass")])
def test_a_blank_for_which_the_decision_provides_is_possible(assumed, expected):
    policy = f'{assumed}\nlet decision = score > 0.5 & !(sex == "F" & missing(job))\n'
    assert verdict(f"{HEAD}{policy}require !depends_on(sex) over inputs", model=LINEAR) == expected


def test_so_is_one_for_which_an_equation_has_a_default():
    policy = "let score = 0.02 * income + 0.01 * default(age, 1000)\nlet decision = score >= 5\n"
    assert verdict(policy + "assume income <= 100 & age <= 90\nrequire !decision over inputs") == "fail"


@pytest.mark.parametrize("claim", ["!better_with_more(age)", "!better_as(age >= 75)"])
def test_a_direction_reaches_a_cut_past_the_rows(claim):
    assert verdict(f"{HEAD}let decision = score > 0.99 | age >= 75\nrequire {claim}", model=LINEAR) == "fail"


@pytest.mark.parametrize("scope", ["", "over inputs"])
def test_a_change_to_a_blank_is_not_passed_untried(scope):
    rows = NUMBERS.assign(income=ROWS.income.mask(ROWS.index % 5 == 0))
    tree = DecisionTreeClassifier(max_depth=2).fit(rows, (rows.income > 50) | rows.income.isna())
    assert (
        verdict(f"{HEAD}require !better_as(missing(income) | income < 1) {scope}", rows, tree)
        == "inconclusive"
    )


def test_a_claim_is_not_refuted_because_the_datas_range_ends():
    rows = ROWS[ROWS.income < 30]
    claim = "require !decision -> better_with_more(income) over inputs"
    assert verdict(HEAD + claim, rows, LINEAR) == "inconclusive"
    assert verdict(f"{HEAD}assume 0 <= income <= 30\n{claim}", rows, LINEAR) == "fail"


def test_the_better_side_of_a_regressor_is_stated():
    model = Ridge().fit(NUMBERS, ROWS.income)
    claim = "require !better_with_less(income, by 0) over inputs"
    with pytest.raises(fairlogic.InputError, match="a high or a low value"):
        fairlogic.parse(claim).check(ROWS, model)
    assert verdict(f"let score = prediction\n{claim}", model=model) == "pass"
    assert verdict(f"let score = -prediction\n{claim}", model=model) == "fail"


@pytest.mark.parametrize("claim", ["!depends_on(age, by 5)", "score > 90 -> !depends_on(age)"])
def test_a_percentage_is_no_bound_on_a_probability(claim):
    with pytest.raises(fairlogic.InputError, match="lies from 0 to 1"):
        fairlogic.parse(f"{HEAD}require {claim} over inputs").check(ROWS, LINEAR)
