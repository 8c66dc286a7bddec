"""Totals, repeated headers and footnotes are left out wherever they stand, and no person ever is."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from helpers import refusal
from reading import outcome, outcome_in_parts, workbook

POLICY = 'report count(true), mean(pay), count(hired == "Yes" & sex == "F")'


def staff(height=60, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "name": [f"Person {number}" for number in range(height)],
            "unit": np.sort(rng.choice(["Sales", "Stores", "Works"], height)),
            "sex": rng.choice(["F", "M"], height),
            "hired": rng.choice(["Yes", "No"], height),
            "pay": rng.uniform(20_000, 90_000, height).round(2),
        }
    )


def figures_of(rows):
    return pytest.approx([len(rows), rows.pay.mean(), ((rows.hired == "Yes") & (rows.sex == "F")).sum()])


def figures(data, policy=POLICY):
    return [value for _, value in outcome(policy, data)[0]]


def row(**cells):
    return pd.DataFrame([cells])


def total(rows, **labels):
    return row(**labels, pay=round(rows.pay.sum(), 2))


def by_unit(rows, labels):
    return [part for unit, own in rows.groupby("unit") for part in (own, total(own, **labels(unit)))]


ROWS = staff()
LAYOUTS = {
    "a total": [ROWS, total(ROWS, name="Total")],
    "in an unknown language": [ROWS, total(ROWS, sex="Samtals")],
    "with every cell filled": [ROWS, total(ROWS, name="Kokku", unit="Kõik", sex="Kõik", hired="Kõik")],
    "with no label": [ROWS, total(ROWS)],
    "at the top": [ROWS[:0], total(ROWS, name="Viso"), ROWS],
    "in the middle": [ROWS[:31], total(ROWS, name="Viso"), ROWS[31:]],
    "that is out of date": [ROWS, total(ROWS[9:], sex="Total")],
    "a mean": [ROWS, total(ROWS, name="Kokku"), row(name="Keskmine", pay=round(ROWS.pay.mean(), 2))],
    "subtotals": by_unit(ROWS, lambda unit: {"unit": f"{unit} kokku"}),
    "a rollup": [*by_unit(ROWS, lambda unit: {"unit": unit}), total(ROWS)],
    "one subtotal": [ROWS[:20], total(ROWS[:20], unit="Subtotal"), ROWS[20:]],
    "footnotes": [
        ROWS,
        total(ROWS, name="Total"),
        row(name="* Pay is in euros"),
        row(name="Source: payroll"),
    ],
}


@pytest.mark.sampled(3)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_totals_in_a_file_a_sheet_and_a_frame(layout, files):
    rows = pd.concat(LAYOUTS[layout], ignore_index=True)
    cells = [list(rows), *rows.astype(object).where(rows.notna(), None).values.tolist()]
    files({"d.csv": rows.to_csv(index=False), "d.xlsx": workbook({"People": cells})})
    for data in ("d.csv", "d.xlsx", rows, rows.sample(frac=1, random_state=1)):
        if layout not in ("footnotes", "a mean") or isinstance(data, str):
            assert figures(data) == figures_of(ROWS)
    assert outcome_in_parts(POLICY, "d.csv", 700) == outcome(POLICY, "d.csv")


def test_subtotals_among_many_rows_in_every_kind_of_table(files):
    people = staff(3000)
    rows = pd.concat([*by_unit(people, lambda unit: {"unit": unit}), total(people)], ignore_index=True)
    rows = rows.sample(frac=1, random_state=0)
    files({"d.parquet": rows.to_parquet(), "d.csv": rows.to_csv(index=False, sep=";", decimal=",")})
    for data in ("d.csv", "d.parquet", duckdb.from_df(rows), dd.from_pandas(rows, 3, sort=False)):
        assert figures(data) == figures_of(people)
    for name, size in (("d.parquet", 700), ("d.csv", 30_000)):
        found, notes = outcome_in_parts(POLICY, name, size)
        assert [value for _, value in found] == figures_of(people)
        assert "skipped 4 summary rows" in notes


def test_the_margins_of_a_table_of_counts(files):
    counts = "sex,hired,n\nM,Yes,60\nM,No,40\nF,Yes,30\nF,No,70\n"
    margins = "M,All,100\nF,All,100\nAll,Yes,90\nAll,No,110\nAll,All,200\n"
    for extra in ("Total,Total,200\n", "Kokku,,200\n", margins):
        files({"d.csv": counts + extra})
        assert figures("d.csv", 'data copies n\nreport rate(hired == "Yes")') == [0.45]


PEOPLE = {
    "paid as much as all the others": total(ROWS, name="Boss", unit="Works", sex="M", hired="Yes"),
    "the same, with a blank": total(ROWS, name="Boss", unit="Works", hired="Yes"),
    "called Total": row(name="Total", unit="Works", sex="F", hired="Yes", pay=1),
    "called Sum, with blanks": row(name="Ann Sum", hired="No", pay=30_000),
    "of a rare sex and the mean pay": row(name="Kim", unit="Works", sex="X", hired="No", pay=ROWS.pay.mean()),
    "known only by name": row(name="Maria de la Cruz"),
    "known only by name and pay": row(name="Kim", pay=400_000),
}


@pytest.mark.parametrize("person", PEOPLE)
def test_nobody_is_taken_for_totals(person, files):
    for rows in (pd.concat([ROWS, PEOPLE[person]]), pd.concat([ROWS[:0], PEOPLE[person], ROWS])):
        files({"d.csv": rows.to_csv(index=False)})
        assert figures("d.csv") == figures_of(rows)


def test_random_tables_with_blanks_and_small_numbers_keep_every_row():
    rng = np.random.default_rng(0)
    for _ in range(40):
        height = rng.integers(3, 30)
        rows = pd.DataFrame(
            {
                "sex": rng.choice(["F", "M", "X", None], height, p=[0.4, 0.4, 0.05, 0.15]),
                "hired": rng.choice(["Yes", "No"], height),
                "priors": rng.geometric(0.4, height) - 1,
            }
        )
        assert figures(rows, "report count(true), mean(priors)") == [height, rows.priors.mean()]


def test_a_row_that_may_be_either_is_refused_until_the_policy_says(files):
    rows = pd.concat([ROWS, total(ROWS, name="Kokku")])[["name", "pay"]]
    files({"d.csv": rows.to_csv(index=False)})
    assert 'where name != "Kokku"' in refusal(lambda: figures("d.csv", "report count(pay > 0)"))
    assert figures("d.csv", 'data where name != "Kokku"\nreport count(pay > 0)') == [60]
    assert figures("d.csv", 'let counted_row = name == "Kokku"\nreport count(pay > 0)') == [61]


def test_exports_that_were_joined(files):
    people = staff(600)
    export = "Exported on: Monday\n{}".format
    parts = [export(people[start : start + 200].to_csv(index=False)) for start in (0, 200, 400)]
    files({"d.csv": "\ufeff".join(["", *parts]).replace("\ufeffExported on: Monday\n", "\ufeff", 2)})
    assert figures("d.csv") == figures_of(people)
    assert outcome_in_parts(POLICY, "d.csv", 5000) == outcome(POLICY, "d.csv")
    files({"d.csv": parts[0] + people[["name", "unit", "hired", "sex", "pay"]].to_csv(index=False)})
    assert "a second table" in refusal(lambda: figures("d.csv"))


def test_values_that_are_spelled_like_the_header_stay(files):
    files({"d.csv": "female,hired\n" + "female,hired\nmale,hired\nfemale,refused\nmale,refused\n" * 5})
    assert figures("d.csv", "report count(g) for g in female") == [10, 10]


def test_a_second_table_below_the_first_is_refused(files):
    files({"d.csv": ROWS.to_csv(index=False) + ",,,,\nBudgets,,,,\nYear,Team,Site,,\n2024,Sales,Leeds,,\n"})
    assert 'begins at the row "Year"' in refusal(lambda: figures("d.csv"))


@pytest.mark.parametrize("second", [",,,,EUR", ",,,,-", "-----,----,---,-----,---"])
def test_a_row_of_units(second, files):
    files({"d.csv": ROWS.to_csv(index=False).replace("\n", f"\n{second}\n", 1) + "\n```\n"})
    assert figures("d.csv") == figures_of(ROWS)


WORDS = "sex,hired\n" + "M,Yes\nM,No\nF,Yes\nF,No\n" * 15


@pytest.mark.parametrize(
    "end",
    [
        "Total,60",
        "Kokku,60",
        "Total,",
        "\n60 rows selected.",
        "\nNote: provisional, not audited",
        "\nFeb,\nSEX,Hired",
    ],
)
def test_what_follows_a_table_of_words(end, files):
    files({"d.csv": WORDS + end})
    assert figures("d.csv", "report count(true)\nreport count(g) for g in sex") == [60, 30, 30]


def test_a_subtotal_amid_a_table_of_words(files):
    files({"d.csv": WORDS + "Subtotal,60\n" + "M,Yes\nF,No\n" * 20})
    assert figures("d.csv", "report count(g) for g in sex") == [50, 50]


def test_sorted_people_above_the_header_are_no_title(files):
    files({"d.csv": "X,Maybe\n" * 30 + WORDS})
    assert "d.csv:1: error: this row stands above" in refusal(
        lambda: figures("d.csv", "report count(g) for g in sex")
    )
