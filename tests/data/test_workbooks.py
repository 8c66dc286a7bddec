"""A workbook gives what its CSV gives."""

import io
import re
import zipfile
from datetime import date, datetime, time

import pytest
import xlsxwriter
from helpers import refusal, value
from reading import columns, outcome, workbook


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1, "None", "n/a", "?", "NULL", 2.5], ["1", "None", "n/a", "?", "NULL", "2.5"]),
        ([1, "#DIV/0!", "#N/A", "#REF!"], ["1", "#DIV/0!", "#N/A", "#REF!"]),
        ([0.4999999999, "2", 1e-12, 1e21], [0.4999999999, 2, 1e-12, 1e21]),
        (["01", 1, "1.50"], ["01", "1", "1.50"]),
        ([True, False], [True, False]),
        ([True, 2], ["true", "2"]),
        ([date(2024, 1, 31), datetime(2024, 2, 1, 9, 30)], ["2024-01-31", "2024-02-01 09:30:00"]),
        ([date(2024, 1, 31), "?", 5], ["2024-01-31", "?", "5"]),
        ([time(9, 30)], ["09:30:00"]),
    ],
)
def test_cells_are_read_as_from_a_csv(cells, expected, files):
    rows = [("y", "x"), *(("a", cell) for cell in cells)]
    text = "".join(f"{y},{x}\n" for y, x in rows).replace("True", "true")
    files({"d.xlsx": workbook({"People": rows}), "d.csv": text})
    assert columns("d.xlsx")["x"] == expected
    assert columns("d.csv")["x"] == expected


def test_a_marker_among_numbers_must_be_declared(files):
    rows = [["x", "y"], [0.4999999999, "a"], [], ["n/a", "a"], ["#DIV/0!", "a"], [0, "a"]]
    files({"d.xlsx": workbook({"People": rows})})
    assert 'line 4 of d.xlsx holds "n/a"' in refusal(lambda: value("mean(x)", "d.xlsx"))
    assert value("rate(x < 0.5)", None, 'data "d.xlsx" missing "n/a", "#DIV/0!"') == 1


def test_an_error_cell_is_found_on_a_sheet_that_starts_further_in(files):
    files({"d.xlsx": workbook({"People": {(3, 2): "x", (3, 3): "y", (4, 2): 1, (4, 3): "#N/A"}})})
    assert columns("d.xlsx") == {"x": [1], "y": ["#N/A"]}


def test_a_stored_number_is_never_read_as_thousands(files):
    files({"d.xlsx": workbook({"People": [["x", "text", "share"], [1.125, "1.125", "0,75"]]})})
    assert columns("d.xlsx") == {"x": [1.125], "text": [1125], "share": [0.75]}


TABLE = {(0, 0): "x", (0, 1): "y", (1, 0): 1, (1, 1): 2}


@pytest.mark.parametrize(("position", "name"), [((1_048_575, 80), "CC1048576"), ((99, 16_383), "XFD100")])
def test_a_far_cell_is_refused_by_name(position, name, files):
    files({"d.xlsx": workbook({"People": {**TABLE, position: "stray"}})})
    assert f'the cell {name} of the sheet "People" lies far' in refusal(lambda: columns("d.xlsx"))


def test_a_far_cell_is_found_whatever_the_sheet_says_of_its_size(files):
    honest = zipfile.ZipFile(io.BytesIO(workbook({"People": {**TABLE, (1_048_575, 1): 3}})))
    with zipfile.ZipFile(files({}) / "d.xlsx", "w") as edited:
        for name in honest.namelist():
            edited.writestr(name, re.sub(rb'<dimension [^>]*>| r="[A-Z]+\d+"', b"", honest.read(name)))
    assert "the cell A1048576" in refusal(lambda: columns("d.xlsx"))


def test_a_far_cell_on_another_sheet_does_not_matter(files):
    notes = {(0, 0): "a", (1_048_575, 16_383): "stray"}
    files({"d.xlsx": workbook({"Empty": {}, "People": TABLE, "Notes": notes})})
    assert outcome("report mean(y)", "d.xlsx") == (
        [("true", 2)],
        ['read the sheet "People", and not "Notes"'],
    )


def test_an_empty_workbook_is_refused(files):
    files({"d.xlsx": workbook({"Empty": {}})})
    assert "this file is empty" in refusal(lambda: columns("d.xlsx"))


def write_merged(path, merged):
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("People")
        sheet.write_row("A2", ["sex", "age", "pay"])
        for row in range(2, 6):
            sheet.write_row(row, 0, ["F", 30, row])
        sheet.merge_range(merged, "F")


@pytest.mark.parametrize("merged", ["A3:A6", "A4:B4", "A6:A7"])
def test_merged_cells_in_the_table_are_refused(merged, files):
    write_merged(files({}) / "d.xlsx", merged)
    assert f'the cells {merged} of the sheet "People" are merged' in refusal(lambda: columns("d.xlsx"))


def test_a_merged_title_does_no_harm(files):
    write_merged(files({}) / "d.xlsx", "A1:C1")
    assert columns("d.xlsx") == {"sex": ["F"] * 4, "age": [30] * 4, "pay": [2, 3, 4, 5]}
