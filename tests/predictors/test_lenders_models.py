"""CatBoost, statsmodels, scorecards, EBMs and networks after a transformer, against their own answers."""

import pytest
from applicants import true_flips
from helpers import check
from lenders import BUILDERS, INPUTS, fitted, loans

import fairlogic


def assert_audited_as_it_answers(own, model=None, **options):
    rows = loans(seed=1, untidy=own.untidy)
    rows = rows.assign(
        accepted=own.accepts(rows), recorded=own.score(rows[INPUTS]), flips=true_flips(own.accepts, rows)
    )
    claims = ["abs(score - recorded) <= 1e-5", "decision -> accepted", "accepted -> decision"]
    claims += ["depends_on(sex) -> flips", "flips -> depends_on(sex)"]
    policy = own.policy + "sensitive sex\n" + "".join(f"require {claim}\n" for claim in claims)
    result = check(policy, rows, model=model or own.model, **options)
    assert [line["verdict"] for line in result["requirements"]] == ["pass"] * len(claims)
    assert rows.flips.any()


def assert_nothing_proved_flips(own, model=None, **options):
    rows = loans(seed=1, untidy=own.untidy)
    policy = fairlogic.parse(own.policy + "sensitive sex\nassume income >= 0 | missing(income)\n", **options)
    verified = policy.verify(rows, model or own.model, top=3, max_length=4, effort=0.05)
    assert verified.verdict == "fail"
    dense = loans(20_000, seed=2, untidy=own.untidy)
    dense = dense.assign(flips=true_flips(own.accepts, dense), score=own.score(dense[INPUTS]))
    formulas = [
        own["formula"].replace("missing(inputs)", "missing(income)")
        for own in verified.to_dict()["conditions"]
    ]
    covered = " | ".join(f"({formula})" for formula in formulas)
    reports = check(f"report count({covered})\nreport count(({covered}) & flips)\n", dense)["reports"]
    inside, flipped = (report["results"][0]["value"] for report in reports)
    assert flipped == 0
    assert inside > 0.6 * (~dense.flips).sum()


@pytest.mark.parametrize("name", BUILDERS)
def test_decisions_are_the_librarys_own(name):
    assert_audited_as_it_answers(fitted(name))


@pytest.mark.parametrize("name", BUILDERS)
def test_nothing_proved_flips(name):
    assert_nothing_proved_flips(fitted(name))
