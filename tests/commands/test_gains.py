"""Who gains and who loses in `compare`, against pandas."""

import pytest
from lenders import loans

import fairlogic


def gains(policy, rows, before, after):
    result = fairlogic.parse(policy).compare(rows, models={"old": before, "new": after}, seconds=0)
    return {own["group"]: own for own in result.to_dict()["gains"]}, str(result)


@pytest.mark.sampled(1)
@pytest.mark.parametrize("decision", ["score > 0.6", "score > median(score)"])
def test_those_who_gain_and_lose_the_decision_are_counted_by_group(decision):
    rows = loans().assign(people=[1, 2, 3] * 200)
    old, new = (lambda rows: rows.income / (rows.income + 30)), (lambda rows: 1 / (1.2 + rows.late / 3))
    policy = f'data "x.csv" copies people\nsensitive sex\nlet decision = {decision}\nreport rate(decision)\n'
    found, text = gains(policy, rows, old, new)
    rows = rows.loc[rows.index.repeat(rows.people)]
    was, now = (own(rows) > (0.6 if "0.6" in decision else own(rows).median()) for own in (old, new))
    for group, members in {"true": rows.people > 0, 'sex == "F"': rows.sex == "F"}.items():
        assert found[group]["people"] == members.sum()
        assert found[group]["gained"] == (now & ~was & members).sum() > 0
        assert found[group]["lost"] == (was & ~now & members).sum() > 0
        assert found[group]["mean_change"] == pytest.approx(now[members].mean() - was[members].mean())
    assert 'from old to new, sex == "M": people' in text


def test_a_price_is_higher_or_lower():
    rows = loans()
    old, new = (lambda rows: 300.0 + 40 * rows.late), (lambda rows: 260.0 + 80 * rows.late)
    found, _ = gains("model gives values\nsensitive sex\nreport mean(score)\n", rows, old, new)
    men = rows[rows.sex == "M"]
    own = found['sex == "M"']
    assert (own["higher"], own["lower"]) == ((men.late > 1).sum(), (men.late < 1).sum())
    assert own["mean_change"] == pytest.approx((new(men) - old(men)).mean())
