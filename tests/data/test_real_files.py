"""A table as people save it gives the result of the clean one, or a message that names the cause."""

import gzip
import io
import unicodedata
from datetime import date

import pandas as pd
import pytest
from helpers import check, refusal, value
from sklearn.tree import DecisionTreeClassifier

import fairlogic

ROWS = pd.DataFrame(
    {
        "group": ["Café", "Café", "B", "B"],
        "code": ["01", "01", "1", "1"],
        "pay": [1234.5, 2000000.25, None, -712.5],
        "day": [date(2024, 1, 31), date(2024, 2, 1), date(2023, 12, 5), date(2024, 1, 2)],
    }
)
POLICY = 'report mean(pay given g), rate(day <= "2024-01-31" given g) for g in group * code'
CLEAN = ROWS.to_csv(index=False)


def figures(result):
    return [(found["group"], found["value"]) for found in result["reports"][0]["results"]]


def spelled(pay=lambda text: text.replace(",", ""), day="%Y-%m-%d", sep=";"):
    pays = [None if number != number else pay(f"{number:,}") for number in ROWS.pay]
    return ROWS.assign(pay=pays, day=[own.strftime(day) for own in ROWS.day]).to_csv(index=False, sep=sep)


def workbook(rows=ROWS, title=False, cover=False):
    file = io.BytesIO()
    with pd.ExcelWriter(file, engine="xlsxwriter") as book:
        if cover:
            pd.DataFrame({"about": ["pay"]}).to_excel(book, sheet_name="About", index=False)
        rows.to_excel(book, sheet_name="People", index=False, startrow=3 * title, startcol=int(title))
        if title:
            book.sheets["People"].write(1, 1, "Pay in 2024")
    return file.getvalue()


# Each form, with a word of the warning that it must come with.
FORMS = {
    "semicolons": (spelled(), None),
    "tabs": (spelled(sep="\t"), None),
    "sep line": ("sep=;\n" + spelled(), None),
    "decimal commas": (spelled(lambda text: text.replace(",", "").replace(".", ",")), "decimal comma"),
    "thousands commas": (spelled(str, sep=","), "thousands"),
    "thousands points": (spelled(lambda text: text.translate(str.maketrans(",.", ".,"))), "decimal comma"),
    "thousands spaces": (
        spelled(lambda text: text.translate(str.maketrans(",.", "\u202f,"))),
        "decimal comma",
    ),
    "byte-order mark": ("\ufeff" + CLEAN, None),
    "UTF-16": (CLEAN.encode("utf-16"), None),
    "UTF-16, unmarked": (CLEAN.encode("utf-16-le"), None),
    "Windows-1252": (CLEAN.encode("cp1252"), "Windows-1252"),
    "decomposed accents": (unicodedata.normalize("NFD", CLEAN), None),
    "CRLF": (CLEAN.replace("\n", "\r\n"), None),
    "gzip": (gzip.compress(CLEAN.encode()), None),
    "title": ("Pay, in 2024\n\n" + spelled(), "above the header"),
    "padded title": ("Pay in 2024,,,\n,,,\n" + CLEAN, "above the header"),
    "empty rows": ("\n" + CLEAN.replace("\n", "\n,,,\n"), "empty row"),
    "spaces": (CLEAN.replace(",", " , "), None),
    "capitals": (CLEAN.replace("group,code,pay", "Group,CODE,Pay"), "for the column"),
    "dates with points": (spelled(day="%d.%m.%Y"), "dates"),
    "day first": (spelled(day="%d/%m/%Y"), "day first"),
    "month first": (spelled(day="%m/%d/%Y"), "month first"),
    "named months": (spelled(day="%b %d, %Y"), "dates"),
    "midnights": (spelled(day="%Y-%m-%dT00:00:00"), "dates"),
    "xlsx": (workbook(), None),
    "xlsx with a title": (workbook(title=True), "above the header"),
    "JSON Lines": (ROWS.astype({"day": str}).to_json(orient="records", lines=True), None),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_same_table_saved_in_other_ways(form, files):
    content, word = FORMS[form]
    files({"d": content})
    result = check(POLICY, "d")
    first, second = 'group == "B" & code == "1"', 'group == "Café" & code == "01"'
    assert figures(result) == [(first, -712.5), (first, 1), (second, 1000617.375), (second, 0.5)]
    warnings = [found["message"] for found in result["warnings"]]
    assert any(word in message for message in warnings) if word else not warnings


@pytest.mark.parametrize(
    ("cells", "line", "readings"),
    [
        ('"1,234"\n"12,500"', "mean(x)", {'decimal ","': 6.867, 'decimal "."': 6867}),
        (
            "01/02/2024\n01/03/2024",
            'rate(x < "2024-02-15")',
            {'dates "day first"': 0.5, 'dates "month first"': 1},
        ),
        ("1\n?\n3\nExempt\n-999", "mean(x)", {'missing "Exempt", -999': 2}),
    ],
)
def test_what_is_ambiguous_is_asked_about(cells, line, readings, files):
    files({"d.csv": "x,y\n" + cells.replace("\n", ",a\n") + ",a\n"})
    message = refusal(lambda: value(line, "d.csv"))
    assert "of d.csv holds" in message and next(iter(readings))[:9] in message
    for words, expected in readings.items():
        assert value(line, None, f'data "d.csv" {words} where y == "a"') == expected


def test_sheets_and_damaged_files(files):
    files({"empty.jsonl": "\n"})
    assert "this file is empty" in refusal(lambda: check("", "empty.jsonl"))
    files({"d.xlsx": workbook(cover=True), "bad.xlsx": workbook()[:500], "bad.jsonl": '{"x": 1}\n\n{"x": \n'})
    assert value("count(true)", "d.xlsx") == 4
    assert 'not "About"' in refusal(lambda: check("report mean(pay), mean(turnover)", "d.xlsx"))
    assert value("count(true)", None, 'data "d.xlsx" sheet "People"') == 4
    assert 'did you mean "People"' in refusal(lambda: check('data "d.xlsx" sheet "people"'))
    assert "no workbook" in refusal(lambda: check("", "bad.xlsx"))
    assert "bad.jsonl:3" in refusal(lambda: check("", "bad.jsonl"))


def test_a_model_finds_its_columns_in_another_letter_case():
    rows = pd.DataFrame({"age": [1, 2, 3, 4]})
    model = DecisionTreeClassifier().fit(rows, [0, 1, 1, 1])
    assert value("rate(decision)", rows.rename(columns=str.upper), "model favourable 1", model=model) == 0.75


def test_a_file_saved_like_the_published_student_dropout_table(files):
    """Its counts are those of Realinho et al. (2021)."""
    lines = ["1;1;Dropout"] * 701 + ["1;1;Graduate"] * 855 + ["1;0;Dropout"] * 720 + ["1;0;Enrolled"] * 2148
    files({"d.csv": "\r\n".join(['\ufeff"Daytime/evening attendance\t";Gender;Target', *lines, ""])})
    policy = 'report rate(Target == "Dropout" given g & `Daytime/evening attendance`) for g in Gender'
    assert [found[1] for found in figures(check(policy, "d.csv"))] == [720 / 2868, 701 / 1556]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_rule_file_from_a_word_processor(encoding, files):
    text = "data \u201cd.csv\u201d\r\nreport\u00a0count(group == \u2018Café\u2019)  # it\u2019s two\r\n"
    files({"d.csv": CLEAN, "p.fl": text.encode(encoding)})
    assert figures(fairlogic.load("p.fl").check().to_dict()) == [("true", 2)]
