"""A question that could not have come out otherwise is no pass."""

import numpy as np
import pandas as pd
import pytest
from helpers import check, people, refusal, requirement, selected, value
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairlogic

ROWS = people()[["sex", "age"]]
WOMEN = ROWS[ROWS.sex == "F"]
FEW_DEPEND = "require rate(depends_on(sex)) <= 1%"
TITLES = pd.DataFrame({"sex": ["F", "M"] * 10, "title": ["Mrs", "Mr"] * 10})
TIED = """1: title == "Mrs" -> score
0.5: !score
assume title == "Mrs" -> sex == "F"
assume title == "Mr" -> sex == "M"
"""


def by_sex(frame):
    return frame.sex == "M"


def fitted(rows, label, last):
    texts = [name for name in rows if rows[name].dtype.kind not in "if"]
    encoder = make_column_transformer((OneHotEncoder(), texts), remainder="passthrough")
    return make_pipeline(encoder, last).fit(rows, label)


def test_a_column_changes_to_the_values_of_the_whole_table():
    assert value("rate(depends_on(sex))", ROWS, 'data "" where sex == "F"', model=by_sex) == 1


@pytest.mark.parametrize("model", [fitted(ROWS, by_sex(ROWS), DecisionTreeClassifier()), None])
def test_and_to_those_that_the_model_knows(model):
    rules = "" if model else '1: sex == "M" -> score\n0.5: !score'
    assert value("rate(depends_on(sex))", WOMEN, model=model or fairlogic.parse(rules)) == 1


@pytest.mark.parametrize(
    "line", [FEW_DEPEND, f"{FEW_DEPEND} over inputs", "require !depends_on(sex) over inputs"]
)
def test_one_possible_value_is_inconclusive(line):
    coded = ROWS.assign(sex=by_sex(ROWS) * 1)
    tree = DecisionTreeClassifier().fit(coded, coded.sex)
    for rows, model in ((WOMEN, by_sex), (coded[coded.sex == 0], tree)):
        assert requirement(line, rows, model=model)["verdict"] == "inconclusive"
    verified = fairlogic.parse("sensitive sex").verify(coded[coded.sex == 0], tree)
    assert (verified.verdict, verified.coverage) == ("inconclusive", 0)


def test_sex_changes_with_the_title_though_the_model_does_not_read_it():
    assert value("rate(depends_on(sex, title))", TITLES, TIED) == 1
    assert requirement(f"{TIED}require !depends_on(sex, title) over inputs", TITLES)["verdict"] == "fail"


@pytest.mark.parametrize("claim", ["rate(depends_on(title)) <= 0", "!depends_on(title) over inputs"])
def test_a_column_that_assumptions_hold_still_is_inconclusive(claim):
    assert requirement(f"{TIED}require {claim}", TITLES)["verdict"] == "inconclusive"


@pytest.mark.parametrize(
    "assumed", ["false", "1 > 2", "age > 50\nassume age < 40", 'sex == "M" -> age < age\nassume sex == "M"']
)
def test_assumptions_that_nothing_meets_are_refused(assumed):
    tree = fitted(ROWS, by_sex(ROWS), DecisionTreeClassifier())
    policy = fairlogic.parse(f"sensitive sex\nassume {assumed}\nrequire !depends_on(sex) over inputs")
    for command in (policy.check, policy.verify):
        assert "no input" in refusal(lambda command=command: command(ROWS, tree))


@pytest.mark.parametrize(
    "policy",
    [
        'data "" where group == "A"\nrequire impact_ratio(g) >= 0.8 for g in group',
        "require impact_ratio(g) >= 0.8 for g in group if count(g) > 50",
        'data "" where group == "A"\nrequire ratio(g, group == "A") >= 0.8 for g in group',
        'data "" where group == "A"\n'
        "require max(selection_rate(g) for g in group) - min(selection_rate(g) for g in group) <= 0.1",
    ],
)
def test_a_line_that_compares_no_group_is_inconclusive(policy):
    line = requirement(policy, selected(A=(50, 100), B=(1, 10)))
    assert (line["verdict"], line["reason"]) == ("inconclusive", "no group was compared with another")


def test_a_group_with_no_peer_in_its_stratum_is_listed():
    rows = selected(A=(5, 10), B=(5, 10), C=(1, 4)).assign(job=lambda d: np.where(d.group == "C", "y", "x"))
    line = requirement("require impact_ratio(g) >= 0.8 for s in job for g in group", rows)
    assert (line["verdict"], len(line["results"])) == ("pass", 2)
    assert line["not_compared"] == [{"group": 'job == "y" & group == "C"', "rows": 4, "rate": 0.25}]
    reported = check("report impact_ratio(g) for s in job for g in group", rows)["reports"][0]["results"]
    assert [result["value"] for result in reported] == [1, 1, None]


def test_a_range_in_whole_digits_keeps_the_fractions_that_the_data_has():
    rows = ROWS[["sex"]].assign(debt=np.linspace(0, 1, len(ROWS)))
    tree = fitted(rows, (rows.debt < 0.3) | (by_sex(rows) & (rows.debt < 0.6)), DecisionTreeClassifier())
    line = requirement("assume debt in 0..1\nrequire !depends_on(sex) over inputs", rows, model=tree)
    assert line["verdict"] == "fail"


def test_every_input_includes_those_that_lack_a_value():
    rows = ROWS[["sex"]].assign(job=np.resize(np.array(["a", "b", None]), len(ROWS)))
    model = fitted(rows, (rows.job == "a") | (rows.job.isna() & by_sex(rows)), LogisticRegression())
    line = requirement("require !depends_on(sex) over inputs", rows, model=model)
    assert "missing(job)" in line["counterexample"]["input"]


def test_no_condition_covers_a_row_that_lacks_the_attribute():
    rows = ROWS.assign(sex=ROWS.sex.mask(ROWS.index < 100))
    tree = fitted(rows, rows.sex.notna(), DecisionTreeClassifier())
    verified = fairlogic.parse("sensitive sex").verify(rows, tree).to_dict()
    assert (verified["coverage"], verified["ceiling"], "!missing(sex)" in verified["domain"]) == (
        0.75,
        0.75,
        True,
    )


@pytest.mark.parametrize("assumption", ["", "assume income in 0..3", "assume income >= 0"])
def test_a_measure_over_inputs_counts_those_with_a_missing_value(assumption):
    cells = [(sex, income) for sex in (0, 1) for income in (0, 1, 2, 3, None)]
    rows = pd.DataFrame(cells * 10, columns=["sex", "income"])

    def model(rows):
        return ((rows.income > 1) | (rows.income.isna() & (rows.sex == 1))).astype(int)

    for measure in ("depends_on(sex)", "missing(income)"):
        policy = f"sensitive sex\n{assumption}\nrequire rate({measure}) <= 1% over inputs"
        finding = requirement(policy, rows, model=model)
        assert (finding["verdict"], finding["results"][0]["exact"]) == ("fail", "1/5")


@pytest.mark.parametrize("claim", ["shortfall(g, reference) <= 1", "abs(smd(g, reference)) <= 0.1"])
def test_a_scaled_gap_of_the_reference_to_itself_is_no_pass(claim):
    policy = f'let reference = group == "A"\nrequire {claim} for g in group'
    assert requirement(policy, selected(A=(5, 10)))["verdict"] == "inconclusive"
    assert requirement(policy, selected(A=(5, 10), B=(5, 10)))["verdict"] == "pass"


def test_a_line_with_no_value_for_any_group_is_not_excused():
    line = 'require ratio(g, group == "A") >= 0.8 unless p_value(g, group == "A") > 0.05 for g in group'
    assert requirement(line, selected(A=(0, 100), B=(0, 100)))["verdict"] == "inconclusive"
