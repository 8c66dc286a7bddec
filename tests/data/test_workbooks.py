"""A workbook gives what its CSV gives."""

import io
import re
import struct
import zipfile
from datetime import date, datetime, time, timedelta
from functools import partial

import pytest
import xlsxwriter
import xlwt
from helpers import check, refusal, value
from reading import columns, outcome, workbook


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([1, "None", "n/a", "?", "NULL", 2.5], ["1", "None", None, None, None, "2.5"]),
        ([1, "#DIV/0!", "#N/A", "#REF!", "#SPILL!"], [1, None, None, None, None]),
        ([0.4999999999, "2", 1e-12, 1e21], [0.4999999999, 2, 1e-12, 1e21]),
        (["01", 1, "1.50"], ["01", "1", "1.50"]),
        ([True, False], [True, False]),
        ([True, 2], ["true", "2"]),
        ([date(2024, 1, 31), datetime(2024, 2, 1, 9, 30)], ["2024-01-31", "2024-02-01 09:30:00"]),
        ([date(2024, 1, 31), "?", 5], ["2024-01-31", None, "5"]),
        ([time(9, 30)], ["09:30:00"]),
    ],
)
def test_cells_are_read_as_from_a_csv(cells, expected, files):
    rows = [("y", "x"), *(("a", cell) for cell in cells)]
    text = "".join(f"{y},{x}\n" for y, x in rows).replace("True", "true")
    files({"d.xlsx": workbook({"People": rows}), "d.csv": text})
    assert columns("d.xlsx")["x"] == expected
    assert columns("d.csv")["x"] == expected


def test_a_word_among_numbers_must_be_declared(files):
    rows = [["x", "y"], [0.4999999999, "a"], [], ["exempt", "a"], ["#DIV/0!", "a"], [0, "a"]]
    files({"d.xlsx": workbook({"People": rows})})
    assert 'line 4 of d.xlsx holds "exempt"' in refusal(lambda: value("mean(x)", "d.xlsx"))
    assert value("rate(x < 0.5)", None, 'data "d.xlsx" missing "exempt"') == 1


def test_an_error_cell_is_found_on_a_sheet_that_starts_further_in(files):
    files({"d.xlsx": workbook({"People": {(3, 2): "x", (3, 3): "y", (4, 2): 1, (4, 3): "#N/A"}})})
    assert columns("d.xlsx") == {"x": [1], "y": [None]}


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


def test_a_merged_cell_gives_its_value_to_each_of_its_rows(files):
    folder = files({})
    sexes = ["M"] * 3 + ["F"] * 2
    with xlsxwriter.Workbook(folder / "d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("B1", ["sex", "pay"])
        sheet.write_column("C2", range(5))
        sheet.merge_range("B2:B4", "M")
        sheet.merge_range("B5:B7", "F")
    book = xlwt.Workbook()
    sheet = book.add_sheet("People")
    for row, cell in enumerate(["pay", *range(5)]):
        sheet.write(row, 2, cell)
    for top, bottom, cell in ((0, 0, "sex"), (1, 3, "M"), (4, 5, "F")):
        sheet.write_merge(top, bottom, 1, 1, cell)
    book.save(folder / "d.xls")
    write_ods(folder / "d.ods", [("sex", 1), ("M", 3), None, None, ("F", 2), None], ["pay", *range(5)])
    for name in ("d.xlsx", "d.xls", "d.ods"):
        assert columns(name) == {"sex": sexes, "pay": [0, 1, 2, 3, 4]}


def write_ods(path, spans, others):
    """Two columns. The first has a text with the rows that it spans, or None where it is covered.

    The second has a text, or the attributes of a cell with none.
    """
    cell = '<table:table-cell office:value-type="string" table:number-rows-spanned="{1}"><text:p>{0}</text:p>'
    cell = (cell + "</table:table-cell>").format

    def second(other):
        if isinstance(other, dict):
            return "<table:table-cell " + " ".join(f'{name}="{own}"' for name, own in other.items()) + "/>"
        return cell(other, 1)

    rows = "".join(
        f"<table:table-row>{cell(*span) if span else '<table:covered-table-cell/>'}{second(other)}"
        "</table:table-row>"
        for span, other in zip(spans, others, strict=True)
    )
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="People">{rows}</table:table>'
        archive.writestr(
            "content.xml", f"<office:document-content {spaces}>{table}</office:document-content>"
        )


def test_a_binary_workbook_with_merged_cells_an_error_and_a_chart(tmp_path):
    def text(words):
        return struct.pack("<I", len(words)) + words.encode("utf-16-le")

    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind % 128 + 128, kind // 128]) + bytes([len(body)]) + body

    def cell(column, own):
        start = struct.pack("<2I", column, 0)
        return record(3, start + b"\x07") if own == "#DIV/0!" else record(6, start + text(own))

    rows = [["pay", "sex"], ["1", "M"], ["#DIV/0!"], ["3", "F"]]
    sheet = record(148, struct.pack("<4I", 0, 3, 0, 1)) + record(145)
    for number, row in enumerate(rows):
        sheet += record(0, struct.pack("<I", number) + bytes(13)) + b"".join(map(cell, range(2), row))
    sheet += record(146) + record(177, struct.pack("<I", 1)) + record(176, struct.pack("<4I", 1, 2, 1, 1))
    kinds = {"People": "worksheets", "Chart": "chartsheets"}
    book = b"".join(record(156, bytes(8) + text(name) + text(name)) for name in kinds)
    related = "".join(f'<Relationship Id="{name}" Target="{kind}/a.bin"/>' for name, kind in kinds.items())
    with zipfile.ZipFile(tmp_path / "d.xlsb", "w") as archive:
        archive.writestr("xl/workbook.bin", book + record(144) + record(132))
        archive.writestr("xl/_rels/workbook.bin.rels", f"<Relationships>{related}</Relationships>")
        archive.writestr("xl/worksheets/a.bin", sheet + record(178) + record(130))
        archive.writestr("xl/chartsheets/a.bin", record(129) + record(130))
    assert columns(tmp_path / "d.xlsb") == {"pay": [1, None, 3], "sex": ["M", "M", "F"]}


def test_cells_merged_across_columns_are_refused_where_they_are_read(files):
    write_merged(files({}) / "d.xlsx", "A4:B4")
    assert 'the cells A4:B4 of the sheet "People" are merged' in refusal(lambda: value("mean(age)", "d.xlsx"))
    assert value("mean(pay)", "d.xlsx") == 3.5


def test_a_merged_title_does_no_harm(files):
    write_merged(files({}) / "d.xlsx", "A1:C1")
    assert columns("d.xlsx") == {"sex": ["F"] * 4, "age": [30] * 4, "pay": [2, 3, 4, 5]}


def write_sheets(path, sheets, hidden=(), **options):
    with xlsxwriter.Workbook(path, options) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, cells in enumerate(rows):
                sheet.write_row(number, 0, cells)
            sheet.hide() if name in hidden else sheet.activate()
    return path


HEADER = [["sex", "hired"]]
FAIR = [[sex, hired] for sex in "MF" for hired in ("Yes", "No")] * 10
UNFAIR = [["M", "Yes"], ["F", "No"]] * 50
FOUR_FIFTHS = 'let decision = hired == "Yes"\nrequire impact_ratio(g) >= 0.8 for g in sex\nreport count(true)'


def test_the_sheet_with_the_policys_columns_is_read(tmp_path):
    about = [["Column", "Meaning"], ["sex", "As stated"], ["hired", "By the year's end"]]
    sheets = {"About": about, "Staff": HEADER + UNFAIR, "Counts": [["sex", "n"], ["F", 50], ["M", 50]]}
    path = write_sheets(tmp_path / "d.xlsx", sheets)
    assert outcome(FOUR_FIFTHS, path)[0] == [("true", 100)]
    assert columns(path)["hired"] == ["Yes", "No"] * 50


@pytest.mark.parametrize(
    "second",
    [
        HEADER + UNFAIR,
        [["Second half"], [], ["Hired", "Note", "SEX"], *([hired, "ok", sex] for sex, hired in UNFAIR)],
        UNFAIR,
    ],
    ids=["alike", "titled and reordered", "with no header"],
)
def test_people_on_several_sheets(second, tmp_path):
    path = write_sheets(tmp_path / "d.xlsx", {"a": HEADER + FAIR, "b": second})
    assert 'write   sheet "a", "b"' in refusal(lambda: check(FOUR_FIFTHS, path))
    assert outcome(f'data sheet "a", "b"\n{FOUR_FIFTHS}', path)[0] == [("true", 140)]


def test_a_hidden_sheet_is_never_read_and_its_people_are_a_doubt(tmp_path):
    path = write_sheets(tmp_path / "d.xlsx", {"old": HEADER + FAIR, "new": HEADER + UNFAIR}, hidden=["old"])
    assert check(FOUR_FIFTHS, path)["verdict"] == "fail"
    path = write_sheets(tmp_path / "d.xlsx", {"old": HEADER + UNFAIR, "new": HEADER + FAIR}, hidden=["old"])
    assert check(FOUR_FIFTHS, path)["verdict"] == "inconclusive"
    assert check(f'data sheet "new"\n{FOUR_FIFTHS}', path)["verdict"] == "pass"


def test_hidden_rows_count(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_column("A1", ["pay", 1, 2, 6])
        sheet.set_row(3, options={"hidden": True})
    figures, notes = outcome("report mean(pay)", tmp_path / "d.xlsx")
    assert (figures, notes) == ([("true", 3)], ["1 hidden or filtered row counted like the others"])


@pytest.mark.parametrize("stored", [0, "", None])
def test_formulas_that_were_never_calculated(stored, tmp_path):
    path = tmp_path / "d.xlsx"
    with xlsxwriter.Workbook(path) as book:
        sheet = book.add_worksheet("People")
        sheet.write_row("A1", ["points", "pay"])
        for row in range(1, 5):
            sheet.write(row, 0, row - 1)
            sheet.write_formula(row, 1, f"=A{row + 1}*10", None, 10 * row - 10 if stored is None else stored)
        sheet.write_formula("A6", "=SUM(A2:A5)")
    assert value("mean(points)", path) == 1.5
    if stored is None:
        assert value("mean(pay)", path) == 15
    else:
        assert 'B2 of the sheet "People" was never calculated' in refusal(lambda: value("mean(pay)", path))


def test_formulas_without_a_value_in_xls_and_ods(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("People")
    for row, cells in enumerate([("pay", "flag"), (1, "X"), (2, xlwt.Formula('IF(A3>1,"X","")'))]):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(tmp_path / "d.xls")
    write_ods(tmp_path / "d.ods", [("pay", 1), (1, 1), (2, 1)], ["flag", "X", {"table:formula": "of:=[.A3]"}])
    for path in (tmp_path / "d.xls", tmp_path / "d.ods"):
        assert value("mean(pay)", path) == 1.5
        message = refusal(partial(value, "count(missing(flag))", path))
        assert 'B3 of the sheet "People" was never calculated' in message


def test_times_in_ods(tmp_path):
    stored = ["PT06H00M00S", "PT37H30M00S", "-PT00H05M00S"]
    cells = [{"office:value-type": "time", "office:time-value": own} for own in stored]
    write_ods(tmp_path / "d.ods", [(own, 1) for own in ("pay", 1, 2, 3)], ["t", *cells])
    assert columns(tmp_path / "d.ods")["t"] == ["06:00:00", "37:30:00", "-00:05:00"]


@pytest.mark.parametrize(("gap", "height"), [(0, 2), (0, 30), (1, 2), (1, 30), (1, 39)])
def test_a_sum_beside_the_table_leaves_nobody_out(gap, height, tmp_path):
    rows = [list(row) for row in HEADER + FAIR]
    for row, cell in zip(
        rows, ["openings", *range(height), f"=SUM({'CD'[gap]}2:{'CD'[gap]}3)"], strict=False
    ):
        row += [None] * gap + [cell]
    path = write_sheets(tmp_path / "d.xlsx", {"a": rows})
    assert value('count(sex == "M" | hired == "No" | true)', path) == len(FAIR)
    assert len(columns(path)["sex"]) == len(FAIR)


def test_a_sum_below_a_column_that_is_mostly_blank(tmp_path):
    rows = [["sex", "bonus"], ["F", 10], ["M", 20], *[["M"]] * 5, [None, "=SUM(B2:B8)"]]
    assert value("mean(default(bonus, 0))", write_sheets(tmp_path / "d.xlsx", {"a": rows})) == 30 / 7


def test_a_subtotal_that_keeps_its_group_in_a_column_that_is_mostly_blank(tmp_path):
    rows = [["sex", "bonus"], ["F", 10], *[["F"]] * 4, ["F", "=SUM(B2:B6)"], ["M", 20], *[["M"]] * 4]
    path = write_sheets(tmp_path / "d.xlsx", {"a": rows})
    assert value('mean(default(bonus, 0) given sex == "F")', path) == 2


def test_any_number_of_empty_rows_above_the_header(files):
    rows = [[None, None]] * 150 + HEADER + FAIR
    folder = files({"d.csv": "".join(f"{sex or ''},{hired or ''}\n" for sex, hired in rows)})
    expected = dict(zip(HEADER[0], map(list, zip(*FAIR, strict=True)), strict=True))
    assert columns(write_sheets(folder / "d.xlsx", {"a": rows})) == columns("d.csv") == expected


def test_the_totals_of_an_excel_table(tmp_path):
    headers = [{"header": "id", "total_string": "Kokku"}, {"header": "pay", "total_function": "sum"}]
    with xlsxwriter.Workbook(tmp_path / "d.xlsx") as book:
        table = {"data": [["a", 10], ["b", 20]], "total_row": True, "columns": headers}
        book.add_worksheet().add_table(0, 0, 3, 1, table)
    assert value("mean(pay)", tmp_path / "d.xlsx") == 15


def test_a_time_of_day_where_dates_count_from_1904(tmp_path):
    options = {"date_1904": True, "default_date_format": "hh:mm"}
    assert columns(write_sheets(tmp_path / "d.xlsx", {"a": [["t"], [time(9, 30)]]}, **options)) == {
        "t": ["09:30:00"]
    }


@pytest.mark.parametrize("date_1904", [False, True])
def test_dates_before_a_workbooks_first_day_among_many_rows(date_1904, tmp_path):
    cells = [date(1980, 5, 6)] * 6000 + [date(1753, 1, 1), datetime(1880, 2, 3, 4, 5), time(9, 30)]
    options = {"date_1904": date_1904, "default_date_format": "yyyy-mm-dd"}
    rows = [[None, "born"], *([None, cell] for cell in cells)]
    born = columns(write_sheets(tmp_path / "d.xlsx", {"a": rows}, **options))["born"]
    assert born == ["1980-05-06"] * 6000 + ["1753-01-01", "1880-02-03 04:05:00", "09:30:00"]


def test_a_length_of_time_is_no_date(tmp_path):
    rows = [["t"], [timedelta(hours=6)], [timedelta(hours=37, minutes=30)], [timedelta(minutes=-5)]]
    path = write_sheets(tmp_path / "d.xlsx", {"a": rows}, default_date_format="[h]:mm:ss")
    assert columns(path) == {"t": ["06:00:00", "37:30:00", "-00:05:00"]}


def test_a_sheet_whose_columns_have_other_names_is_not_passed_over(tmp_path):
    renamed = [["Id", "Outcome", "Gender"], *([n, hired, sex] for n, (sex, hired) in enumerate(UNFAIR))]
    lists = [["Sexes", "Answers", "Sites"], ["M", "Yes", "Leeds"], ["F", "No", "York"]]
    path = write_sheets(tmp_path / "d.xlsx", {"a": HEADER + FAIR, "b": renamed, "Lists": lists})
    assert 'the sheets "a", "b" all seem' in refusal(lambda: check(FOUR_FIFTHS, path))
