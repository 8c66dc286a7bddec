import gzip

import pandas as pd
import pytest
from helpers import check, refusal

import fairlogic

CLEAN = 'group,code,x\n"A, a",01,1.5\nB,1,\nB,1,-2e1\n'


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "d.csv: error: this file is empty"),
        ("x,x\n1,2\n", 'd.csv: error: two columns are named "x", and they differ'),
        ("a,x\n1,2\n1,2,3\n", "d.csv:3: error: this row has 3 cells"),
        ('a,x\n"two\nlines",2\n1\n', "d.csv:4: error: this row has 1 cell"),
        ('a,x\n1,2\n"1,2\n3,4\n', "d.csv:3: error: the quotes in this row do not match"),
        ("a,x\né,1\n".encode() + b"\xe9,2\n", "d.csv: error: this file mixes UTF-8"),
        (gzip.compress(b"a,x\n1,2\n", mtime=0)[:-6], "cut short"),
        (b"a,x\n1,2\n" * 20_000 + bytes(600) + b"1,2\n", "this file is damaged"),
        (b"PAR1 and no more", "Parquet file cannot be read"),
        ("a,x\n1,2\n1,TBD\n", 'line 3 of d.csv holds "TBD"'),
        ("a,x\n1,2\n1,inf\n", "d.csv:3: error: row 2 has an infinite `x`"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_file_is_named_with_its_line(content, message, files):
    files({"d.csv": content})
    assert message in refusal(lambda: check("report mean(x)", "d.csv"))


def test_a_misspelt_path_gets_a_suggestion(files):
    files({"people.csv": CLEAN})
    assert 'did you mean "people.csv"?' in refusal(lambda: check('data "peple.csv"'))


def test_written_cells_keep_their_text_and_never_become_formulas(files):
    folder = files({"d.csv": "=name,code,x\n=1+1,007,-1.50\n@me,+4,2\n"})
    fairlogic.parse("1: x > 0 -> score").predict("d.csv", out="out.csv")
    assert (folder / "out.csv").read_text().splitlines() == [
        "'=name,code,x,score,decision,rules,reasons",
        "'=1+1,007,-1.50,0.0,0,,x <= 0",
        "'@me,+4,2,1.0,1,1: x > 0 -> score,",
    ]


def test_an_output_never_replaces_an_input(files):
    folder = files({"d.csv": "x\n1\n"})
    assert "one of the inputs" in refusal(lambda: fairlogic.parse("1: score").predict("d.csv", out="d.csv"))
    assert (folder / "d.csv").read_text() == "x\n1\n"


def test_a_failed_write_leaves_the_old_file_whole(files, monkeypatch):
    def fill_the_disk(_frame, path, **_options):
        path.write(b"half")
        raise OSError(28, "No space left on device")

    folder = files({"out.csv": "old"})
    monkeypatch.setattr("polars.DataFrame.write_csv", fill_the_disk)
    message = refusal(lambda: fairlogic.parse("1: score").predict(pd.DataFrame({"x": [1]}), out="out.csv"))
    assert "no space left" in message
    assert [(file.name, file.read_text()) for file in folder.iterdir()] == [("out.csv", "old")]
