from fractions import Fraction

import pandas as pd
import pytest
from helpers import check, exact, requirement, selected


def test_propublica_error_rates():
    counts = {"African-American": (990, 805, 532, 1369), "Caucasian": (1139, 349, 461, 505)}
    cells = [(2, 0), (7, 0), (4, 1), (5, 1)]
    rows = [
        (race, *cell)
        for race in counts
        for cell, n in zip(cells, counts[race], strict=True)
        for _ in range(n)
    ]
    report = check(
        """
        let label    = two_year_recid == 0
        let decision = decile_score <= 4
        report rate(!decision given label & g), rate(decision given !label & g) for g in race
        """,
        pd.DataFrame(rows, columns=["race", "decile_score", "two_year_recid"]),
    )["reports"][0]
    assert [round(100 * result["value"], 2) for result in report["results"]] == [44.85, 27.99, 23.45, 47.72]


def test_eeoc_example():
    data = selected(A=(60, 100), B=(45, 100), C=(48, 100), D=(51, 100))
    line = requirement("require impact_ratio(g) >= 0.8 for g in group", data)
    assert list(exact(line).values()) == [1, Fraction(3, 4), Fraction(4, 5), Fraction(17, 20)]
    assert [result["verdict"] for result in line["results"]] == ["pass", "fail", "pass", "pass"]


def test_local_law_144_ratios_by_race():
    data = selected(
        Asian=(302, 616),
        Black=(170, 390),
        Hispanic=(204, 408),
        NHPI=(52, 119),
        Native=(18, 41),
        White=(412, 797),
    )
    ratios = exact(check("report impact_ratio(g) for g in group", data)["reports"][0])
    assert list(ratios.values()) == pytest.approx([0.95, 0.84, 0.97, 0.85, 0.85, 1], abs=0.005)
