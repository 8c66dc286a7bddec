"""Exported models against `predict`: in DuckDB, in SQLite, in Python, and added up by hand."""

import sqlite3

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import ADULT, ROOT, refusal

import fairlogic

ODD = 'it\'s "x" -- ); DROP\\'
TESTS = [
    "age >= 40",
    "age != 30",
    "20 < age <= 45",
    "x < 0.3",
    "!(x >= 0.7)",
    'kind == "a"',
    'kind != "b"',
    '!(kind in {"a", "it\'s \\"x\\" -- ); DROP\\\\"})',
    "age in {25, 30}",
    "missing(x)",
    "missing(kind)",
    "flag",
    "!flag",
    "default(x, 1) > 0.5",
    "x / (age - 30) > 0.01",
    "(x > 0.5 | age < 30)",
    'case(age > 50, "old", age > 30, "middle") != "old"',
    'max(x, `the "y"`) < 0.6',
    "sqrt(x - 0.2) + log(age - 30) > 2",
]
HEADS = ["score", "!score", "score <= 0.2", "score >= 0.6", "score = 0.7"]
DECISIONS = [
    "",
    "score > 0.5",
    "score >= 0.7",
    "score < 0.4",
    "score >= 0.5 & age >= 25",
    "score >= quantile(score, 0.3)",
]


def table(size=400):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "age": rng.integers(4, 13, size) * 5.0,
            "x": rng.integers(11, size=size) / 10,
            'the "y"': rng.random(size),
            "kind": rng.choice(["a", "b", ODD], size).astype(object),
            "flag": pd.array(rng.random(size) < 0.5, "boolean"),
        }
    )
    return rows.mask(rng.random(rows.shape) < 0.15)


ROWS = table()


def random_rules(seed):
    rng = np.random.default_rng(seed)
    power = rng.choice([" ^2", "", None])
    lines = ["1: score = 0.5 ^2"] * (seed % 2)
    for _ in range(rng.integers(2, 8)):
        body = " & ".join(rng.choice(TESTS, rng.integers(1, 3), replace=False))
        weight = rng.choice(["1", "2", "0.1", "0.3", "0.752"])
        lines.append(
            f"{weight}: {body} -> {rng.choice(HEADS)}{rng.choice([' ^2', '']) if power is None else power}"
        )
    if seed % 5 == 0:
        lines += ["age < 25 -> !score .", "age > 55 -> score >= 0.8 ."]
    if seed % 4 == 3:
        lines += ["1.5: x & flag -> score ^2", '0.4: score <= `the "y"`']
    decision = DECISIONS[seed % len(DECISIONS)]
    return fairlogic.parse("\n".join([*lines, f"let decision = {decision}" if decision else ""]))


def as_list(decisions):
    return [None if pd.isna(decision) else int(decision) for decision in decisions]


def by_each_engine(policy, rows, data):
    query = str(policy.export(data, to="sql"))
    module = {}
    exec(str(policy.export(data, to="python")), module)
    lite = sqlite3.connect(":memory:")
    rows.to_sql("rows", lite, index=False)
    duck = duckdb.connect()
    duck.register("rows", pl.from_pandas(rows, nan_to_null=False))
    assert list(duck.sql(query).columns) == [*rows.columns, "decision"]
    return [
        as_list(pd.read_sql(query, lite).decision),
        [row[-1] for row in duck.sql(query).fetchall()],
        [module["decide"](row) for row in rows.to_dict("records")],
    ]


@pytest.mark.sampled(6)
@pytest.mark.parametrize("seed", range(36))
def test_sql_and_python_equal_predict_on_every_row(seed):
    policy = random_rules(seed)
    assert (
        by_each_engine(policy, ROWS, ROWS)
        == [as_list(policy.predict(ROWS, reasons=False).frame.decision)] * 3
    )


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", [0, 1, 2, 6, 8, 12, 13, 14])
def test_the_same_without_any_data(seed):
    policy = random_rules(seed)
    assert (
        by_each_engine(policy, ROWS, None)
        == [as_list(policy.predict(ROWS, reasons=False).frame.decision)] * 3
    )


@pytest.mark.sampled(4)
@pytest.mark.parametrize("seed", [1, 2, 6, 8, 12, 13, 14, 17, 18, 24, 26, 29])
def test_a_card_adds_up_to_the_same_decisions(seed):
    policy = random_rules(seed)
    card = policy.export(ROWS, to="points").to_dict()["card"]
    total = np.zeros(len(ROWS))
    for line in card["lines"]:
        total += (
            line["points"] * fairlogic.parse(f"1: {line['condition']} -> score").predict(ROWS).frame.decision
        )
    assert as_list(total >= card["cut_off"]) == as_list(policy.predict(ROWS).frame.decision)


@pytest.mark.long
def test_the_shipped_model_from_the_command_line(files, cli):
    folder = files({})
    model = ROOT / "models" / "adult.fl"
    pd.read_csv(ADULT)[::10].to_csv("few.csv", index=False)
    for form in ("points", "sql", "python"):
        run = cli("export", model, "--data", "few.csv", "--to", form, "--out", form, "--json")
        assert run.json["files"] == [form]
    duck = duckdb.connect()
    duck.read_csv(str(ADULT)).create("rows")
    expected = fairlogic.load(model).predict(reasons=False).frame.decision
    assert duck.sql((folder / "sql").read_text()).df().decision.to_list() == expected.to_list()
    assert "missing value" in (folder / "points").read_text()


def test_markers_and_blanks_in_a_text_file(files):
    files({"d.csv": "age,kind,decision\n50, a ,x\n-999,?,x\n,b,x\n?,,x\n20,b,x\n"})
    policy = fairlogic.parse('data "d.csv" missing "?", -999\n1: age < 30 -> score\n1: kind != "b" -> score')
    module = {}
    exec(str(policy.export(to="python")), module)
    cells = pd.read_csv("d.csv", dtype=str, keep_default_na=False)
    lite = sqlite3.connect(":memory:")
    cells.to_sql("rows", lite, index=False)
    assert pd.read_sql(str(policy.export(to="sql")), lite).decision.to_list() == [1, 0, 0, 0, 1]
    assert [module["decide"](row) for row in cells.to_dict("records")] == [1, 0, 0, 0, 1]


@pytest.mark.parametrize(
    ("text", "form", "message"),
    [
        ("1: x -> score", "points", "no fixed points"),
        ('1: kind mentions "a" -> score', "sql", 'cannot export `kind mentions "a"`'),
        (
            "1: flag -> score ^2\nlet decision = score * age > 9",
            "python",
            "only compare `score` with a number",
        ),
        ("1: flag -> score ^2\nlet decision = 0.2 < score < 0.6", "points", "one cut-off"),
        ("1: flag -> score ^2\nlet decision = rank(score) <= 5", "points", "cannot export `rank`"),
        ("sensitive kind", "sql", "a file with no rules"),
        ("1: flag -> score", "java", "cannot export to"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(text, form, message):
    assert message in refusal(lambda: fairlogic.parse(text).export(ROWS, to=form))


def test_rules_that_fail_their_policy_alone_are_exported_with_a_warning():
    rules = "1: age >= 40 -> score\n0.5: !score\nrequire rate(decision) <= "
    warned = [str(fairlogic.parse(rules + bound).export(ROWS, to="sql").warnings) for bound in ("0.1", "0.9")]
    assert ["verdict fail" in text for text in warned] == [True, False]


UNTIDY = """own,job,rate,pay,ratio,age
yes,Chef  de Rang,12%,"£7,287.66","1,5",N/A
No,chef de rang,7.5%,(£20),"0,25",-999
YES,ÉLÈVE,?,£ -,NA,30
no,élève,0.1%,"£12,000",#DIV/0!,41.0
,NULL,(3%),,"2,0",.
no,Straße,12.01%,£5,"1,50",24
"""
ABOUT_UNTIDY = [
    'own == "Yes"',
    'own != "yes"',
    'job in {"chef de rang", "Élève"}',
    'job != "strasse"',
    'default(job, "élève") == "élève"',
    "missing(job) | missing(age)",
    "rate >= 12% | rate < 0",
    "pay > 7287.65 | pay == 0 | pay == -20",
    "ratio >= 1.5",
    "age < 31",
    "round(rate, 2) == 0.08 | round(pay, -1) == 10",
    'case(age > 35, 1, own == "yes", 0, 1) == 1',
]


@pytest.mark.sampled(4)
@pytest.mark.parametrize("test", ABOUT_UNTIDY)
def test_an_untidy_file_is_read_as_the_policy_reads_it(test, files):
    files({"d.csv": UNTIDY})
    policy = fairlogic.parse(f'data "d.csv" missing -999\n1: score\nlet decision = score > 0.5 & ({test})')
    expected = as_list(policy.predict(reasons=False).frame.decision)
    cells = pd.read_csv("d.csv", dtype=str, keep_default_na=False)
    assert by_each_engine(policy, cells, None) == [expected] * 3
    assert {0, 1} <= set(expected)
    duck = duckdb.connect()
    duck.read_csv("d.csv").create("rows")
    assert [row[-1] for row in duck.sql(str(policy.export(to="sql"))).fetchall()] == expected


def test_spellings_that_the_export_never_saw_and_those_that_the_policy_keeps_apart():
    seen = pd.DataFrame({"c": ["à b", "N/A", "x", "X"]})
    later = pd.DataFrame({"c": [" À   B", "n/a", "null", "x", "X"]})
    policy = fairlogic.parse('1: !score\n2: c in {"à b", "N/A", "x"} -> score\n0.1: c == "X" -> !score')
    assert by_each_engine(policy, later, seen) == [[1, 1, 0, 1, 0]] * 3
    duck = duckdb.connect()
    duck.execute("create table rows as select c collate nocase as c from later")
    assert [row[-1] for row in duck.sql(str(policy.export(seen, to="sql"))).fetchall()] == [1, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("test", "columns", "expected"),
    [
        ("a > 0.3", {"a": np.float32([0.1, 0.3, 0.30000004])}, [0, 0, 1]),
        ("a >= 0.7", {"a": np.float32([0.6, 0.7])}, [0, 1]),
        ("a / b > 2", {"a": [np.inf, np.inf, -np.inf], "b": [np.inf, 1, 1]}, [0, 1, 0]),
        ("round(a, 2) in {1.01, -0.13}", {"a": [1.005, -0.125, 1.004]}, [1, 1, 0]),
        ("a == b", {"a": ["Yes", "no", "É"], "b": ["yes", "YES", "é"]}, [1, 0, 1]),
    ],
)
def test_the_edges_of_numbers_and_texts(test, columns, expected):
    rows = pd.DataFrame(columns)
    policy = fairlogic.parse(f"1: !score\n3: {test} -> score")
    assert as_list(policy.predict(rows).frame.decision) == expected
    assert by_each_engine(policy, rows, rows) == [expected] * 3


def test_points_add_up_beyond_32_bits():
    weights = np.random.default_rng(0).uniform(0.5, 2, 21).round(5)
    rules = [f"{weight}: a > {n} -> {'!' * (n % 7 == 0)}score ^2" for n, weight in enumerate(weights)]
    policy = fairlogic.parse("\n".join(["3: !score ^2", "let decision = score >= 0.6123", *rules]))
    rows = pd.DataFrame({"a": [0, 30]})
    assert as_list(policy.predict(rows).frame.decision) == [0, 1]
    assert by_each_engine(policy, rows, rows) == [[0, 1]] * 3


def test_a_card_says_how_to_read_its_cells(files):
    files({"d.csv": UNTIDY})
    rules = 'data "d.csv" missing -999\n1: age < 25 & rate > 5% & own == "no" -> score'
    card = str(fairlogic.parse(rules).export(to="points"))
    assert all(fact in card for fact in ('"-999"', '"N/A"', "Letter case", "50% is 0.5"))
