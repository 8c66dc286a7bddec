"""The policy reads tidy values, while the model gets what the user's own code would give it."""

import numpy as np
import pandas as pd
import pytest
from applicants import FAVOUR_1, applicants, audited_flips, refused, scored
from helpers import requirement, value
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import fairlogic

ROWS, LABEL = applicants()
UNTIDY = ROWS.assign(
    job=["Clerk", "clerk", "Clerk", "?", "N/A"] * 80,
    rate=ROWS.hours.astype(str) + "%",
    pay="£" + (ROWS.age * 100).map("{:,}".format),
    loans=["1", "?", "3", "2"] * 100,
)
READERS = {
    "case": lambda rows: rows.job == "clerk",
    "marker": lambda rows: rows.job == "?",
    "blank": lambda rows: rows.job.isna(),
    "percent": lambda rows: rows.rate.str.rstrip("%").astype(float) > 40,
    "amount": lambda rows: rows.pay.str[1:].str.replace(",", "").astype(float) > 4000,
    "marker among numbers": lambda rows: rows.loans == "?",
}


@pytest.fixture(params=["frame", "d.csv"])
def source(request, files):
    """The data, and the frame that pandas makes of it."""
    files({"d.csv": UNTIDY.to_csv(index=False)})
    return (UNTIDY, UNTIDY) if request.param == "frame" else ("d.csv", pd.read_csv("d.csv"))


@pytest.mark.sampled(6)
@pytest.mark.parametrize("reader", READERS.values(), ids=list(READERS))
def test_a_function_gets_the_cells_as_pandas_reads_them(reader, source):
    def model(rows):
        return reader(rows) & (rows.sex == "Male")

    data, rows = source
    assert (scored(data, model).decision.to_numpy() == model(rows)).all()
    assert audited_flips(data, model) == reader(rows).sum()


@pytest.mark.parametrize(
    ("column", "values", "reader"), [("rate", "{0.405, 0.395}", "percent"), ("pay", "{4050, 3950}", "amount")]
)
def test_a_made_up_number_is_written_in_its_columns_unit(column, values, reader, source):
    policy = f"model inputs {column}\nassume {column} in {values}"
    assert value("rate(decision) over inputs", source[0], policy, model=READERS[reader]) == 0.5


def test_an_estimator_gets_amounts_as_numbers_but_no_percentage_of_unknown_scale(files):
    files({"d.csv": UNTIDY.to_csv(index=False)})
    numbers = pd.DataFrame({"pay": ROWS.age * 100, "loans": pd.to_numeric(UNTIDY.loans, errors="coerce")})
    model = HistGradientBoostingClassifier(max_iter=5).fit(numbers, (ROWS.age > 40) ^ numbers.loans.isna())
    assert (scored("d.csv", model).decision == model.predict(numbers)).all()
    model = DecisionTreeClassifier().fit(pd.DataFrame({"rate": ROWS.hours}), ROWS.hours > 40)
    assert "model_scale" in refused(lambda: scored("d.csv", model))


def test_a_function_that_takes_a_declared_marker_for_a_number_is_refused(files):
    rows = ROWS.assign(hours=ROWS.hours.mask(ROWS.sex == "Female", -999))
    files({"d.csv": rows.to_csv(index=False)})
    policy = 'data missing "-999"'
    assert "model_markers" in refused(lambda: scored("d.csv", lambda given: given.hours == -999, policy))
    assert scored(rows, lambda given: given.hours == -999, policy).decision.sum() == (rows.hours < 0).sum()


def test_spellings_that_only_the_model_tells_apart_prove_nothing(source):
    data, rows = source
    steps = make_column_transformer((OneHotEncoder(), ["job"]))
    model = make_pipeline(steps, DecisionTreeClassifier()).fit(rows[["job"]], rows.job == "clerk")
    assert (scored(data, model).decision.to_numpy() == (rows.job == "clerk")).all()
    for claim in ("!depends_on(job)", 'job == "Clerk" -> !decision'):
        assert requirement(f"{FAVOUR_1}require {claim} over inputs", data, model=model)["verdict"] != "pass"


def test_a_label_settles_a_class_that_the_data_spells_otherwise():
    model = DecisionTreeClassifier().fit(ROWS[["hours"]], np.where(ROWS.hours > 40, "yes", "no"))
    rows = ROWS.assign(hired=np.where(LABEL, "YES", "NO"))
    result = fairlogic.parse('let label = hired == "yes"\nreport rate(decision)').check(rows, model)
    assert result.to_dict()["favourable"] == ["yes"]
