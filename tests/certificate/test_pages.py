import json
import lzma
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import skops.io
from forging import reissued
from helpers import ROOT, people, refusal
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import fairlogic

ROWS = people(1200)
PARITY = "require abs(parity_gap(g)) <= 0.05 for g in sex\n"
RULES = "1: !score ^2\n3: skill > 0.6 -> score ^2\n"


def certified(policy, **options):
    Path("p.fl").write_text(policy)
    fairlogic.load("p.fl").certify(out="c", seconds=2, **options)
    page = re.sub(r"<style>.*</style>|<[^>]*>", " ", Path("c/certificate.html").read_text(), flags=re.DOTALL)
    return json.loads(Path("c/certificate.json").read_text()), " ".join(page.split())


@pytest.fixture
def model(files):
    fitted, other = (LogisticRegression().fit(ROWS[own], ROWS.hired) for own in (["skill", "age"], ["age"]))
    files(
        {
            "d.csv": ROWS.to_csv(index=False),
            "m.skops": skops.io.dumps(fitted),
            "o.skops": skops.io.dumps(other),
        }
    )
    return fitted


LENDER = 'data "d.csv" where age > 20\nmodel "m.skops"\nsensitive sex\nlet label = hired\n'
LENDER += f"let decision = score >= quantile(score, 0.4)\n{PARITY}"


def test_the_first_screen_and_the_model_agree_with_pandas(model):
    document, page = certified(LENDER)
    rows = ROWS[ROWS.age > 20]
    scores = pd.Series(model.predict_proba(rows[["skill", "age"]])[:, 1], rows.index)
    decisions = scores >= scores.quantile(0.4)
    rates = decisions.groupby(rows.sex).mean()
    screen = page.partition("These decide the verdict")[0]
    assert f"{rates.F:.1%} of those whose sex is F, against {rates.M:.1%} of those whose sex is M" in screen
    assert f"cut-off is {scores.quantile(0.4):.3f}" in screen
    assert f"used {len(rows):,} rows" in screen and f"left out {len(ROWS) - len(rows)} other rows" in screen
    for group in document["performance"]["attributes"][0]["groups"]:
        own = rows.sex == group["group"][-2]
        assert group["accuracy"] == pytest.approx((decisions == rows.hired)[own].mean())
        assert group["auc"] == pytest.approx(roc_auc_score(rows.hired[own], scores[own]))
    assert [proxy["input"] for proxy in document["proxies"][0]["inputs"]] == ["skill"]
    assert "does not read a sensitive attribute" in page and "Proved conditions" not in page


def test_an_alternative_is_shown_and_counted_again(model):
    document, page = certified(LENDER, alternatives={"by age": "o.skops"})
    (other,) = document["alternatives"]
    assert other["verdict"] == fairlogic.load("p.fl").check(model="o.skops").verdict and "by age" in page
    assert fairlogic.recheck("c").verdict == "pass"
    other["accuracy"] = 0.99
    reissued(Path("c"), document)
    assert fairlogic.recheck("c").differences[0].startswith("alternatives[0]")
    Path("o.skops").unlink()
    assert "alternatives[0]" in "".join(fairlogic.recheck("c").unchecked)


def test_the_card_of_a_rule_model_decides_as_the_rules_do(model):
    document, page = certified(f'data "d.csv"\nsensitive sex\n{RULES}{PARITY}')
    card = document["model"]["card"]
    totals = sum(line["points"] * ROWS.eval(line["condition"]) for line in card["lines"])
    assert list(totals >= card["cut_off"]) == list(fairlogic.load("p.fl").predict().frame.decision)
    assert "skill is above 0.6" in page


def test_small_cells_show_no_outcome_on_any_page(files):
    rows = pd.DataFrame({"team": ["big"] * 200 + ["mid"] * 100 + ["tiny"] * 7 + [None] * 7})
    rows["decision"] = [1, 0] * 150 + [1, 0, 0, 0, 0, 0, 0] * 2
    files({"d.csv": rows.to_csv(index=False)})
    policy = 'data "d.csv"\nsensitive team\nrequire selection_rate(g) >= 0.4 for g in team\n'
    policy += "report count(g), selection_rate(g) for g in team if share(g) > 10%\n"
    for min_cell, is_shown in ((7, True), (8, False)):
        document, _ = certified(policy, min_cell=min_cell)
        for ending in ("html", "md", "fl"):
            assert bool(re.search(r"14\.3%|0\.143", Path(f"c/certificate.{ending}").read_text())) == is_shown
        assert (document["verdict"], document["requirements"][0]["results"][2]["value"]) == ("fail", 1 / 7)
        assert fairlogic.recheck("c").verdict == "pass"


def test_a_gap_to_one_woman_is_a_small_cell(files):
    pay = [1000.0 + 10 * (row % 3) for row in range(59)] + [777.0]
    rows = pd.DataFrame(
        {"sex": ["F", "M"] * 15 + ["M"] * 29 + ["F"], "pay": pay, "job": np.repeat(["a", "b"], 30)}
    )
    files({"d.csv": rows.to_csv(index=False)})
    policy = 'data "d.csv"\nlet women = sex == "F"\nlet men = sex == "M"\nlet variable_pay = pay\n'
    document, page = certified(policy + 'let category = job\nuse "eu-pay-gap"\n')
    gap = document["requirements"][0]["results"][1]["value"]
    assert gap == pytest.approx(1 - 777 / np.mean(pay[30:59])) and f"{gap:.1%}" not in page


def test_excused_groups_and_trends_have_sections(files):
    rows = pd.DataFrame({"sex": ["F", "M"] * 30, "day": np.repeat(["2024-01-05", "2024-02-05"], 30)})
    files({"d.csv": rows.assign(decision=[0, 1, 1, 1, 1, 0, 1, 1, 0, 1] * 6).to_csv(index=False)})
    policy = 'data "d.csv"\nlet men = sex == "M"\nreport selection_rate(g) for m in month(day) for g in sex\n'
    _, page = certified(policy + "require ratio(g, men) >= 0.9 unless p_value(g, men) > 0.05 for g in sex")
    assert "1 group fell short and was excused" in page and "Excused groups" in page
    assert Path("c/certificate.html").read_text().count("<polyline") == 2


def test_joint_decisions_are_those_of_infer_and_are_marked(model):
    document, page = certified(f'data "d.csv"\nsensitive sex\n{RULES}{PARITY}', joint=True)
    policy = fairlogic.load("p.fl")
    decisions = policy.infer().frame.decision
    rates = [group["selection_rate"] for group in document["performance"]["attributes"][0]["groups"]]
    assert rates == pytest.approx(list(decisions.groupby(ROWS.sex).mean()))
    assert document["joint"]["changed"] == (decisions != policy.predict().frame.decision).sum() > 0
    assert (document["verdict"], policy.check().verdict) == ("pass", "fail")
    assert "Passed, for joint decisions" in page and fairlogic.recheck("c").verdict == "pass"

    reissued(Path("c"), document | {"joint": None})
    assert fairlogic.recheck("c").verdict == "fail"
    proofs = {"joint": [0.0] * len(ROWS), "requirements": [[]], "conditions": []}
    Path("c/proofs.json.xz").write_bytes(lzma.compress(json.dumps(proofs).encode()))
    reissued(Path("c"), document)
    assert fairlogic.recheck("c").differences[0].startswith("joint")


def test_joint_decisions_on_relations(tmp_path):
    policy = fairlogic.load(ROOT / "examples/reviews/policy.fl")
    result = policy.certify(out=tmp_path, joint=True)
    assert list(result.to_frame().value) == pytest.approx(list(policy.infer().to_frame().value))
    assert (result.verdict, fairlogic.recheck(tmp_path).verdict) == ("pass", "pass")


def test_there_is_nothing_joint_about_a_trained_model(model):
    assert "nothing to infer" in refusal(lambda: certified(LENDER, joint=True))


@pytest.mark.parametrize(
    "line",
    [
        "report selection_rate(g) for g in team if share(g) > 10%",
        'report count(team == "tiny" & decision) / 3',
        "report min(selection_rate(h) for h in team)",
        "report min(count(h & decision) for h in team) / 3",
    ],
)
def test_no_other_line_shows_a_cell_with_few_known_outcomes(files, line):
    rows = pd.DataFrame({"team": ["big"] * 200 + ["tiny"] * 7 + [None] * 7})
    rows["decision"] = [1, 0] * 100 + [1, 0, 0, None, None, None, None] * 2
    files({"d.csv": rows.to_csv(index=False)})
    for min_cell in (0, 5):
        _, page = certified(f'data "d.csv"\nsensitive team\n{line}\n', min_cell=min_cell)
        shown = page.partition("Reported figures")[2]
        assert bool(re.search(r"33\.3%|0\.333", shown)) == (not min_cell)


def test_a_table_of_counts_is_as_large_as_its_people(files):
    files({"d.csv": "team,decision,n\na,1,30\na,0,70\nb,1,1\nb,0,2\n"})
    policy = 'data "d.csv" copies n\nsensitive team\nreport selection_rate(g) for g in team\n'
    _, page = certified(policy)
    assert ("30.0%" in page, "33.3%" in page) == (True, False)


def test_no_warning_gives_a_rate_that_is_hidden(files):
    files({"d.csv": "team,decision,n\na,1,990\na,0,10\n,0,3\n" + ",1,0\n" * 5})
    policy = 'data "d.csv" copies n\nsensitive team\nreport selection_rate(g) for g in team\n'
    for min_cell in (0, 5):
        _, page = certified(policy, min_cell=min_cell)
        assert ("are unlike the rest" in page) == ("rate is 0.0%" in page) == (not min_cell)


def test_the_first_screen_has_what_a_validator_needs(files):
    rows = ROWS.assign(decided_on=["2024-03-09", "2025-01-31"] * 600, birth_date="1970-05-06")
    files({"d.csv": rows.to_csv(index=False)})
    policy = """data "d.csv" missing "-999" optional race
sensitive sex, race
let cut = case(age < 30, 0.7, 0.5)
let outcome = case(age < 21, "refer", skill >= cut, "approve", "decline")
let decision = outcome == "approve"
let smallest_share = 30%
let selection_rate(g) = rate(decision given g & age > 0)
use "four-fifths"
"""
    _, page = certified(policy, owner="Credit risk", conditions="Review in a year", period="2024")
    screen = page.partition("These decide the verdict")[0]
    unjudged = [race for race, share in rows.race.value_counts(normalize=True).items() if share < 0.3]
    assert (
        unjudged
        and all(f"race is {race} (" in screen for race in unjudged)
        and "None was left out" not in screen
    )
    for text in [
        "outcome is refer where age is below 21; "
        "otherwise approve where skill is at least cut; otherwise decline",
        "cut is 0.7 where age is below 30; otherwise 0.5",
        "It redefines selection_rate as rate(decision given g &amp; age &gt; 0)",
        "It sets smallest_share to 30%, where the ready policy has 0",
        'left out for a blank in race. A cell counts as blank if it holds "-999"',
        "As its author states it: 2024. In the rows, decided_on runs from 2024-03 to 2025-01.",
        "Owner Credit risk Conditions of use Review in a year",
    ]:
        assert text in screen
    assert "1970" not in page and fairlogic.recheck("c").verdict == "pass"


@pytest.mark.parametrize(
    ("weight", "words"), [(0, "it is proved that no decision changes"), (3, "depend directly on male")]
)
def test_a_model_that_is_given_an_attribute_may_be_blind_to_it(files, weight, words):
    rows = ROWS[:300].assign(male=lambda own: (own.sex == "M").astype(int))
    model = LogisticRegression().fit(rows[["skill", "male"]], rows.hired)
    model.coef_[0, 1] = weight
    files({})
    _, page = certified(
        "sensitive male\nlet label = hired\nrequire rate(decision) > 0", data=rows, model=model
    )
    assert words in page and ("directly" in page) == bool(weight)
