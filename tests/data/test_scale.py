"""In parts, and on a cluster, the result must be that of one table in memory."""

import gzip
import os
import signal
import tracemalloc
from unittest import mock

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from helpers import people, refusal, value
from sklearn.ensemble import RandomForestClassifier

import fairlogic
from fairlogic.data import partitions
from fairlogic.data.formats import plain_rows

ROWS = people(3000).assign(note=lambda d: np.where(d.index % 7, "plain", 'two\nlines, "quoted"'), late=1.0)
# What only the last part shows: a value, a real among whole numbers, and the only missing cell.
ROWS.loc[2999, ["race", "late", "age"]] = "rare", 0.5, None
LINES = """data "" weight w where age != 30
sensitive sex, race
sensitive age bins 4
let label = hired
assume age < 120
require impact_ratio(g) >= 0.8 for g in sex * race, age if share(g) >= 2%
require abs(equal_opportunity_gap(g)) <= 0.1 for g in subgroups(5%)
report mean(late), mean(skill given g), median(skill), count(race == "rare" | note != "plain") for g in sex
"""
RECORDED = fairlogic.parse(f"{LINES}let decision = skill > median(skill)")
RULES = fairlogic.parse(
    f'{LINES}1: skill -> score ^2\n1: !score ^2\n1: sex == "M" -> score ^2\nreport rate(depends_on(sex))'
)
MODEL = RandomForestClassifier(5, max_depth=3, random_state=0).fit(ROWS[["skill", "w"]], ROWS.hired)


@pytest.fixture
def small_parts(monkeypatch):
    def shrink():
        monkeypatch.setattr(partitions, "PART_BYTES", 25_000)
        monkeypatch.setattr(partitions, "PART_CELLS", 9000)

    return shrink


def saved(form, folder):
    text = ROWS.to_csv(index=False).replace(",1.0\n", ",1\n")
    if form == "parquet folder":
        ROWS.to_parquet(folder / "d", partition_cols=["sex"])
        return folder / "d"
    if form in ("dask", "duckdb"):
        return dd.from_pandas(ROWS, 4) if form == "dask" else duckdb.from_df(ROWS)
    contents = {
        "csv": ("A title\n" + text).encode(),
        "gzip": gzip.compress(text.encode("utf-16")),
        "jsonl": ROWS.to_json(orient="records", lines=True).encode(),
    }
    (folder / "d").write_bytes(contents[form])
    return folder / "d"


def document(result):
    found = result.to_dict()
    return {
        **found,
        "warnings": [note["message"] for note in found["warnings"] if "header" not in note["message"]],
    }


@pytest.mark.sampled(1)
@pytest.mark.parametrize("form", ["csv", "gzip", "jsonl", "parquet folder", "dask", "duckdb"])
def test_a_table_in_parts(form, tmp_path, small_parts):
    runs = [
        RECORDED.check,
        RECORDED.mine,
        RULES.check,
        lambda data, **o: fairlogic.parse(LINES).check(data, MODEL, **o),
    ]
    expected, scored = [document(run(ROWS)) for run in runs], RULES.predict(ROWS).frame
    small_parts()
    data, told = saved(form, tmp_path), []
    assert [document(run(data, progress=told.append)) for run in runs] == expected
    assert ("read 3 parts of the data" in told) == (form != "duckdb")
    RULES.predict(data, out=tmp_path / "out.csv")
    written, columns = (
        pd.read_csv(tmp_path / "out.csv").fillna(""),
        ["skill", "note", "decision", "rules", "reasons"],
    )
    assert sorted(written[columns].values.tolist()) == sorted(scored[columns].fillna("").values.tolist())


@pytest.mark.parametrize("form", ["csv", "parquet folder"])
def test_a_file_of_few_distinct_rows_is_read_once(form, tmp_path, small_parts, monkeypatch):
    policy = fairlogic.parse(
        'data "" where late < 2\nsensitive sex, race\nlet decision = hired\n'
        "require impact_ratio(g) >= 0.8 for g in sex * race\nreport mean(late), median(late) for g in sex"
    )
    expected, passes = document(policy.check(ROWS)), []
    for kind in partitions._FileParts.__subclasses__():
        monkeypatch.setattr(kind, "_openers", lambda own, old=kind._openers: passes.append(1) or old(own))
    small_parts()
    assert document(policy.check(saved(form, tmp_path))) == expected
    assert len(passes) == 1


def test_a_bad_row_in_a_late_part_is_named_with_its_line(files, small_parts):
    small_parts()
    files(
        {
            "d.csv": "x,y\n" + "1,2\n" * 30_000 + "1\n",
            "e.csv": "x,y\n" + "".join(f"{n},2\n" for n in range(30_000)) + "many,2\n",
        }
    )
    assert "d.csv:30002" in refusal(lambda: value("mean(x)", "d.csv"))
    assert 'holds "many"' in refusal(lambda: value("mean(x)", "e.csv"))
    assert "is false for 3 rows" in refusal(
        lambda: value("mean(x)", None, 'data "e.csv" missing "many"\nassume x < 29997\nrequire mean(x) > 0')
    )
    assert value("count(x == 29000)", None, 'data "e.csv" missing "many"') == 1


@pytest.mark.long
def test_only_a_few_parts_are_held_at_a_time(files, small_parts):
    small_parts()
    files({"d.csv": "x,y\n" + f"1,{'a' * 200}\n" * 60_000})
    value("mean(x)", ROWS.assign(x=1))
    tracemalloc.start()
    assert value("count(x)", "d.csv") == 60_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (files({}) / "d.csv").stat().st_size / 2


@pytest.fixture(scope="module")
def client():
    settings = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **settings) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize("form", ["csv", "parquet folder", "dask", "frame"])
def test_counting_on_a_cluster(form, client, tmp_path):
    data = ROWS if form == "frame" else saved(form, tmp_path)
    for run in (RULES.check, RECORDED.mine):
        assert document(run(data, cluster=client.scheduler.address)) == document(run(ROWS))


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize("command", ["check", "mine"])
def test_a_worker_that_is_killed_midway_changes_nothing(command, client, tmp_path):
    here, mark = os.getpid(), tmp_path / "killed"

    def model(frame):
        if os.getpid() != here and frame.index[0] > 1000 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return frame.skill

    run = getattr(fairlogic.parse(LINES), command)
    assert document(run(ROWS, model, cluster=client)) == document(run(ROWS, model))
    assert mark.exists()


@pytest.mark.long
@pytest.mark.sampled(1)
@pytest.mark.parametrize("limit", [{"queries": 10_000}, {"seconds": 0}], ids=["queries", "seconds"])
def test_searching_on_a_cluster(limit, client):
    rows = people(1500).assign(sex=lambda d: (d.sex == "M") * 1)
    inputs = ["skill", "age", "sex"]
    model = RandomForestClassifier(5, max_depth=4, random_state=0).fit(rows[inputs], rows.hired)
    client.wait_for_workers(2)

    def tasks():
        return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before = tasks()
    finds = fairlogic.parse("sensitive sex").search(rows, model, **limit, cluster=client).frame
    assert tasks() >= before + 2
    assert (model.predict(finds[inputs].assign(sex=0)) != model.predict(finds[inputs].assign(sex=1))).all()
    assert len(finds) > 20 and not finds.duplicated(["skill", "age"]).any()


def test_a_local_cluster_from_the_command_line(files, cli):
    files(
        {"d.csv": ROWS.to_csv(index=False), "p.fl": 'data "d.csv"\nreport mean(skill given g) for g in race'}
    )
    assert cli("report", "p.fl", "--json", "--cluster", "local").json == cli("report", "p.fl", "--json").json
    assert "cannot reach the cluster" in cli("check", "p.fl", "--cluster", "nonsense://").err


DAMAGES = {
    "none": lambda lines: lines,
    "blank last cells": lambda lines: [line.replace(",x\n", ",\n") for line in lines],
    "windows": lambda lines: [line.replace("\n", "\r\n") for line in lines],
    "long row": lambda lines: [*lines[:1500], "1,F,2,1,3,x,y\n", *lines[1500:]],
    "long and short rows": lambda lines: [*lines[:1500], "1,F,2,1,3,x,y\n", "1,F,2,1,3\n", *lines[1500:]],
    "empty line": lambda lines: [*lines[:1500], "\n", *lines[1500:]],
    "header again": lambda lines: [*lines[:1500], lines[0], *lines[1500:]],
    "totals": lambda lines: [*lines, "Total,,12000,1500,9000,x\n"],
    "text in a number": lambda lines: [*lines[:1500], "1,F,2,one,3,x\n", *lines[1500:]],
}


@pytest.mark.sampled(5)
@pytest.mark.parametrize("damage", DAMAGES)
def test_parsing_only_the_columns_in_use_gives_what_the_whole_file_does(damage, files, cli, monkeypatch):
    lines = ["id,sex,a,hired,b,note\n", *(f"{row},{'FFM'[row % 3]},4,{row % 2},3,x\n" for row in range(3000))]
    policy = 'data "d.csv"\nlet decision = hired == 1\nreport selection_rate(g), count(g) for g in sex'
    files({"d.csv": "".join(DAMAGES[damage](lines)), "p.fl": policy})
    whole = cli("report", "p.fl", "--json")
    monkeypatch.setattr(partitions, "PART_BYTES", 9000)
    monkeypatch.setattr(plain_rows, "FEWEST_ROWS", 10)
    monkeypatch.setattr(plain_rows, "_STRETCH", 500)
    made = mock.Mock(wraps=plain_rows._PlainSource)
    monkeypatch.setattr(plain_rows, "_PlainSource", made)
    in_parts = cli("report", "p.fl", "--json")
    assert made.called and (in_parts.status, in_parts.json.get("reports")) == (
        whole.status,
        whole.json.get("reports"),
    )
    assert [own["line"] for own in in_parts.json.get("errors", ())] == [
        own["line"] for own in whole.json.get("errors", ())
    ]
