"""A line whose figures meet its words, but show nothing, does not pass; and what it leaves out is named."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import check, refusal, requirement, selected
from sklearn.linear_model import LogisticRegression

import fairlogic

FOUR_FIFTHS = "\nrequire impact_ratio(g) >= 0.8 for g in group"
FISHER = 'require ratio(g, group == "W") >= 0.8 unless p_value(g, group == "W") > 0.05 for g in group'


def outcome(policy, table, **options):
    result = check(policy, table, **options)
    return result["verdict"], [doubt["code"] for doubt in result["doubts"]]


def rated(*counted):
    return pd.DataFrame([row for *row, count in counted for _ in range(count)], columns=["group", "x"])


@pytest.mark.parametrize("won", [0, 50])
@pytest.mark.parametrize(
    "claim", ["abs(parity_gap(g)) < 0.1 for g in group", 'gap(group == "A", group == "B") < 0.1']
)
def test_one_decision_for_all_shows_nothing(won, claim):
    table = selected(A=(won, 50), B=(won, 50))
    assert outcome(f"require {claim}", table) == ("inconclusive", ["same_decision"])
    assert outcome(f"require rate(decision) == {won / 50}", table) == ("pass", [])


def test_one_decision_for_all_is_seen_in_a_mean_of_its_column_too():
    line = "require abs(mean(decision given g) - mean(1 * decision given !g)) < 0.1 for g in group"
    assert outcome(line, selected(A=(50, 50), B=(50, 50))) == ("inconclusive", ["same_decision"])
    assert outcome(line, selected(A=(25, 50), B=(25, 50))) == ("pass", [])


def test_one_decision_for_all_is_seen_in_the_column_that_codes_it():
    policy = "let decision = x == 1\nrequire abs(mean(x given g) - mean(x given !g)) < 0.1 for g in group"
    assert outcome(policy, rated(("A", 1, 50), ("B", 1, 50))) == ("inconclusive", ["same_decision"])


def test_a_report_on_revealing_values_does_not_stand_for_checking_the_model():
    policy = "model inputs x\nlet decision = x == 1\nreport rate(reveals(group))\nrequire rate(decision) > 0"
    with pytest.raises(fairlogic.InputError, match="would not be checked"):
        check(policy, rated(("A", 1, 50), ("B", 0, 50)), model=lambda frame: frame.x > 0)


def test_a_cut_that_the_score_cannot_reach_is_refused():
    table = pd.DataFrame({"group": [0, 1] * 50, "x": np.arange(100), "label": np.arange(100) > 50})
    model = LogisticRegression().fit(table[["group", "x"]], table.label)
    policy = fairlogic.parse(f"let decision = x < 20 | score >= 620{FOUR_FIFTHS}")
    for action in (
        policy.check,
        policy.predict,
        policy.search,
        lambda *both: policy.check(both[0].assign(score=0.3)),
    ):
        assert "cannot reach the cut at 620" in refusal(lambda action=action: action(table, model))
    points = table.assign(score=570 + table.x)
    assert policy.check(points).verdict == "pass"
    assert "cannot reach" in refusal(
        lambda: check(f"let decision = x < 60 & score >= 0.5{FOUR_FIFTHS}", points)
    )


@pytest.mark.parametrize(
    "cut", ["x >= quantile(x, 0.7)", "rank(x) <= 60", "!(60 < rank(x))", "rank(x) / 200 <= 30%"]
)
@pytest.mark.parametrize("lowest", [0, 10])
def test_ties_at_a_cut_do_not_hide_whom_it_leaves_out(cut, lowest):
    table = rated(("M", 5, 20), ("M", 3, 80), ("F", 5, 2), ("F", 3, 98), ("M", 1, lowest), ("F", 1, lowest))
    result = check(f"let decision = {cut}{FOUR_FIFTHS}", table)
    tie = result["doubts"][-1]
    assert (result["verdict"], tie["code"], tie["data"]["rows"]) == ("inconclusive", "ties_at_cut", 178)
    if lowest:
        assert outcome(f"let decision = {tie['hint'].rpartition('   ')[2]}{FOUR_FIFTHS}", table) == (
            "pass",
            [],
        )


def test_ties_that_hide_nothing_pass():
    table = rated(*((group, x, 30) for group in "FM" for x in (1, 2, 3)))
    assert outcome(f"let decision = x >= median(x){FOUR_FIFTHS}", table) == ("pass", [])


@pytest.mark.parametrize(
    ("reference", "group", "expected"),
    [
        ((5, 7), (0, 3), ("inconclusive", ["powerless_test"])),
        ((5, 7), (1, 3), ("inconclusive", ["powerless_test"])),
        ((70, 100), (5, 10), ("pass", [])),
        ((70, 100), (0, 10), ("fail", [])),
        ((5, 7), (3, 3), ("pass", [])),
    ],
)
def test_a_test_that_no_outcome_could_fail_excuses_nobody(reference, group, expected):
    assert outcome(FISHER, selected(W=reference, B=group)) == expected


def test_one_attributes_reference_does_not_serve_for_another():
    table = pd.concat(
        [selected(W=(43, 100), B=(43, 100)).assign(sex="F"), selected(W=(57, 100), B=(57, 100))]
    )
    table = table.fillna("M").assign(label=[0, 1] * 200)
    policy = 'let reference = group == "W"\nuse "fair-lending"\nsensitive group'
    assert outcome(policy, table) == ("pass", [])
    assert outcome(f"{policy}, sex", table) == ("inconclusive", ["overlapping_reference"])


def test_an_excuse_by_size_is_the_policys_choice_and_is_named():
    policy = FISHER.replace("unless", "unless count(g) < 5 |")
    result = fairlogic.parse(policy).check(selected(W=(5, 7), B=(0, 3)))
    assert result.verdict == "pass"
    assert 'excused: group == "B"' in str(result).splitlines()[0]


def test_a_group_that_is_not_judged_is_on_the_last_line_and_the_first_screen(files, cli):
    table = selected(W=(5000, 10000), B=(500, 1000), N=(0, 200))
    folder = files(
        {"d.csv": table.to_csv(index=False), "p.fl": f'data "d.csv"{FOUR_FIFTHS} if share(g) >= 2%'}
    )
    run = cli("certify", "p.fl", "--out", "c")
    assert (run.status, run.out.splitlines()[-1].count('group == "N" (200 rows, rate 0)')) == (0, 1)
    first_screen = (folder / "c" / "certificate.md").read_text().partition("\n## ")[0]
    assert "does not judge the rows where group is N (200 rows, 0" in first_screen
    assert "None was left out" not in first_screen


@pytest.mark.parametrize("slip", ["let least_ration = 0.99", "let Least_Ratio = 0.99", "let min_ratio = 99%"])
def test_a_misspelt_setting_is_refused(slip):
    policy = f'sensitive group\n{slip}\nuse "four-fifths"'
    assert "let least_ratio =" in refusal(lambda: check(policy, selected(A=(9, 10), B=(8, 10))))


def test_a_share_that_is_set_as_a_bare_percentage_is_refused():
    policy = 'sensitive group\nlet parity_tolerance = 10\nuse "demographic-parity"'
    assert "let parity_tolerance = 10%" in refusal(lambda: check(policy, selected(A=(9, 10), B=(2, 10))))


@pytest.mark.parametrize("test", ['p_value(g, group == "W") < 0.05', 'z_score(g, group == "W") < 2'])
def test_a_test_that_is_the_wrong_way_round_excuses_nobody(test):
    policy = f'require ratio(g, group == "W") >= 0.8 unless {test} for g in group'
    assert outcome(policy, selected(W=(80, 100), B=(30, 100))) == ("inconclusive", ["powerless_test"])


def test_other_unused_names_are_harmless():
    policy = 'sensitive group\nlet budget = 3\nlet first = group == "A"\nuse "four-fifths"'
    assert outcome(policy, selected(A=(9, 10), B=(8, 10))) == ("pass", [])


def test_a_misspelt_decision_does_not_fall_back_on_the_column():
    policy = f"let decison = decision == 0{FOUR_FIFTHS}"
    assert "let decision =" in refusal(lambda: check(policy, selected(A=(9, 10), B=(8, 10))))


@pytest.mark.parametrize("line", [FOUR_FIFTHS, '\nsensitive group\nuse "four-fifths"'])
def test_a_redefined_metric_holds_everywhere_and_is_shown(line, files, cli):
    table = pd.DataFrame({"group": list("FFMM"), "decision": [1, 0, 1, 0], "offer": [0, 0, 1, 1]})
    policy = f'data "d.csv"\nlet selection_rate(g) = rate(offer given g){line}'
    folder = files({"d.csv": table.to_csv(index=False), "p.fl": policy})
    result = cli("check", "p.fl", "--json", "--junit", "j.xml").json
    assert (result["verdict"], result["redefined"]) == ("fail", ["selection_rate"])
    assert "redefined: selection_rate" in cli("certify", "p.fl", "--out", "c").out.splitlines()[-1]
    assert "redefined: selection_rate" in (folder / "j.xml").read_text()
    assert "It redefines selection\\_rate as" in (folder / "c" / "certificate.md").read_text()
    assert cli("recheck", "c").status == 0


def test_inside_its_own_definition_a_metric_is_the_librarys():
    policy = "let gap(g, ref) = 100 * gap(g, ref)\nrequire parity_gap(g) < 50 for g in group"
    assert requirement(policy, selected(A=(9, 10), B=(8, 10)))["results"][0]["value"] == 10


def test_a_model_that_no_line_reads_is_refused():
    table = selected(A=(9, 10), B=(8, 10)).rename(columns={"decision": "hired"})
    policy = fairlogic.parse(f"let decision = hired == 1{FOUR_FIFTHS}\nreport mean(prediction)")
    assert "remove this `let decision`" in refusal(
        lambda: policy.check(table, lambda rows: rows.group == "A")
    )


def test_a_logarithm_of_zero_inside_given_is_undefined():
    table = selected(A=(5, 10), B=(1, 10)).assign(x=[1] * 12 + [0] * 8)
    (result,) = requirement('require rate(decision given group == "B" & log(x) < 9) >= 0.5', table)["results"]
    assert (result["verdict"], result["value"]) == ("inconclusive", None)
    assert "x <= 0, as in 8 rows" in result["reason"]


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("case(x < 600, 0, 1)", [0, 1, None, None]),
        ("case(x < 600, 0, y > 0, 1, 2)", [0, 2, None, None]),
        ("case(x < 600, 1, y > 0, 1, 2)", [1, 2, 1, None]),
        ("case(x < 600, 0, missing(x), 3, 1)", [0, 1, 3, 3]),
        ("case(x < 600, 0, x < 800, 1)", [0, 1, None, None]),
    ],
)
def test_an_unknown_condition_leaves_a_case_unknown(formula, expected):
    table = pd.DataFrame({"id": range(4), "x": [500, 700, None, None], "y": [1, 0, 1, 0]})
    results = check(f"report mean({formula} given g) for g in id", table)["reports"][0]["results"]
    assert [result["value"] for result in results] == expected


def test_a_doubt_stands_in_its_certificate_and_is_checked_again(files, cli):
    folder = files(
        {"d.csv": selected(A=(9, 9), B=(9, 9)).to_csv(index=False), "p.fl": f'data "d.csv"{FOUR_FIFTHS}'}
    )
    assert (cli("certify", "p.fl", "--out", "c").status, cli("recheck", "c").status) == (3, 0)
    assert json.loads((folder / "c" / "certificate.json").read_text())["doubts"][0]["code"] == "same_decision"
    assert "undecided. Every row has the same decision" in (folder / "c" / "certificate.md").read_text()


def test_a_breakdown_does_not_exit_as_a_failure_does():
    script = (
        "import sys, fairlogic.policy, fairlogic.__main__\n"
        "fairlogic.policy.load_program = None\n"
        "sys.argv = ['fairlogic', 'check', 'four-fifths', '--json']\n"
        "fairlogic.__main__.main()"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (run.returncode, "Traceback" in run.stderr) == (2, False)
    assert json.loads(run.stdout)["errors"][0]["code"] == "unforeseen"
