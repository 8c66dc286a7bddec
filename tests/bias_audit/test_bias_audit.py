import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fairlogic.bias_audit.categories import sort_answers

SEXES = {
    "Female": "Female",
    "F": "Female",
    "Male": "Male",
    "male": "Male",
    "Decline to state": None,
    "X1": None,
}
RACES = {"White (Not Hispanic or Latino)": "White", "White": "White", "Asian": "Asian", "Desi": "Asian"}
RACES |= {"I don't wish to answer": None}
FLAGS = ["--selected", "Status=Hired", "--selected", "Status=Offer", "--out", "c"]
SHEETS = ["--sheet", "First half", "--sheet", "Second half"]


@pytest.fixture
def rows(files):
    rng = np.random.default_rng(0)
    choices = {
        "Gender": SEXES,
        "Ethnicity": RACES,
        "Role": ["cook", "nurse"],
        "Status": ["Hired", "Offer", "No"],
    }
    frame = pd.DataFrame({name: rng.choice(list(values), 600) for name, values in choices.items()})
    frame.loc[frame.Gender == "Decline to state", "Status"] = "Hired"
    with pd.ExcelWriter(files({}) / "a.xlsx", engine="xlsxwriter") as book:
        pd.DataFrame({"Notes": ["An export"]}).to_excel(book, sheet_name="Read me", index=False)
        frame[:250].to_excel(book, sheet_name="First half", index=False)
        frame[250:].to_excel(book, sheet_name="Second half", index=False)
    return frame.assign(
        sex=frame.Gender.map(SEXES), race=frame.Ethnicity.map(RACES), won=frame.Status != "No"
    )


def test_a_messy_workbook_gives_the_ratios_of_pandas(rows, cli):
    run = cli(
        "ll144", "a.xlsx", *FLAGS, *SHEETS, "--unknown", "x1", "--category", "Desi=Asian", "--job", "Role"
    )
    assert (run.status, "no category" in run.err) == (0, False), run.err
    reports = json.loads(Path("c/certificate.json").read_text())["reports"]
    families = [["sex"], ["race"], ["sex", "race"]]
    for report, keys in zip(reports[:-1], families + [["Role", *own] for own in families], strict=True):
        rates = rows.groupby(keys).won.mean()
        ratios = rates / (rates.groupby("Role").transform("max") if "Role" in keys else rates.max())
        found = {
            tuple(re.findall(r'"(.*?)"', result["group"])): result["value"]
            for result in report["results"]
            if result["measure"] == "impact_ratio(g)"
        }
        assert found == pytest.approx({tuple(np.atleast_1d(key)): ratio for key, ratio in ratios.items()})
    page = Path("c/certificate.html").read_text()
    assert f"unknown category: {rows.sex.isna().sum()}<" in page
    nurses = rows[rows.Role == "nurse"]
    unknown = [nurses[keys].isna().any(axis=1).sum() for keys in families]
    assert re.findall(r"unknown category: (\d+)", page.partition("Job: nurse")[2]) == list(map(str, unknown))
    assert not re.search("subgroup|interval|SHA-256|impact_ratio|Decline to", page)
    assert cli("recheck", "c").status == 0


def test_half_a_workbook_is_never_read_unasked(rows, cli):
    run = cli("ll144", "a.xlsx", *FLAGS)
    assert (run.status, "--sheet 'First half' --sheet 'Second half'" in run.err) == (2, True)


def test_an_unrecognised_category_is_named_with_the_fix(rows, cli):
    run = cli("ll144", "a.xlsx", *FLAGS, *SHEETS)
    assert run.status == 2 and "--unknown X1" in run.err and "--category Desi=NAME" in run.err


@pytest.mark.parametrize(
    "answer",
    [
        "Declined",
        "Prefer not to say",
        "I do not wish to self-identify",
        "N/A",
        "Not Specified",
        "UNKNOWN",
        "-",
        "?",
    ],
)
def test_an_answer_that_declines_is_in_no_category(answer):
    sorting = sort_answers("race", ["Asian", answer, "Not Hispanic or Latino"], [], {})
    assert (sorting.declined, sorting.unrecognised) == ([answer], ["Not Hispanic or Latino"])


@pytest.mark.parametrize(
    ("name", "cells", "flags"),
    [
        ("Status", ["Hired", "Offer", "", ""], ["Status=Hired", "Status=Offer"]),
        ("Hired", ["Yes", "yes", "No", "NO"], ["hired=Yes"]),
        ("Rejected", ["", "", "X", "X"], ["Rejected=no"]),
    ],
)
def test_marks_blanks_and_spellings_select_the_same_people(files, cli, name, cells, flags):
    rows = pd.DataFrame({"sex": ["F"] * 8 + ["M"] * 2, "race": "N/A", name: cells * 2 + cells[:2]})
    files({"a.csv": rows.to_csv(index=False)})
    run = cli("ll144", "a.csv", "--out", "c", *(f"--selected={flag}" for flag in flags))
    assert run.status == 0, run.err
    page = Path("c/certificate.md").read_text()
    assert "| 8 | 4 | 50.0% | 0.500 |" in page
    assert "## Race or ethnicity\n\nPeople in an unknown category: 10" in page
    assert "nobody has" in cli("ll144", "a.csv", "--out", "d", "--selected", f"{name}=Nope").err


def test_blank_scores_and_jobs_are_said(files, cli):
    rows = pd.DataFrame({"sex": ["F", "M"] * 4, "race": "White", "Points": [1, 2, 3, 4, 5, 6, "N/A", "N/A"]})
    files({"a.csv": rows.assign(job=["cook"] * 7 + [None]).to_csv(index=False)})
    assert cli("ll144", "a.csv", "--out", "c", "--score", "Points", "--job", "job").status == 0
    page = Path("c/certificate.md").read_text()
    assert "| 4 | 33.3% | 0.500 |" in page and "their score is blank: 2" in page and "job is blank" in page
    assert cli("recheck", "c").status == 0


@pytest.mark.parametrize(
    ("cells", "flag", "fix"),
    [
        (["Yes", "NA", "No"], "--selected=Outcome=Yes", ["--missing=NA", "--blanks", "left-out"]),
        (["Yes", "NA", "No"], "--selected=Outcome=Yes", ["--not-selected", "Outcome=NA"]),
        (["Yes", "Y", "No"], "--selected=Outcome=Yes", ["--selected", "Outcome=Y"]),
        ([70, -999, 50], "--score=Outcome", ["--missing=-999"]),
        ([70, "absent", 50], "--score=Outcome", ["--missing=absent"]),
    ],
)
def test_a_doubt_about_the_outcomes_names_its_flag(files, cli, cells, flag, fix):
    rows = pd.DataFrame({"sex": ["F"] * 3 + ["M"] * 3, "race": ["White", "NA"] * 3, "Outcome": cells * 2})
    files({"a.csv": rows.to_csv(index=False)})
    run = cli("ll144", "a.csv", "--out", "c", flag)
    assert (run.status, " ".join(fix) in run.err, "race holds" in run.err) == (2, True, False), run.err
    assert cli("ll144", "a.csv", "--out", "c", flag, *fix).status == 0


def test_a_table_of_counts_is_asked_about(files, cli):
    counts = {"Female,yes": 100, "Female,no": 900, "Male,yes": 500, "Male,no": 500, "Declined,no": 7}
    lines = [f"{kind},{race},{count}" for kind, count in counts.items() for race in ("White", "Asian")]
    files({"a.csv": "\n".join(["sex,selected,race,count", *lines])})
    run = cli("ll144", "a.csv", "--out", "c")
    assert (run.status, "--copies count" in run.err) == (2, True)
    assert cli("ll144", "a.csv", "--out", "c", "--copies", "count").status == 0
    page = Path("c/certificate.md").read_text()
    assert "| Female | 2,000 | 200 | 10.0% | 0.200 |" in page
    assert "People assessed: 4,014" in page and "People in an unknown category: 14" in page
    assert cli("recheck", "c").status == 0


def test_one_persons_own_words_are_not_published(files, cli):
    rows = pd.DataFrame({"sex": ["F", "M"] * 4 + ["see my note"], "race": "White", "hired": [1, 0, 0] * 3})
    files({"a.csv": rows.assign(race_source="self").to_csv(index=False)})
    run = cli("ll144", "a.csv", "--out", "c")
    assert (run.status, "--unknown 'see my note'" in run.err, Path("c").exists()) == (2, True, False)


def people_of(columns, *counted):
    return pd.DataFrame([row for *row, count in counted for _ in range(count)], columns=columns.split(","))


def summary(files, cli, rows, *flags):
    files({"a.csv": rows.to_csv(index=False)})
    run = cli("ll144", "a.csv", "--out", "c", *flags)
    if run.status:
        return run.err
    assert cli("recheck", "c").status == 0
    return Path("c/certificate.md").read_text()


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("column", "yes", "no"),
    [
        ("HispanicLatino", "Yes", "No"),
        ("Hispanic or Latino", 1, 0),
        ("is_hispanic", True, False),
        ("Ethnicity", "Hispanic or Latino", "Not Hispanic or Latino"),
        ("Q7", "Yes, Hispanic/Latino", "Non-Hispanic"),
        ("Hispanic", "X", None),
    ],
)
def test_ethnicity_as_a_question_of_its_own(files, cli, column, yes, no):
    rows = people_of(
        f"Sex,{column},Race,hired",
        *[
            ("F", yes, "White", 1, 5),
            ("F", yes, "White", 0, 45),
            ("M", yes, None, 1, 5),
            ("M", yes, "Asian", 0, 45),
        ],
        *[(sex, no, race, hired, 50) for sex in "FM" for race in ("White", "Asian") for hired in (0, 1)],
        *[("F", None, "White", hired, 5) for hired in (0, 1)],
    )
    page = summary(files, cli, rows)
    assert "| Hispanic or Latino | 100 | 10 | 10.0% | 0.200 |" in page, page
    assert "| White | 210 | 105 | 50.0% | 1 |" in page


def test_an_unclear_answer_on_ethnicity_names_its_flag(files, cli):
    rows = people_of("Sex,Hispanic,Race,hired", ("F", "Cuban", "White", 1, 4), ("M", "No", "White", 0, 4))
    assert "--category Cuban=Hispanic" in summary(files, cli, rows)
    assert "| Hispanic or Latino | 4 | 4 |" in summary(files, cli, rows, "--category", "Cuban=Hispanic")
    assert "| White | 8 | 4 |" in summary(files, cli, rows, "--hispanic", "Race")


MEN = [("Male", "White", "Hired", 50), ("Male", "White", "Rejected", 50)]
WOMEN = [("Female", "White", "Hired", 10), ("Female", "White", "Rejected", 10)]


@pytest.mark.parametrize(
    ("status", "flags", "row"),
    [
        (None, "--blanks not-selected", "100 | 10 | 10.0% | 0.200"),
        (None, "--blanks left-out", "100 | 10 | 50.0% | 1"),
        ("Hired - Started", "--selected 'Status=Hired - Started'", "100 | 90 | 90.0% | 1"),
        ("Hired Declined", "--not-selected 'Status=Hired Declined'", "100 | 10 | 10.0% | 0.200"),
        ("Hired (withdrew)", "--not-selected 'Status=Hired (withdrew)'", "100 | 10 | 10.0% | 0.200"),
        ("Offer Accepted", "--selected 'Status=Offer Accepted'", "100 | 90 | 90.0% | 1"),
        ("Pending", "--missing=Pending --blanks left-out", "100 | 10 | 50.0% | 1"),
    ],
)
def test_an_unclear_outcome_stops_with_the_flag_that_settles_it(files, cli, status, flags, row):
    rows = people_of("Gender,Race,Status", *MEN, *WOMEN, ("Female", "White", status, 80))
    assert flags in summary(files, cli, rows, "--selected", "Status=Hired") and not Path("c").exists()
    assert f"| Female | {row} |" in summary(
        files, cli, rows, "--selected", "Status=Hired", *shlex.split(flags)
    )


def test_a_value_that_denies_the_selection_needs_no_flag(files, cli):
    rows = people_of("Gender,Race,Status", *MEN, ("Female", "White", "Not Hired", 20))
    assert "| Female | 20 | 0 |" in summary(files, cli, rows, "--selected", "Status=Hired")


def test_a_repeated_applicant_is_asked_about_within_a_job(files, cli):
    rows = people_of("Gender,Race,Status", *MEN, *WOMEN).reset_index(names="Applicant ID").assign(Job="cook")
    twice = pd.concat([rows, rows[-20:].assign(Job="nurse")])
    flags = ["--selected", "Status=Hired"]
    assert "--count-repeats" in summary(files, cli, twice, *flags)
    assert "| Female | 40 | 20 |" in summary(files, cli, twice, *flags, "--count-repeats")
    assert "Job: nurse" in summary(files, cli, twice, *flags, "--job", "Job")


def test_scores_that_are_blank_in_one_category_are_asked_about(files, cli):
    rows = people_of(
        "sex,race,Points",
        ("F", "White", None, 30),
        *[(sex, "White", n, 10) for sex in "FM" for n in (1, 2, 3)],
    )
    assert "--blanks left-out" in summary(files, cli, rows, "--score", "Points")
    assert "their score is blank: 30" in summary(
        files, cli, rows, "--score", "Points", "--blanks", "left-out"
    )


def test_a_table_of_counts_gives_the_summary_of_its_people(files, cli):
    counted = [
        *MEN,
        *WOMEN,
        ("Female", "Asian", None, 30),
        ("Male", "Black", "Hired", 2),
        (None, "Asian", "Rejected", 9),
    ]
    flags = ["--selected", "Status=Hired", "--blanks", "left-out", "--omit-small", "--min-cell", 5]
    of_people = summary(files, cli, people_of("Gender,Race,Status", *counted), *flags)
    counts = pd.DataFrame(counted, columns=["Gender", "Race", "Status", "n"])
    assert summary(files, cli, counts, *flags, "--copies", "n") == of_people
    assert "outcome is blank: 30" in of_people and "| Black | 2 |  | hidden | none: under 2% |" in of_people


def test_a_table_with_the_applicants_and_the_selected_gives_the_summary_of_its_people(files, cli):
    counted = [*MEN, *WOMEN, ("Female", "Asian", "Rejected", 30), ("Male", "Black", "Hired", 2)]
    rows = people_of("Gender,Race,Status", *counted).assign(
        Job=lambda own: np.where(own.index % 3, "cook", "nurse")
    )
    wide = rows.assign(won=rows.Status == "Hired").groupby(["Gender", "Race", "Job"]).won
    wide = wide.agg(Applicants="size", Selected="sum").reset_index()
    assert "--copies Applicants --selected Selected" in summary(files, cli, wide)
    flags = ["--copies", "Applicants", "--selected", "Selected", "--job", "Job"]
    of_people = summary(files, cli, rows, "--selected", "Status=Hired", "--job", "Job")
    assert summary(files, cli, wide, *flags).partition("## ")[2] == of_people.partition("## ")[2]
    assert "| Black | 2 | 2 | 100.0% | none: under 2% |" in summary(files, cli, wide, *flags, "--omit-small")


TWO_KINDS = [("F", "White", 1, 4), ("M", "White", 0, 4)]


@pytest.mark.parametrize("column", ["Ethnicity", "Spanish Origin", "H/L"])
def test_yes_and_no_under_another_name_for_the_question(files, cli, column):
    rows = people_of("Sex,Race,hired", *TWO_KINDS).assign(**{column: ["Yes"] * 4 + ["No"] * 4})
    assert "| Hispanic or Latino | 4 | 4 |" in summary(files, cli, rows)


def test_a_column_that_only_mentions_hispanics_is_not_taken_for_the_question(files, cli):
    rows = people_of("Sex,Race,hired", *TWO_KINDS).assign(Source=["Latino Job Fair", "Web"] * 4)
    assert "| White | 8 | 4 |" in summary(files, cli, rows)
    rows["Hispanic Serving Institution"] = ["Yes", "No"] * 4
    assert "--hispanic Race" in summary(files, cli, rows)


def test_a_code_that_two_columns_have_goes_to_the_column_of_its_category(files, cli):
    rows = people_of("Sex,Race,Hispanic,hired", (1, 1, 2, 1, 4), (2, 1, 1, 0, 4), (2, 2, 2, 1, 3))
    moves = ["1=Male", "2=Female", "1=Hispanic", "2=Not Hispanic", "1=White"]
    flags = [f"--category={move}" for move in moves]
    assert "--category Sex=2=Other" in summary(files, cli, rows, *flags, "--category=2=Other")
    page = summary(files, cli, rows, *flags, "--category=Race=2=Other")
    assert all(
        row in page
        for row in ("| Male | White | 4 |", "| Female | Hispanic or Latino | 4 |", "| Female | Other | 3 |")
    )


def test_a_column_of_those_screened_out_needs_its_value_and_a_date_of_hire_does_not(files, cli):
    rows = people_of("Sex,Race,Screened Out", *TWO_KINDS).assign(
        **{"Hire Date": [None] * 4 + ["2024-01-05"] * 4}
    )
    assert "unclear which value" in summary(files, cli, rows, "--selected", "Screened Out")
    assert "| M | 4 | 4 |" in summary(files, cli, rows, "--selected", "Hire Date")


def test_a_value_cannot_be_both_selected_and_not(files, cli):
    rows = pd.DataFrame({"sex": ["F", "M"] * 3, "race": "White", "Outcome": ["Yes", "No", "No"] * 2})
    files({"a.csv": rows.to_csv(index=False)})
    for selected in ("Outcome=Yes", "Outcome"):
        run = cli("ll144", "a.csv", "--out", "c", "--selected", selected, "--not-selected", "Outcome=yes")
        assert (run.status, "all count as selected" in run.err) == (2, True), run.err


def test_a_value_is_not_contradicted_by_another_column(files, cli):
    outcomes = {"Status": ["Hired", "Offer", "Rejected"] * 2, "Started": ["No", "Yes", "No"] * 2}
    files({"a.csv": pd.DataFrame({"sex": ["F", "M"] * 3, "race": "White", **outcomes}).to_csv(index=False)})
    flags = ["--selected", "Status=Hired", "--selected", "Started=Yes", "--not-selected", "Status=Offer"]
    run = cli("ll144", "a.csv", "--out", "c", *flags)
    assert run.status == 0, run.err
    assert "| F | 3 | 2 | 66.7% |" in Path("c/certificate.md").read_text()


@pytest.mark.parametrize(("other", "is_asked"), [("50K+", True), ("over 50K", True), ("<=50K", False)])
def test_only_the_opposite_sign_settles_a_like_value(other, is_asked, files, cli):
    rows = pd.DataFrame({"sex": ["F", "M"] * 3, "race": "White", "Band": [">50K", other, "low"] * 2})
    files({"a.csv": rows.to_csv(index=False)})
    run = cli("ll144", "a.csv", "--out", "c", "--selected", "Band=>50K")
    assert (run.status, "may mean selected too" in run.err) == (2 * is_asked, is_asked), run.err
