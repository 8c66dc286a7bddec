"""Rows among a table's own that are nobody: totals, a header that repeats, units and footnotes.

A survey looks at an outline of the table: its first and last rows, those after a gap, and those with the
largest numbers. Only if one of them is suspect are all the rows summed, and `totals.py` does the arithmetic.
Both steps go part by part, so a table in parts gives what the whole one does.
"""

from __future__ import annotations

import heapq
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice

import polars as pl

from fairlogic.data.formats.layout import NUMBER, Profile, is_number, named_by_policy, skipped_note
from fairlogic.data.stored import StoredSource
from fairlogic.data.totals import TOTAL_WORD, Batch, Row, Totals, magnitude
from fairlogic.language.codes import Code
from fairlogic.language.diagnostics import Diagnostic, InputError, Place, folded, refusal
from fairlogic.language.printer import column_name, quoted
from fairlogic.language.statements import Cells

# The rows that an outline has from each end, and how many of those may be suspect.
_END_ROWS = 100
_TOP_ROWS = 4
_BOTTOM_ROWS = 15
# The rows that it has for each column's largest numbers, and after each of the first and last gaps.
_PEAKS = 4
_GAPS = 20
_ROWS_AFTER_GAP = 4
# How many columns are looked at besides the policy's. A frame's are converted or read only for this.
_TEXT_COLUMNS = 30
_TYPED_COLUMNS = 10
MOST_ROWS_TO_CONVERT = 50_000
# Fewer numbers may add up to somebody's by chance.
_FEWEST_SUMMED = 4
_FOOTNOTE = re.compile(r"^[#*(\[\u2020\u00a9]|\w:(?:\s|$)|^\W+$|\w \w.* .*\w\w\w\.$")
_SEPARATOR = "\x1f"


def people_of(source: StoredSource, cells: Cells) -> StoredSource:
    """A whole table's source, which reads `cells` so, and has left out the rows that are nobody."""
    source.cells = cells
    source.check_copies()
    is_large = source.height > MOST_ROWS_TO_CONVERT
    survey = Survey.of(source.names, cells, source.holds_only_text, is_large)
    extra = survey.extra_rows(survey.outline(source), lambda work: [work(source)], source.file)
    if extra:
        extra.leave_out(source)
        source.warnings += extra.notes
    return source


def telling_rows(frame: pl.DataFrame, names: Sequence[str], cells: Cells) -> list[int]:
    """The rows of an outline, by these columns. An outline of joined outlines is that of the whole table."""
    height = frame.height
    rows = {*range(min(height, _END_ROWS)), *range(max(0, height - _END_ROWS), height)}
    if height <= 2 * _END_ROWS or not frame.width:
        return sorted(rows)
    named = named_by_policy(names, cells)
    for name, column in zip(names, frame.get_columns(), strict=True):
        is_cheap = height <= MOST_ROWS_TO_CONVERT or folded(name) in named
        if is_cheap and (sizes := _sizes(column)) is not None:
            rows.update(_peaks(sizes))
    first = frame.to_series(0)
    if first.dtype == pl.String:
        spellings = [own for name in names for own in (name, name.lower(), name.upper(), name.title())]
        is_name = first.is_in([*spellings, *(f"\ufeff{name}" for name in names), f'\ufeff"{names[0]}"'])
        headers = is_name.arg_true().head(1000)
        distinct = headers.filter(frame[headers].to_struct().is_first_distinct())
        for header in (*headers.head(_GAPS), *distinct.head(_GAPS)):
            rows.update(range(max(0, header - _ROWS_AFTER_GAP), header + 1))
    if first.has_nulls() and frame.width > 1:
        is_gap = frame.select(pl.all_horizontal(pl.all().is_null())).to_series()
        gaps = (is_gap & ~is_gap.shift(-1, fill_value=True)).arg_true()
        for gap in (*gaps.head(_GAPS), *gaps.tail(_GAPS)):
            rows.update(range(gap, min(height, gap + 1 + _ROWS_AFTER_GAP)))
    return sorted(rows)


def _peaks(sizes: pl.Series) -> list[int]:
    """The rows with the largest sizes. A few plain maxima are far quicker than a selection."""
    rows: list[int] = []
    while len(rows) < _PEAKS and (largest := sizes.max()) is not None:
        is_largest = sizes == largest
        rows.extend(is_largest.arg_true().head(_PEAKS - len(rows)))
        sizes = sizes.set(is_largest, None) if len(rows) < _PEAKS else sizes
    return rows


def _sizes(cells: pl.Series) -> pl.Series | None:
    """What orders a column of numbers by size. None for any other column."""
    if cells.dtype.is_numeric():
        return cells.cast(pl.Float64).abs().fill_nan(None)
    if cells.dtype != pl.String:
        return None
    start = cells.head(_END_ROWS).drop_nulls()
    if 2 * start.str.contains(NUMBER).sum() <= start.len():
        return None
    if 2 * start.cast(pl.Float64, strict=False).count() > start.len():
        return cells.cast(pl.Float64, strict=False).abs().fill_nan(None)
    return cells.str.len_bytes()


def _texts(frame: pl.DataFrame) -> pl.DataFrame:
    """The cells as text in one spelling, whatever types a part has. A blank is empty text."""
    cells = pl.all().cast(pl.String).str.strip_chars(" \t\r\n\u00a0").str.strip_suffix(".0")
    return frame.select(cells.replace(["NaN", "-", "\u2013", "\u2014"], "").fill_null(""))


@dataclass(frozen=True)
class Survey:
    """The search for extra rows, by the columns with these `names`."""

    names: Sequence[str]
    cells: Cells

    @staticmethod
    def of(names: Sequence[str], cells: Cells, holds_only_text: bool, is_large: bool) -> Survey:
        """The survey by a table's first few columns, and those that the policy names."""
        first = _TEXT_COLUMNS if holds_only_text else 0 if is_large else _TYPED_COLUMNS
        named = named_by_policy(names, cells)
        return Survey([name for at, name in enumerate(names) if at < first or folded(name) in named], cells)

    def outline(self, source: StoredSource) -> pl.DataFrame:
        """The outline of one part."""
        if not self.names:
            return pl.DataFrame()
        frame = source.as_laid_out(self.names)
        rows = telling_rows(frame, self.names, self.cells)
        if source.repeats is not None:
            # A row that stands for several shows that its values repeat.
            rows = [row for row in rows for _ in range(min(2, source.repeats[row]))]
        return source.outline_at(frame, self.names, rows).cast(pl.String)

    def joined(self, outlines: Iterable[pl.DataFrame]) -> pl.DataFrame:
        """The outline of all the parts, which come in order."""
        frame = pl.concat(outlines)
        return frame[telling_rows(frame, self.names, self.cells)]

    def extra_rows(
        self,
        frame: pl.DataFrame,
        for_each_part: Callable[[Callable[[StoredSource], pl.DataFrame]], Iterable[pl.DataFrame]],
        file: Place | None,
    ) -> ExtraRows | None:
        """The extra rows of the table whose outline is `frame`. Rows that may be people are refused."""
        if not self.names:
            return None
        outline = _Outline(self.names, _texts(frame).rows(), self.cells, file)
        suspects = outline.suspects()
        if not suspects:
            return None
        sorter = _Sorter(self.names, list(suspects), outline.numeric_columns)
        batches = sorter.batches(for_each_part(sorter.sums))
        kinds = _kinds_of_batches(batches, suspects, outline)
        for row in _towering([batch for batch in batches if batch not in kinds]):
            sums = pl.concat(for_each_part(partial(sorter.group_sums, row))).sum()
            if _is_subtotal(row, sums):
                raise outline.unclear_total(row)
        if not kinds:
            return None
        rows: Counter[str] = Counter()
        for batch, kind in kinds.items():
            rows[kind] += batch.rows
        notes = [skipped_note(number, kind, file) for kind, number in sorted(rows.items())]
        return ExtraRows(sorter, [batch.key for batch in kinds], notes)


def _towering(batches: Sequence[Batch]) -> Iterator[Row]:
    """The rows with a group's values and a blank, and with a number over twice any ordinary row's."""
    ordinary = [batch.most for batch in batches if not batch.row]
    largest = list(map(max, zip(*ordinary, strict=True)))
    for batch in batches:
        is_large = any(own > 2 * most > 0 for own, most in zip(batch.most, largest, strict=False))
        if is_large and batch.row and batch.row.is_personal and batch.row.blanks:
            yield batch.row


def _is_subtotal(row: Row, sums: pl.DataFrame) -> bool:
    """Whether one of its numbers is the sum of the rest of its group, by the `group_sums` that include it."""
    amounts = pl.DataFrame({str(at): [cell] for at, cell in enumerate(row.cells)})
    return sums["rows"][0] > _FEWEST_SUMMED and any(
        (own := amounts.select(_amount(pl.col(name[:-1]), name[-1])).item())
        and math.isclose(2 * own, sums[name][0])
        for name in sums.columns[1:]
    )


def _kinds_of_batches(
    batches: Sequence[Batch], suspects: Mapping[Row, str | None], outline: _Outline
) -> dict[Batch, str]:
    """What each batch of extra rows is."""
    height = sum(batch.rows for batch in batches)
    # Rows that are a third of the table are its own, whatever they look like.
    kinds = {
        batch: kind
        for batch in batches
        if batch.row and (kind := suspects[batch.row]) and (batch.rows == 1 or 3 * batch.rows < height)
    }
    totals = Totals([batch for batch in batches if batch not in kinds])
    if unclear := totals.unclear_row():
        raise outline.unclear_total(unclear)
    return kinds | dict.fromkeys(totals.batches, "summary row")


class _Outline:
    """The rows of an outline, and what each seems to be."""

    def __init__(self, names: Sequence[str], rows: Sequence[Sequence[str]], cells: Cells, file: Place | None):
        self._names = names
        self._folded_names = list(map(folded, names))
        self._file = file
        self._quoted = set(map(folded, cells.policy_texts))
        self._all_rows = rows
        self._headers = dict.fromkeys(filter(self._is_header, rows))
        self._body = [row for row in rows if any(row) and row not in self._headers]
        self._profiles = Profile.of_columns(self._body, len(names))
        self.numeric_columns = [position for position, own in enumerate(self._profiles) if own.is_numeric]

    def suspects(self) -> dict[Row, str | None]:
        """The rows that may be nobody. Each has its kind, or None if only arithmetic can tell."""
        ends = [*self._body[:_TOP_ROWS], *self._body[-_BOTTOM_ROWS:]]
        peaks = [self._peaks(column) for column in self.numeric_columns]
        rows = {cells: self._row(cells) for cells in chain(ends, *peaks, self._worded())}
        suspects: dict[Row, str | None] = {row: None for row in rows.values() if self._may_be_total(row)}
        times_largest = Counter(chain.from_iterable(peaks))
        for column in peaks:
            # A subtotal may have its group's ordinary values. But it is odd, and large in many columns.
            odd = [row for row in map(rows.get, column) if row and (row.blanks or row.is_worded)]
            if odd and odd[0].cells == column[0] and 3 * times_largest[column[0]] >= odd[0].shape.count("n"):
                suspects |= dict.fromkeys(odd)
        if len(self._names) > 1:
            suspects |= dict.fromkeys(self._repeated_headers(), "repeated header")
            footnotes = self._footnotes()
            suspects |= dict.fromkeys(self._titles(), "repeated title")
            self._check_one_table({row.cells for row in footnotes})
            suspects |= dict.fromkeys(footnotes, "footnote")
            if self._body and self._is_units(rows[tuple(self._body[0])]):
                suspects[rows[tuple(self._body[0])]] = "second header row"
        # A label that the policy quotes is a value, or is left out by `where`.
        return {row: kind for row, kind in suspects.items() if self._quoted.isdisjoint(row.labels)}

    def _row(self, cells: Sequence[str]) -> Row:
        return Row.of(cells, self._profiles)

    def _peaks(self, column: int) -> list[Sequence[str]]:
        return heapq.nlargest(_PEAKS, self._body, key=lambda cells: magnitude(cells[column]))

    def _worded(self) -> list[Sequence[str]]:
        """The first rows that have a word such as "Total" in their first filled cell."""
        worded = (cells for cells in self._body if re.search(TOTAL_WORD, next(filter(None, cells))[:80]))
        return list(islice(worded, _BOTTOM_ROWS))

    @cached_property
    def _sums(self) -> dict[int, float]:
        return {column: sum(magnitude(row[column]) for row in self._body) for column in self.numeric_columns}

    def _may_be_total(self, row: Row) -> bool:
        if row.is_personal:
            return row.is_worded and row.oddities > 0
        # Each layer of subtotals adds the whole sum again, so a grand total may be only a fifth of it.
        amounts = ((magnitude(row.cells[column]), total) for column, total in self._sums.items())
        stands_out = any(amount >= 2 and amount > 0.19 * total for amount, total in amounts)
        return row.is_worded or row.oddities > 1 or stands_out

    def _is_header(self, cells: Sequence[str]) -> bool:
        filled = [cell.strip('\ufeff"').casefold() for cell in cells if cell]
        names = set(filled).intersection(self._folded_names)
        return len(names) > 1 and 2 * len(names) > len(filled) and not all(map(is_number, names))

    def _repeated_headers(self) -> list[Row]:
        headers = []
        for cells in self._headers:
            names = [folded(cell.strip('\ufeff"')) for cell in cells]
            # A column `hired` may have the value "hired".
            if any(own.uses(name) for name, own in zip(names, self._profiles, strict=True)):
                continue
            pairs = zip(names, self._folded_names, strict=True)
            if any(name and own not in (name, f"{name}.1") for name, own in pairs):
                raise self._second_table(cells)
            headers.append(self._row(cells))
        return headers

    def _titles(self) -> Iterator[Row]:
        """The rows of one cell right above a header that repeats."""
        for position, cells in enumerate(self._all_rows):
            if cells not in self._headers:
                continue
            for above in reversed(self._all_rows[max(0, position - _ROWS_AFTER_GAP) : position]):
                row = self._row(above)
                if len(row.shape.replace("_", "")) > 1 or row.is_personal:
                    break
                if row.foreign or _FOOTNOTE.search("".join(above)):
                    yield row

    def _footnotes(self) -> list[Row]:
        """The notes at the end, among which totals may stand."""
        rows = self._all_rows
        start = max(0, len(rows) - _BOTTOM_ROWS)
        footnotes = []
        for position in reversed(range(start, len(rows))):
            if not any(rows[position]):
                continue
            row = self._row(rows[position])
            if row.is_personal:
                break
            is_set_apart = not all(map(any, rows[start:position]))
            if not row.is_worded and self._is_footnote(row, is_set_apart):
                footnotes.append(row)
            elif not row.oddities:
                break
        return footnotes

    def _is_footnote(self, row: Row, is_set_apart: bool) -> bool:
        filled = [(cell, own) for cell, own in zip(row.cells, self._profiles, strict=True) if cell]
        text, profile = filled[0]
        # A comma splits a sentence that has no quotes.
        is_sentence = is_set_apart and _FOOTNOTE.search(text) is not None and "n" not in row.shape
        is_sparse = len(filled) <= min(2, len(self._names) // 2)
        if not (is_sparse or is_sentence) or is_number(text) or profile.uses(text) > 1:
            return False
        words = len(text.split())
        is_terse = (
            2 * sum(uses for cell, uses in profile.counts.items() if cell.count(" ") < 3) > profile.filled
        )
        is_prose = words > 4 or _FOOTNOTE.search(text) is not None
        if profile.is_numeric:
            return is_prose or is_set_apart or words > 1
        return is_terse and (is_prose or (is_set_apart and words > 2))

    def _is_units(self, row: Row) -> bool:
        """Whether the first row has units or descriptions in place of values."""
        pairs = [(cell, own) for cell, own in zip(row.cells, self._profiles, strict=True) if cell]
        if row.is_personal or row.is_worded or any(is_number(cell) for cell, _ in pairs):
            return False
        units = {cell for cell, own in pairs if own.is_numeric and own.uses(cell) == 1}
        has_only_units = row.blanks > 0 and all(own.is_numeric for _, own in pairs)
        return len(units) > 1 or (len(units) == 1 and has_only_units)

    def _check_one_table(self, footnotes: set[tuple[str, ...]]) -> None:
        """Refuse another header that follows an empty row."""
        rows = self._all_rows
        for position in range(2, len(rows) - 1):
            cells = rows[position]
            follows_gap = not all(map(any, rows[max(0, position - _ROWS_AFTER_GAP) : position]))
            if not follows_gap or not any(rows[position + 1]) or cells in footnotes or cells in self._headers:
                continue
            pairs = [(cell, own) for cell, own in zip(cells, self._profiles, strict=True) if cell]
            if any(is_number(cell) or own.uses(cell) > 1 for cell, own in pairs):
                continue
            strange = sum(own.is_numeric or own.is_category for _, own in pairs)
            is_first = cells is self._body[0]
            if len(pairs) > 1 and strange > min(1, len(pairs) - 2) and not is_first:
                raise self._second_table(cells)

    def _second_table(self, cells: Sequence[str]) -> InputError:
        start = ", ".join(quoted(cell) for cell in [cell for cell in cells if cell][:3])
        message = f"a second table, with other columns, begins at the row {start}"
        hint = "give its columns the names and the order of the first, or move it to a file of its own"
        return InputError(refusal(Code.UNCLEAR_ROWS, message, self._file, hint))

    def unclear_total(self, row: Row) -> InputError:
        """The error for a row that may hold totals, and may be somebody."""
        filled = [(name, cell) for name, cell in zip(self._names, row.cells, strict=True) if cell]
        name, cell = next((pair for pair in filled if folded(pair[1]) in row.labels), filled[0])
        column = column_name(name)
        message = f"the row whose {column} is {quoted(cell)} may hold totals, or may be somebody"
        hint = "delete it if it holds totals, or else fill in its other cells"
        if folded(cell) in row.labels:
            hint = (
                f"to leave it out, write   where {column} != {quoted(cell)}   after the data's path; "
                f"to count it, add the line   let counted_row = {column} == {quoted(cell)}"
            )
        return InputError(refusal(Code.UNCLEAR_ROWS, message, self._file, hint, column=name))


@dataclass(frozen=True)
class _Sorter:
    """Sorts all the rows into batches: each suspect row, the others of each suspect shape, and the rest."""

    names: Sequence[str]
    suspects: Sequence[Row]
    numeric_columns: Sequence[int]

    def keys(self, texts: pl.DataFrame) -> pl.Series:
        """For each row, its batch's key: a suspect's number, or else its shape, or else empty text."""
        numbers = {_SEPARATOR.join(row.cells): str(number) for number, row in enumerate(self.suspects)}
        own = pl.concat_str(pl.all(), separator=_SEPARATOR).replace_strict(numbers, default=None)
        shape = pl.concat_str(pl.lit(_by_value(cells, _letter)) for cells in texts.get_columns())
        is_suspect = shape.is_in([row.shape for row in self.suspects]) | shape.str.contains("w", literal=True)
        return texts.select(pl.coalesce(own, pl.when(is_suspect).then(shape), pl.lit(""))).to_series()

    def sums(self, source: StoredSource) -> pl.DataFrame:
        """For each batch in one part: its rows, and each column's sum, terms and largest number."""
        texts = _texts(source.stored(self.names))
        repeats = pl.lit(1) if source.repeats is None else pl.lit(source.repeats)
        readings = {
            f"{column}{mark}": _by_value(texts.to_series(column), partial(_amount, decimal_mark=mark))
            for column in self.numeric_columns
            for mark in ".,"
        }
        frame = texts.with_columns(key=self.keys(texts), rows=repeats.cast(pl.Int64), **readings)
        figures = {}
        for name in readings:
            amount = pl.col(name)
            figures[f"sum{name}"] = (amount * pl.col("rows")).sum()
            figures[f"count{name}"] = (amount.is_not_null() * pl.col("rows")).sum()
            figures[f"terms{name}"] = ((amount != 0) * pl.col("rows")).sum()
            figures[f"most{name}"] = amount.abs().max().fill_null(0)
        return frame.group_by("key").agg(pl.col("rows").sum(), **figures)

    def group_sums(self, row: Row, source: StoredSource) -> pl.DataFrame:
        """In one part, the number of rows that have the words of `row`, and each column's sum in them."""
        texts = _texts(source.stored(self.names))
        words = [pl.nth(at) == cell for at, cell in enumerate(row.cells) if row.shape[at] == "t"]
        repeats = pl.lit(1) if source.repeats is None else pl.lit(source.repeats)
        rows = (pl.all_horizontal(pl.nth(0).is_not_null(), *words) * repeats).cast(pl.Int64)
        sums = {
            f"{column}{mark}": (_amount(pl.nth(column), mark) * rows).sum()
            for column in self.numeric_columns
            for mark in ".,"
        }
        return texts.select(rows=rows.sum(), **sums)

    def batches(self, sums: Iterable[pl.DataFrame]) -> list[Batch]:
        """The batches of the whole table."""
        frame = pl.concat(sums).group_by("key").agg(pl.exclude("^most.*$").sum(), pl.col("^most.*$").max())
        readings = [f"{column}{mark}" for column in self.numeric_columns for mark in ".,"]
        batches = []
        for figures in frame.sort("key").iter_rows(named=True):
            key = figures["key"]
            row = self.suspects[int(key)] if key.isdigit() else None
            by_figure = {
                figure: [figures[figure + name] for name in readings]
                for figure in ("sum", "count", "terms", "most")
            }
            batches.append(Batch(key, row.shape if row else key, row, figures["rows"], *by_figure.values()))
        return batches


def _by_value(cells: pl.Series, function: Callable[[pl.Expr], pl.Expr]) -> pl.Series:
    """A function of each cell, which is worked out once for each distinct value."""
    distinct = cells.unique()
    results = distinct.to_frame().select(function(pl.first())).to_series()
    return cells.replace_strict(distinct, results, return_dtype=results.dtype).cast(results.dtype)


def _letter(cells: pl.Expr) -> pl.Expr:
    """A cell's letter in `Row.shape`."""
    return (
        pl.when(cells == "")
        .then(pl.lit("_"))
        .when(cells.str.contains(NUMBER))
        .then(pl.lit("n"))
        .when(cells.str.contains(TOTAL_WORD))
        .then(pl.lit("w"))
        .otherwise(pl.lit("t"))
    )


def _amount(cells: pl.Expr, decimal_mark: str) -> pl.Expr:
    """The numbers that cells spell with this decimal mark."""
    digits = cells.str.replace_all(f"[^0-9eE{decimal_mark}-]", "").str.replace(",", ".")
    return pl.when(cells.str.contains(NUMBER)).then(digits.cast(pl.Float64, strict=False))


@dataclass(frozen=True)
class ExtraRows:
    """The batches of a table's rows that are nobody, and the notes that say so."""

    sorter: _Sorter
    keys: Sequence[str]
    notes: Sequence[Diagnostic]

    def leave_out(self, source: StoredSource) -> None:
        """Leave them out of a whole table, or of one part."""
        keys = self.sorter.keys(_texts(source.stored(self.sorter.names)))
        source.keep((~keys.is_in(self.keys)).arg_true())
