"""An input that recodes an attribute changes with it, and never hides a dependence."""

import duckdb
import numpy as np
import pandas as pd
import pytest
from helpers import check, people, requirement, value
from sklearn.tree import DecisionTreeClassifier

import fairlogic

PEOPLE = people(600).assign(skill=lambda rows: (rows.skill * 20).astype(int))
LABEL = PEOPLE.skill > np.where(PEOPLE.sex == "M", 8, 13) + 3 * (PEOPLE.race == "z") + 2 * (PEOPLE.age >= 50)


def dummies(rows):
    categories = {"sex": pd.CategoricalDtype(["F", "M"]), "race": pd.CategoricalDtype(list("xyz"))}
    return pd.get_dummies(rows[["skill", "sex", "race"]].astype(categories), dtype=int)


ENCODINGS = {
    "dummies": ("sex", dummies),
    "three dummies": ("race", dummies),
    "another name": ("sex", lambda rows: rows[["skill"]].assign(v7=rows.sex == "M")),
    "a band": ("age", lambda rows: rows[["skill"]].assign(band=rows.age // 10)),
    "beside itself": ("age", lambda rows: rows[["skill", "age"]].assign(old=rows.age >= 50)),
}


def fitted(encode):
    inputs = encode(PEOPLE)
    return DecisionTreeClassifier(random_state=0).fit(inputs, LABEL), PEOPLE.assign(**inputs)


def true_flips(model, encode, attribute):
    answers = [model.predict(encode(PEOPLE.assign(**{attribute: one}))) for one in PEOPLE[attribute].unique()]
    return np.any(answers, axis=0) & ~np.all(answers, axis=0)


@pytest.mark.parametrize(("attribute", "encode"), ENCODINGS.values(), ids=list(ENCODINGS))
def test_every_command_changes_the_recoding_too(attribute, encode):
    model, rows = fitted(encode)
    flips = true_flips(model, encode, attribute)
    for data in (rows, duckdb.from_df(rows)):
        assert value(f"count(depends_on({attribute}))", data, model=model) == flips.sum() > 0
    claim = requirement(f"require !depends_on({attribute}) over inputs", rows, model=model)
    assert claim["verdict"] == "fail"

    policy = fairlogic.parse(f"sensitive {attribute}")
    assert policy.verify(rows, model, top=0).verdict == "fail"
    result = policy.search(rows, model, queries=500)
    finds = result.frame
    assert result.to_dict()["rate"]["value"] == flips.mean()
    others = finds.assign(
        **{name.removesuffix("_other"): finds[name] for name in finds.filter(like="_other")}
    )
    inputs = list(model.feature_names_in_)
    assert len(finds) and (model.predict(finds[inputs]) != model.predict(others[inputs])).all()


def test_where_and_a_rule_model_hide_no_recoding():
    model, rows = fitted(dummies)
    flips = true_flips(model, dummies, "sex")
    count = value("count(depends_on(sex))", rows, 'data where sex == "F"', model=model)
    assert count == flips[rows.sex == "F"].sum()
    rules = "1: sex_M == 1 & skill > 8 -> score ^2\n0.5: !score ^2"
    assert value("rate(depends_on(sex))", rows, rules) == (rows.skill > 8).mean()


def test_a_groups_rate_over_inputs_is_that_of_its_own_dummies():
    model, rows = fitted(dummies)
    grid = pd.merge(pd.DataFrame({"skill": range(21)}), pd.DataFrame({"race": list("xyz")}), how="cross")
    rates = [model.predict(dummies(grid.assign(sex=sex))).mean() for sex in "FM"]
    line = "report rate(decision given g & !missing(race)) for g in sex over inputs"
    policy = f"model favourable true\nassume skill in 0..20\n{line}"
    results = check(policy, rows, model=model)["reports"][0]["results"]
    assert [result["value"] for result in results] == pytest.approx(rates)


def test_a_certificate_of_such_a_model_fails_and_is_true(tmp_path):
    model, rows = fitted(dummies)
    policy = fairlogic.parse("sensitive sex\nrequire !depends_on(sex) over inputs")
    assert policy.certify(rows, model, out=tmp_path / "c").verdict == "fail"
    assert fairlogic.recheck(tmp_path / "c", rows, model).exit_status == 0


@pytest.mark.parametrize(
    ("attribute", "rows", "column"),
    [
        ("sex", PEOPLE.assign(v7=(PEOPLE.sex == "M") ^ (PEOPLE.index < 2)), "v7"),
        ("old", PEOPLE.assign(old=PEOPLE.age >= 50), "age"),
        ("years", PEOPLE.assign(years=PEOPLE.age + PEOPLE.index / 1000, v7=PEOPLE.age >= 69), "v7"),
    ],
    ids=["stray cells", "a finer input", "values that no row has"],
)
def test_an_input_that_cannot_be_worked_out_is_named(attribute, rows, column):
    model = DecisionTreeClassifier(random_state=0).fit(rows[["skill", column]], rows.skill > 10)
    for line in (f"rate(depends_on({attribute})) <= 1%", f"!depends_on({attribute}) over inputs"):
        found = requirement(f"require {line}", rows, model=model)
        assert found["verdict"] == "inconclusive"
        assert f"write depends_on({attribute}, {column})" in str(found)
    assert fairlogic.parse(f"sensitive {attribute}").verify(rows, model).verdict == "inconclusive"
    named = f"require rate(depends_on({attribute}, {column})) <= 1%"
    assert requirement(named, rows, model=model)["verdict"] == "pass"


def test_a_dummy_for_a_value_that_no_row_has_is_named():
    model, rows = fitted(dummies)
    found = requirement("require rate(depends_on(sex)) <= 1%", rows[rows.sex == "F"], model=model)
    assert (found["verdict"], "write depends_on(sex, sex_F, sex_M)" in str(found)) == ("inconclusive", True)


def test_a_proxy_is_no_recoding():
    rows = PEOPLE.assign(hobby=(PEOPLE.sex == "M") ^ (PEOPLE.index % 10 == 0), number=PEOPLE.index * 7 % 600)
    model = DecisionTreeClassifier(random_state=0).fit(rows[["skill", "hobby", "number"]], LABEL)
    assert requirement("require !depends_on(sex) over inputs", rows, model=model)["basis"] == "proved"
