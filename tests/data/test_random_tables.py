"""A random table gives one result whole, in parts and as a workbook, and it is the right one."""

import csv
import gzip
import io
import random
from statistics import mean

import pytest
from reading import outcome, outcome_in_parts, workbook

POLICY = """data "" missing "?", "n/a"
report mean(pay given g), count(g & note == "plain") for g in group
report count(g) for g in code
"""
NOTES = ["plain", " plain ", None, "5'10\"", '"so" it is', "two\nlines", 'a,b;c\t"\n"', "None", "é€", "Total"]


def random_table(rng):
    """A header and rows, of which some are empty. Only `share` shows what the points in `pay` mean."""
    has_decimal_commas = rng.random() < 0.5
    rows = [["group", "note", "code", "share", "pay"]]
    pays = {"A": [], "Café": []}
    for number in range(rng.randint(12, 40)):
        if number > 2 and rng.random() < 0.15:
            rows.append([None] * 5)
        group = list(pays)[number % 2]
        pay = rng.randint(1, 99) * 1000 if has_decimal_commas else rng.randint(1, 800) / 8
        cell = f"{pay:,}".replace(",", ".") if has_decimal_commas else pay
        if number > 2 and rng.random() < 0.2:
            cell = rng.choice([None, "?", "n/a"])
        else:
            pays[group].append(pay)
        note = rng.choice(NOTES) if number else "plain"
        share = "0,75" if has_decimal_commas else 0.75
        rows.append([group, note, rng.choice(["01", "1", "2"]), share, cell])
    return rows, [mean(own) for own in pays.values()]


def as_text(rows, rng):
    file = io.StringIO()
    writer = csv.writer(
        file,
        delimiter=rng.choice(",;\t|"),
        lineterminator=rng.choice(["\n", "\r\n"]),
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    )
    writer.writerows(rows)
    # People type this cell without quoting it.
    text = file.getvalue().replace('"5\'10"""', "5'10\"")
    if rng.random() < 0.2:
        text = text.replace("\r\n", "\n").replace("\n", "\r")
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.3 else content


@pytest.mark.sampled(2)
@pytest.mark.parametrize("seed", range(15))
def test_one_result_in_every_form(seed, files):
    rng = random.Random(seed)
    rows, means = random_table(rng)
    files({"text": as_text(rows, rng), "book": workbook({"People": rows})})
    figures, warnings = outcome(POLICY, "text")
    assert [figures[0][1], figures[2][1]] == pytest.approx(means)
    assert outcome_in_parts(POLICY, "text", rng.randint(20, 100)) == (figures, warnings)
    assert outcome(POLICY, "book") == (figures, [note for note in warnings if "Windows-1252" not in note])
