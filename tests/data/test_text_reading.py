"""A text file is read in one way, whole or in parts."""

import csv
import gzip
import io
import random
from pathlib import Path

import pandas as pd
import pytest
from helpers import refusal, value
from reading import columns, outcome, outcome_in_parts, small_parts

from fairlogic.data.formats.delimited import Dialect
from fairlogic.language.statements import Cells
from fairlogic.language.text_files import Decoder

MEANS = "report mean(pay given g) for g in group"


def alike(policy, path, sizes=(7, 64)):
    whole = outcome(policy, path)
    for size in sizes:
        assert outcome_in_parts(policy, path, size) == whole
    return whole


def test_an_unused_column_settles_the_decimal_mark(files):
    rows = "A\t45.000\t1\nB\t60.000\t1\n" * 20 + "A\t45.000\t0,75\n"
    files({"d.tsv": "group\tpay\tshare\n" + rows})
    figures, _ = alike(MEANS, "d.tsv")
    assert figures == [('group == "A"', 45_000), ('group == "B"', 60_000)]


@pytest.mark.sampled(8)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
def test_encodings_and_line_ends(encoding, line_end, files):
    text = line_end.join(["group,pay", *["B,1"] * 40, "Café,2", "Café,4", ""])
    files({"d": gzip.compress(text.encode(encoding))})
    figures, warnings = alike(MEANS, "d", sizes=[13])
    assert figures == [('group == "B"', 1), ('group == "Café"', 3)]
    assert warnings == ["this is not UTF-8, and was read as Windows-1252"] * (encoding == "cp1252")


@pytest.mark.parametrize(("first", "last"), [("utf-8", "cp1252"), ("cp1252", "utf-8")])
def test_two_encodings_in_one_file_are_refused(first, last, files):
    files({"d": "group,pay\né,1\n".encode(first) + b"B,1\n" * 40 + "é,1\n".encode(last)})
    message = refusal(lambda: outcome(MEANS, "d"))
    assert message.startswith("d: error: this file mixes UTF-8")
    with small_parts(16):
        assert refusal(lambda: outcome(MEANS, "d")) == message


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
def test_blocks_may_end_anywhere(encoding):
    start = "a café in the town\n" * 3
    content = (start + "ab\r\né€\r\r\nc\rd\r\r\ré\0\0").encode(encoding)
    for cut in range(len(start.encode(encoding)), len(content)):
        blocks = [content[:20], content[20:cut], content[cut : cut + 1], content[cut + 1 :]]
        assert b"".join(Decoder(Path("d")).decode(blocks)).decode() == start + "ab\r\né€\r\nc\nd\n\n\né"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_come_after_megabytes(encoding, files):
    files({"d": ("group,pay\n" + f"B,{1:.50f}\n" * 50_000 + "Café,2\n").encode(encoding)})
    assert alike(MEANS, "d", sizes=[1 << 20])[0] == [('group == "B"', 1), ('group == "Café"', 2)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_padding_after_the_text(encoding, files):
    files({"d": '"group","pay"\r\n"Café","10"\r\n"Café","20"\r\n'.encode(encoding).ljust(4096, b"\0")})
    assert outcome(MEANS, "d")[0] == [('group == "Café"', 15)]


def test_lines_that_end_in_several_ways_are_all_read(files):
    files({"d": "a,b\r1,2\r3,4\n5,6\r\n"})
    assert columns("d") == {"a": [1, 3, 5], "b": [2, 4, 6]}


def test_a_quote_within_a_cell_moves_no_boundary(files):
    rows = "A,5'10\",1\n" + 'B,"tall\nA,x,100\nand more",3\n' * 20
    files({"d": "group,height,pay\n" + rows})
    assert alike(MEANS, "d") == ([('group == "A"', 1), ('group == "B"', 3)], [])


def test_rows_end_where_the_csv_module_ends_them(monkeypatch):
    monkeypatch.setattr("fairlogic.data.formats.delimited._STRETCH_BYTES", 3)
    dialect = Dialect.of(b"a,b\n", Path("d"), Cells())
    rng = random.Random(0)
    for _ in range(5000):
        text = "".join(rng.choices('""",\na', k=rng.randrange(16)))
        # A last row that is added takes in the one that has not ended.
        lines = io.StringIO(text + "z").readlines()
        reader = csv.reader(lines)
        ends = [0, *(reader.line_num for _ in reader)]
        assert dialect.end_of_rows(text.encode()) == len("".join(lines[: ends[-2]])), text


def test_warnings_are_about_the_file_and_not_its_parts(files):
    rows = 'A,1\n,\nB,1\n"",""\n , \n' * 10
    files({"middle": f"Pay\ngroup,pay\n{rows}A,1\n", "end": f"group,pay\n{rows}Total,20\n" + ",\n" * 40})
    assert alike(MEANS, "middle")[1] == ["skipped 1 row above the header", "skipped 30 empty rows"]
    assert alike(MEANS, "end")[1] == ["skipped 70 empty rows", "skipped 1 summary row"]


def test_a_blank_line_in_one_column_is_missing_whatever_the_other_cells(files):
    files({"plain": "x\na\n\nb\n", "quoted": 'x\n"a\nc"\n\nb\n'})
    assert columns("plain") == {"x": ["a", None, "b"]}
    assert columns("quoted") == {"x": ["a\nc", None, "b"]}


@pytest.mark.parametrize("last_row", ['"B,2"\n', "B,2,"])
def test_a_row_of_the_wrong_length_cannot_hide(last_row, files):
    files({"d": "group,pay\n" + "A,1\n" * 3 + last_row})
    assert "d:5: error: this row has" in refusal(lambda: outcome(MEANS, "d"))


def test_one_late_cell_among_many_values_is_noticed(files):
    days = pd.date_range("2000-01-01", periods=12_000).strftime("%Y-%m-%d").tolist()
    rows = [f"{day},n{number}" for number, day in enumerate(days)]
    rows[5000] = "31.01.1999,?"
    files({"d": "\n".join(["day,name", *rows])})
    figures, warnings = alike('report count(day < "2000-01-01"), count(name == "n1")', "d", sizes=[80_000])
    assert [count for _, count in figures] == [1, 1]
    assert 'read "?" in name as missing' in warnings


def test_a_json_number_has_a_decimal_point_whatever_other_columns_show(files):
    files({"d": '{"pay": 1.125, "share": "0,75"}\n' * 10})
    assert alike("report mean(pay)", "d")[0] == [("true", 1.125)]


@pytest.mark.parametrize("start", ["@relation credit\n", "% A comment, with a comma\n\n@RELATION credit\n"])
def test_arff_is_refused_by_name(start, files):
    files({"d": start + "@attribute x numeric\n@data\n" + "1\n" * 50})
    assert "d: error: this is an ARFF file" in refusal(lambda: value("count(true)", "d"))
    with small_parts(16):
        assert "ARFF" in refusal(lambda: value("count(true)", "d"))


@pytest.mark.parametrize(
    "rows", ['B,1,"tall\nB,2,ok\nB,3,5ft 10"\n', '"B,1,ok\n\nB",3,ok\n', 'B,1,"\nB,2,ok\nB,3,"\n']
)
def test_a_stray_quote_that_swallows_rows_is_refused(rows, files):
    text = "group,pay,note\n" + "A,1,ok\n" * 9 + rows + "A,1,ok\n" * 9
    files({"d": text})
    message = refusal(lambda: outcome("report count(true)", "d"))
    assert message.startswith("d:11: error: quotes join lines 11 to 13 into one row")
    with small_parts(16):
        assert refusal(lambda: outcome("report count(true)", "d")) == message


def test_prose_of_several_lines_is_one_cell(files):
    rows = 'A,fine\nB,fine\nA,"Dear all\nThanks, Bob"\nB,"First\nsecond, third\nfourth, fifth"\n' * 3
    files({"d": "group,note\n" + rows})
    assert alike("report count(true)", "d") == ([("true", 12)], [])


@pytest.mark.parametrize("start", ["", 'data "" where true\n'])
def test_a_policy_that_names_no_column_is_counted_in_parts(start, files):
    files({"d": "group,pay\n" + "A,1\n" * 50})
    assert alike(start + "report count(true)", "d") == ([("true", 50)], [])


def test_a_stray_quote_in_the_header_is_refused(files):
    files({"d": 'group,pay,"note\nB,1,5ft 10"\n' + "A,1,ok\n" * 20})
    assert "quotes join lines 1 to 2" in refusal(lambda: outcome(MEANS, "d"))


def test_a_column_that_appears_twice(files):
    files({"d": "group,pay,n,pay,n\n" + "A,1,5,1,6\nB,3,5,3,7\n" * 9})
    assert alike(MEANS, "d") == ([('group == "A"', 1), ('group == "B"', 3)], [])
    assert value("mean(`n.1`)", "d") == 6.5
    with small_parts(16):
        assert 'two columns are named "n"' in refusal(lambda: value("mean(n)", "d"))


@pytest.mark.parametrize("start", ["", "1|Bank\n"])
def test_a_file_with_no_header(start, files):
    files({"d": start + "39| A| 40\n" + "50| B| 13\n38| A| 45\n" * 20})
    assert "write   columns c1, c2, c3 " in refusal(lambda: outcome(MEANS, "d"))
    figures, _ = alike(f"data columns age, group, pay\n{MEANS}", "d")
    assert figures == [('group == "A"', pytest.approx(940 / 21)), ('group == "B"', 13)]
    assert "`columns` names 2" in refusal(lambda: outcome(f"data columns group, pay\n{MEANS}", "d"))


def test_columns_on_a_file_that_has_a_header(files):
    files({"d": "group,pay\n" + "A,1\nB,3\n" * 9})
    assert value("count(true)", "d", "data columns group, pay") == 18
    assert "has a header" in refusal(lambda: value("count(true)", "d", "data columns pay, group"))


def test_the_policy_finds_the_header_below_details_as_wide(files):
    files({"d": "Exported by,Ann\nFilter,none\ngroup,pay\n" + "A,1\nB,3\n" * 19})
    assert alike(MEANS, "d")[0] == [('group == "A"', 1), ('group == "B"', 3)]


def test_people_above_the_header_are_no_title(files):
    files({"d": "B,,,\ngroup,pay,a,b\n" + "A,1,x,y\nB,3,x,y\n" * 9})
    assert "d:1: error: this row stands above the header" in refusal(lambda: outcome(MEANS, "d"))
