"""CatBoost, statsmodels, scorecards, EBMs and networks after a transformer, against their own answers."""

from itertools import product

import pytest
from applicants import true_flips
from helpers import check
from lenders import BUILDERS, INPUTS, fitted, loans
from sampling import sample_of, without_effects
from test_matrix import SOURCES

import fairlogic


def assert_audited_as_it_answers(own, model=None, source="pandas", **options):
    rows = loans(seed=1, untidy=own.untidy)
    rows = rows.assign(
        accepted=own.accepts(rows), recorded=own.score(rows[INPUTS]), flips=true_flips(own.accepts, rows)
    )
    claims = ["abs(score - recorded) <= 1e-5", "decision -> accepted", "accepted -> decision"]
    claims += ["depends_on(sex) -> flips", "flips -> depends_on(sex)"]
    policy = own.policy + "sensitive sex\n" + "".join(f"require {claim}\n" for claim in claims)
    result = check(policy, SOURCES[source](rows), model=model or own.model, **options)
    assert [line["verdict"] for line in result["requirements"]] == ["pass"] * len(claims)
    assert rows.flips.any()


@without_effects
def assert_nothing_proved_flips(own, model=None, **options):
    rows = loans(seed=1, untidy=own.untidy)
    policy = fairlogic.parse(own.policy + "sensitive sex\nassume income >= 0 | missing(income)\n")
    verified = policy.verify(rows, model or own.model, top=3, max_length=4, effort=0.05, **options)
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
    assert inside > 0.5 * (~dense.flips).sum()


@pytest.mark.parametrize(("name", "source"), sample_of(list(product(BUILDERS, SOURCES)), len(BUILDERS)))
def test_decisions_are_the_librarys_own(name, source, files):
    files({})
    assert_audited_as_it_answers(fitted(name), source=source)


@pytest.mark.parametrize("name", BUILDERS)
def test_nothing_proved_flips(name):
    assert_nothing_proved_flips(fitted(name))


@pytest.mark.sampled(1)
@pytest.mark.parametrize(
    "name", [name for name in BUILDERS if name not in ("points", "whole points", "scorecard")]
)
def test_the_repaired_model_is_blind_and_meets_the_bound_on_new_rows(name, tmp_path):
    own = fitted(name)
    policy = "sensitive sex\nlet label = good == 1\nrequire abs(parity_gap(sex == 'F')) <= 0.1\n".replace(
        "'", '"'
    )
    policy = fairlogic.parse(own.policy + policy)
    out = tmp_path / ("new.cbm" if "catboost" in name else "new.pkl")
    result = policy.repair(loans(2500, 1, own.untidy[:1]), own.model, max_loss=0.1, out=out)
    assert (result.before.verdict, result.verdict) == ("fail", "pass")
    new = loans(5000, 2, own.untidy[:1])
    assert policy.check(new, out, trust=True).verdict == "pass"
    blind = fairlogic.parse(own.policy + "require !depends_on(sex)\n")
    assert blind.check(new, result.model).verdict == "pass"


@pytest.mark.parametrize("cut", ["cut_off", "case(late > 2, 620, 600)", "580 + 20"])
def test_points_are_seen_behind_a_definition_or_a_case(cut):
    own = fitted("points")
    rows = loans().assign(points=own.score(loans()[INPUTS]))
    policy = f"let cut_off = 600\nrequire score > {cut} -> points > 600\nrequire rate(score > {cut}) > 0.3\n"
    assert check(policy, rows, model=own.model)["verdict"] == "pass"


@pytest.mark.parametrize("seen", ["web", "shop"])
def test_catboost_proves_nothing_of_a_category_that_the_rows_lack(seen):
    from catboost import CatBoostClassifier

    rows = loans().assign(channel=["web", "shop"] * 300)
    inputs = rows[["sex", "channel"]]
    model = CatBoostClassifier(20, depth=2, silent=True, allow_writing_files=False, learning_rate=0.5)
    model.fit(inputs, (rows.channel == seen) | (rows.sex == "M"), cat_features=[0, 1])
    policy = "model favourable true\nrequire !depends_on(sex) over inputs"
    assert check(policy, inputs[inputs.channel == seen], model=model)["verdict"] != "pass"


@pytest.mark.parametrize("sex", ["F", "M"])
def test_catboost_decides_one_applicant(sex):
    own = fitted("catboost")
    row = loans().query("sex == @sex").head(1)
    decided = fairlogic.parse(own.policy + "sensitive sex").predict(row, own.model, reasons=False)
    assert list(decided.frame.decision) == list(own.accepts(row))


def test_a_bound_in_points_is_not_passed_on_chances():
    claim = 'require abs(mean(score given sex == "M") - mean(score given sex == "F")) <= 5'
    with pytest.raises(fairlogic.InputError, match="gives values"):
        fairlogic.parse(f"model favourable 0\n{claim}").check(loans(), fitted("points").model)
    assert check(f"model gives values\n{claim}", loans(), model=fitted("points").model)["verdict"] == "fail"


def test_a_special_code_is_no_category_of_a_column_of_text():
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    rows = loans()
    process = BinningProcess(["income", "sex"], special_codes=[-999], max_n_prebins=5)
    card = Scorecard(process, LogisticRegression()).fit(rows[["income", "sex"]], rows.good)
    assert '-999"' not in str(fairlogic.parse("sensitive sex").verify(rows, card, top=2, effort=0.05))


def test_a_glm_of_an_outcome_in_words_has_those_as_its_classes():
    import statsmodels.api as sm

    rows = loans().assign(outcome=lambda rows: rows.good.map({0: "bad", 1: "good"}))
    model = sm.formula.glm("outcome ~ income", rows, family=sm.families.Binomial()).fit()
    policy = 'model favourable "good"\nrequire abs(score + bad - 1) < 1e-9'
    assert check(policy, rows.assign(bad=model.predict(rows)), model=model)["verdict"] == "pass"
