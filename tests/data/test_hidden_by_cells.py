"""Cells, rows and sheets that would hide a failure, and their honest look-alikes."""

import pandas as pd
import pytest
from helpers import check, exact, requirement, value
from reading import small_parts
from test_values import FOUR_FIFTHS, HIRED, PAY_GAP, codes, pasted, refusals, rows
from test_workbooks import FAIR, HEADER, write_sheets

from fairlogic.data.texts import near_spellings


def beside(usual, odd, other="No"):
    """Everyone has `usual` at the same rate, and only women have `odd`."""
    men = [("M", usual, 8), ("M", other, 12)]
    return rows("sex hired", *men, ("F", usual, 8), ("F", odd, 8), ("F", other, 4))


@pytest.mark.parametrize(
    ("usual", "odd"),
    [("Approved", "Aproved"), ("Approved", "Approved (manual)"), ("Pass", "Passed"), ("Yes", "x")],
)
def test_a_near_spelling_of_a_literal_is_a_doubt(usual, odd):
    policy = f'let decision = hired == "{usual}"\n{FOUR_FIFTHS}'
    data = beside(usual, odd)
    (doubt,) = refusals(policy, data)
    assert check(f"let decision = {pasted(doubt, 'hired in')}\n{FOUR_FIFTHS}", data)["verdict"] == "fail"
    assert check(f"{pasted(doubt, 'assume')}\n{policy}", data)["verdict"] == "pass"


def test_honest_neighbours_are_no_near_spellings():
    values = [
        *("Hired", "Fired", "Not hired", "Offer", "Eligible", "Ineligible", "Male", "Female"),
        *("<=50K", ">50K", "A", "A+", "A1", "A2", "Tier 1", "Tier 2", "Level II", "Level III", "No", "Not"),
        *("Asian", "Asian-Pac-Islander", "Married-civ-spouse", "Married-AF-spouse", "Iceland", "Ireland"),
        *("Iran", "Iraq", "Trainer", "Trainee", "Typical", "Atypical", "Grade A", "Grade B", ">", "<"),
    ]
    assert [own for own in values if near_spellings(own, values, is_outcome=True)] == []


def test_an_unknown_outcome_is_a_doubt_only_if_it_is_favourable():
    data = beside("Hired", "Pending", "Rejected")
    policy = f'let decision = hired != "Rejected"\n{FOUR_FIFTHS}'
    assert codes(refusals(policy, data)) == [("possible_marker", "hired")]
    assert check(f'let decision = hired == "Hired"\n{FOUR_FIFTHS}', data)["verdict"] == "pass"
    (doubt,) = refusals(f"let decision = hired != 1\n{FOUR_FIFTHS}", beside(0, 9, 1))
    assert doubt.data["missing"] == [9]


@pytest.mark.parametrize("name", ["count", "size", "0", "Count of ID", "loans"])
def test_counts_under_any_name_and_with_a_saved_index(name, files):
    people = beside("Yes", "Yes")
    files({"d.csv": people.value_counts().reset_index(name=name).to_csv()})
    (doubt,) = refusals(HIRED, "d.csv")
    counted = requirement(f"data {pasted(doubt, 'copies')}\n{HIRED}", "d.csv")
    assert exact(counted) == exact(requirement(HIRED, people))


def test_four_people_with_an_age_are_people():
    data = pd.DataFrame(FAIR[:4], columns=HEADER[0]).assign(age=[31, 45, 28, 52])
    assert check(HIRED, data)["verdict"] == "pass"


@pytest.mark.parametrize("header", [["id", "sex"], ["Candidate", "Gender"]])
def test_people_on_a_sheet_with_other_columns(header, tmp_path):
    sheets = {"a": HEADER + FAIR, "b": [header, *([row, "Female"] for row in range(30))]}
    assert codes(refusals(HIRED, write_sheets(tmp_path / "d.xlsx", sheets))) == [("several_sheets", None)]


def test_summaries_and_lists_of_choices_are_not_people(tmp_path):
    summary = [["sex", "site", "n"], *([sex, site, 5] for sex in "MF" for site in "abcd")]
    sheets = {"a": HEADER + FAIR, "Summary": summary, "Lists": [*HEADER, ["F", "Yes"], ["M", "No"]]}
    assert check(HIRED, write_sheets(tmp_path / "d.xlsx", sheets, hidden=["Lists"]))["verdict"] == "pass"


@pytest.mark.parametrize("marker", ["00/00/0000", "None", "01/01/1900", "31/12/9999"])
@pytest.mark.parametrize("part", [20_000, 1 << 30])
def test_a_filler_among_dates_is_a_doubt(marker, part, files):
    days = [*pd.date_range("2015-01-01", periods=2500).strftime("%d/%m/%Y"), marker]
    files({"d.csv": pd.DataFrame({"start": days, "site": "a"}).to_csv(index=False)})
    with small_parts(part):
        (doubt,) = refusals("report count(!missing(start))", "d.csv")
        assert value("count(!missing(start))", "d.csv", f"data {pasted(doubt, 'missing')}") == 2500


def test_a_birthday_in_1970_is_a_birthday():
    data = pd.DataFrame({"born": ["1964-03-02", "1970-01-01", "1991-07-30"]})
    assert value('count(born < "1980-01-01")', data) == 2


def test_numbers_that_hide_a_pay_gap(files):
    data = pd.DataFrame({"id": range(1, 41), "sex": ["F", "M"] * 20, "pay": range(35_000, 39_000, 100)})
    subtotal = f",F,{data.pay[::2].sum()}\n"
    for text, code in [
        (data.assign(pay=["950", "1.200"] * 20).to_csv(index=False), "unsure_scale"),
        (data.replace({35_100: -8}).to_csv(index=False), "possible_marker"),
        (data.to_csv(index=False) + subtotal, "unclear_rows"),
    ]:
        files({"d.csv": text})
        assert [str(own.code) for own in refusals(PAY_GAP, "d.csv")] == [code]
    files({"d.csv": data.to_csv(index=False) + ",F,500000\n"})
    assert value("count(pay > 0)", "d.csv") == 41


def test_an_unsure_date_in_where_hides_no_other_doubt(files):
    files({"d.csv": beside("Yes", "-").assign(day="01/02/2024").to_csv(index=False)})
    found = refusals(f'data where day >= "2024-01-01"\n{HIRED}', "d.csv")
    assert len(found) == 2
    assert ("possible_marker", "hired") in [(str(own.code), own.data.get("column")) for own in found]
