"""Random small tables with blanks, weights and strata, and random policies, against DuckDB's SQL."""

import random
from fractions import Fraction
from itertools import product

import duckdb
import numpy as np
import pandas as pd
import pytest
from helpers import check
from sampling import rounds

COLUMNS = ["a", "b", "c", "d", "sex", "race", "job"]


def random_table(rng, size=40):
    rows = pd.DataFrame({name: rng.integers(3, size=size).astype(float) for name in COLUMNS})
    return rows.mask(rng.random(rows.shape) < 0.12).assign(w=rng.integers(1, 4, size))


def random_formula(draw, depth=2):
    """The same formula in the rule language and in SQL."""
    name, constant = draw.choice("abc"), draw.randrange(3)
    if not depth:
        return draw.choice(
            [
                (f"{name} >= {constant}",) * 2,
                (f"{name} == {constant}",) * 2,
                (f"{name} < c + 1",) * 2,
                (f"missing({name})", f"{name} is null"),
                (f"default({name}, 1) > {constant}", f"coalesce({name}, 1) > {constant}"),
                (f"{name} in {{0, 2}}", f"{name} in (0, 2)"),
                (f"0 < {name} <= b", f"0 < {name} and {name} <= b"),
            ]
        )
    parts = [random_formula(draw, draw.randrange(depth)) for _ in range(2)]
    forms = draw.choice(
        [
            ("({}) & ({})", "({}) and ({})"),
            ("({}) | ({})", "({}) or ({})"),
            ("({}) -> ({})", "not ({}) or ({})"),
        ]
    )
    ours, sql = (form.format(*sides) for form, sides in zip(forms, zip(*parts, strict=True), strict=True))
    return (f"!({ours})", f"not ({sql})") if draw.random() < 0.3 else (ours, sql)


def as_sql(group):
    return group.replace("&", "and")


def sql_rate(rows, of, given):
    """The weighted rate, and the rows that entered it."""
    query = f"select sum(w * ({of})::int), sum(w), count(*) from rows where ({given}) and ({of}) is not null"
    ((hits, weight, count),) = duckdb.query_df(rows, "rows", query).fetchall()
    return (Fraction(int(hits), int(weight)) if weight else None), count


@pytest.mark.sampled(3)
@pytest.mark.parametrize("seed", range(20))
def test_measures_and_where_equal_sql(seed):
    rows, draw = random_table(np.random.default_rng(seed)), random.Random(seed)
    (where, sql_where), (of, sql_of), (given, sql_given) = (random_formula(draw) for _ in range(3))
    policy = f"""data "" weight w where ({where}) | d > 0
report rate(({of}) given g & ({given})), rate(({of}) given !g), rate(g | ({given}))
    for s in job for g in sex * race
"""
    results = check(policy, rows)["reports"][0]["results"]
    assert results
    for place in range(0, len(results), 3):
        stratum, _, group = as_sql(results[place]["group"]).partition(" and ")
        kept = f"(({sql_where}) or d > 0) and {stratum}"
        expected = [
            sql_rate(rows, sql_of, f"{kept} and {group} and ({sql_given})"),
            sql_rate(rows, sql_of, f"{kept} and not ({group})"),
            sql_rate(rows, f"{group} or ({sql_given})", kept),
        ]
        found = [result["exact"] and Fraction(result["exact"]) for result in results[place : place + 3]]
        assert found == [rate for rate, _ in expected]
        assert results[place]["rows"] == expected[0][1]


CLAIMS = [
    "impact_ratio(g) >= {} for g in sex",
    "abs(parity_gap(g)) <= {} for g in sex, race if count(g & decision) >= 3",
    "impact_ratio(g) >= {} for s in job for g in sex",
    "abs(predictive_parity_gap(g)) <= {} for g in sex",
    "equalized_odds_gap(g) <= {} for g in sex * race if share(g) >= 10%",
    "abs(parity_gap(g)) <= {} for g in subgroups(20%)",
    "impact_ratio(g) >= {} for g in subgroups(30%, 1)",
    "abs(parity_gap(g)) <= 0.5 + {} for g in sex at 80%",
    "abs(risk_difference(g)) <= {} / 2 for g in sex",
    "scoring_ratio(g) >= {} for g in sex",
    "decision & c > 1 -> a + b >= 3 * {}",
]


@pytest.mark.sampled(1)
@pytest.mark.parametrize("seed", range(4))
def test_a_verdict_stands_however_the_blanks_are_filled_in(seed):
    rng, draw = np.random.default_rng(seed), random.Random(seed)
    rows = random_table(rng, 80).assign(score=rng.random(80).round(2), d=rng.integers(2, size=80) * 1.0)
    blanks = rng.choice(len(rows), 3, replace=False)
    rows.loc[blanks, ["score", "d"]] = None
    decision = ["d == 1", "score > 0.4", "d == 1 & w < 3", "score > median(score)"][seed % 4]
    policy = f'data "" weight w\nsensitive sex, race\nlet label = b >= 1\nlet decision = {decision}\n'
    policy += "\n".join(
        f"require {claim.format(draw.randrange(1, 9) / 10)}" for claim in CLAIMS * rounds(1, 2)
    )
    lines = check(policy, rows)["requirements"]
    assert {"pass", "fail"} <= {line["verdict"] for line in lines}
    for filling in product([0.0, 1.0], repeat=len(blanks)):
        rows.loc[blanks, "score"] = rows.loc[blanks, "d"] = filling
        for line, filled in zip(lines, check(policy, rows)["requirements"], strict=True):
            assert line["verdict"] in ("inconclusive", filled["verdict"]), line["source"]
