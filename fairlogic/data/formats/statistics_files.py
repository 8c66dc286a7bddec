"""Stata, SPSS and SAS files, which ReadStat reads. Their codes for a missing value become blanks."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from fairlogic.data.stored import StoredSource
from fairlogic.language.diagnostics import Place, error, first_line, folded, missing_package
from fairlogic.language.statements import Cells

# By suffix, the reader's name.
READERS = {
    ".dta": "dta",
    ".sav": "sav",
    ".zsav": "sav",
    ".por": "por",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_STATA_END = b"</stata_dta>"
_LARGEST_WHOLE = 2**53


def read_statistics_file(path: Path, cells: Cells) -> StoredSource:
    """The whole file."""
    try:
        import pyreadstat
    except ImportError:
        raise missing_package("pyreadstat", "readstat") from None
    try:
        frame, about = getattr(pyreadstat, f"read_{READERS[path.suffix.lower()]}")(
            path, output_format="polars"
        )
        labels = dict(about.value_labels)
        # SAS keeps its labels in a catalog of their own.
        for catalog in (path.with_name("formats.sas7bcat"), path.with_suffix(".sas7bcat")):
            if path.suffix.lower() == ".sas7bdat" and catalog.is_file():
                labels |= pyreadstat.read_sas7bcat(catalog, output_format="polars")[1].value_labels
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as failure:
        raise error(f"this file cannot be read: {first_line(failure)}", Place(str(path))) from None
    if _is_cut_short(path) or (about.number_rows or 0) > frame.height:
        raise error("this file cannot be read: it is cut short", Place(str(path)))
    # ReadStat widens Stata's 32-bit reals, which puts a stored 0.7 below 0.7.
    frame = frame.cast(
        {name: pl.Float32 for name, own in about.readstat_variable_types.items() if own == "float"}
    )
    columns = (
        _labelled(_as_whole(column), labels.get(about.variable_to_label.get(column.name), {}), cells)
        for column in frame.get_columns()
    )
    source = StoredSource(pl.DataFrame(list(columns)))
    source.file = Place(str(path))
    return source


def _is_cut_short(path: Path) -> bool:
    """Stata writes its labels last, and ReadStat does not miss them."""
    with path.open("rb") as file:
        is_tagged = file.read(len(_STATA_END) - 1) == _STATA_END.replace(b"/", b"")
        file.seek(-len(_STATA_END), os.SEEK_END)
        return is_tagged and file.read() != _STATA_END


def _as_whole(column: pl.Series) -> pl.Series:
    """SPSS and SAS store every number as a real."""
    is_whole = column.dtype.is_float() and ((column % 1 == 0) & (column.abs() < _LARGEST_WHOLE)).all()
    return column.cast(pl.Int64) if is_whole else column


def _labelled(column: pl.Series, labels: Mapping[Any, str], cells: Cells) -> pl.Series:
    """Its labels in place of its codes, if the policy names one of them, or makes groups of its values."""
    if not labels:
        return column
    column = _without_marked(column, labels, cells)
    name = folded(column.name)
    words = {folded(text) for text in labels.values()}
    is_named = any(folded(text) in words for own, text in cells.named_texts if own == name)
    is_named |= not words.isdisjoint(map(folded, cells.missing)) and name in cells.grouped_names
    # Under its label, nothing could tell later that a code is one of `missing 9`.
    codes = pl.Series(cells.missing, dtype=pl.String).str.strip_chars().cast(pl.Float64, strict=False)
    markers = {*cells.missing, *codes}
    values = [value for value in column.drop_nulls().unique() if value not in markers]
    is_grouped = name in cells.grouped_names and all(value in labels for value in values)
    if not (is_named or is_grouped) or name in map(folded, cells.categories):
        return column
    texts = [labels.get(value, str(value)) for value in values]
    # Two codes with one label stay two groups.
    texts = [
        f"{text} ({value})" if texts.count(text) > 1 else text
        for text, value in zip(texts, values, strict=True)
    ]
    return column.replace_strict(values, texts, default=None, return_dtype=pl.String)


def _without_marked(column: pl.Series, labels: Mapping[Any, str], cells: Cells) -> pl.Series:
    """`missing "Refused"` blanks the code that has that label."""
    markers = set(map(folded, cells.missing))
    marked = [
        value
        for value in (column.drop_nulls().unique() if markers else ())
        if folded(labels.get(value, "\0")) in markers
    ]
    return column.replace(marked, None) if marked else column
