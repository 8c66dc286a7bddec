"""Every file of a Parquet folder is read, known to hold no rows, or refused by name."""

from datetime import date, datetime

import polars as pl
import pytest
from helpers import refusal, value
from reading import columns, outcome, outcome_in_parts


@pytest.fixture
def write(files):
    folder = files({})

    def write(name, **cells):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        pl.DataFrame(cells).write_parquet(folder / name)
        return folder / name

    return write


def test_parquet_is_known_by_its_content(write):
    for number, name in enumerate(["2023.parquet", "2024.parquet.gzip", "more/000_0", "z.bin"]):
        write(f"d/{name}", x=[number])
    assert columns("d") == {"x": [0, 1, 2, 3]}


def test_markers_hold_no_rows_and_a_readme_gets_a_warning(write, files):
    write("d/a.parquet", x=[1, 2, 3])
    write("d/_metadata", x=[100])
    files({"d/_SUCCESS": "", "d/.a.parquet.crc": "crc", "d/README.md": "Pay", "d/_committed_1": "{}"})
    expected = [("true", 2)], ["skipped README.md, as no part of the table"]
    assert outcome("report mean(x)", "d") == expected
    assert outcome_in_parts("report mean(x)", "d", 1) == expected


@pytest.mark.parametrize("name", ["2024.csv", "b.parquet", "_notes", "sub/readme.csv"])
def test_any_other_file_is_refused(name, write, files):
    write("d/a.parquet", x=[1])
    files({f"d/{name}": "x\n2\n"})
    assert f"d/{name}: error: this is not a Parquet file" in refusal(lambda: columns("d"))


@pytest.mark.parametrize("name", ["_temporary/0/b.parquet", ".b.parquet", "_old.parquet"])
def test_hidden_parquet_is_refused(name, write):
    write("d/a.parquet", x=[1])
    write(f"d/{name}", x=[2])
    assert f"d/{name}: error:" in refusal(lambda: columns("d"))


def test_linked_folders_are_read_once(write):
    folder = write("d/a.parquet", x=[1]).parent
    (folder / "b").symlink_to(write("elsewhere/b.parquet", x=[2]).parent)
    assert columns("d") == {"x": [1, 2]}
    for target, words in [(".", "twice"), ("b", "twice"), ("a.parquet", "twice"), ("gone", "nowhere")]:
        (folder / "link").symlink_to(target)
        assert words in refusal(lambda: columns("d"))
        (folder / "link").unlink()


@pytest.mark.parametrize(
    ("log", "name"),
    [("_delta_log/0.json", "Delta Lake"), ("metadata/v1.metadata.json", "Iceberg"), (".hoodie/a", "Hudi")],
)
@pytest.mark.parametrize("path", ["d/data", "d/data/year=2024", "."])
def test_a_table_with_a_log_is_refused(log, name, path, write, files):
    write("d/data/year=2024/a.parquet", x=[1])
    files({f"d/{log}": "{}"})
    message = refusal(lambda: columns(path))
    assert name in message
    assert "export the current table" in message


def test_files_that_a_commit_removed_are_refused(write, files):
    write("d/old.parquet", x=[1])
    write("d/new.parquet", x=[2])
    files({"d/_committed_2": '{"added": ["new.parquet"], "removed": ["old.parquet"]}'})
    assert "overwritten" in refusal(lambda: columns("d"))


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (pl.Series([1], dtype=pl.Int32), [2**40], [1, 2**40]),
        ([1], [0.5], [1, 0.5]),
        (pl.Series([0.1], dtype=pl.Float32), [0.1], [0.1, 0.1]),
        ([None], ["a"], [None, "a"]),
        (pl.Series(["b"], dtype=pl.Categorical), ["a"], ["b", "a"]),
        (pl.Series([], dtype=pl.String), [1], [1]),
        (
            pl.Series([datetime(2024, 1, 1)], dtype=pl.Datetime("ns")),
            [datetime(2024, 1, 1)],
            ["2024-01-01"] * 2,
        ),
    ],
)
def test_types_of_one_kind_are_widened(first, second, expected, write):
    write("d/a.parquet", x=first)
    write("d/b.parquet", x=second)
    assert columns("d") == {"x": expected}


def test_only_a_used_column_must_agree(write):
    write("d/a.parquet", x=[1, 2], code=[1, 1], old=[0, 0])
    write("d/b.parquet", code=["a"] * 3, x=[3.0, 4.0, 5.0])
    assert value("mean(x)", "d") == 3
    assert outcome_in_parts("report mean(x)", "d", 2)[0] == [("true", 3)]
    assert "b.parquet: error: the column code holds String here" in refusal(lambda: value("mean(code)", "d"))
    assert "b.parquet: error: this file lacks the column old" in refusal(lambda: value("mean(old)", "d"))


def test_partitions_keep_their_codes(write):
    write("d/state=01/year=2023/day=2023-01-31/name=a%2Fb/p.parquet", x=[1, 2, 3])
    write("d/state=1/year=2024/day=2024-01-31/name=__HIVE_DEFAULT_PARTITION__/p.parquet", x=[4, 6])
    assert columns("d") == {
        "x": [1, 2, 3, 4, 6],
        "state": ["01"] * 3 + ["1"] * 2,
        "year": [2023] * 3 + [2024] * 2,
        "day": [str(date(2023, 1, 31))] * 3 + ["2024-01-31"] * 2,
        "name": ["a/b"] * 3 + [None] * 2,
    }
    figures, _ = outcome_in_parts("report mean(x given g) for g in state", "d", 2)
    assert figures == [('state == "01"', 2), ('state == "1"', 5)]
