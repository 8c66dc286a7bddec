"""SQL that reads a cell as the policy does, whichever type DuckDB or SQLite gave its column."""

from __future__ import annotations

import unicodedata
from collections.abc import Iterable, Mapping
from fractions import Fraction
from functools import reduce

import polars as pl

from fairlogic.data import spellings, texts
from fairlogic.export.reading import CellReading, NumberForm
from fairlogic.language.schema import Kind

_SPACES = "\t\u00a0"


def cell(name: str) -> str:
    """A column of the table, as it stands."""
    return 'r."{}"'.format(name.replace('"', '""'))


def quoted(text: str) -> str:
    """A text as a literal."""
    return "'{}'".format(text.replace("'", "''"))


def listed(items: Iterable[str]) -> str:
    """Texts as the list that follows IN."""
    return f"({', '.join(map(quoted, items))})"


def number(value: Fraction | float) -> str:
    """An exponent makes a fraction a double, where DuckDB would otherwise take it for a decimal."""
    is_whole = value == int(value) and abs(int(value)) < 2**63
    written = str(int(value)) if is_whole else repr(float(value))
    if "." in written and "e" not in written:
        written += "e0"
    return f"({written})" if value < 0 else written


def _replaced(text: str, changes: Mapping[str, str]) -> str:
    return reduce(
        lambda inner, old: f"REPLACE({inner}, {quoted(old)}, {quoted(changes[old])})", changes, text
    )


def _looked_up(key: str, values: Mapping[str, str], otherwise: str) -> str:
    branches = " ".join(f"WHEN {old} THEN {new}" for old, new in values.items())
    return f"CASE {key} {branches} ELSE {otherwise} END" if values else otherwise


class TextCell:
    """One column as text."""

    def __init__(self, reading: CellReading, name: str) -> None:
        self._reading = reading
        self._name = name
        self.form = reading.text_forms[name]
        # The column's own collation would otherwise decide what is equal.
        text = f'CAST({cell(name)} AS TEXT) COLLATE "binary"'
        if words := self.form.truth_words:
            word = _looked_up(text, {"'true'": quoted(words[0]), "'false'": quoted(words[1])}, "NULL")
            text = f"CASE WHEN TYPEOF({cell(name)}) = 'BOOLEAN' THEN {word} ELSE {text} END"
        self._text = f"TRIM({text})" if reading.trims else f"({text})"
        self.key = self._folded(text) if self.form.is_folded else self._text

    def _folded(self, text: str) -> str:
        """SQLite lowers ASCII only, so each other letter of the named texts and of the rows is listed."""
        table = self._reading.table
        cells = table.whole().own(self._name).cast(pl.String).drop_nulls().unique()
        seen = cells.str.extract_all(r"[^ -~]\p{M}*|.\p{M}+").explode().drop_nulls().unique().to_list()
        letters = {letter for key in self.form.folded for letter in key if not letter.isascii()}
        variants = {own for letter in letters for own in (letter, letter.upper()) if len(own) == 1}
        variants |= {unicodedata.normalize("NFD", own) for own in variants}
        odd = sorted({*seen, *variants, *_SPACES}, key=lambda own: (-len(own), own))
        # Between two marks, a space is not trimmed away.
        folds = texts.fold(texts.as_texts(f"|{own}|" for own in odd)).str.slice(1).str.head(-1)
        changes = {old: new for old, new in zip(odd, folds, strict=True) if old != new}
        if self.form.folded:
            wanted = {*"".join(self.form.folded), " "}
            changes = {old: new for old, new in changes.items() if set(new) <= wanted}
        text = _replaced(text, changes)
        if not self.form.folded or any(" " in key for key in self.form.folded):
            text = _replaced(text, {" ": " <>", "<> ": "", "<>": ""})
        return f"LOWER(TRIM({text}))"

    def unless_missing(self, value: str, knows_markers: bool = True) -> str:
        """`value`, or NULL for a missing cell. A test that is false of every marker need not know them."""
        tests = [f"{self.key} NOT IN {listed(self.form.markers)}"] if knows_markers else []
        if self._reading.markers:
            tests.append(f"TRIM({self._text}) NOT IN {listed(self._reading.markers)}")
        return f"CASE WHEN {' AND '.join(tests)} THEN {value} END" if tests else value

    @property
    def value(self) -> str:
        """The text that the cell stands for."""
        exact, folded = (
            {quoted(old): quoted(new) for old, new in own.items()}
            for own in (self.form.exact, self.form.folded)
        )
        return self.unless_missing(_looked_up(self._text, exact, _looked_up(self.key, folded, self.key)))


def number_cell(reading: CellReading, name: str) -> str:
    """One column as a double. A cell with no digit is missing, as is a spreadsheet's error."""
    form = reading.number_forms[name]
    raw = f"CAST({cell(name)} AS TEXT)"
    text = f"TRIM({raw})"
    # A 32-bit number means its written digits. SQLite has none, and would write a double with too few.
    by_type = {"'FLOAT'": f"CAST({raw} AS DOUBLE)"}
    if form.spelling:
        by_type |= dict.fromkeys(["'VARCHAR'", "'text'"], f"CAST({_digits(text, form)} AS DOUBLE)")
    value = _looked_up(f"TYPEOF({cell(name)})", by_type, f"CAST({cell(name)} AS DOUBLE)")
    value = _looked_up(value, {number(old): number(new) for old, new in reading.widened(name).items()}, value)
    for marker in reading.number_markers:
        value = f"NULLIF({value}, {number(marker)})"
    branches = []
    if words := [marker for marker in reading.markers if marker]:
        branches.append(f"WHEN {text} IN {listed(words)} THEN NULL")
    if reading.table.kind(name) is not Kind.NUMBER:
        branches.append(f"WHEN LOWER({text}) = 'true' THEN 1 WHEN LOWER({text}) = 'false' THEN 0")
    branches.append(f"WHEN {raw} GLOB '*[0-9]*' AND {raw} NOT LIKE '%#%' THEN {value}")
    branches.append(f"WHEN {raw} GLOB '-[Ii]nf*' THEN -9e999 WHEN {raw} GLOB '*[Ii]nf*' THEN 9e999")
    if form.currencies:
        branches.append(f"WHEN {text} <> '-' AND {_digits(text, form)} = '-' THEN 0")
    return f"CASE {' '.join(branches)} END"


def _digits(text: str, form: NumberForm) -> str:
    """A number's text without its currency, its thousands separators and its brackets."""
    dropped = [*form.currencies, *spellings.GROUPING, "." if form.decimal == "," else ",", ")"]
    changes = {**dict.fromkeys(dropped, ""), "(": "-", "\u2212": "-", "%": "e-2"}
    text = _replaced(text, changes)
    return _replaced(text, {",": "."}) if form.decimal == "," else text
