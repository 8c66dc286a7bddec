"""Exported PMML against `predict`, in pypmml."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import check, needs_java
from test_export import ABOUT_UNTIDY, ROWS, UNTIDY, as_list, random_rules

import fairlogic

pytestmark = needs_java
CARD = """
4: income >= 50 -> score
2: income >= 30 -> score
4: late > 1 -> !score
1: home == "own" -> score
2.5: !score
"""
APPLICANTS = pd.DataFrame(
    {
        "income": [60, 35, 10, 35, 60, None],
        "late": [0, 3, 0, 0, 0, 0],
        "home": ["own", "rent", "own", "rent", "own", "own"],
        "age": [40, 40, 40, 40, 17, 40],
    }
)


def evaluated(text, rows):
    from pypmml import Model

    records = [
        {name: cell for name, cell in row.items() if pd.notna(cell)} for row in rows.to_dict("records")
    ]
    return pd.DataFrame(json.loads(Model.fromString(text).predict(json.dumps(records))))


@pytest.mark.sampled(3)
@pytest.mark.parametrize("seed", range(36))
def test_pmml_equals_predict_on_every_row(seed):
    policy = random_rules(seed)
    answers = evaluated(str(policy.export(ROWS, to="pmml")), ROWS)
    assert as_list(answers.decision) == as_list(policy.predict(ROWS, reasons=False).frame.decision)


@pytest.mark.sampled(4)
@pytest.mark.parametrize("test", ABOUT_UNTIDY)
def test_an_untidy_file_is_exported(test, files):
    files({"rows.csv": UNTIDY})
    result = fairlogic.parse(f'data "rows.csv" missing -999\n1: ({test}) -> score\n0.5: !score').export(
        to="pmml"
    )
    assert "<Scorecard" in str(result)
    assert "export_not_tried" not in [own.code for own in result.warnings]


def test_what_cannot_be_tried_is_not_written(files):
    files({"rows.csv": "x\n1\n5\n", "rules.fl": 'data "rows.csv"\n2: x > 2 -> score\n1: !score'})
    # A process of its own, since this one may have started Java already.
    command = [sys.executable, "-m", "fairlogic", "export", "rules.fl", "--to", "pmml", "--out", "m.pmml"]
    run = subprocess.run(
        command, env=os.environ | {"PATH": "", "JAVA_HOME": ""}, capture_output=True, text=True
    )
    assert run.returncode == 2 and "needs Java" in run.stderr
    assert not Path("m.pmml").exists()


def reasons(policy, **options):
    answers = evaluated(str(fairlogic.parse(policy).export(APPLICANTS, to="pmml", **options)), APPLICANTS)
    return [list(row.dropna()) for _, row in answers.filter(like="reason_").sort_index(axis=1).iterrows()]


def test_a_refusal_has_its_reasons_in_the_users_words_and_an_approval_has_none():
    words = {"Late": "Late payments <&>", "income": "Income too low"}
    found = reasons(CARD + "let decision = score >= 0.5 & age >= 18", reason=words)
    low = words["income"]
    assert found == [[], [words["Late"], low, "home"], [low], [low, "home"], ["age"], [low]]


def test_where_a_low_score_is_approved_the_reasons_are_what_raised_it():
    assert reasons(CARD + "let decision = score < 0.5")[0][0] == "income"


def test_an_export_is_audited_by_its_decision_and_proved_by_its_points(files, cli):
    files({"card.fl": CARD})
    APPLICANTS.assign(approved=[1, 0, 0, 0, 1, 0]).to_csv("rows.csv", index=False)
    exported = cli(
        "export",
        "card.fl",
        "--data",
        "rows.csv",
        "--to",
        "pmml",
        "--out",
        "card.pmml",
        "--reason",
        "late=Arrears",
    )
    assert exported.status == 0
    same = 'model "card.pmml" favourable 1\nrequire decision -> approved\nrequire approved -> decision'
    assert check(same, "rows.csv")["verdict"] == "pass"
    head = 'model "card.pmml"\nlet decision = score >= 3\n'
    assert check(head + "require !better_with_less(income) over inputs", "rows.csv")["verdict"] == "pass"
    assert check(head + "require !better_with_less(late) over inputs", "rows.csv")["verdict"] == "fail"


@pytest.mark.parametrize(
    ("reason", "message"), [("wage=Low", "the data lacks: wage"), ("late", "a column and its words")]
)
def test_a_wording_must_name_a_column(reason, message):
    with pytest.raises(fairlogic.InputError, match=message):
        fairlogic.parse(CARD).export(APPLICANTS, to="pmml", reason=[reason])


@pytest.mark.parametrize("text", ["R&D", "<=50K"])
def test_a_category_may_have_a_mark_of_xml(text):
    rows = pd.DataFrame({"job": [text, "other"]})
    exported = fairlogic.parse(f'2: job == "{text}" -> score\n1: !score').export(rows, to="pmml")
    assert list(evaluated(str(exported), rows).decision) == [1, 0]
