import json
import pickle
import sqlite3
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fairlogic

HEAD = 'sensitive sex\nlet decision = hired == "yes"\n'
FOUR_FIFTHS = "require impact_ratio(g) >= 0.8 for g in sex"


def applicants(seed=0, each=40, sexes="FM"):
    rng = np.random.default_rng(seed)
    sex = np.repeat(list(sexes), [each + 3 * place for place in range(len(sexes))])
    is_hired = np.arange(len(sex)) % 4 > 0
    return pd.DataFrame(
        {
            "sex": sex,
            "hired": np.where(is_hired, "yes", "no"),
            "race": np.resize(list("AAAABBBB"), len(sex)),
            "label": np.resize([1, 1, 1, 0, 0], len(sex)),
            "w": rng.integers(1, 4, len(sex)),
            "salary": rng.integers(90, 110, len(sex)) * 10,
        }
    )


def harms(text, rows, **options):
    return {
        own["group"]: own["harm"]
        for own in fairlogic.parse(text).test(rows, **options).to_dict()["protection"]
    }


def by_brute_force(text, rows, members):
    """Refuse one more of the group's hired, and check the changed table, until it fails."""
    policy = fairlogic.parse(text)
    hired = rows.index[members & (rows.hired == "yes")]
    for count in range(len(hired) + 1):
        if (
            policy.check(rows.assign(hired=rows.hired.mask(rows.index.isin(hired[:count]), "no"))).verdict
            == "fail"
        ):
            return count / len(hired)
    return None


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    "lines",
    [
        FOUR_FIFTHS,
        FOUR_FIFTHS + " at 90%",
        FOUR_FIFTHS + " if count(g) > 41",
        'require gap(sex == "F", sex == "M") >= -0.2',
        "require abs(parity_gap(g)) < 0.25 for g in sex\nrequire rate(decision) >= 0.68",
        'require ratio(g, sex == "M") >= 0.9 unless p_value(g, sex == "M") > 0.05 for g in sex',
        'require rate(hired != "no" given g) >= 0.5 for g in sex',
        "require selection_rate(g) >= 0.5 for g in sex if count(g & decision) >= 12",
        f"prefer 1: {FOUR_FIFTHS[8:]}\nrequire count(g) > 5 for g in sex",
    ],
)
def test_the_harm_is_the_first_at_which_check_fails(lines):
    rows = applicants(each=36, sexes="FMX")
    expected = {f'sex == "{sex}"': by_brute_force(HEAD + lines, rows, rows.sex == sex) for sex in "FMX"}
    assert harms(HEAD + lines, rows) == expected


def test_intersections_are_harmed_too_and_an_unprotected_one_fails():
    rows = applicants()
    rows.loc[:5, "race"] = "C"
    text = HEAD + "sensitive race\nrequire impact_ratio(g) >= 0.7 for g in sex"
    result = fairlogic.parse(text).test(rows)
    assert 'race == "C"' in result.unprotected and result.exit_status == 1
    for sex, race in (("F", "A"), ("M", "B"), ("F", "C")):
        expected = by_brute_force(text, rows, (rows.sex == sex) & (rows.race == race))
        assert harms(text, rows)[f'sex == "{sex}" & race == "{race}"'] == expected
    assert pickle.loads(pickle.dumps(result)).to_dict() == result.to_dict()


def test_copies_are_people_and_a_database_gives_what_a_frame_does(tmp_path):
    rows = applicants()
    people = rows.loc[rows.index.repeat(rows.w)]
    assert harms(f"data copies w\n{HEAD}{FOUR_FIFTHS}", rows) == harms(HEAD + FOUR_FIFTHS, people)
    with sqlite3.connect(tmp_path / "log.db") as database:
        rows.to_sql("log", database, index=False)
    text = f"sensitive race\n{HEAD}{FOUR_FIFTHS}"
    assert harms(text, f"sqlite:///{tmp_path}/log.db", table="log") == harms(text, rows)


@pytest.mark.parametrize("measure", ["mean", "median"])
def test_harm_lowers_pay(measure):
    rows = applicants()
    text = (
        f"sensitive sex\nrequire {measure}(salary given g) / {measure}(salary given !g) >= 0.95 for g in sex"
    )
    women, men = rows.groupby("sex").salary.agg(measure)
    expected = {'sex == "F"': 1 - 0.95 * men / women, 'sex == "M"': 1 - 0.95 * women / men}
    assert harms(text, rows) == pytest.approx(expected, abs=1e-4)


def test_harm_lowers_a_models_scores_and_raises_a_price():
    rows = applicants()

    def model(frame):
        return frame.salary / 2000

    women, men = model(rows).groupby(rows.sex).mean()
    found = harms("sensitive sex\nrequire abs(risk_difference(g)) <= 0.1 for g in sex", rows, model=model)
    assert found['sex == "F"'] == pytest.approx(1 - (men - 0.1) / women, abs=1e-4)
    pricing = 'sensitive sex\nlet score = salary\nlet reference = sex == "M"\nlet controls = {w}\n'
    pricing += 'use "ny-insurance-pricing"'
    assert harms(pricing, rows)['sex == "F"'] == pytest.approx(1.25 * men / women - 1, abs=1e-4)


def test_a_monitored_line_needs_an_alarm():
    rows = applicants(each=400)
    rows["batch"] = rows.index // 4 % 3
    text = f"{HEAD}{FOUR_FIFTHS} monitored by batch"
    assert harms(HEAD + FOUR_FIFTHS, rows)['sex == "F"'] + 0.05 < harms(text, rows)['sex == "F"'] < 0.4


def test_a_policy_that_fails_already_or_says_too_little_does_not_pass():
    result = fairlogic.parse(HEAD + "require rate(decision) > 0.9").test(applicants())
    assert result.verdict == "inconclusive" and {own.harm for own in result.protection} == {0}
    for text, message in [
        ("sensitive sex\nrequire rate(label == 1 given g) > 0 for g in sex", "could lose"),
        ('let decision = hired == "yes"\nrequire rate(decision) > 0', "no sensitive attribute"),
    ]:
        with pytest.raises(fairlogic.InputError, match=message):
            fairlogic.parse(text).test(applicants())


OLD = f"""sensitive sex, race
let decision = hired == "yes"
{FOUR_FIFTHS}, race
require abs(equal_opportunity_gap(g)) <= 0.2 for g in sex
"""


def weakened(new, old=OLD, **options):
    rows = applicants(each=200)
    rows = rows.assign(copy=rows.hired, race=rows.race.mask(rows.index % 24 > 19, "C"))
    result = fairlogic.parse(new).test(rows, against=fairlogic.parse(old), **options)
    return result.to_dict()["weakened"]


@pytest.mark.sampled(3)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("impact_ratio(g) >= 0.8 for g in sex, race", "5 * impact_ratio(h) >= 4 for h in race, sex"),
        ('hired == "yes"', '!(hired in {"no"})'),
        (
            "impact_ratio(g)",
            'rate(hired != "no" given g) / max(rate(hired != "no" given h) for h in peers(g))',
        ),
        ("<= 0.2", "<= 0.1"),
        ("for g in sex\n", "for g in sex\nrequire mean(salary given g) > 0 for g in w\n"),
    ],
)
def test_a_reworded_or_stricter_policy_is_not_weaker(old, new):
    assert weakened(OLD.replace(old, new)) == []


@pytest.mark.parametrize(
    ("old", "new", "group"),
    [
        ("0.8", "0.79", 'race == "A"'),
        ("in sex, race", "in sex", 'race == "B"'),
        ("require impact", "prefer 9: impact", 'race == "B"'),
        ("in sex, race", "in sex, race at 99%", 'race == "B"'),
        ("let dec", "let impact_ratio(g) = sqrt(ratio(g, !g))\nlet dec", 'race == "B"'),
        ('hired == "yes"', "salary > 0", 'sex == "F"'),
        ("require abs", "prefer 1: abs", 'sex == "F" & label == 1'),
        ('hired == "yes"', 'hired == "yes" | copy == "yes"', 'sex == "F"'),
        ('hired == "yes"', 'copy == "yes"', 'sex == "F"'),
        ("let dec", "data where w < 3\nlet dec", 'sex == "F"'),
    ],
)
def test_each_way_to_weaken_a_policy_is_caught(old, new, group):
    found = weakened(OLD.replace(old, new))
    assert any(own["group"].startswith(group) for own in found)
    assert all(own["after"] is None or own["after"] > own["before"] for own in found)


@pytest.mark.parametrize(
    ("line", "reworded"),
    [
        ("rate(decision) >= 0.3", "rate(!decision) <= 0.7"),
        ("false_positive_rate(g) <= 0.9 for g in sex", "1 - false_positive_rate(g) >= 0.1 for g in sex"),
        ('copy == "no" -> !decision', 'decision -> copy != "no"'),
    ],
)
def test_a_line_that_no_groups_loss_fails_first_is_still_missed_when_it_goes(line, reworded):
    kept = f"{HEAD}{FOUR_FIFTHS}\n"
    assert weakened(kept, f"{kept}require {line}")
    assert weakened(f"{kept}require {reworded}", f"{kept}require {line}") == []


def test_a_group_that_an_if_or_an_unless_lets_go_is_not_protected():
    holed = FOUR_FIFTHS.replace(" for", " unless 0.1 < selection_rate(g) & selection_rate(g) < 0.3 for")
    assert [round(own["after"], 1) for own in weakened(HEAD + holed, HEAD + FOUR_FIFTHS)] == [0.8, 0.8]
    result = fairlogic.parse(f"{HEAD}{FOUR_FIFTHS} if count(g & decision) >= 1").test(applicants(sexes="FMX"))
    assert len(result.unprotected) == 3 and result.to_dict()["protection"][0]["passes_again"] == 1


def test_bands_of_pay_move_with_the_harm_and_stated_groups_need_no_sensitive():
    rows = pd.DataFrame({"sex": list("FM" * 20), "pay": range(100, 140)})
    text = 'let women = sex == "F"\nlet men = sex == "M"\nrequire share(women) >= 0.35 for q in bands(pay, 4)'
    harm = harms(text, rows)["women"]
    lowered = (
        rows.assign(pay=rows.pay * np.where(rows.sex == "F", 1 - own, 1))
        for own in (harm - 2e-4, harm + 1e-4)
    )
    assert [fairlogic.parse(text).check(own).verdict for own in lowered] == ["pass", "fail"]
    stated = 'let decision = hired == "yes"\nrequire ratio(sex == "F", sex == "M") >= 0.8'
    assert harms(stated, applicants())['sex == "F"'] == harms(HEAD + FOUR_FIFTHS, applicants())['sex == "F"']


@pytest.mark.parametrize(
    "old", [f"{HEAD}{FOUR_FIFTHS}\nrequire count(g) > 9 for g in sex", HEAD.replace("hired", "gone")]
)
def test_what_cannot_be_compared_is_inconclusive(old):
    result = fairlogic.parse(HEAD + FOUR_FIFTHS).test(applicants(), against=fairlogic.parse(old))
    assert (result.verdict, [str(own.code) for own in result.doubts]) == ("inconclusive", ["not_compared"])


def test_a_changed_line_that_no_harm_can_try_is_a_doubt():
    def verdict(bound):
        old, new = (
            f"sensitive sex\n{FOUR_FIFTHS}\nrequire rate(depends_on(sex)) <= {own}" for own in (0.1, bound)
        )
        policy = fairlogic.parse(new)
        return policy.test(
            applicants(), lambda frame: frame.index % 1 + (frame.hired == "yes"), against=fairlogic.parse(old)
        ).verdict

    assert [verdict(0.1), verdict(0.05), verdict(0.2)] == ["pass", "pass", "inconclusive"]


def test_the_command_runs_the_old_policy_on_the_new_ones_table_and_the_certificate_agrees(files, cli):
    policy = f'data "rows.csv"\n{HEAD}{FOUR_FIFTHS}'
    files(
        {
            "rows.csv": applicants().to_csv(index=False),
            "new.fl": policy,
            "base/old.fl": policy.replace("0.8", "0.9"),
        }
    )
    alone = cli("test", "new.fl", "--json")
    assert (alone.status, alone.json["unprotected"], alone.json["protection"][0]["line"]) == (0, [], 4)
    against = cli("test", "new.fl", "--against", "base/old.fl")
    assert against.status == 1 and "weakened for 2 groups" in against.out
    assert cli("certify", "new.fl", "--out", "out").status == 0 and cli("recheck", "out").status == 0
    weakest = max(own["harm"] for own in alone.json["protection"])
    assert json.loads(Path("out/certificate.json").read_text())["protection"]["harm"] == weakest
    assert (
        f"could lose up to {np.ceil(100 * weakest):.0f}% of their" in Path("out/certificate.html").read_text()
    )


def test_a_models_own_decision_does_not_notice_harm_at_a_higher_cut():
    from sklearn.linear_model import LogisticRegression

    rows = applicants(each=200)
    model = LogisticRegression().fit(rows[["salary"]], rows.salary + 40 * rows.w > 1020)
    new = "model favourable true\nsensitive sex\nrequire impact_ratio(g) >= 0.7 for g in sex\n"
    found = fairlogic.parse(new).test(
        rows, model, against=fairlogic.parse(new + "let decision = score >= 0.9")
    )
    assert [own.after for own in found.weakened] == [None, None]


def test_the_upper_end_of_a_range_is_missed_when_it_goes():
    kept = f"{HEAD}{FOUR_FIFTHS}\nrequire 0.3 <= rate(decision)"
    assert weakened(kept, f"{kept} <= 0.8")


def test_a_column_that_becomes_optional_is_a_doubt_and_one_that_stops_being_so_is_none():
    strict, lenient = (fairlogic.parse(f"{own}{HEAD}{FOUR_FIFTHS}") for own in ("", "data optional sex\n"))
    result = lenient.test(applicants(), against=strict)
    assert (result.verdict, [str(own.code) for own in result.doubts]) == ("inconclusive", ["not_compared"])
    assert [new.test(applicants(), against=lenient).verdict for new in (strict, lenient)] == ["pass", "pass"]


@pytest.mark.parametrize(
    ("column", "old", "new"),
    [
        ("sex", "sensitive", "data where !missing(sex)\nsensitive"),
        ("hired", "sensitive", "data where !missing(hired)\nsensitive"),
        ("hired", 'hired == "yes"', 'default(hired == "yes", true)'),
    ],
)
def test_a_change_that_lets_blanks_through_does_not_pass(column, old, new):
    rows = applicants(each=100).drop(columns="label")
    rows[column] = rows[column].mask((rows.hired == "no") & (rows.index % 5 > 0))
    text = HEAD + FOUR_FIFTHS
    changed = fairlogic.parse(text.replace(old, new))
    assert (fairlogic.parse(text).check(rows).verdict, changed.test(rows).verdict) == ("inconclusive", "pass")
    assert changed.test(rows, against=fairlogic.parse(text)).verdict != "pass"


def test_a_group_that_no_sensitive_declares_is_missed_when_its_line_drops_it():
    found = weakened(HEAD + FOUR_FIFTHS, f"{HEAD}{FOUR_FIFTHS}, race")
    assert any(own["group"].startswith("race") for own in found)


@pytest.mark.parametrize(
    ("old", "new"),
    [("sensitive", "data optional w\nsensitive"), ("> 9 for g in sex", "> 9 for g in sex, race")],
)
def test_an_unread_optional_and_more_groups_are_no_doubt(old, new):
    text = f"{HEAD}{FOUR_FIFTHS}\nrequire count(g) > 9 for g in sex"
    result = fairlogic.parse(text.replace(old, new)).test(applicants(), against=fairlogic.parse(text))
    assert result.verdict == "pass"


@pytest.mark.parametrize(
    ("data", "old", "new", "verdict"),
    [
        ("", ">= 30", "> 29", "pass"),
        ("", "> 29", ">= 30", "pass"),
        ("", "> 29.5", ">= 29.5", "pass"),
        ("", ">= 30", "> 28", "inconclusive"),
        ("data weight w\n", ">= 30", "> 29", "inconclusive"),
        ("data weight w\n", ">= 30", "> 30", "pass"),
    ],
)
def test_a_bound_on_a_count_is_compared_in_whole_rows(data, old, new, verdict):
    before, after = (
        fairlogic.parse(f"{data}{HEAD}{FOUR_FIFTHS}\nrequire count(g) {own} for g in sex")
        for own in (old, new)
    )
    assert after.test(applicants(), against=before).verdict == verdict
