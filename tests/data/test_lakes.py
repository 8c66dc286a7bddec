"""Delta and Iceberg tables, and Stata, SPSS and SAS files, against the frame that was written."""

import pandas as pd
import pyarrow.compute as pc
import pyreadstat
import pytest
from deltalake import DeltaTable, write_deltalake
from engine_tables import outcome, random_case
from helpers import refusal, value
from pyiceberg.catalog.sql import SqlCatalog

import fairlogic


def test_a_delta_table_has_none_of_its_deleted_rows(files, cli):
    files({})
    policy, rows = random_case(1)
    write_deltalake("d", rows, partition_by=["sex"])
    DeltaTable("d").delete("late > 2")
    assert outcome(policy, "d") == outcome(policy, rows.filter(pc.field("late") <= 2))
    files({"p.fl": 'data "d"\nlet decision = repaid\nrequire impact_ratio(g) >= 0.8 for g in sex'})
    assert [cli("certify", "p.fl", "--out", "c").status, cli("recheck", "c").status] == [0, 0]
    assert "Delta Lake" in refusal(lambda: fairlogic.parse("report mean(late)").check("d/sex=F"))


def test_an_iceberg_table_is_read_at_its_last_version(tmp_path):
    policy, rows = random_case(1)
    catalog = SqlCatalog("own", uri="sqlite:///:memory:", warehouse=tmp_path.as_uri())
    catalog.create_namespace("logs")
    table = catalog.create_table("logs.t", rows.schema)
    table.append(rows)
    earlier = table.metadata_location.removeprefix("file://")
    table.delete("late > 2")
    assert outcome(policy, table.location().removeprefix("file://")) == outcome(
        policy, rows.filter(pc.field("late") <= 2)
    )
    assert outcome(policy, earlier) == outcome(policy, rows)


PEOPLE = pd.DataFrame(
    {"sex": [1, 2, 2, 1, 9, 2], "age": [30, 41, 98, 25, 60, 33], "hired": [1, 0, 1, 1, 0, 0]}
)
LABELS = {
    "sex": {1: "Male", 2: "Female", 9: "Refused"},
    "age": {98: "Not asked"},
    "hired": {0: "No", 1: "Yes"},
}


@pytest.fixture(params=["dta", "sav"])
def labelled(request, tmp_path):
    path = tmp_path / f"people.{request.param}"
    getattr(pyreadstat, f"write_{request.param}")(PEOPLE, path, variable_value_labels=LABELS)
    return path


def test_a_column_has_its_labels_or_its_codes_as_the_policy_names_them(labelled):
    assert value('rate(hired given sex == "Female")', labelled) == pytest.approx(1 / 3)
    assert value('rate(hired == "Yes" given sex == 2)', labelled) == pytest.approx(1 / 3)
    policy = 'data missing "Refused", "Not asked" optional sex, age\n'
    policy += "report count(g) for g in sex\nreport mean(age)"
    frame = fairlogic.parse(policy).check(labelled).to_frame()
    assert dict(zip(frame.group, frame.value, strict=True)) == {
        'sex == "Female"': 3,
        'sex == "Male"': 2,
        "true": 37.8,
    }


def test_a_code_that_the_policy_calls_missing_is_blank_under_its_label(tmp_path):
    rows = pd.DataFrame({"h": [1, 0, 9, 9]})
    rows.to_stata(tmp_path / "d.dta", value_labels={"h": {0: "Denied", 1: "Approved", 9: "Not recorded"}})
    policy = fairlogic.parse('data missing 9\nreport count(h != "Denied"), count(missing(h))')
    assert list(policy.check(tmp_path / "d.dta").to_frame().value) == [1, 2]


def test_statas_short_real_at_a_cut_reaches_it(tmp_path):
    pd.DataFrame({"s": [0.7, 0.9, 0.1]}, dtype="float32").to_stata(tmp_path / "d.dta")
    assert value("count(s >= 0.7)", tmp_path / "d.dta") == 2


def test_a_files_own_missing_codes_are_blank(tmp_path):
    pyreadstat.write_sav(PEOPLE, tmp_path / "d.sav", missing_ranges={"age": [98]})
    coded = PEOPLE.astype({"age": object}).replace({"age": {98: "a"}})
    pyreadstat.write_dta(coded, tmp_path / "d.dta", missing_user_values={"age": ["a"]})
    pyreadstat.write_xport(PEOPLE.replace({"age": {98: None}}).astype(float), tmp_path / "d.xpt")
    for name in ("d.sav", "d.dta", "d.xpt"):
        assert value("count(missing(age))", tmp_path / name) == 1


def test_a_damaged_file_is_an_error(labelled):
    labelled.write_bytes(labelled.read_bytes()[:-40])
    assert "cannot be read" in refusal(lambda: fairlogic.parse("report mean(age)").check(labelled))


def test_a_store_is_asked_at_its_own_endpoint(monkeypatch):
    made = []
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setattr("pyarrow.fs.S3FileSystem", lambda **settings: made.append(settings))
    assert "cannot read" in refusal(lambda: fairlogic.parse("report mean(x)").check("s3://logs/d.parquet"))
    assert [settings["endpoint_override"] for settings in made] == ["http://127.0.0.1:9"]
