"""A table in a database gives what the same rows in a frame do."""

import json
import os
import sqlite3
from pathlib import Path

import duckdb
import postgres
import psycopg
import pyarrow as pa
import pytest
from engine_tables import outcome, random_case
from helpers import refusal
from psycopg import sql

import fairlogic
from fairlogic.data.databases import engines, parts

POLICY = "sensitive sex\nlet decision = score >= 0.5\nrequire impact_ratio(g) >= 0.8 for g in sensitive\n"
TYPES = {
    "string": "text COLLATE any_case",
    "double": "float8",
    "float": "real",
    "int64": "bigint",
    "decimal128(8, 2)": "numeric(8, 2)",
    "timestamp[us, tz=UTC]": "timestamptz",
    "bool": "boolean",
}


@pytest.fixture(scope="module")
def server():
    if not postgres.programs() and "CI" not in os.environ:
        pytest.skip("needs PostgreSQL")
    with postgres.running() as server:
        rules = "provider = icu, locale = 'und-u-ks-level2', deterministic = false"
        run(server, f"CREATE COLLATION any_case ({rules})")
        yield server


def run(server, statement):
    with psycopg.connect(**server, autocommit=True) as connection:
        connection.execute(statement)


def stored(server, rows):
    columns = (sql.SQL("{} " + TYPES[str(own.type)]).format(sql.Identifier(own.name)) for own in rows.schema)
    run(server, sql.SQL("DROP TABLE IF EXISTS t; CREATE TABLE t ({})").format(sql.SQL(", ").join(columns)))
    with psycopg.connect(**server) as connection, connection.cursor().copy("COPY t FROM STDIN") as copy:
        for row in rows.to_pylist():
            copy.write_row(list(row.values()))
    return postgres.address_of(server)


@pytest.fixture
def fetched(monkeypatch):
    """How many rows each query gave."""
    sizes = []
    rows, batches = engines.Engine.rows, engines.Engine.batches

    def noted(table):
        sizes.append(table.num_rows)
        return table

    monkeypatch.setattr(engines.Engine, "rows", lambda *own: noted(rows(*own)))
    monkeypatch.setattr(engines.Engine, "batches", lambda *own: map(noted, batches(*own)))
    return sizes


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(40))
def test_a_random_table_in_postgres(seed, server, monkeypatch):
    policy, rows = random_case(seed)
    if seed % 4 == 3:
        monkeypatch.setattr(parts, "MOST_KINDS", 50)
    assert outcome(policy, stored(server, rows), table="t") == outcome(policy, rows)


@pytest.mark.sampled(3)
@pytest.mark.parametrize("seed", range(20))
def test_a_random_table_in_duckdb_and_sqlite(seed, files):
    files({})
    policy, rows = random_case(seed)
    with duckdb.connect("d.duckdb") as database:
        database.execute("CREATE TABLE t AS SELECT * REPLACE (job COLLATE nocase AS job) FROM rows")
        database.execute("SET TimeZone = 'UTC'")
        assert outcome(policy, database.table("t")) == outcome(policy, rows)
    assert outcome(policy, "d.duckdb", table="t") == outcome(policy, rows)
    frame = rows.to_pandas().astype({"fee": float, "single": float, "at": str})
    with sqlite3.connect("d.db") as database:
        frame.to_sql("t", database, index=False, dtype={"job": "TEXT COLLATE NOCASE"})
    assert outcome(policy, "sqlite://d.db", table="t") == outcome(policy, frame.astype({"repaid": int}))


def test_only_counts_leave_for_a_cut_of_a_score(server, fetched):
    _, rows = random_case(1, size=30_000)
    assert outcome(POLICY, stored(server, rows), table="t") == outcome(POLICY, rows)
    assert fetched == [parts.HEAD_ROWS, 6]


@pytest.mark.parametrize("first", [[7, 3], range(20_000)])
def test_a_real_in_a_whole_column_of_sqlite_keeps_its_fraction(first, tmp_path):
    scores = [*first, 5.5, 5.5, 5.25]
    with sqlite3.connect(tmp_path / "d.db") as connection:
        connection.execute("CREATE TABLE t (score INTEGER)")
        connection.executemany("INSERT INTO t VALUES (?)", zip(scores))
    for line, expected in {
        "count(score >= 5.5)": sum(own >= 5.5 for own in scores),
        "mean(score)": sum(scores) / len(scores),
    }.items():
        found = fairlogic.parse(f"report {line}").check(tmp_path / "d.db", table="t").to_frame()
        assert found.value[0] == pytest.approx(expected, abs=1e-9)


def test_enums_money_and_padded_text_in_a_materialized_view(server):
    run(
        server,
        """CREATE TYPE sexes AS ENUM ('M', 'F'); CREATE MATERIALIZED VIEW closed AS
        SELECT sex::sexes, sex::char(5) AS padded, pay::money
        FROM (VALUES ('M', 7.25), ('F', 7.25), ('F', 7.2)) AS given (sex, pay)""",
    )
    policy = fairlogic.parse('report count(pay >= 7.25 & sex == "F" & g) for g in padded')
    found = policy.check(postgres.address_of(server), table="closed").to_frame()
    assert dict(zip(found.group, found.value, strict=True)) == {'padded == "F"': 1, 'padded == "M"': 0}


def test_domains_and_infinite_dates(server):
    run(
        server,
        """CREATE DOMAIN points AS integer CHECK (VALUE >= 0); CREATE DOMAIN amount AS numeric(8, 2);
        CREATE DOMAIN word AS text;
        CREATE TABLE terms (p points, a amount, w word, d date, t timestamptz, u timestamp);
        INSERT INTO terms VALUES (9, 0.5, 'x', 'infinity', '-infinity', 'infinity'),
        (10, 1.5, 'y', '2020-01-01', '2020-01-01', '2020-01-01'), (11, 4, 'y', NULL, NULL, NULL)""",
    )
    line = 'report count(p > 9), mean(a), count(w == "y"), count(year(d) > 2030), '
    line += "count(year(t) < 2000), count(missing(u))"
    found = fairlogic.parse(line).check(postgres.address_of(server), table="terms").to_frame()
    assert list(found.value) == [2, 2, 2, 1, 1, 1]


def test_one_run_reads_one_snapshot(server):
    _, rows = random_case(1)
    policy = POLICY + "report mean(score)"
    address = stored(server, rows)
    found = outcome(
        policy, address, table="t", progress=lambda _: run(server, "UPDATE t SET score = score / 2")
    )
    assert found == outcome(policy, rows)


def test_a_table_with_no_snapshot_is_refused_if_it_changes_between_queries():
    database = duckdb.connect()
    database.execute("CREATE TABLE t AS SELECT range / 7 + 10 AS x FROM range(3000)")

    def grow(_message):
        database.cursor().execute("UPDATE t SET x = x + 1")

    policy = fairlogic.parse("report rate(x > 100), mean(x)")
    assert "changed while it was in use" in refusal(lambda: policy.check(database.table("t"), progress=grow))


def test_nothing_is_ever_written(server):
    stored(server, pa.table({"x": [1]}))
    run(server, "CREATE OR REPLACE FUNCTION wipe() RETURNS int AS 'DELETE FROM t; SELECT 1' LANGUAGE sql")
    run(server, "CREATE OR REPLACE VIEW wiping AS SELECT wipe() AS x")
    policy = fairlogic.parse("report mean(x)")
    assert "read-only" in refusal(lambda: policy.check(postgres.address_of(server), table="wiping"))


def test_a_model_a_prediction_and_a_schemas_table(server, tmp_path):
    _, rows = random_case(1)
    address = stored(server, rows)
    run(
        server,
        "CREATE SCHEMA IF NOT EXISTS logs; DROP TABLE IF EXISTS logs.u; CREATE TABLE logs.u AS TABLE t",
    )
    policy = fairlogic.parse(
        "sensitive sex\n2: income > 40000 -> score\n1: !score\nreport rate(g & decision) for g in sex"
    )
    rows = rows.drop_columns("score")
    run(server, "ALTER TABLE logs.u DROP score")
    assert policy.check(address, table="logs.u").to_dict() == policy.check(rows).to_dict()
    policy.predict(address, table="logs.u", out=tmp_path / "out.parquet")
    written = pa.parquet.read_table(tmp_path / "out.parquet").to_pandas()
    assert (len(written), (written.decision == (written.income > 40000)).all()) == (3000, True)


def test_a_certificate_holds_no_password_and_rechecks(server, files, cli, monkeypatch):
    address = stored(server, random_case(1)[1])
    files({"p.fl": f'data "{address}" table "t"\n{POLICY}'})
    assert "--trust" in cli("check", "p.fl").err
    runs = [
        cli("check", "p.fl"),
        cli("check", "p.fl", "--trust", "--json"),
        cli("certify", "p.fl", "--trust", "--out", "c"),
    ]
    assert [own.status for own in runs] == [2, 0, 0]
    texts = [own.out + own.err for own in runs] + [
        own.read_text(errors="ignore") for own in Path("c").iterdir()
    ]
    assert not any("s3cr" in text for text in texts)
    assert cli("recheck", "c", "--data", address).status == 0
    monkeypatch.setenv("PGPASSWORD", postgres.PASSWORD)
    assert [cli("recheck", "c").status, cli("recheck", "c", "--trust").status] == [2, 0]
    run(server, "UPDATE t SET late = late + 1 WHERE income < 6000")
    assert "the data has changed" in json.dumps(cli("recheck", "c", "--trust", "--json").json)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("password", "password authentication failed"),
        ("table", "there is no table"),
        ("port", "refused"),
        ("lost", "terminat"),
    ],
)
def test_a_failure_names_its_cause_and_writes_nothing(change, cause, server, files, cli):
    stored(server, random_case(1)[1])
    run(
        server,
        "CREATE OR REPLACE VIEW lost AS "
        "SELECT 'F' AS sex, pg_terminate_backend(pg_backend_pid())::int AS score",
    )
    files({"p.fl": POLICY})
    server = {**server, "port": postgres.free_port()} if change == "port" else server
    address = postgres.address_of(server, "s3cr-wrong" if change == "password" else postgres.PASSWORD)
    table = {"table": 't"; DROP TABLE t; --', "lost": "lost"}.get(change, "t")
    failed = cli("certify", "p.fl", "--data", address, "--table", table, "--out", "c")
    assert (failed.status, cause in failed.err, "s3cr" in failed.err, Path("c").exists()) == (
        2,
        True,
        False,
        False,
    )


def test_a_databases_file_needs_trust_and_a_table_and_is_never_made(files):
    files({})
    sqlite3.connect("d.db").execute("CREATE TABLE loans (x)").connection.commit()
    assert "would connect" in refusal(fairlogic.parse('data "d.db" table "loans"\nreport mean(x)').check)
    assert "it has loans" in refusal(lambda: fairlogic.parse("report mean(x)").check("d.db"))
    assert "no file" in refusal(lambda: fairlogic.parse("report mean(x)").check("sqlite://e.db", table="t"))
    assert not Path("e.db").exists()


def test_a_missing_driver_is_named():
    assert "ibis-framework[mssql]" in refusal(
        lambda: fairlogic.parse("report mean(x)").check("mssql://127.0.0.1:1/d", table="t")
    )
