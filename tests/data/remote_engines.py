"""A local Spark and an S3 server on loopback give what a frame does. `make test-remote` runs these."""

import io
import sys

import pandas as pd
import postgres
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from engine_tables import outcome, random_case
from helpers import refusal

import fairlogic

POLICY = "sensitive sex\nlet decision = repaid\nrequire impact_ratio(g) >= 0.8 for g in sensitive\n"


@pytest.fixture(scope="module")
def spark():
    from pyspark.sql import SparkSession

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYSPARK_PYTHON", sys.executable)
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
        with builder.config("spark.sql.shuffle.partitions", 2).getOrCreate() as session:
            yield session


@pytest.mark.parametrize("seed", range(12))
def test_spark_counts_a_random_table(seed, spark):
    from pyspark.sql.functions import collate

    policy, rows = random_case(seed)
    frame = spark.createDataFrame(rows).withColumn("job", collate("job", "UTF8_LCASE"))
    assert outcome(policy, frame) == outcome(policy, rows)


def test_a_spark_frame_is_certified_and_rechecked(spark, tmp_path):
    frame = spark.createDataFrame(random_case(1)[1])
    fairlogic.parse(POLICY).certify(frame, out=tmp_path / "c")
    assert fairlogic.recheck(tmp_path / "c", data=frame.repartition(3)).verdict == "pass"
    assert fairlogic.recheck(tmp_path / "c", data=frame.limit(2999)).verdict == "fail"


@pytest.fixture(scope="module")
def store():
    import boto3
    from moto.server import ThreadedMotoServer

    port = postgres.free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    settings = {
        "ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "ALLOW_HTTP": "true",
        "EC2_METADATA_DISABLED": "true",
    }
    settings |= {
        "ACCESS_KEY_ID": "a",
        "SECRET_ACCESS_KEY": "b",
        "REGION": "us-east-1",
        "DEFAULT_REGION": "us-east-1",
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in settings.items():
            patch.setenv(f"AWS_{name}", value)
        client = boto3.client("s3")
        client.create_bucket(Bucket="logs")
        yield client
    server.stop()


def put(store, key, rows):
    content = io.BytesIO()
    pq.write_table(rows, content)
    store.put_object(Bucket="logs", Key=key, Body=content.getvalue())


@pytest.mark.parametrize("seed", range(3))
def test_parquet_and_delta_in_a_store(seed, store):
    from deltalake import DeltaTable, write_deltalake

    policy, rows = random_case(seed)
    for key, own in {
        "one.parquet": rows,
        "many/a.parquet": rows[:1000],
        "many/b.parquet": rows[1000:],
    }.items():
        put(store, key, own)
    assert (
        outcome(policy, "s3://logs/one.parquet") == outcome(policy, "s3://logs/many") == outcome(policy, rows)
    )
    write_deltalake(f"s3://logs/delta{seed}", rows, partition_by=["repaid"])
    DeltaTable(f"s3://logs/delta{seed}").delete("late > 2")
    assert outcome(policy, f"s3://logs/delta{seed}") == outcome(policy, rows.filter(pc.field("late") <= 2))
    assert "with a log" in refusal(
        lambda: fairlogic.parse(POLICY).check(f"s3://logs/delta{seed}/repaid=true")
    )


def test_a_text_file_in_a_store_needs_trust_and_is_certified(store, files, cli):
    rows = pd.DataFrame({"sex": ["F", "M"] * 50, "repaid": [1, 1, 0, 0] * 25})
    store.put_object(Bucket="logs", Key="d.csv", Body=rows.to_csv(index=False, sep=";").encode("utf-16"))
    files({"p.fl": f'data "s3://logs/d.csv"\n{POLICY}'})
    runs = ["check p.fl", "check p.fl --trust", "certify p.fl --trust --out c", "recheck c --trust"]
    assert [cli(*own.split()).status for own in runs] == [2, 0, 0, 0]
    assert "nothing at" in cli("check", "p.fl", "--data", "s3://logs/gone.csv").err
