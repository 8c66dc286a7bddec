"""Changes that today's rows, and the harm planted in them, do not show."""

import pandas as pd
import pytest

import fairlogic
from fairlogic.protection import drifting

TABLES = drifting._TABLES
KEPT = """sensitive sex
let decision = ok == 1
let label = good == 1
require impact_ratio(g) >= 0.8 for g in sex"""
PAY = "sensitive sex\nrequire mean(pay given g) / mean(pay given !g) >= 0.95 for g in sex"
EQUAL = "\nrequire equal_opportunity_gap(g) >= -0.2 for g in sex"


def table(**counts):
    """Each sex has its rightly approved, wrongly approved, wrongly refused and rightly refused."""
    kinds = [(1, 1), (1, 0), (0, 1), (0, 0)]
    cells = [(sex, *kinds[place]) for sex in counts for place, n in enumerate(counts[sex]) for _ in range(n)]
    return pd.DataFrame(cells, columns=["sex", "ok", "good"]).assign(pay=lambda own: 500 + own.index % 100)


USUAL = (50, 10, 10, 30)
NOW = table(F=USUAL, M=USUAL, X=USUAL)
SPARSE = table(F=(19, 4, 41, 36), M=(19, 4, 41, 36))
LARGE = (500, 100, 100, 300)
WITH_NEW_GROUP = table(F=(40, 0, 20, 40), M=USUAL, X=USUAL, Y=(0, 0, 50, 50))
TODAYS = '{sex == "F", sex == "M", sex == "X"}'
FLOOR = "sensitive sex\nlet decision = ok == 1\nrequire min(selection_rate(h) for h in sex) >= 0.3"
MEN = 'let decision = ok == 1\nrequire 0.8 <= ratio(sex == "F", sex == "M") <= 1.5'


def without_approvals_for_women(pay):
    were_approved = (NOW.sex == "F") & (NOW.ok == 1)
    return NOW.assign(ok=NOW.ok.mask(were_approved, 0), pay=NOW.pay.mask(were_approved, pay))


def with_line(line):
    return f"{KEPT}\nrequire {line} for g in sex"


def verdict(old, new):
    return fairlogic.parse(new).test(NOW, against=fairlogic.parse(old)).verdict


@pytest.mark.parametrize(
    ("old", "new", "later"),
    [
        (with_line("selection_rate(g) >= 0.25"), with_line("selection_rate(g) >= 0.2"), SPARSE),
        (with_line("selection_rate(g) >= 0.25"), with_line("5 * selection_rate(g) >= 1"), SPARSE),
        (with_line("count(g & decision) >= 30"), KEPT, SPARSE),
        (with_line("abs(predictive_parity_gap(g)) <= 0.1"), KEPT, table(F=(40, 20, 20, 20), M=USUAL)),
        (f"{KEPT} if count(g) >= 30", f"{KEPT} if count(g) >= 35", table(F=USUAL, M=USUAL, X=(0, 0, 16, 16))),
        (KEPT, KEPT.replace("ok == 1", "default(ok == 1, true)"), NOW.assign(ok=NOW.ok.mask(NOW.index < 45))),
        (f"{KEPT}{EQUAL}", f"{KEPT} if count(g) >= 20{EQUAL}", table(F=USUAL, M=USUAL, X=(2, 0, 0, 16))),
        (KEPT, f'{KEPT} if sex in {{"F", "M", "X"}}', table(F=USUAL, M=USUAL, X=USUAL, Y=(0, 0, 50, 50))),
        (KEPT, KEPT.replace("ok == 1", "ok == 1 | pay > 900"), without_approvals_for_women(pay=950)),
        (KEPT, KEPT.replace("ok == 1", "ok == 1 | missing(ok)"), NOW.assign(ok=NOW.ok.mask(NOW.index < 45))),
        (
            KEPT.replace("ok == 1", "ok"),
            KEPT.replace("ok == 1", "ok | pay > 900"),
            without_approvals_for_women(pay=950),
        ),
        (
            KEPT,
            KEPT.replace("in sex", 'in {sex == "F", sex == "M", sex == "X"}'),
            table(F=USUAL, M=USUAL, X=USUAL, Y=(0, 0, 50, 50)),
        ),
        (
            f"{KEPT} if count(g) >= 30",
            f"{KEPT} if share(g) >= 10%",
            table(F=LARGE, M=LARGE, X=(0, 0, 20, 20)),
        ),
        (
            f"{KEPT} if share(g) >= 10%",
            f"{KEPT} if count(g) >= 20",
            table(F=(18, 0, 0, 12), M=(18, 0, 0, 12), X=(0, 0, 5, 5)),
        ),
        (
            with_line("abs(equal_opportunity_gap(g)) <= 0.1"),
            with_line("equal_opportunity_gap(g) >= -0.1"),
            table(F=(57, 3, 3, 37), M=USUAL, X=USUAL),
        ),
        (
            MEN,
            MEN.replace('sex == "M"', '!(sex in {"F", "X"})'),
            WITH_NEW_GROUP,
        ),
        (
            KEPT,
            KEPT.replace("in sex", f"in {TODAYS}") + "\nrequire selection_rate(g) <= 0.99 for g in sex",
            table(F=USUAL, M=USUAL, X=USUAL, Y=(0, 0, 50, 50)),
        ),
        (FLOOR, FLOOR.replace("in sex", f"in {TODAYS}"), WITH_NEW_GROUP),
        (PAY, PAY.replace("mean", "median"), NOW.assign(pay=NOW.pay.mask(NOW.index < 20, 200))),
        (PAY, PAY.replace("pay", "min(pay, 700)"), NOW.assign(pay=NOW.pay.mask(NOW.index > 294, 3000))),
        (
            f"data where pay > 100\n{PAY}",
            f"data where pay > 300\n{PAY}",
            NOW.assign(pay=NOW.pay.mask(NOW.index < 20, 200)),
        ),
    ],
)
def test_a_change_that_lets_a_later_table_through_does_not_pass(old, new, later, monkeypatch):
    monkeypatch.setattr(drifting, "_TABLES", TABLES)
    assert [fairlogic.parse(own).check(later).verdict == "pass" for own in (old, new)] == [False, True]
    assert verdict(old, new) != "pass"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (with_line("parity_gap(g) >= -0.5"), KEPT),
        (
            f"let score = pay + good\n{PAY.replace('pay', 'score')}",
            f"let score = good + pay\n{PAY.replace('pay', 'score')}",
        ),
        (KEPT, KEPT.replace("ok == 1", "ok > 0")),
        (with_line("abs(parity_gap(g)) < 0.1"), with_line("-0.1 < parity_gap(g) < 0.1")),
        (f"data where good == 1\n{KEPT}", KEPT.replace("for g", "for h in good for g")),
        (f"data where pay >= 500\n{KEPT}", f"data where pay > 499\n{KEPT}"),
        (
            with_line("30 <= count(g) <= 900"),
            with_line("count(g) >= 30") + "\nrequire count(g) < 901 for g in sex",
        ),
        (with_line("count(g) >= 30") + ' if sex != "X"', with_line("count(g) >= 30")),
    ],
)
def test_a_change_that_lets_nothing_through_passes(old, new):
    assert verdict(old, new) == "pass"


LOOSE = with_line("impact_ratio(g) >= 0.5")
SEARCH = f"{KEPT}\nrequire parity_gap(g) >= -0.5 for g in subgroups"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (f"{LOOSE} monitored by good", KEPT),
        (f"{LOOSE} at 95%", LOOSE),
        (with_line("abs(parity_gap(g)) <= 0.2") + " at 95%", with_line("parity_gap(g) >= -0.2") + " at 95%"),
        (f"data unit pay\n{LOOSE} at 95%", f"{LOOSE} at 95%"),
        (f"{SEARCH}(5%)", f"{SEARCH}(8%)"),
    ],
)
def test_a_line_that_asks_for_less_evidence_or_fewer_groups_is_a_doubt(old, new):
    assert verdict(old, new) == "inconclusive"


NO_MISSES = table(F=(50, 10, 0, 40), M=(50, 10, 0, 40))


@pytest.mark.parametrize("new", [KEPT, with_line("true_positive_rate(g) / true_positive_rate(!g) >= 0.8")])
def test_a_line_about_rows_that_the_table_lacks_is_still_missed(new):
    old, new = fairlogic.parse(with_line("true_positive_rate(g) >= 0.3")), fairlogic.parse(new)
    later = table(F=(10, 0, 40, 50), M=(10, 0, 40, 50))
    assert (old.check(later).verdict, new.check(later).verdict) == ("fail", "pass")
    assert new.test(NO_MISSES, against=old).verdict == "inconclusive"


@pytest.mark.long
def test_such_a_line_may_be_reworded(monkeypatch):
    monkeypatch.setattr(drifting, "_TABLES", TABLES)
    old, new = map(with_line, ["true_positive_rate(g) >= 0.3", "rate(!decision given g & label) <= 0.7"])
    assert fairlogic.parse(new).test(NO_MISSES, against=fairlogic.parse(old)).verdict == "pass"
