"""No result mixes two versions of the data."""

import os

import dask.dataframe as dd
import pandas as pd
import pytest
from helpers import check, refusal
from reading import small_parts, workbook

import fairlogic
from fairlogic.data.opening import open_source
from fairlogic.data.streams import open_in_parts
from fairlogic.runtime.context import RunContext

ROWS = pd.DataFrame({"x": [1] * 40, "y": [2] * 40})
CHANGED = "changed while it was in use"


def save(rows, name):
    if name == "d.csv":
        rows.to_csv(name, index=False)
    else:
        rows.to_parquet(name)


def parted_source(data):
    with small_parts(16):
        table = open_in_parts(fairlogic.parse("report mean(x)")._program, data, (), RunContext()).sample
    return table.source


@pytest.mark.parametrize("name", ["d.csv", "d.parquet"])
@pytest.mark.parametrize("moment", [1, 2, 4])
def test_a_file_replaced_during_a_run(name, moment, files):
    folder = files({})
    save(ROWS, name)
    progress = []

    def replace_file(message):
        progress.append(message)
        if len(progress) == moment:
            (folder / name).unlink()
            save(ROWS + 1, name)

    with small_parts(16):
        assert CHANGED in refusal(lambda: check("report mean(x)", name, progress=replace_file))


def test_a_parquet_file_rewritten_between_its_columns(files):
    files({})
    save(ROWS, "d.parquet")
    source = open_source("d.parquet")
    source.read("x")
    save(ROWS.head(3), "d.parquet")
    assert f"d.parquet: error: this data {CHANGED}" in refusal(lambda: source.read("y"))


@pytest.mark.parametrize("opened", [open_source, parted_source])
@pytest.mark.parametrize("change", ["add", "remove", "add a log"])
def test_a_folder_that_gains_or_loses_a_file(opened, change, files):
    folder = files({"d/a.parquet": ROWS.to_parquet(), "d/b.parquet": ROWS.to_parquet()})
    source = opened("d")
    files({"d/_SUCCESS": ""})
    source.check_unchanged()
    if change == "remove":
        (folder / "d/b.parquet").unlink()
    else:
        files({"d/c.parquet" if change == "add" else "d/_delta_log/0.json": ROWS.to_parquet()})
    assert CHANGED in refusal(source.check_unchanged)


@pytest.mark.parametrize("opened", [open_source, parted_source])
def test_a_replacement_of_the_same_size_and_time(opened, files):
    folder = files({"d.csv": "x\n" + "1\n" * 40, "new.csv": "x\n" + "2\n" * 40})
    status = (folder / "d.csv").stat()
    source = opened("d.csv")
    source.check_unchanged()
    os.utime("new.csv", ns=(status.st_atime_ns, status.st_mtime_ns))
    (folder / "new.csv").replace("d.csv")
    assert CHANGED in refusal(source.check_unchanged)


def test_a_workbook_that_is_removed(files):
    folder = files({"d.xlsx": workbook({"People": [["x"], [1]]})})
    source = open_source("d.xlsx")
    (folder / "d.xlsx").unlink()
    assert CHANGED in refusal(source.check_unchanged)


def test_a_dask_frame_that_shrinks(files):
    files({})
    save(ROWS, "d.csv")
    frame = dd.from_map(pd.read_csv, ["d.csv"], meta=ROWS.head(0))
    source = parted_source(frame)
    source.check_unchanged()
    message = refusal(lambda: check("report mean(x)", frame, progress=lambda _: save(ROWS.head(9), "d.csv")))
    assert "its rows went from 40 to 9" in message
    assert CHANGED in refusal(source.check_unchanged)
