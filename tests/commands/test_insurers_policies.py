"""The ready policies for New York's insurers, against statsmodels and scipy."""

import numpy as np
import pytest
from lenders import loans
from scipy import stats

import fairlogic


def figures(name, lets):
    head = 'sensitive sex\nlet reference = sex == "M"\nlet controls = {late, home}\n'
    result = fairlogic.parse(f'{head}{lets}use "{name}"\n').check(loans())
    frame = result.to_frame()
    return result, frame[frame.group == 'sex == "F"'].set_index("measure").value


def test_underwriting_has_the_circulars_figures():
    import statsmodels.formula.api as smf

    result, found = figures("ny-insurance", "let decision = good == 1\nlet score = income\n")
    rows = loans().assign(denied=lambda rows: 1 - rows.good, woman=lambda rows: 1 * (rows.sex == "F"))
    women, men = rows[rows.sex == "F"], rows[rows.sex == "M"]
    odds = [own.denied.sum() / own.good.sum() for own in (women, men)]
    formula = "denied ~ woman + late + home"
    expected = {
        "ratio(g, reference)": women.good.mean() / men.good.mean(),
        "odds_ratio(reference, g)": odds[0] / odds[1],
        "adjusted_odds_ratio(!decision, g, reference, controls)": np.exp(
            smf.logit(formula, rows).fit(disp=0).params.woman
        ),
        "adjusted_gap(!decision, g, reference, controls)": smf.ols(formula, rows).fit().params.woman,
        "smd(g, reference)": (women.income.mean() - men.income.mean()) / rows.income.std(),
        "t_score(g, reference)": stats.ttest_ind(women.income, men.income, equal_var=False).statistic,
    }
    assert found[list(expected)].to_dict() == pytest.approx(expected)
    assert result.verdict == "fail"


def test_pricing_fails_a_group_that_pays_more():
    result, found = figures("ny-insurance-pricing", 'let score = claims * case(sex == "F", 2, 1)\n')
    means = loans().groupby("sex").claims.mean()
    assert found.iloc[0] == pytest.approx(2 * means.F / means.M)
    assert result.verdict == "fail"
