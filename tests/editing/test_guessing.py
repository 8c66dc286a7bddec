import json
import re
from pathlib import Path

import pandas as pd
import pytest

from fairlogic.bias_audit.selection import Selection
from fairlogic.data.opening import open_source
from fairlogic.data.table import Table
from fairlogic.language.printer import show

BITS = [0, 1]
YES_NO = ["yes", "no"]


def table(columns):
    """Both sexes have each column's values equally often, so any guess at all would pass."""
    cells = {name: [values[row % len(values)] for row in range(12)] * 2 for name, values in columns.items()}
    return pd.DataFrame({"sex": ["F"] * 12 + ["M"] * 12, "race": "x", **cells})


@pytest.fixture
def init(files, cli):
    def run(columns):
        files({"d.csv": table(columns).to_csv(index=False)})
        written = cli("init", "d.csv")
        assert written.status == 0, written.err
        return written.out

    return run


def definitions(text):
    return dict(re.findall(r"(?m)^let (\w+) = (.*)", text))


@pytest.mark.parametrize(
    ("columns", "decision"),
    [
        ({"hired": BITS, "Female": BITS, "x_missing": BITS}, "hired == 1"),
        ({"wasHired": [True, False]}, "wasHired"),
        ({"Selected (Y/N)": ["Y", "N"]}, '`Selected (Y/N)` == "Y"'),
        ({"loan_status": ["Denied", "Approved"]}, 'loan_status == "Approved"'),
        ({"outcome": ["Not hired", "Hired", "Rejected"]}, 'outcome == "Hired"'),
        ({"hired": ["Yes", "yes", "no"]}, 'hired == "Yes"'),
        ({"hired": ["Yes", "Y", "no", "NA"]}, 'hired in {"Y", "Yes"}'),
        ({"decision": BITS, "hired": BITS}, "`decision` == 1"),
        ({"credit": ["good", "bad"], "lien_status": BITS}, 'credit == "good"'),
        ({"income": [">50K", "<=50K"]}, 'income == ">50K"'),
        ({"hired": ["X", None]}, 'default(hired == "X", false)'),
        ({"hired": ["X", "x", None]}, 'default(hired == "X", false)'),
        ({"hired": ["yes", None]}, 'default(hired == "yes", false)'),
        ({"hired": ["yes", "no", None]}, 'hired == "yes"'),
    ],
)
def test_a_decision_is_guessed_on_evidence(columns, decision, init):
    assert definitions(init(columns)) == {"decision": decision}


NO_EVIDENCE = [
    *({name: BITS} for name in ("Female", "lien_status", "two_year_recid", "x_missing", "default", "denied")),
    *({name: BITS} for name in ("target", "label", "Outcome", "y", "prediction", "credit", "status")),
    *({name: YES_NO} for name in ("not_hired", "hired_missing", "selected_for_audit", "offer_declined")),
    {"credit_history": ["good", "bad"]},
    {"hired": [1, 2]},
    {"status": ["pass"]},
    {"repaid": ["yes", None]},
    {"hired": [-1, 1, 0]},
    {"hired": ["no", None]},
    {"denied": ["X", None]},
    {"decision": ["A", "B"]},
    {"result": ["pass", "distinction"]},
    {"offer": YES_NO, "hired": YES_NO},
    {"prediction": BITS, "repaid": YES_NO},
    {"model_decision": BITS, "repaid": YES_NO},
    {"odd\nname": ["a\nrequire true", "b\u2028c"]},
    {"x": range(12)},
]


@pytest.mark.sampled(16)
@pytest.mark.parametrize("columns", NO_EVIDENCE, ids=str)
def test_without_evidence_the_decision_is_left_to_fill_in(columns, init, cli):
    lines = init(columns).split("\n")
    number = lines.index("let decision = FILL_IN") + 1
    run = cli("check", "policy.fl")
    assert run.status == 2
    assert f"policy.fl:{number}:16: error: `decision` is still to be filled in" in run.err
    assert cli("fmt", "--check", "policy.fl").status == 0


@pytest.mark.sampled(16)
@pytest.mark.parametrize("columns", NO_EVIDENCE, ids=str)
def test_without_evidence_ll144_asks(columns, files, cli):
    files({"d.csv": table(columns).to_csv(index=False)})
    run = cli("ll144", "d.csv", "--out", "audit")
    assert (run.status, "--selected" in run.err) == (2, True)


def test_the_candidates_are_listed_and_the_filled_file_runs(init, cli):
    text = init({"colour": ["red", None], "two_year_recid": BITS})
    assert '#   two_year_recid: 0, 1\n#   race: "x"\n#   colour: "red", blank\n' in text
    Path("policy.fl").write_text(text.replace("decision = FILL_IN", "decision = two_year_recid == 0"))
    assert cli("check", "policy.fl").status == 0


def test_a_sensitive_attribute_is_never_picked_at_random(files, cli):
    files({"d.csv": table({"hired": BITS}).rename(columns={"sex": "a"}).to_csv(index=False)})
    assert "FILL_IN" in cli("init", "d.csv").err
    run = cli("check", "policy.fl")
    assert (run.status, "sensitive attributes are still to be filled in" in run.err) == (2, True)


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"repaid": YES_NO}, 'repaid == "yes"'),
        ({"label": ["good", "bad"]}, '`label` == "good"'),
        ({"label": BITS}, None),
        ({"default": YES_NO}, None),
        ({"two_year_recid": BITS}, None),
    ],
)
def test_a_label_is_guessed_only_on_evidence(columns, label, init):
    text = init({"approved": BITS, **columns})
    assert definitions(text).get("label") == label
    assert ("# let label = FILL_IN" in text) == (label is None)


@pytest.mark.parametrize(
    ("flag", "columns", "decision"),
    [
        ("", {"Hired": ["X", None]}, 'default(Hired == "X", false)'),
        ("stage=X", {"stage": ["X", None]}, 'default(stage == "X", false)'),
        ("stage", {"stage": YES_NO}, 'stage == "yes"'),
        ("rejected=no", {"rejected": YES_NO}, 'rejected == "no"'),
    ],
)
def test_who_ll144_takes_as_selected(flag, columns, decision):
    (let,) = Selection([flag], (), None, Table(open_source(table(columns)))).definitions
    assert show(let.body) == decision


@pytest.mark.parametrize("name", ["rejected", "not_selected", "unselected"])
def test_ll144_asks_for_the_value_of_a_bad_outcome(name, files, cli):
    files({"d.csv": table({name: YES_NO}).to_csv(index=False)})
    run = cli("ll144", "d.csv", "--selected", name, "--out", "audit")
    assert (run.status, f"--selected {name}=VALUE" in run.err) == (2, True)


def check_after(cli, text, *uncommented):
    """The result of the first policy, once the comments that begin with these words are made lines."""
    for word in uncommented:
        text, count = re.subn(rf"(?m)^( *)# ?( *{word} )", r"\1\2", text)
        assert count == 1, text
    Path("settled.fl").write_text(text)
    return cli("check", "settled.fl", "--json")


def test_each_doubt_is_written_as_a_comment_that_settles_it(files, cli):
    rows = [("F", 22, "yes")] * 18 + [("Female", 22, "no")] * 42 + [("Male", -1, "yes")] * 30
    rows += [("Male", 40 + row % 20, "yes" if row < 240 else "no") for row in range(300)]
    frame = pd.DataFrame(rows, columns=["sex", "age", "hired"]).assign(race_source=["self", "seen"] * 195)
    files({"d.csv": frame.to_csv(index=False)})
    text = cli("init", "d.csv").out
    assert re.findall(r"(?m)^sensitive (\w+)", text) == ["sex", "age"]
    asked = check_after(cli, text)
    assert (asked.status, "missing -1" in asked.out, "case(sex in" in asked.out) == (2, True, True)
    settled = check_after(cli, text, "missing", "optional", "let sex")
    ratios = {own["group"]: own["value"] for own in json.loads(settled.out)["requirements"][0]["results"]}
    assert ratios["age < 25"] == pytest.approx(0.3 / 0.8)
    assert ratios['sex == "Female"'] == pytest.approx(0.3 / (270 / 330))
    assert check_after(cli, text, "assume age", "assume sex").status == 1


def test_an_age_with_a_word_in_it_is_still_an_attribute(files, cli):
    ages = [*range(18, 70), "unknown"]
    files(
        {
            "d.csv": pd.DataFrame({"age": ages, "hired": [int(row < 30) for row in range(53)]}).to_csv(
                index=False
            )
        }
    )
    text = cli("init", "d.csv").out
    assert "sensitive age bins [25, 40, 60]" in text
    assert check_after(cli, text, "missing").status == 1


def test_a_table_of_counts_gets_copies(files, cli):
    files({"d.csv": "sex,selected,count\nF,yes,100\nF,no,900\nM,yes,500\nM,no,500\n"})
    result = json.loads(check_after(cli, cli("init", "d.csv").out).out)
    assert [own["value"] for own in result["requirements"][0]["results"]] == [0.2, 1]


def test_the_sheet_of_people_and_a_missing_header_are_written_down(files, cli):
    rows = table({"hired": YES_NO, "age": [31, 45, 52]})
    with pd.ExcelWriter(files({"bare.csv": rows.to_csv(index=False, header=False)}) / "d.xlsx") as book:
        pd.DataFrame({"Notes": ["An export"]}).to_excel(book, sheet_name="About", index=False)
        rows.to_excel(book, sheet_name="Staff", index=False)
    assert 'data "d.xlsx" sheet "Staff"' in cli("init", "d.xlsx").out
    assert 'data "bare.csv" columns c1, c2, c3, c4' in cli("init", "bare.csv", "--out", "bare.fl").out
